"""A convolution without spike times, as graded spikes whose every sum fits 16 bits.

A node's edges are shared among parts: a few edges of one gain each. A part sums its edges with the
filters' full weights, and scales the sum by a gate from the host. The node then adds up its parts.
So no neuron has more inputs than a core holds, and no weight needs a negative exponent.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from kgc.hardware.errors import ChipError
from kgc.hardware.host.runs import earlier_equals, run_starts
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
        group = _numbered(group, earlier_equals(_numbered(group, wiring.source)) // MOST_PARALLEL)
        most_edges = max(MOST_SYNAPSES // layer.filters.shifts.shape[1], 1)
        part = _numbered(group, earlier_equals(group) // most_edges)
        ones = np.ones(len(part), np.float32)
        by_part = Edges.of(part.max() + 1, part, wiring.source, wiring.filter, ones)
        first = np.unique(part, return_index=True)[1]
        return cls(by_part, wiring.target[first], wiring.gain[first], loop[first])

    def sums(self, layer: Convolution, vectors: Array, weights: Array) -> Array:
        rows, wiring = layer.sources(vectors.astype(np.float32), self.wiring)
        return convolve(rows, wiring.arrays(), layer.filters.shifts, weights.astype(np.float32))

    def most_parallel(self) -> int:
        return int(earlier_equals(_numbered(self.wiring.target, self.wiring.source)).max()) + 1


def _numbered(first: Array, second: Array) -> Array:
    """Give equal pairs equal numbers, in sorted order."""
    return np.unique(first * (second.max() + 1) + second, return_inverse=True)[1]


class GradedLowering:
    """Scales follow the values that the network will compute: `vectors`, in floating point."""

    def __init__(self, vectors: Array, wiring: Edges, formats: Formats) -> None:
        self._vectors = vectors
        self._wiring = wiring
        self._formats = formats
        self._inputs = [Input(INPUT, len(vectors), vectors.shape[1], spiking=False)]
        self._populations: list[Population] = []
        self._projections: list[Projection] = []
        self._depth = 0
        self.stimulus: Stimulus = {}
        # The latest population, and what its 1 stands for.
        self.last = INPUT
        self.unit = 1.0

    def network(self) -> Network:
        steps = len(self._populations) + 1
        return Network(steps, self._inputs, self._populations, self._projections, [self.last])

    def add(self, layer: Convolution) -> None:
        """Append a layer's populations: its rescaled inputs, its parts, and their sums."""
        parts = _Parts.of(self._wiring, layer)
        nodes = np.arange(self._wiring.nodes)
        exact = parts.sums(layer, self._vectors, layer.filters.weights)
        input_unit, weight_units = self._units(layer, parts, exact)
        if self._depth:
            copying = self._summing("scaling", f"scaled{self._depth}", nodes)
            self._append_scaled(nodes, [copying], np.full(len(nodes), self.unit / input_unit))
        else:
            self.stimulus[INPUT] = np.rint(self._vectors / input_unit).astype(np.int32)[None]

        self._depth += 1
        self._vectors = np.zeros((len(nodes), layer.width), np.float32)
        np.add.at(self._vectors, parts.node, exact * parts.gain[:, None])
        self.unit = _peak(self._vectors) / (FILL * self._formats.input[1])
        scale = parts.gain * np.take(weight_units, parts.looped) * input_unit / self.unit
        projections = [
            self._edges(layer, parts, loop, weight_units[loop])
            for loop in (True, False)
            if loop in parts.looped
        ]
        self._append_scaled(parts.node, projections, scale)
        adding = self._summing("parts", f"layer{self._depth}", parts.node)
        self._append(Graded(layer.rectified), nodes, [adding])
        if layer.rectified:
            self._vectors = self._vectors.clip(min=0)

    def _units(self, layer: Convolution, parts: _Parts, exact: Array) -> tuple[float, list[float]]:
        """Choose the units that round least: the inputs', and the neighbours' and self-loop's."""
        weights = layer.filters.weights
        formats = self._formats
        most = formats.mixed_sign_weight[1] // formats.quantum
        plans = []
        for peak in INPUT_PEAKS:
            input_unit = _peak(self._vectors) / peak
            units, noise = [], []
            for loop, bank in enumerate((weights[:-1], weights[-1:])):
                reach = _peak(exact[parts.looped == loop]) / input_unit / _peak(bank)
                fitting = FILL * formats.input[1] / reach / formats.quantum
                levels = int(min(fitting, most if loop else most // parts.most_parallel()))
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
        quantum = self._formats.quantum
        receiver = f"parts{self._depth}"
        return along_edges(layer, loop, edges, self.last, receiver, unit * quantum, quantum)

    def _summing(self, name: str, receiver: str, node: Array) -> Projection:
        """Send node k of the last population to `node[k]`, neuron by neuron."""
        edges = Edges.plain(run_starts(node, self._wiring.nodes), np.arange(len(node)))
        width = self._vectors.shape[1]
        return _ones(name, self.last, receiver, edges, width, span=width)

    def _append_scaled(self, entity: Array, heard: list[Projection], by: Array) -> None:
        """Append nodes that multiply their sums `by` their numbers: a gate, and a shift for all."""
        name = heard[0].receiver
        shift = int(np.clip(math.log2(self._formats.input[1] / by.max()), 0, 30))
        gates, source = np.unique(np.rint(by * 2**shift).astype(np.int32), return_inverse=True)
        sender = Input(f"gates for {name}", len(gates), 1, spiking=False)
        self._inputs.append(sender)
        # The gates are sent in the same step as the last population's spikes.
        raster = np.zeros((len(self._populations) + 1, len(gates), 1), np.int32)
        raster[-1, :, 0] = gates
        self.stimulus[sender.name] = raster
        width = self._vectors.shape[1]
        gate = _ones("gates", sender.name, name, Edges.one_each(source), width, span=1)
        self._append(Product(shift=shift), entity, [*heard, replace(gate, gate=True)])

    def _append(self, neuron: Graded | Product, entity: Array, heard: list[Projection]) -> None:
        self.last = heard[0].receiver
        used = np.ones((len(entity), self._vectors.shape[1]), bool)
        self._populations.append(Population(self.last, neuron, entity, used))
        self._projections += heard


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


def _ones(name: str, sender: str, receiver: str, edges: Edges, width: int, span: int) -> Projection:
    shifts = np.zeros((1, 1), np.int64)
    levels = np.ones((1, 1, width), np.int16)
    return Projection(name, sender, receiver, edges, shifts, levels, offset=0, span=span)


def _peak(values: Array) -> float:
    return max(float(np.abs(values).max(initial=0)), 1e-12)


def _noise(values: Array, step: float) -> float:
    """Measure the power of the error of rounding to `step`, as a share of the values' power."""
    sample = values.ravel()[:: values.size // 50_000 | 1].astype(float)
    error = np.rint(sample / step) * step - sample
    return float((error @ error) / max(sample @ sample, 1e-24))
