"""A graded network as a few flat arrays, the form in which `pushing` runs it.

Two kinds of projection reach every node, and are not pushed along edges. If all nodes hear the
same, it is SHARED, or a GATE; if each has weights of its own, they are a TABLE. Of the others,
those whose filters are one DIAGONAL take all of a node's spikes at once.
"""

from typing import Any, NamedTuple

import numpy as np

from kgc import lanes
from kgc.hardware.errors import ChipError
from kgc.hardware.network import Graded, Input, Network, Product, Projection
from kgc.jit import kernel
from kgc.lanes import LANES, as_rows

Array = np.ndarray
PUSHED, DIAGONAL, SHARED, GATE, TABLE = range(5)
SIGNED, RECTIFIED, PRODUCT, INPUT = range(4)
# A node has `blocks` rows. The other places count nodes, neurons and rows through all groups.
_GROUP_FIELDS = "kind threshold shift nodes width blocks node neuron row shared output"
# `starts` and `weights` are where the projection's part of those arrays begins.
_LINK_FIELDS = "kind sender receiver offset span scale starts weights"
GROUP, LINK = (
    np.dtype([(x, np.int64) for x in each.split()]) for each in (_GROUP_FIELDS, _LINK_FIELDS)
)


class Layout(NamedTuple):
    """A network in flat arrays. Edges are sorted by source.

    `weights` has, for each filter and neuron heard, the levels of the receiver's neurons.
    """

    groups: Array
    links: Array
    starts: Array
    target: Array
    filter: Array
    gain: Array
    weights: Array
    tables: Array


def lay_out(network: Network) -> Layout:
    whole = all(p.used.all() and not p.spiking for p in network.populations)
    if not whole or any(projection.exponent < 0 for projection in network.projections):
        raise ChipError(
            "many runs at once need whole graded populations, and no negative exponent."
        )
    groups, names = _groups(network), list(network.groups)
    links = np.zeros(len(network.projections), LINK)
    kinds = {p: _kind(p, network) for p in network.projections}
    pushed = {
        p: _one_node(p) if kinds[p] in (SHARED, GATE) else p for p in kinds if kinds[p] != TABLE
    }
    starts = np.zeros(sum(network.groups[p.sender].nodes for p in pushed) + 1, np.uint32)
    target, filters = np.empty((2, sum(len(p.source) for p in pushed.values())), np.uint32)
    gain, sources = np.empty(len(target), np.float32), 0
    weights, tables = [np.empty(0, np.float32)], [np.empty(0, np.int8)]
    gates_first = sorted(network.projections, key=lambda p: not p.gate)
    for link, p in zip(links, gates_first, strict=True):
        sender, receiver = network.groups[p.sender], network.population(p.receiver)
        link["sender"], link["receiver"] = names.index(p.sender), names.index(p.receiver)
        link["offset"], link["span"], link["scale"] = p.offset, p.span, p.quantum << p.exponent
        link["kind"] = kind = kinds[p]
        if p.gate and kind != GATE:
            raise ChipError("many runs at once need gates that all nodes share.")
        if kind == TABLE:
            link["weights"] = sum(map(len, tables)) // LANES
            tables.append(lanes.padded(p.levels[..., 0], lanes.whole_rows(p.span), np.int8).ravel())
            continue
        link["starts"], link["weights"] = sources, sum(map(len, weights)) // LANES
        diagonal = lanes.padded(p.levels[:, 0], lanes.whole_rows(receiver.width))
        weights.append((diagonal if kind == DIAGONAL else _weight_rows(p)).ravel())
        own_starts, sources = starts[sources:][: sender.nodes + 1], sources + sender.nodes
        _by_source(pushed[p].edges, own_starts, (target, filters, gain))
    rows = (as_rows(_aligned(np.concatenate(parts)), LANES) for parts in (weights, tables))
    return Layout(groups, links, starts, target, filters, gain, *rows)


def _one_node(projection: Projection) -> Projection:
    return projection.of_nodes(np.zeros(1, np.int64))


@kernel()
def _by_source(edges: tuple, starts: Array, written: tuple) -> None:
    """Write the edges from the place starts[0] on, and where each source's begin."""
    (by_target, source, filters, gain), (targets, kinds, gains) = edges, written
    for node in source:
        starts[np.uint64(node + 1)] += 1
    for node in range(1, len(starts)):
        starts[node] += starts[node - 1]
    following = starts.copy()
    for node in range(len(by_target) - 1):
        for edge in range(np.uint64(by_target[node]), np.uint64(by_target[node + 1])):
            place = following[np.uint64(source[edge])]
            following[np.uint64(source[edge])] = place + 1
            targets[place], kinds[place], gains[place] = node, filters[edge], gain[edge]


def _aligned(array: Array) -> Array:
    return lanes.padded(array, len(array), array.dtype)


def _groups(network: Network) -> Array:
    groups: Any = np.zeros(len(network.groups), GROUP)
    for row, group in zip(groups, network.groups.values(), strict=True):
        row["kind"], row["nodes"], row["width"] = INPUT, group.nodes, group.width
        neuron = None if isinstance(group, Input) else group.neuron
        if isinstance(neuron, Graded):
            row["kind"], row["threshold"] = RECTIFIED * neuron.rectified, neuron.threshold
        elif isinstance(neuron, Product):
            row["kind"], row["threshold"], row["shift"] = PRODUCT, neuron.threshold, neuron.shift
    nodes, shown = groups["nodes"], np.isin(list(network.groups), network.outputs)
    groups["blocks"] = -(-groups["width"] // LANES) * (groups["kind"] != INPUT)
    sizes = {
        "node": nodes + 1,
        "neuron": nodes * groups["width"],
        "row": nodes * groups["blocks"],
        "shared": groups["blocks"],
        "output": nodes * groups["width"] * shown,
    }
    for place, size in sizes.items():
        groups[place] = size.cumsum() - size
    groups["output"][~shown] = -1
    return groups


def _kind(p: Projection, network: Network) -> int:
    senders, width = network.groups[p.sender].nodes, network.groups[p.receiver].width
    if not p.one_edge_each:
        return DIAGONAL if p.shifts.shape[1] == 1 and not p.shifts.any() else PUSHED
    if senders > 1:
        return PUSHED
    if p.alike:
        return GATE if p.gate else SHARED
    own = width == 1 and np.array_equal(p.filter, np.arange(len(p.filter))) and (p.gain == 1).all()
    # Rows that are views of one are compared once.
    shifts = p.shifts if p.shifts.strides[0] else p.shifts[:1]
    in_order = shifts.shape[1] == p.span and (shifts == np.arange(p.span)).all()
    return TABLE if own and in_order and -128 <= p.levels.min() <= p.levels.max() < 128 else PUSHED


def _weight_rows(p: Projection) -> Array:
    filters, _, width = p.levels.shape
    rows = np.zeros((filters, p.span, lanes.whole_rows(width)), np.float32)
    heard = (p.shifts[..., None] + np.arange(width)) % p.span
    rows[np.arange(filters)[:, None, None], heard, np.arange(width)] = p.levels
    if np.abs(rows).sum(dtype=float) != np.abs(p.levels).sum(dtype=float):
        raise ChipError(f"two diagonals of {p.name!r} coincide.")
    return rows
