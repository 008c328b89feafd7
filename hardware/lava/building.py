"""A network as stock Lava neurons, with a Dense or a Sparse between processes that touch."""

import itertools

import numpy as np
from lava.magma.core.process.ports.ports import InPort, OutPort
from lava.proc.dense.process import Dense
from lava.proc.graded.process import GradedReluVec, GradedVec
from lava.proc.lif.process import LIF
from lava.proc.prodneuron.process import ProdNeuron
from lava.proc.sparse.process import Sparse
from scipy import sparse

from kgc.hardware import readers
from kgc.hardware.lava.graph import Block, LavaGraph
from kgc.hardware.lava.host import GRADED_BITS, Feeder, Recorder
from kgc.hardware.network import Input, Lif, Network, Population, Product, Projection
from kgc.hardware.synapses import expand


class Builder:
    """In a simulation each process is one of the operating system, so a population gets just one.

    A board needs other `parts`, `feeder`s and ways to `cross` between the host and the chips.
    """

    unsigned = False

    def __init__(self, network: Network, per_chip: bool = False) -> None:
        self.network, self.graph, self._per_chip = network, LavaGraph(network), per_chip

    def parts(self, population: Population) -> list[np.ndarray]:
        """The neurons of each process."""
        neurons = np.flatnonzero(population.used)
        chips = self.network.core_chips[population.cores[neurons]] * self._per_chip
        return [neurons[chips == chip] for chip in np.unique(chips)]

    def feeder(self, group: Input, heard: np.ndarray) -> Block:
        """The process that sends at least these neurons of an input."""
        made = self.graph.blocks[group.name]
        return made[0] if made else self.new_feeder(group, np.arange(group.nodes * group.width))

    def cross(self, port: OutPort, to: InPort, spiking: bool, to_host: bool) -> None:
        port.connect(to)

    def reads(self, population: Population, block: Block) -> bool:
        return True

    def new_feeder(self, group: Input, neurons: np.ndarray) -> Block:
        process = Feeder(len(neurons), self.network.steps)
        self.graph.blocks[group.name].append(Block(process, process.s_out, neurons))
        return self.graph.blocks[group.name][-1]

    def build(self, readout: bool = True) -> LavaGraph:
        network, graph = self.network, self.graph
        for population in network.populations:
            graph.blocks[population.name] += [_block(population, x) for x in self.parts(population)]
        for population in network.populations:
            self._connect(population)
        for earlier, later in itertools.pairwise(graph.feeders):
            earlier.process.tie_out.connect(later.process.tie_in)
        for population in readers.sending_to_host(network) if readout else ():
            for block in graph.blocks[population.name]:
                if self.reads(population, block):
                    self._record(population, block)
        return graph

    def _record(self, population: Population, block: Block) -> None:
        bits = readers.BITS if population.name == self.network.reader else 1
        graded = not population.spiking and bits == 1
        size, steps = len(block.neurons), self.network.steps
        block.recorder = Recorder(size, steps, graded, bits, self.unsigned)
        self.cross(block.port, block.recorder.s_in, population.spiking, to_host=True)

    def _connect(self, population: Population) -> None:
        blocks, neuron = self.graph.blocks[population.name], population.neuron
        for index, projection in enumerate(self.network.into(population)):
            matrix = expand(self.network, projection).matrix()
            for block in blocks:
                self._hear(projection, _picked(matrix, block.neurons, 0), block, ties=index == 0)
        if isinstance(neuron, Lif) and neuron.inhibition:
            for block in blocks:
                weights = sparse.identity(len(block.neurons), np.int32, "csr") * -neuron.inhibition
                loop = Sparse(weights=weights, weight_exp=neuron.inhibition_exponent)
                block.port.connect(loop.s_in)
                self._attach(loop, block, gate=False)

    def _hear(
        self, projection: Projection, rows: sparse.csr_matrix, block: Block, ties: bool
    ) -> None:
        """An empty matrix is kept where it `ties` the block to the graph."""
        if not (rows.nnz or ties):
            return
        group = self.network.groups[projection.sender]
        heard = np.zeros(rows.shape[1], bool)
        heard[rows.indices] = True
        if isinstance(group, Input):
            senders = [self.feeder(group, np.flatnonzero(heard) if rows.nnz else np.arange(1))]
        else:
            everyone = self.graph.blocks[group.name]
            senders = [each for each in everyone if heard[each.neurons].any()] or everyone[:1]
        bits = 0 if group.spiking else GRADED_BITS
        options = {"weight_exp": projection.exponent, "num_message_bits": bits}
        for sender in senders:
            weights = _picked(rows, sender.neurons, 1)
            if isinstance(group, Input) and group.spiking:
                synapses = Dense(weights=weights.toarray(), **options)
            else:
                synapses = Sparse(weights=weights, **options)
            if isinstance(group, Input):
                self.cross(sender.port, synapses.s_in, group.spiking, to_host=False)
            else:
                sender.port.connect(synapses.s_in)
            self._attach(synapses, block, projection.gate)

    def _attach(self, synapses: Dense | Sparse, block: Block, gate: bool) -> None:
        process = block.process
        if isinstance(process, ProdNeuron):
            synapses.a_out.connect(process.a_in2 if gate else process.a_in1)
        else:
            synapses.a_out.connect(process.a_in)
        self.graph.synapses.append((synapses, block))


def _picked(matrix: sparse.csr_matrix, chosen: np.ndarray, axis: int) -> sparse.csr_matrix:
    if np.array_equal(chosen, np.arange(matrix.shape[axis])):
        return matrix
    return matrix[:, chosen] if axis else matrix[chosen]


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
