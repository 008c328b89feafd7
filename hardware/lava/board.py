"""The graph for a real Loihi. None of this has run on a chip."""

import importlib

from lava.magma.core.model.py.model import AbstractPyProcessModel
from lava.magma.core.process.ports.ports import OutPort
from lava.magma.core.run_configs import Loihi1HwCfg, Loihi2HwCfg
from lava.utils import loihi

from kgc.hardware.errors import NO_EXTENSION, ChipError
from kgc.hardware.lava.graph import GRADED_BITS, Adapter, LavaGraph, build_graph
from kgc.hardware.lava.reruns import FED_SOURCE
from kgc.hardware.network import Network


def board_graph(network: Network, generation: int) -> LavaGraph:
    """One process per population and chip, compiled for the board and checked to lie on it."""
    if not loihi.is_installed():
        raise ChipError(NO_EXTENSION)
    adapters = importlib.import_module("lava.proc.embedded_io.spike")

    def through(kind: type) -> Adapter:
        def adapt(port: OutPort, spiking: bool) -> OutPort:
            options = {} if spiking else {"num_message_bits": GRADED_BITS}
            adapter = kind(shape=port.shape, **options)
            port.connect(adapter.inp)
            return adapter.out

        return adapt

    to_chip, to_host = through(adapters.PyToNxAdapter), through(adapters.NxToPyAdapter)
    graph = build_graph(network, per_chip=True, to_chip=to_chip, to_host=to_host)
    config = Loihi1HwCfg if generation == 1 else Loihi2HwCfg
    graph.config, graph.clear_by_vars = config(exception_proc_model_map=FED_SOURCE), True
    graph.executable = graph.source.compile(graph.config)
    check_on_chip(graph)
    return graph


def check_on_chip(graph: LavaGraph) -> None:
    """Lava picks a CPU model without a word where it finds none for the chip."""
    processes = [block.process for blocks in graph.layers for block in blocks] + graph.synapses
    on_host = [p for p in processes if issubclass(p.model_class, AbstractPyProcessModel)]
    if on_host:
        kinds = ", ".join(sorted({type(process).__name__ for process in on_host}))
        raise ChipError(
            f"Lava would run {len(on_host)} processes ({kinds}) on the CPU, not on Loihi. "
            "Check that the Loihi extension matches lava-nc 0.10.0 and the board."
        )
