"""Which Lava processes a network needs, and the synapses between them."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from kgc.hardware.lava.worker.plan import Block, Matrix, Plan
from kgc.hardware.network import readers
from kgc.hardware.network.ir import Input, Network, Population, Projection
from kgc.hardware.network.neurons import Graded, Lif, Product
from kgc.hardware.synapses import expand

# The stock process of each kind of neuron, and its settings beside the threshold.
PROCESSES: dict[type, Callable[[Any], tuple[str, dict[str, int]]]] = {
    Lif: lambda neuron: ("LIF", {"du": neuron.decay, "dv": 0}),
    Graded: lambda neuron: ("GradedReluVec" if neuron.rectified else "GradedVec", {}),
    Product: lambda neuron: ("ProdNeuron", {"exp": neuron.shift}),
}


class Planner:
    """In a simulation each process is one of the operating system, so a population gets just one.

    A board needs other `parts` and `feeder`s, and `reads` only some cores.
    """

    def __init__(self, network: Network, per_chip: bool = False) -> None:
        self.network = network
        self._per_chip = per_chip
        self._plan = Plan(network.steps, [], [])

    def parts(self, population: Population) -> list[np.ndarray]:
        """List the neurons of each process."""
        neurons = np.flatnonzero(population.used)
        if not self._per_chip:
            return [neurons] if len(neurons) else []
        chips = self.network.core_chips[population.cores[neurons]]
        return [neurons[chips == chip] for chip in np.unique(chips)]

    def feeder(self, group: Input, heard: np.ndarray) -> int:
        """Give the number of a block that sends at least these neurons of an input."""
        made = self._blocks_of(group)
        return min(made) if made else self.new_feeder(group, np.arange(group.size))

    def reads(self, core: int) -> bool:
        return True

    def new_feeder(self, group: Input, neurons: np.ndarray) -> int:
        self._plan.blocks.append(Block(group.name, neurons, group.spiking))
        return len(self._plan.blocks) - 1

    def plan(self, readout: bool = True) -> Plan:
        """Plan every population's processes. Without `readout`, nothing is recorded."""
        recorded = readers.sending_to_host(self.network) if readout else []
        for population in self.network.populations:
            for neurons in self.parts(population):
                self._plan.blocks.append(self._block(population, neurons, population in recorded))
        for population in self.network.populations:
            self._connect(population)
        return self._plan

    def _block(self, population: Population, neurons: np.ndarray, recorded: bool) -> Block:
        name = population.name
        process, settings = PROCESSES[type(population.neuron)](population.neuron)
        settings["vth"] = population.neuron.threshold
        core = int(population.cores[neurons[0]])
        is_reader = name == self.network.reader
        recording = None
        if recorded and self.reads(core):
            bits = readers.BITS if is_reader else 1
            recording = {"graded": not (population.spiking or is_reader), "bits": bits}
        latched = is_reader and name == readers.LATCHES
        return Block(name, neurons, population.spiking, process, settings, core, recording, latched)

    def _blocks_of(self, group: Input | Population) -> dict[int, Block]:
        return {k: block for k, block in enumerate(self._plan.blocks) if block.group == group.name}

    def _connect(self, population: Population) -> None:
        blocks = self._blocks_of(population)
        neuron = population.neuron
        for index, projection in enumerate(self.network.into(population)):
            matrix = expand(self.network, projection).matrix()
            for number, block in blocks.items():
                rows = _picked(matrix, block.neurons, 0)
                # Lava compiles only what is connected, so a block's first matrix may be empty.
                if rows.nnz or index == 0:
                    self._hear(projection, rows, number)
        if population.inhibited:
            for number, block in blocks.items():
                weights = sparse.identity(len(block.neurons), np.int32, "csr") * -neuron.inhibition
                loop = Matrix(number, number, _arrays(weights), neuron.inhibition_exponent)
                self._plan.matrices.append(loop)

    def _hear(self, projection: Projection, rows: sparse.csr_matrix, receiver: int) -> None:
        group = self.network.groups[projection.sender]
        heard = np.zeros(rows.shape[1], bool)
        heard[rows.indices] = True
        if isinstance(group, Input):
            senders = [self.feeder(group, np.flatnonzero(heard) if rows.nnz else np.arange(1))]
        else:
            blocks = self._blocks_of(group)
            senders = [k for k in blocks if heard[blocks[k].neurons].any()] or [*blocks][:1]
        for sender in senders:
            weights = _arrays(_picked(rows, self._plan.blocks[sender].neurons, 1))
            matrix = Matrix(sender, receiver, weights, projection.exponent, projection.gate)
            self._plan.matrices.append(matrix)


def _picked(matrix: sparse.csr_matrix, chosen: np.ndarray, axis: int) -> sparse.csr_matrix:
    if np.array_equal(chosen, np.arange(matrix.shape[axis])):
        return matrix
    return matrix[:, chosen] if axis else matrix[chosen]


def _arrays(matrix: sparse.csr_matrix) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return matrix.data, matrix.indices, matrix.indptr
