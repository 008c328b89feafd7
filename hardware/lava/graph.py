"""A network as stock Lava processes: a RingBuffer for each input, and Sparse between neurons."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from lava.magma.core.process.ports.ports import OutPort
from lava.magma.core.process.process import AbstractProcess
from lava.magma.core.run_conditions import RunSteps
from lava.magma.core.run_configs import Loihi2SimCfg, RunConfig
from lava.proc.dense.process import Dense
from lava.proc.graded.process import GradedReluVec, GradedVec
from lava.proc.io.source import RingBuffer
from lava.proc.lif.process import LIF
from lava.proc.prodneuron.process import ProdNeuron
from lava.proc.sparse.process import Sparse
from scipy import sparse

from kgc.hardware.lava.recorder import Recorder, shared_array
from kgc.hardware.network import SILENT, Input, Lif, Network, Outputs, Population, Product, Stimulus
from kgc.hardware.synapses import expand

GRADED_BITS = 24
# Takes a port of spikes or graded spikes on one side of the host's boundary, and returns its
# counterpart on the other.
Adapter = Callable[[OutPort, bool], OutPort]


@dataclass
class Block:
    """One process of neurons; its k-th is neuron `neurons[k]` of its input or population."""

    process: AbstractProcess
    port: OutPort
    neurons: np.ndarray
    recorder: Recorder | None = None


class LavaGraph:
    """Connect your own processes to `layers[-1][0].port`, then `run`, or run `source` yourself."""

    def __init__(self, network: Network, blocks: dict[str, list[Block]]) -> None:
        self.network, self.blocks = network, blocks
        self.layers = [blocks[population.name] for population in network.populations]
        self.source = blocks[network.inputs[0].name][0].process
        self.synapses: list[AbstractProcess] = []
        self.config: RunConfig = Loihi2SimCfg(select_tag="fixed_pt")
        self.executable: Any = None
        self.clear_by_vars = self._used = False

    def feed(self, stimulus: Stimulus) -> None:
        for name, raster in stimulus.items():
            data = self.blocks[name][0].process.proc_params["data"]
            sent = raster[: self.network.steps].reshape(-1, len(data))
            data[:] = 0
            data[:, : len(sent)] = sent.T

    def start(self) -> None:
        self.source.create_runtime(self.config, self.executable)

    def run(self) -> list[np.ndarray]:
        """Run once on the stimulus fed, and stop."""
        self.start()
        self.source.run(RunSteps(self.network.steps))
        self.source.stop()
        return self.outputs()

    def run_on(self, stimulus: Stimulus) -> Outputs:
        """One of many runs of a started graph, whose `config` has the models of `reruns`."""
        blocks = [block for layer in self.layers for block in layer]
        for recorder in (block.recorder for block in blocks if block.recorder):
            recorder.values[:] = recorder.blank
        if self.clear_by_vars and self._used:
            processes = [block.process for block in blocks] + self.synapses
            for var in (v for p in processes for v in p.vars if v.name in ("u", "v", "a_buff")):
                var.set(np.zeros(var.shape, np.int32))
        self.feed(stimulus)
        self.source.run(RunSteps(self.network.steps))
        self._used = True
        shown = map(self.network.population, self.network.outputs)
        return {population.name: self._recorded(population) for population in shown}

    def outputs(self) -> list[np.ndarray]:
        """What the recorders hold, by population, as nodes x width."""
        return [self._recorded(population) for population in self.network.populations]

    def _recorded(self, population: Population) -> np.ndarray:
        blank = np.int16(SILENT) if population.spiking else np.int32(0)
        output = np.full(population.used.size, blank)
        for block in self.blocks[population.name]:
            if block.recorder:
                output[block.neurons] = block.recorder.values
        return output.reshape(population.used.shape)

    def join(
        self, sender: Block, synapses: Dense | Sparse, receiver: Block, gate: bool = False
    ) -> None:
        process = receiver.process
        ports = (
            (process.a_in1, process.a_in2) if isinstance(process, ProdNeuron) else [process.a_in]
        )
        sender.port.connect(synapses.s_in)
        synapses.a_out.connect(ports[gate])
        self.synapses.append(synapses)


def build_graph(
    network: Network,
    *,
    per_chip: bool = False,
    readout: bool = True,
    to_chip: Adapter = lambda port, spiking: port,
    to_host: Adapter = lambda port, spiking: port,
) -> LavaGraph:
    """A population is one process, as each costs an operating-system process; or one a chip."""
    blocks = {each.name: [_source(each, network.steps, to_chip)] for each in network.inputs}
    for population in network.populations:
        neurons = np.flatnonzero(population.used)
        chips = network.core_chips[population.cores[neurons]] * per_chip
        parts = (neurons[chips == chip] for chip in np.unique(chips))
        blocks[population.name] = [_block(population, part) for part in parts]
    graph = LavaGraph(network, blocks)
    for population in network.populations:
        _connect(graph, population)
        for block in (
            blocks[population.name] if readout and population.name in network.outputs else ()
        ):
            block.recorder = Recorder(len(block.neurons), network.steps, not population.spiking)
            to_host(block.port, population.spiking).connect(block.recorder.s_in)
    return graph


def _source(group: Input, steps: int, to_chip: Adapter) -> Block:
    size = group.nodes * group.width
    source = RingBuffer(data=shared_array(size * steps).reshape(size, steps))
    return Block(source, to_chip(source.s_out, group.spiking), np.arange(size))


def _block(population: Population, neurons: np.ndarray) -> Block:
    shape, neuron = (len(neurons),), population.neuron
    if isinstance(neuron, Lif):
        process = LIF(shape=shape, du=neuron.decay, dv=0, vth=neuron.threshold)
    elif isinstance(neuron, Product):
        process = ProdNeuron(shape=shape, vth=neuron.threshold, exp=neuron.shift)
    else:
        kind = GradedReluVec if neuron.rectified else GradedVec
        process = kind(shape=shape, vth=neuron.threshold)
    return Block(process, process.s_out, neurons)


def _connect(graph: LavaGraph, population: Population) -> None:
    network, blocks, neuron = graph.network, graph.blocks[population.name], population.neuron
    for index, projection in enumerate(network.into(population)):
        group, senders = network.groups[projection.sender], graph.blocks[projection.sender]
        matrix, bits = expand(network, projection).matrix(), 0 if group.spiking else GRADED_BITS
        options = {"weight_exp": projection.exponent, "num_message_bits": bits}
        for block in blocks:
            rows = matrix if len(block.neurons) == matrix.shape[0] else matrix[block.neurons]
            for sender in senders:
                weights = rows if len(sender.neurons) == rows.shape[1] else rows[:, sender.neurons]
                # An empty matrix is kept where it alone ties a process to the graph.
                ties = index == 0 and (sender is senders[0] or block is blocks[0])
                if isinstance(group, Input) and group.spiking:
                    graph.join(
                        sender, Dense(weights=weights.toarray(), **options), block, projection.gate
                    )
                elif weights.nnz or ties:
                    graph.join(sender, Sparse(weights=weights, **options), block, projection.gate)
    if isinstance(neuron, Lif) and neuron.inhibition:
        for block in blocks:
            weights = sparse.identity(len(block.neurons), np.int32, "csr") * -neuron.inhibition
            graph.join(block, Sparse(weights=weights, weight_exp=neuron.inhibition_exponent), block)
