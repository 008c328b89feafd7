"""The graph for a real Loihi. None of this has run on a chip.

Lava numbers cores in the order of the processes, and fills one chip after another. A placement is
numbered in the same way, so each run of one population's cores becomes a process, in that order.
"""

import importlib
from collections.abc import Callable
from typing import Any

import numpy as np
from lava.magma.compiler.compiler import Compiler
from lava.magma.compiler.compiler_graphs import find_processes
from lava.magma.core.model.py.model import AbstractPyProcessModel
from lava.magma.core.process.ports.connection_config import ConnectionConfig
from lava.magma.core.process.ports.ports import InPort, OutPort
from lava.magma.core.process.process import AbstractProcess
from lava.magma.core.run_configs import Loihi1HwCfg, Loihi2HwCfg
from lava.utils import loihi

from kgc.hardware.errors import NO_EXTENSION, ChipError
from kgc.hardware.lava.building import Builder
from kgc.hardware.lava.graph import Block, LavaGraph
from kgc.hardware.lava.host import GRADED_BITS, StandIn
from kgc.hardware.link import Board
from kgc.hardware.network import Input, Network, Population

# Lava's compiler recurses once for each process, and fails at about 1,000.
MOST_PROCESSES = 600
RUNTIMES = {1: (Loihi1HwCfg, "nahuku"), 2: (Loihi2HwCfg, "oheogulch")}
# Makes an adapter from a port's shape, whether it carries binary spikes, and whether to the host.
Adapter = Callable[[tuple[int], bool, bool], AbstractProcess]


class BoardBuilder(Builder):
    """Of the outputs, only those of one `batch` reach the host."""

    unsigned = True

    def __init__(self, network: Network, board: Board, batch: int, adapter: Adapter) -> None:
        super().__init__(network)
        chips = network.core_chips
        in_order = np.array_equal(chips, np.arange(len(chips)) // board.cores)
        if not in_order or any(projection.exponent < 0 for projection in network.projections):
            raise ChipError("this program is too old for a board. Compile its model again.")
        self._link, self._adapter = board.link, adapter
        self._read = board.link.batch_of_core(network) == batch
        owner = np.zeros(len(chips), np.int64)
        for number, population in enumerate(network.populations):
            owner[population.cores[population.used.ravel()]] = number
        # An adapter serves one chip.
        traits = np.stack([owner, self._read, chips * board.link.adapters])
        self._run_of_core = np.diff(traits, prepend=-1).any(axis=0).cumsum()

    def parts(self, population: Population) -> list[np.ndarray]:
        neurons = np.flatnonzero(population.used)
        neurons = neurons[np.argsort(population.cores[neurons], kind="stable")]
        runs = self._run_of_core[population.cores[neurons]]
        return np.split(neurons, np.flatnonzero(np.diff(runs)) + 1)

    def feeder(self, group: Input, heard: np.ndarray) -> Block:
        """Lava gives a port from the host the address of one receiver alone."""
        return self.new_feeder(group, heard)

    def cross(self, port: OutPort, to: InPort, spiking: bool, to_host: bool) -> None:
        if self._link.adapters:
            adapter = self._adapter(port.shape, spiking, to_host)
            port.connect(adapter.inp)
            adapter.out.connect(to)
        else:
            port.connect(to, ConnectionConfig(**self._link.connection))

    def reads(self, population: Population, block: Block) -> bool:
        return bool(self._read[population.cores[block.neurons[0]]])


def rehearsal(network: Network, board: Board, batch: int) -> LavaGraph:
    """The board's graph, to be run on Lava's CPU models."""
    return _built(network, board, batch, lambda shape, _, to_host: StandIn(shape, to_host))


def board_graph(network: Network, board: Board, batch: int) -> LavaGraph:
    """The board's graph, compiled for the board and checked to lie on it."""
    if not loihi.is_installed():
        raise ChipError(NO_EXTENSION)
    graph, (config, name) = _built(network, board, batch, _intels), RUNTIMES[board.generation]
    graph.config = config()
    graph.executable = _InOrder(graph, {"loihi_gen": name}).compile(graph.source, graph.config)
    check_on_chip(graph)
    return graph


def _intels(shape: tuple[int], spiking: bool, to_host: bool) -> AbstractProcess:
    adapters = importlib.import_module("lava.proc.embedded_io.spike")
    kind = adapters.NxToPyAdapter if to_host else adapters.PyToNxAdapter
    return kind(shape=shape, **({} if spiking else {"num_message_bits": GRADED_BITS}))


def _built(network: Network, board: Board, batch: int, adapter: Adapter) -> LavaGraph:
    graph = BoardBuilder(network, board, batch, adapter).build()
    blocks = [block for each in graph.blocks.values() for block in each]
    crossings = len(graph.feeders) + (recorders := sum(bool(x.recorder) for x in blocks))
    processes = len(blocks) + len(graph.synapses) + recorders + crossings * board.link.adapters
    if processes > MOST_PROCESSES:
        raise ChipError(
            f"the board's graph has {processes:,} processes, and Lava's compiler is safe with "
            f"{MOST_PROCESSES}. Compile with a lower --max-chips."
        )
    return graph


class _InOrder(Compiler):
    """Left to itself, Lava orders the processes by their addresses in memory."""

    def __init__(self, graph: LavaGraph, settings: dict[str, Any]) -> None:
        super().__init__(settings)
        self._first_core = dict.fromkeys(find_processes(graph.source), -1)
        for population, blocks in zip(graph.network.populations, graph.layers, strict=True):
            self._first_core |= {x.process: population.cores[x.neurons[0]] for x in blocks}
        self._first_core |= {x: self._first_core[block.process] for x, block in graph.synapses}

    def _compile_proc_groups(self, proc_groups: list[list], channel_map: Any) -> tuple[dict, Any]:
        def place(process: AbstractProcess) -> int:
            return self._first_core.get(process, -1)

        ordered = [sorted(group, key=place) for group in proc_groups]
        builders, channel_map = super()._compile_proc_groups(ordered, channel_map)
        return {process: builders[process] for process in sorted(builders, key=place)}, channel_map


def check_on_chip(graph: LavaGraph) -> None:
    """Lava picks a CPU model without a word where it finds none for the chip."""
    processes = [block.process for blocks in graph.layers for block in blocks]
    processes += [synapses for synapses, _ in graph.synapses]
    on_host = [p for p in processes if issubclass(p.model_class, AbstractPyProcessModel)]
    if on_host:
        kinds = ", ".join(sorted({type(process).__name__ for process in on_host}))
        raise ChipError(
            f"Lava would run {len(on_host)} processes ({kinds}) on the CPU, not on Loihi. "
            "Check that the Loihi extension matches lava-nc 0.10.0 and the board."
        )
