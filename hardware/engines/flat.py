"""A graded network as a few flat arrays, the form in which `pushing` runs it.

Two kinds of projection reach every node, and are not pushed along edges. If all nodes hear the
same, it is SHARED, or a GATE; if each has weights of its own, they are a TABLE. Of the others,
those whose filters are one DIAGONAL take all of a node's spikes at once.
"""

from typing import Any, NamedTuple

import numpy as np

from kgc.hardware.errors import ChipError
from kgc.hardware.host import lanes
from kgc.hardware.host.lanes import LANES, as_rows
from kgc.hardware.network.edges import Edges
from kgc.hardware.network.ir import Network, Population, Projection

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
    # Each pushed projection's edges by sender. An empty part keeps the lists joinable.
    outgoing = [Edges.one_each(np.empty(0, np.int64))]
    weights, tables = [np.empty(0, np.float32)], [np.empty(0, np.int8)]
    gates_first = sorted(network.projections, key=lambda p: not p.gate)
    for link, p in zip(links, gates_first, strict=True):
        sender, receiver = network.groups[p.sender], network.population(p.receiver)
        link["sender"], link["receiver"] = names.index(p.sender), names.index(p.receiver)
        link["offset"], link["span"], link["scale"] = p.offset, p.span, p.quantum << p.exponent
        link["kind"] = kind = _kind(p, network)
        if p.gate and kind != GATE:
            raise ChipError("many runs at once need gates that all nodes share.")
        if kind == TABLE:
            link["weights"] = sum(map(len, tables)) // LANES
            tables.append(lanes.padded(p.levels[..., 0], lanes.whole_rows(p.span), np.int8).ravel())
            continue
        link["starts"] = sum(each.nodes for each in outgoing)
        link["weights"] = sum(map(len, weights)) // LANES
        diagonal = lanes.padded(p.levels[:, 0], lanes.whole_rows(receiver.width))
        weights.append((diagonal if kind == DIAGONAL else _weight_rows(p)).ravel())
        edges = p.edges.into(np.zeros(1, np.int64)) if kind in (SHARED, GATE) else p.edges
        outgoing.append(edges.turned(sender.nodes))
    rows = (as_rows(_aligned(np.concatenate(parts)), LANES) for parts in (weights, tables))
    return Layout(groups, links, *Edges.joined(outgoing).arrays(np.uint32), *rows)


def _aligned(array: Array) -> Array:
    return lanes.padded(array, len(array), array.dtype)


def _groups(network: Network) -> Array:
    groups: Any = np.zeros(len(network.groups), GROUP)
    for row, group in zip(groups, network.groups.values(), strict=True):
        row["kind"], row["nodes"], row["width"] = INPUT, group.nodes, group.width
        if isinstance(group, Population):
            neuron: Any = group.neuron
            row["kind"] = PRODUCT if neuron.gated else RECTIFIED if neuron.rectified else SIGNED
            row["threshold"] = neuron.threshold
            row["shift"] = neuron.shift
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
    edges = p.edges
    if not (edges.counts == 1).all():
        return DIAGONAL if p.shifts.shape[1] == 1 and not p.shifts.any() else PUSHED
    if senders > 1:
        return PUSHED
    if not (np.ptp(edges.filter) or np.ptp(edges.gain)):
        return GATE if p.gate else SHARED
    own = width == 1 and np.array_equal(edges.filter, np.arange(edges.nodes))
    own = own and (edges.gain == 1).all()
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
