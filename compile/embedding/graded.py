"""A convolution without spike times, as graded spikes whose every sum fits 16 bits.

A node's edges are shared among parts: a few edges of one gain each. A part sums its edges with the
filters' full weights, and scales the sum by a gate from the host. The node then adds up its parts.
So no neuron has more inputs than a core holds, and no weight needs a negative exponent.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from kgc.hardware.errors import ChipError
from kgc.hardware.host.runs import position_in_run, run_starts
from kgc.hardware.network.edges import Edges
from kgc.hardware.network.formats import Formats
from kgc.hardware.network.ir import Input, Network, Population, Projection, Stimulus
from kgc.hardware.network.neurons import Graded, Product
from kgc.models.embedding.layers import Convolution, GraphLayer
from kgc.models.embedding.linear_kernels import convolve

Array = np.ndarray
INPUT = "input"
# Of a part's neuron. More would leave each weight and input fewer of the 16 bits.
MOST_SYNAPSES = 512
# Parallel edges become one synapse, which must hold their sum.
MOST_PARALLEL = 4
# The sizes of the largest input that are tried.
INPUT_PEAKS = [round(2 ** (k / 2)) - 1 for k in range(24, 5, -1)]
# The share of its range that a sum is planned to fill, where rounding can still move it.
FILL = 0.9


@dataclass(frozen=True)
class _Parts:
    """`wiring` has a node for each part, and gains of 1. Part p belongs to `node[p]`."""

    wiring: Edges
    node: Array
    gain: Array
    looped: Array

    @classmethod
    def of(cls, wiring: Edges, layer: Convolution) -> _Parts:
        loop = wiring.filter == layer.loop
        gains, gain = np.unique(wiring.gain, return_inverse=True)
        group = (wiring.target * 2 + loop) * len(gains) + gain
        group = _numbered(group, _turns(_numbered(group, wiring.source)) // MOST_PARALLEL)
        most_edges = max(MOST_SYNAPSES // layer.filters.shifts.shape[1], 1)
        part = _numbered(group, _turns(group) // most_edges)
        ones = np.ones(len(part), np.float32)
        by_part = Edges.of(part.max() + 1, part, wiring.source, wiring.filter, ones)
        first = np.unique(part, return_index=True)[1]
        return cls(by_part, wiring.target[first], wiring.gain[first], loop[first])

    def sums(self, layer: Convolution, vectors: Array, weights: Array) -> Array:
        rows, wiring = layer.sources(vectors.astype(np.float32), self.wiring)
        return convolve(rows, wiring.arrays(), layer.filters.shifts, weights.astype(np.float32))

    def most_parallel(self) -> int:
        return int(_turns(_numbered(self.wiring.target, self.wiring.source)).max()) + 1


def _numbered(first: Array, second: Array) -> Array:
    return np.unique(first * (second.max() + 1) + second, return_inverse=True)[1]


def _turns(keys: Array) -> Array:
    """How many equal keys come before each."""
    order, turns = np.argsort(keys, kind="stable"), np.empty_like(keys)
    turns[order] = position_in_run(keys[order])
    return turns


class GradedLowering:
    """Scales follow the values that the network will compute: `vectors`, in floating point."""

    def __init__(self, vectors: Array, wiring: Edges, formats: Formats) -> None:
        self._vectors, self._wiring, self._formats = vectors, wiring, formats
        self.network = Network(1, [Input(INPUT, len(vectors), vectors.shape[1], False)], [], [], [])
        self.stimulus: Stimulus = {}
        # What the last population's 1 stands for.
        self.unit, self._depth = 1.0, 0

    def add(self, layer: Convolution) -> None:
        self._depth += 1
        parts, nodes = _Parts.of(self._wiring, layer), np.arange(self._wiring.nodes)
        exact = parts.sums(layer, self._vectors, layer.filters.weights)
        input_unit, weight_units = self._units(layer, parts, exact)
        if self.stimulus:
            scale = np.full(len(nodes), self.unit / input_unit)
            copying = self._summing("scaling", nodes, self._vectors.shape[1])
            self._append_scaled(f"scaled{self._depth - 1}", nodes, [copying], scale)
        else:
            self.stimulus[INPUT] = np.rint(self._vectors / input_unit).astype(np.int32)[None]

        self._vectors = np.zeros((len(nodes), layer.width), np.float32)
        np.add.at(self._vectors, parts.node, exact * parts.gain[:, None])
        self.unit = _peak(self._vectors) / (FILL * self._formats.input[1])
        scale = parts.gain * np.take(weight_units, parts.looped) * input_unit / self.unit
        projections = [
            self._edges(layer, parts, bool(loop), weight_units[loop])
            for loop in np.unique(parts.looped)[::-1].astype(int)
        ]
        self._append_scaled(f"parts{self._depth}", parts.node, projections, scale)
        adding = self._summing("parts", parts.node, layer.width)
        self._append(f"layer{self._depth}", Graded(layer.rectified), nodes, [adding])
        self._vectors = self._vectors.clip(min=0) if layer.rectified else self._vectors

    def _units(self, layer: Convolution, parts: _Parts, exact: Array) -> tuple[float, list[float]]:
        """Of the inputs; and of the neighbours' weights and the self-loop's. They round least."""
        weights, formats, plans = layer.filters.weights, self._formats, []
        banks, most = (weights[:-1], weights[-1:]), formats.mixed_sign_weight[1] // formats.quantum
        for peak in INPUT_PEAKS:
            input_unit, units, noise = _peak(self._vectors) / peak, [], []
            for loop, bank in enumerate(banks):
                reach = _peak(exact[parts.looped == loop]) / input_unit / _peak(bank)
                room = FILL * formats.input[1] / reach / formats.quantum
                levels = int(min(room, most if loop else most // parts.most_parallel()))
                units.append(_peak(bank) / max(levels, 1) / formats.quantum)
                noise.append(_noise(bank, units[-1] * formats.quantum) if levels else math.inf)
            plans.append((sum(noise) + 2 * _noise(self._vectors, input_unit), input_unit, units))
        for _, input_unit, units in sorted(plans):
            steps = np.repeat(units, [len(weights) - 1, 1])[:, None, None] * formats.quantum
            rounded = np.rint(self._vectors / input_unit), np.rint(weights / steps)
            if _peak(parts.sums(layer, *rounded)) * formats.quantum <= formats.input[1]:
                return input_unit, units
        raise ChipError("the graded sums overflow even with 3-bit inputs. Use sparse --filters.")

    def _edges(self, layer: Convolution, parts: _Parts, loop: bool, unit: float) -> Projection:
        edges = parts.wiring[parts.looped[parts.wiring.target] == loop]
        return along_edges(
            layer, loop, edges, "", "", unit * self._formats.quantum, self._formats.quantum
        )

    def _summing(self, name: str, node: Array, width: int) -> Projection:
        """Node k of the sender goes to `node[k]`, neuron by neuron."""
        edges = Edges.plain(run_starts(node, self._wiring.nodes), np.arange(len(node)))
        return _ones(name, edges, width, span=width)

    def _append_scaled(self, name: str, entity: Array, heard: list[Projection], by: Array) -> None:
        """Each node's sums are multiplied `by` its number: a gate, and a shift for all."""
        shift = int(np.clip(math.log2(self._formats.input[1] / by.max()), 0, 30))
        gates, source = np.unique(np.rint(by * 2**shift).astype(np.int32), return_inverse=True)
        sender = Input(f"gates for {name}", len(gates), 1, spiking=False)
        self.stimulus[sender.name] = np.zeros((self.network.steps, len(gates), 1), np.int32)
        self.stimulus[sender.name][-1, :, 0] = gates
        self.network = replace(self.network, inputs=[*self.network.inputs, sender])
        gate = _ones("gates", Edges.one_each(source), heard[0].levels.shape[2], span=1)
        gate = replace(gate, sender=sender.name, gate=True)
        self._append(name, Product(shift=shift), entity, [*heard, gate])

    def _append(
        self, name: str, neuron: Graded | Product, entity: Array, heard: list[Projection]
    ) -> None:
        network, used = self.network, np.ones((len(entity), heard[0].levels.shape[2]), bool)
        before = network.outputs[0] if network.outputs else INPUT
        joined = [replace(p, sender=p.sender or before, receiver=name) for p in heard]
        populations = [*network.populations, Population(name, neuron, entity, used)]
        parts = network.inputs, populations, network.projections + joined, [name]
        self.network = Network(network.steps + 1, *parts)


def along_edges(
    layer: GraphLayer,
    loop: bool,
    edges: Edges,
    sender: str,
    receiver: str,
    unit: float,
    quantum: int,
) -> Projection:
    """Make the synapses of a layer's self-loops, or of its other edges, in levels of `unit`."""
    shifts, weights = layer.bank(loop)
    levels = np.rint(weights / unit).astype(np.int16)
    edges = replace(edges, filter=edges.filter % layer.loop)
    name = "self-loop" if loop else "neighbours"
    return Projection(name, sender, receiver, edges, shifts, levels, *layer.heard(loop), quantum)


def _ones(name: str, edges: Edges, width: int, span: int) -> Projection:
    bank = np.zeros((1, 1), np.int64), np.ones((1, 1, width), np.int16)
    return Projection(name, "", "", edges, *bank, offset=0, span=span)


def _peak(values: Array) -> float:
    return max(float(np.abs(values).max(initial=0)), 1e-12)


def _noise(values: Array, step: float) -> float:
    """The power of the error of rounding to multiples of `step`, as a share of the values'."""
    sample = values.ravel()[:: values.size // 50_000 | 1].astype(float)
    error = np.rint(sample / step) * step - sample
    return float((error @ error) / max(sample @ sample, 1e-24))
