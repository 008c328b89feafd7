"""Expanding filters and edge lists into single synapses."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from kgc.hardware.errors import InputError
from kgc.hardware.host.jit import kernel
from kgc.hardware.host.memory import available_memory, require_memory
from kgc.hardware.host.threads import over_nodes
from kgc.hardware.network.formats import synapse_weight
from kgc.hardware.network.ir import Network, Projection

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

Array = np.ndarray
# Passes over a whole network expand about this many synapses at a time.
SLICE = 2**23
# Peak bytes per synapse once they are expanded: by the compiler or a report, and by Lava.
EXPANDED_BYTES = 26
LAVA_BYTES = 90
# And per neuron: beside those, or where none are.
NEURON_BYTES, SIMULATED_BYTES = 120, 30
# Synapses and neurons are numbered with 32 bits.
MAX_SYNAPSES = 2**31 - 1


@dataclass(frozen=True)
class Synapses:
    """Neuron n of the receiver owns the synapses starts[n]:starts[n + 1].

    `filter` is empty unless asked for. A merged synapse has the filter of its first edge.
    """

    starts: Array
    source: Array
    weight: Array
    filter: Array
    sources: int

    def matrix(self) -> csr_matrix:
        from scipy.sparse import csr_matrix

        shape = len(self.starts) - 1, self.sources
        return csr_matrix((self.weight.astype(np.int32), self.source, self.starts), shape)


def expand(network: Network, projection: Projection, with_filters: bool = False) -> Synapses:
    """List the synapses of one projection into the used neurons of its receiver."""
    used = network.population(projection.receiver).used
    return _expand(network, projection, used, with_filters)


def expand_in_slices(network: Network, projection: Projection) -> Iterator[Synapses]:
    """Expand a projection for one slice of the receiver's nodes after another."""
    used = network.population(projection.receiver).used
    slices = len(projection.edges.source) * projection.levels[0].size // SLICE + 1
    for nodes in np.array_split(np.arange(len(used)), min(slices, len(used))):
        yield _expand(network, projection.of_nodes(nodes), used[nodes], with_filters=False)


def _expand(network: Network, projection: Projection, used: Array, with_filters: bool) -> Synapses:
    sender = network.groups[projection.sender]
    storage = network.storage
    starts = np.zeros(used.size + 1, np.int64)
    given = projection.arguments, used, sender.width, storage.drop_zeros, storage.merge_edges
    nothing = np.empty(0, np.int32)
    over_nodes(_walk, used.shape, given, starts, (nothing, nothing.astype(np.int16), nothing))
    np.cumsum(starts, out=starts)
    source = np.empty(starts[-1], np.int32)
    weight = np.empty(starts[-1], np.int16)
    filters = np.empty(starts[-1] if with_filters else 0, np.int32)
    if starts[-1]:
        over_nodes(_walk, used.shape, given, starts, (source, weight, filters))
    return Synapses(starts, source, weight, filters, sender.size)


def most_synapses(network: Network) -> int:
    """Bound the number of synapses without expanding them."""
    return sum(len(each.edges.source) * each.levels[0].size for each in network.projections)


@kernel(nogil=True)
def _walk(begin: int, end: int, given: tuple, starts: Array, written: tuple) -> None:
    """Count each neuron's synapses into starts[1:] if `written` is empty; else write them out."""
    projection, used, source_width, drop_zeros, merge = given
    sources, weights, labels = written
    edge_starts, source, filters, gain, shifts, levels, offset, span, quantum, _ = projection
    width = used.shape[1]
    diagonals = shifts.shape[1]
    for node in range(begin, end):
        if not used[node].any():
            continue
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
                    sources[at] = heard[row, i]
                    weights[at] = min(max(weight[row, i], -32768), 32767)
                    if len(labels):
                        labels[at] = label[row]
                count += 1
            if not len(sources):
                starts[neuron + 1] = count


def require_expansion_memory(
    network: Network,
    job: str,
    bytes_per_synapse: int = EXPANDED_BYTES,
    advice: str = "",
    bytes_per_neuron: int = NEURON_BYTES,
) -> None:
    """Refuse a `job` that would expand more synapses than memory holds."""
    synapses = most_synapses(network)
    needed = synapses * bytes_per_synapse + network.neurons * bytes_per_neuron
    factor = max(needed / max(available_memory(), 1), synapses / MAX_SYNAPSES)
    width = network.populations[-1].width
    # Dense filters grow with the square of the dimension, so this errs on the safe side.
    fitting = max(2, int(width / max(factor, 1) / 2) * 2)
    usual = f"Train with --dimension {fitting} or less (it is {width}), or fewer --neighbours."
    advice = advice or usual
    if synapses > MAX_SYNAPSES:
        raise InputError(
            f"{job} needs {synapses:,} synapses, of {MAX_SYNAPSES:,} allowed. {advice}"
        )
    require_memory(needed, f"{job} ({synapses:,} synapses)", advice)
