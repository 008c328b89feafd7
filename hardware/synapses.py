"""Expanding filters and edge lists into single synapses."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from kgc.hardware.fixed_point import synapse_weight
from kgc.hardware.network import Network, Projection
from kgc.hardware.threads import over_nodes
from kgc.jit import kernel

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

Array = np.ndarray


@dataclass(frozen=True)
class Synapses:
    """Neuron n of the layer owns the synapses starts[n]:starts[n + 1]."""

    starts: Array
    source: Array
    weight: Array
    sources: int

    def matrix(self) -> "csr_matrix":
        from scipy.sparse import csr_matrix

        shape = len(self.starts) - 1, self.sources
        return csr_matrix((self.weight.astype(np.int32), self.source, self.starts), shape)


def expand(network: Network, depth: int, projection: Projection) -> Synapses:
    """The synapses of one projection into the used neurons of layer `depth`."""
    return _expand(network, depth, projection, labelled=False)[0]


def expand_with_filters(
    network: Network, depth: int, projection: Projection
) -> tuple[Synapses, Array]:
    """The same, with each synapse's filter. A merged synapse has that of its first edge."""
    return _expand(network, depth, projection, labelled=True)


def count_per_neuron(network: Network, depth: int, projection: Projection) -> Array:
    nothing = np.empty(0, np.int32)
    counts = np.zeros(network.layers[depth].used.size + 1, np.int64)
    over_nodes(
        _walk,
        *_arguments(network, depth, projection),
        counts,
        nothing,
        nothing.astype(np.int16),
        nothing,
    )
    return counts[1:]


def count_synapses(network: Network) -> int:
    """All synapses on the chip, the self-inhibition included."""
    return sum(
        sum(
            int(count_per_neuron(network, depth, projection).sum())
            for projection in layer.projections
        )
        + (int(layer.used.sum()) if layer.inhibition else 0)
        for depth, layer in enumerate(network.layers)
    )


def most_synapses(network: Network) -> int:
    """An upper bound that needs no expansion."""
    return sum(
        len(p.source) * p.levels[0].size for layer in network.layers for p in layer.projections
    )


def _arguments(network: Network, depth: int, projection: Projection) -> tuple:
    shape = network.source_shape(depth)
    used = network.layers[depth].used
    return (
        used.shape,
        projection.arguments,
        used,
        shape[1],
        network.drop_zeros,
        network.merge_parallel,
    )


def _expand(
    network: Network, depth: int, projection: Projection, labelled: bool
) -> tuple[Synapses, Array]:
    starts = np.concatenate([[0], np.cumsum(count_per_neuron(network, depth, projection))])
    source, weight = np.empty(starts[-1], np.int32), np.empty(starts[-1], np.int16)
    filters = np.empty(starts[-1] * labelled, np.int32)
    if starts[-1]:
        over_nodes(_walk, *_arguments(network, depth, projection), starts, source, weight, filters)
    nodes, width = network.source_shape(depth)
    return Synapses(starts, source, weight, nodes * width), filters


@kernel(nogil=True)
def _walk(
    begin: int,
    end: int,
    projection: tuple,
    used: Array,
    source_width: int,
    drop_zeros: bool,
    merge: bool,
    starts: Array,
    sources: Array,
    weights: Array,
    labels: Array,
) -> None:
    """Count each neuron's synapses into starts[1:] if `sources` is empty; else write them out."""
    edge_starts, source, filters, gain, shifts, levels, offset, span, quantum, _ = projection
    width = used.shape[1]
    diagonals = shifts.shape[1]
    for node in range(begin, end):
        first, edges = edge_starts[node], edge_starts[node + 1] - edge_starts[node]
        heard = np.empty((edges * diagonals, width), np.int32)
        weight = np.empty((edges * diagonals, width), np.int32)
        label = np.empty(edges * diagonals, np.int32)
        # Two diagonals coincide in every neuron or in none, so merging works on whole rows.
        keys = np.empty(edges * diagonals, np.int64)
        for slot in range(len(keys)):
            edge = first + slot // diagonals
            keys[slot] = source[edge] * span + shifts[filters[edge], slot % diagonals]
        rows, last_key = 0, -1
        for slot in np.argsort(keys, kind="mergesort"):
            edge, diagonal = first + slot // diagonals, slot % diagonals
            if not (merge and keys[slot] == last_key):
                base, position = source[edge] * source_width + offset, keys[slot] % span
                for i in range(width):
                    heard[rows, i] = base + position
                    position = position + 1 if position + 1 < span else 0
                weight[rows], label[rows] = 0, filters[edge]
                rows, last_key = rows + 1, keys[slot]
            total, level = weight[rows - 1], levels[filters[edge], diagonal]
            for i in range(width):
                total[i] += synapse_weight(level[i], gain[edge], quantum)
        for i in range(width):
            if not used[node, i]:
                continue
            neuron, count = node * width + i, 0
            for row in range(rows):
                if weight[row, i] == 0 and drop_zeros:
                    continue
                if len(sources):
                    at = starts[neuron] + count
                    sources[at], weights[at] = (
                        heard[row, i],
                        min(max(weight[row, i], -32768), 32767),
                    )
                    if len(labels):
                        labels[at] = label[row]
                count += 1
            if not len(sources):
                starts[neuron + 1] = count
