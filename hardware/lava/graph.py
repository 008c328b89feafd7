"""A network as stock Lava processes: RingBuffer -> Dense -> LIF -> Sparse -> LIF."""

from collections.abc import Callable
from dataclasses import dataclass, field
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
from lava.proc.sparse.process import Sparse
from scipy import sparse

from kgc.hardware.lava.readout import Readout
from kgc.hardware.network import SILENT, Layer, Network
from kgc.hardware.synapses import expand

GRADED_BITS = 24
STOPPING = "stopping"
# Takes a port on one side of the host's boundary, and returns its counterpart on the other.
Adapter = Callable[[OutPort], OutPort]


@dataclass
class Block:
    """One process of neurons; its k-th is neuron `neurons[k]` of the layer."""

    process: AbstractProcess
    port: OutPort
    neurons: np.ndarray
    readout: Readout | None = None


@dataclass
class LavaGraph:
    """Connect your own processes to `layers[-1][0].port`, then `run`, or run `source` yourself."""

    network: Network
    source: RingBuffer
    layers: list[list[Block]] = field(default_factory=list)
    synapses: list[AbstractProcess] = field(default_factory=list)
    config: RunConfig = field(default_factory=lambda: Loihi2SimCfg(select_tag="fixed_pt"))
    executable: Any = None

    def run(self, entering: Callable[[str], None] = lambda stage: None) -> list[np.ndarray]:
        """Run for the network's steps and stop. `entering` is told each stage."""
        entering("starting its processes")
        self.source.create_runtime(self.config, self.executable)
        entering("running")
        self.source.run(RunSteps(self.network.steps))
        entering(STOPPING)
        self.source.stop()
        return self.outputs()

    def outputs(self) -> list[np.ndarray]:
        """What the readouts hold, by layer, as nodes x width."""
        results = []
        for layer, blocks in zip(self.network.layers, self.layers, strict=True):
            blank = np.int16(SILENT) if layer.spiking else np.int32(0)
            output = np.full(layer.used.size, blank)
            for block in blocks:
                if block.readout:
                    output[block.neurons] = block.readout.values
            results.append(output.reshape(layer.used.shape))
        return results


def build_graph(
    network: Network,
    *,
    per_chip: bool = False,
    readout: bool = True,
    to_chip: Adapter = lambda port: port,
    to_host: Adapter = lambda port: port,
) -> LavaGraph:
    """A layer is one process, as each costs an operating-system process; or one for each chip."""
    source = RingBuffer(data=_stimulus(network))
    graph = LavaGraph(network, source)
    senders = [Block(source, to_chip(source.s_out), np.arange(network.stimulus.size))]
    for depth, layer in enumerate(network.layers):
        blocks = [_block(layer, neurons) for neurons in _partition(network, layer, per_chip)]
        _connect(graph, depth, senders, blocks)
        for block in blocks:
            if layer.inhibition:
                weights = sparse.identity(len(block.neurons), np.int32, "csr") * -layer.inhibition
                _join(
                    graph,
                    block,
                    Sparse(weights=weights, weight_exp=layer.inhibition_exponent),
                    block,
                )
            if readout:
                block.readout = Readout(len(block.neurons), graded=not layer.spiking)
                to_host(block.port).connect(block.readout.s_in)
        graph.layers.append(blocks)
        senders = blocks
    return graph


def _stimulus(network: Network) -> np.ndarray:
    sent, steps = network.stimulus.reshape(-1, 1), np.arange(network.steps)
    return (sent == steps if network.spiking else sent * (steps == 0)).astype(np.int32)


def _partition(network: Network, layer: Layer, per_chip: bool) -> list[np.ndarray]:
    neurons = np.flatnonzero(layer.used)
    if not per_chip:
        return [neurons]
    chips = network.core_chips[layer.cores[neurons]]
    return [neurons[chips == chip] for chip in np.unique(chips)]


def _block(layer: Layer, neurons: np.ndarray) -> Block:
    shape = (len(neurons),)
    if layer.spiking:
        process = LIF(shape=shape, du=layer.decay, dv=0, vth=layer.threshold)
    else:
        process = (GradedReluVec if layer.kind == "rectified" else GradedVec)(shape=shape, vth=0)
    return Block(process, process.s_out, neurons)


def _connect(graph: LavaGraph, depth: int, senders: list[Block], blocks: list[Block]) -> None:
    network, layer = graph.network, graph.network.layers[depth]
    for projection in layer.projections:
        matrix = expand(network, depth, projection).matrix()
        options = {
            "weight_exp": projection.exponent,
            "num_message_bits": 0 if layer.spiking else GRADED_BITS,
        }
        for block in blocks:
            rows = matrix if len(block.neurons) == matrix.shape[0] else matrix[block.neurons]
            for sender in senders:
                weights = rows if len(sender.neurons) == rows.shape[1] else rows[:, sender.neurons]
                if depth == 0 and layer.spiking:
                    _join(graph, sender, Dense(weights=weights.toarray(), **options), block)
                # An empty matrix is kept where it alone ties a process to the graph.
                elif weights.nnz or (
                    projection is layer.projections[0]
                    and (sender is senders[0] or block is blocks[0])
                ):
                    _join(graph, sender, Sparse(weights=weights, **options), block)


def _join(graph: LavaGraph, sender: Block, synapses: Dense | Sparse, receiver: Block) -> None:
    sender.port.connect(synapses.s_in)
    synapses.a_out.connect(receiver.process.a_in)
    graph.synapses.append(synapses)
