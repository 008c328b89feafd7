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
GROUP = np.dtype([(name, np.int64) for name in _GROUP_FIELDS.split()])
# `starts` and `weights` are where the projection's part of those arrays begins.
_PROJECTION_FIELDS = "kind sender receiver offset span scale starts weights"
PROJECTION = np.dtype([(name, np.int64) for name in _PROJECTION_FIELDS.split()])


class FlatNetwork(NamedTuple):
    """A network in flat arrays. Edges are sorted by source.

    `weights` has, for each filter and neuron heard, the levels of the receiver's neurons.
    """

    groups: Array
    projections: Array
    starts: Array
    target: Array
    filter: Array
    gain: Array
    weights: Array
    tables: Array


def flat_network(network: Network) -> FlatNetwork:
    whole = all(p.used.all() and not p.spiking for p in network.populations)
    if not whole or any(projection.exponent < 0 for projection in network.projections):
        raise ChipError(
            "many runs at once need whole graded populations, and no negative exponent."
        )
    names = list(network.groups)
    records = np.zeros(len(network.projections), PROJECTION)
    # Each pushed projection's edges by sender. An empty part keeps the lists joinable.
    outgoing = [Edges.one_each(np.empty(0, np.int64))]
    weights = [np.empty(0, np.float32)]
    tables = [np.empty(0, np.int8)]
    gates_first = sorted(network.projections, key=lambda p: not p.gate)
    for record, p in zip(records, gates_first, strict=True):
        sender, receiver = network.groups[p.sender], network.population(p.receiver)
        record["sender"], record["receiver"] = names.index(p.sender), names.index(p.receiver)
        record["offset"], record["span"] = p.offset, p.span
        record["scale"] = p.quantum << p.exponent
        record["kind"] = kind = _kind(p, network)
        if p.gate and kind != GATE:
            raise ChipError("many runs at once need gates that all nodes share.")
        if kind == TABLE:
            record["weights"] = sum(map(len, tables)) // LANES
            tables.append(lanes.padded(p.levels[..., 0], lanes.whole_rows(p.span), np.int8).ravel())
            continue
        record["starts"] = sum(each.nodes for each in outgoing)
        record["weights"] = sum(map(len, weights)) // LANES
        diagonal = lanes.padded(p.levels[:, 0], lanes.whole_rows(receiver.width))
        weights.append((diagonal if kind == DIAGONAL else _weight_rows(p)).ravel())
        edges = p.edges.into(np.zeros(1, np.int64)) if kind in (SHARED, GATE) else p.edges
        outgoing.append(edges.turned(sender.nodes))
    groups = _groups(network)
    starts, target, filters, gain = Edges.joined(outgoing).arrays(np.uint32)
    return FlatNetwork(
        groups, records, starts, target, filters, gain, _rows(weights), _rows(tables)
    )


def _rows(parts: list[Array]) -> Array:
    """Join arrays into rows that begin on a cache line."""
    joined = np.concatenate(parts)
    return as_rows(lanes.padded(joined, len(joined), joined.dtype), LANES)


def _groups(network: Network) -> Array:
    groups: Any = np.zeros(len(network.groups), GROUP)
    for row, group in zip(groups, network.groups.values(), strict=True):
        row["kind"], row["nodes"], row["width"] = INPUT, group.nodes, group.width
        if isinstance(group, Population):
            row["kind"] = RECTIFIED if group.neuron.rectified else SIGNED
            if group.neuron.gated:
                row["kind"] = PRODUCT
            row["threshold"] = group.neuron.threshold
            row["shift"] = group.neuron.shift
            row["blocks"] = lanes.whole_rows(group.width) // LANES
    nodes = groups["nodes"]
    shown = np.isin(list(network.groups), network.outputs)
    sizes = {
        "node": nodes + 1,
        "neuron": nodes * groups["width"],
        "row": nodes * groups["blocks"],
        "shared": groups["blocks"],
        "output": np.where(shown, nodes * groups["width"], 0),
    }
    for place, size in sizes.items():
        groups[place] = size.cumsum() - size
    groups["output"][~shown] = -1
    return groups


def _kind(p: Projection, network: Network) -> int:
    edges = p.edges
    if not (edges.counts == 1).all():
        return DIAGONAL if p.shifts.shape[1] == 1 and not p.shifts.any() else PUSHED
    if network.groups[p.sender].nodes > 1:
        return PUSHED
    if not (np.ptp(edges.filter) or np.ptp(edges.gain)):
        return GATE if p.gate else SHARED
    own = np.array_equal(edges.filter, np.arange(edges.nodes)) and (edges.gain == 1).all()
    if network.groups[p.receiver].width > 1 or not own:
        return PUSHED
    # Rows that are views of one are compared once.
    shifts = p.shifts if p.shifts.strides[0] else p.shifts[:1]
    in_order = shifts.shape[1] == p.span and (shifts == np.arange(p.span)).all()
    return TABLE if in_order and -128 <= p.levels.min() <= p.levels.max() < 128 else PUSHED


def _weight_rows(p: Projection) -> Array:
    filters, _, width = p.levels.shape
    rows = np.zeros((filters, p.span, lanes.whole_rows(width)), np.float32)
    heard = (p.shifts[..., None] + np.arange(width)) % p.span
    rows[np.arange(filters)[:, None, None], heard, np.arange(width)] = p.levels
    if np.abs(rows).sum(dtype=float) != np.abs(p.levels).sum(dtype=float):
        raise ChipError(f"two diagonals of {p.name!r} coincide.")
    return rows
