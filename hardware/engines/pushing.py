"""The `event` engine's path for many runs of a graded network, in which few neurons fire.

Graded neurons keep no state, so only a node that a spike reaches needs any work. Each spike is
pushed along its node's edges, as a row of weights. Two kinds of projection reach every node, and
are not pushed. If all nodes hear the same, that is computed once; if each has weights of its own,
they are read as a table. Sums wrap at 32 bits, as Lava's do.
"""

from typing import Any, NamedTuple

import numpy as np

from kgc import lanes
from kgc.hardware.errors import ChipError
from kgc.hardware.fixed_point import i32
from kgc.hardware.network import Graded, Input, Network, Outputs, Product, Projection, Stimuli
from kgc.hardware.threads import in_threads, threads_for
from kgc.jit import inner
from kgc.lanes import LANES, as_integers, as_rows, load, store

Array = np.ndarray
PUSHED, SHARED, GATE, TABLE = range(4)
SIGNED, RECTIFIED, PRODUCT, INPUT = range(4)
# A node has `blocks` rows. The other places count nodes, neurons and rows through all groups.
GROUP = np.dtype(
    [
        (name, np.int64)
        for name in "kind threshold shift nodes width blocks node neuron row shared output".split()  # noqa: SIM905
    ]
)
# `starts` and `weights` are where the projection's part of those arrays begins.
LINK = np.dtype(
    [
        (name, np.int64)
        for name in "kind sender receiver offset span scale starts weights".split()  # noqa: SIM905
    ]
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


class Scratch(NamedTuple):
    """One thread's. A group's k-th sender has the spikes from ends[k] to ends[k + 1]."""

    sums: Array
    is_reached: Array
    reached: Array
    reached_count: Array
    senders: Array
    sender_count: Array
    ends: Array
    neuron: Array
    value: Array
    shared: Array
    gates: Array
    heard: Array


class Pushing:
    def __init__(self, network: Network) -> None:
        self.network, self._layout = network, lay_out(network)
        self._scratch: dict[int, Scratch] = {}

    def run_many(self, stimuli: Stimuli) -> Outputs:
        outputs = self._run(stimuli, np.zeros((0, 0), bool))
        names, shown = list(self.network.groups), {}
        for name in self.network.outputs:
            group = self._layout.groups[names.index(name)]
            values = outputs[:, group["output"] :][:, : group["nodes"] * group["width"]]
            shown[name] = values.reshape(stimuli.runs, group["nodes"], group["width"])
        return shown

    def rasters(self, stimuli: Stimuli) -> dict[str, Array]:
        """Which neurons send in which step of the runs, by name, as steps x neurons."""
        groups = self._layout.groups
        sizes = groups["nodes"] * groups["width"]
        fired = np.zeros((self.network.steps, sizes.sum()), bool)
        self._run(stimuli, fired)
        parts = zip(self.network.groups, groups["neuron"], sizes, strict=True)
        return {name: fired[:, begin : begin + size] for name, begin, size in parts}

    def _run(self, stimuli: Stimuli, fired: Array) -> Array:
        groups, threads = self._layout.groups, threads_for(stimuli.runs)
        shown = groups[groups["output"] >= 0]
        outputs = np.zeros((stimuli.runs, (shown["nodes"] * shown["width"]).sum()), np.int32)
        bounds = np.searchsorted(stimuli.spikes[:, 0], np.arange(stimuli.runs + 1))
        given = self._layout, self.network.steps, stimuli.spikes, bounds, outputs, fired

        def work(thread: int) -> None:
            if thread not in self._scratch:
                self._scratch[thread] = _scratch(groups)
            _runs(np.arange(thread, stimuli.runs, threads), self._scratch[thread], *given)

        in_threads(work, threads)
        return outputs


def lay_out(network: Network) -> Layout:
    whole = all(p.used.all() and not p.spiking for p in network.populations)
    if not whole or any(projection.exponent < 0 for projection in network.projections):
        raise ChipError(
            "many runs at once need whole graded populations, and no negative exponent."
        )
    groups, names = _groups(network), list(network.groups)
    links = np.zeros(len(network.projections), LINK)
    starts, edges = [np.zeros(1, np.int64)], [np.empty((3, 0))]
    weights, tables = [np.empty(0, np.float32)], [np.empty(0, np.int8)]
    gates_first = sorted(network.projections, key=lambda p: not p.gate)
    for link, p in zip(links, gates_first, strict=True):
        sender, receiver = network.groups[p.sender], network.population(p.receiver)
        link["sender"], link["receiver"] = names.index(p.sender), names.index(p.receiver)
        link["offset"], link["span"], link["scale"] = p.offset, p.span, p.quantum << p.exponent
        link["kind"] = kind = _kind(p, sender.nodes, receiver.width)
        if kind == TABLE:
            link["weights"] = sum(map(len, tables)) // LANES
            tables.append(lanes.padded(p.levels[..., 0], lanes.whole_rows(p.span), np.int8).ravel())
            continue
        link["starts"], link["weights"] = sum(map(len, starts)), sum(map(len, weights)) // LANES
        weights.append(_weight_rows(p).ravel())
        order = np.argsort(p.source, kind="stable") if kind == PUSHED else np.zeros(1, np.int64)
        counts = np.bincount(p.source[order], minlength=sender.nodes)
        starts.append(starts[-1][-1] + np.concatenate([[0], counts.cumsum()]))
        edges.append(np.stack([p.target[order], p.filter[order], p.gain[order]]))
    target, filters, gain = np.concatenate(edges, axis=1)
    numbers = (array.astype(np.uint32) for array in (np.concatenate(starts), target, filters))
    rows = (as_rows(_aligned(np.concatenate(parts)), LANES) for parts in (weights, tables))
    return Layout(groups, links, *numbers, gain.astype(np.float32), *rows)  # type: ignore[call-arg]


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


def _kind(p: Projection, senders: int, width: int) -> int:
    if p.alike and senders == 1:
        return GATE if p.gate else SHARED
    own = senders == width == 1 and np.array_equal(p.filter, np.arange(len(p.starts) - 1))
    own = own and p.one_edge_each and (p.gain == 1).all() and np.abs(p.levels).max() < 128
    return (
        TABLE
        if own and p.shifts.shape[1] == p.span and (p.shifts == range(p.span)).all()
        else PUSHED
    )


def _weight_rows(p: Projection) -> Array:
    filters, _, width = p.levels.shape
    rows = np.zeros((filters, p.span, lanes.whole_rows(width)), np.float32)
    heard = (p.shifts[..., None] + np.arange(width)) % p.span
    rows[np.arange(filters)[:, None, None], heard, np.arange(width)] = p.levels
    if np.abs(rows).sum(dtype=float) != np.abs(p.levels).sum(dtype=float):
        raise ChipError(f"two diagonals of {p.name!r} coincide.")
    return rows


def _scratch(groups: Array) -> Scratch:
    nodes, neurons = (groups["nodes"] + 1).sum(), (groups["nodes"] * groups["width"]).sum()
    rows = (groups["nodes"] * groups["blocks"]).sum()
    reached, senders, ends = np.zeros((3, nodes), np.uint32)
    reached_count, sender_count = np.zeros((2, len(groups)), np.int64)
    sums, shared, gates = (
        as_rows(lanes.zeros((size, LANES), np.int32))
        for size in (rows, *[groups["blocks"].sum()] * 2)
    )
    neuron, value = np.zeros((2, neurons), np.int32)
    heard = as_rows(lanes.zeros((lanes.whole_rows(groups["width"].max()),), np.int32), LANES)
    lists = np.zeros(nodes, np.uint8), reached, reached_count, senders, sender_count, ends
    return Scratch(sums, *lists, neuron, value, shared, gates, heard)


@inner()
def _runs(
    runs: Array,
    s: Scratch,
    net: Layout,
    steps: int,
    spikes: Array,
    bounds: Array,
    outputs: Array,
    fired: Array,
) -> None:
    for run in runs:
        s.sender_count[:] = 0
        at = bounds[run]
        for step in range(steps):
            for link in net.links:
                if s.sender_count[link.sender] == 0 or _shut(s, net.groups[link.receiver], link):
                    continue
                if link.kind == PUSHED:
                    _push(s, net, link)
                elif link.kind == TABLE:
                    _read_table(s, net, link)
                else:
                    _share(s, net, link)
            s.sender_count[:] = 0
            for index in range(len(net.groups)):
                if net.groups[index].kind != INPUT:
                    _fire(s, net.groups[index], index)
            while at < bounds[run + 1] and spikes[at, 1] == step:
                _take_input(s, net.groups[spikes[at, 2]], *_columns(spikes[at]))
                at += 1
            for index, group in enumerate(net.groups):
                if group.output >= 0 or len(fired):
                    _record(s, group, index, outputs[run], fired, step)


@inner(inline=True)
def _shut(s: Scratch, receiver: np.record, link: np.record) -> bool:
    """Whether the receiver's gates will let nothing through in this step."""
    shut = receiver.kind == PRODUCT and link.kind != GATE
    for block in range(receiver.blocks):
        shut = shut and not np.any(abs(load(s.gates, receiver.shared + block)) > 0)
    return shut


@inner(inline=True)
def _columns(spike: Array) -> tuple[int, int, int]:
    return spike[2], spike[3], spike[4]


@inner()
def _take_input(s: Scratch, group: np.record, index: int, neuron: int, value: int) -> None:
    node, count = neuron // group.width, s.sender_count[index]
    if count == 0:
        s.ends[group.node] = group.neuron
    if count == 0 or s.senders[group.node + count - 1] != node:
        s.senders[group.node + count], count = node, count + 1
        s.ends[group.node + count], s.sender_count[index] = s.ends[group.node + count - 1], count
    end = s.ends[group.node + count]
    s.neuron[end], s.value[end] = neuron % group.width, value
    s.ends[group.node + count] += 1


@inner(inline=True)
def _arriving(
    s: Scratch, net: Layout, link: np.record, spikes: tuple, edge: int, at: tuple
) -> Array:
    """What these spikes of one node bring along an edge to one block of its target."""
    blocks, block = at
    base, gain = link.weights + net.filter[edge] * link.span * blocks + block, net.gain[edge]
    total = load(s.heard, 0) * 0
    for spike in range(*spikes):
        levels = load(net.weights, base + (s.neuron[spike] - link.offset) * blocks)
        total = total + as_integers(np.rint(levels * gain)) * s.value[spike]
    return total * link.scale


@inner(inline=True)
def _heard_spikes(s: Scratch, link: np.record, sender: int) -> tuple:
    first, end = np.uint64(s.ends[sender]), np.uint64(s.ends[sender + 1])
    while first < end and s.neuron[first] < link.offset:
        first += np.uint64(1)
    while first < end and s.neuron[end - np.uint64(1)] >= link.offset + link.span:
        end -= np.uint64(1)
    return first, end


@inner()
def _push(s: Scratch, net: Layout, link: np.record) -> None:
    sender, receiver = net.groups[link.sender], net.groups[link.receiver]
    reached, is_reached = s.reached[receiver.node :], s.is_reached[receiver.node :]
    count, blocks, rows = s.reached_count[link.receiver], receiver.blocks, receiver.row
    for k in range(sender.node, sender.node + s.sender_count[link.sender]):
        spikes, own = _heard_spikes(s, link, k), np.uint64(link.starts + s.senders[k])
        if spikes[0] == spikes[1]:
            continue
        for edge in range(net.starts[own], net.starts[own + np.uint64(1)]):
            node = net.target[edge]
            reached[np.uint64(count)] = node
            count += 1 - is_reached[node]
            is_reached[node] = 1
            for block in range(blocks):
                row, arriving = (
                    rows + node * blocks + block,
                    _arriving(s, net, link, spikes, edge, (blocks, block)),
                )
                store(s.sums, row, load(s.sums, row) + arriving)
    s.reached_count[link.receiver] = count


@inner()
def _share(s: Scratch, net: Layout, link: np.record) -> None:
    receiver, rows = net.groups[link.receiver], s.gates if link.kind == GATE else s.shared
    spikes, edge = _heard_spikes(s, link, net.groups[link.sender].node), net.starts[link.starts]
    for block in range(receiver.blocks):
        arriving = _arriving(s, net, link, spikes, edge, (receiver.blocks, block))
        store(rows, receiver.shared + block, load(rows, receiver.shared + block) + arriving)


@inner()
def _read_table(s: Scratch, net: Layout, link: np.record) -> None:
    receiver, blocks = net.groups[link.receiver], (link.span + LANES - 1) // LANES
    heard = s.heard.view(np.int32)
    heard[:] = 0
    for spike in range(*_heard_spikes(s, link, net.groups[link.sender].node)):
        heard[s.neuron[spike] - link.offset] = s.value[spike]
    sums = s.sums.view(np.int32)[receiver.row * LANES :]
    for node in range(receiver.nodes):
        total = load(s.heard, 0) * 0
        for block in range(blocks):
            levels = load(net.tables, link.weights + node * blocks + block)
            total = total + levels * load(s.heard, block)
        sums[np.uint64(node * LANES)] += i32(np.sum(total) * link.scale)
    _reach_all(s, receiver, link.receiver)


@inner()
def _reach_all(s: Scratch, group: np.record, index: int) -> None:
    s.reached_count[index] = group.nodes
    s.is_reached[group.node : group.node + group.nodes] = 1
    for node in range(group.nodes):
        s.reached[np.uint64(group.node + node)] = node


@inner(inline=True)
def _response(s: Scratch, neuron: tuple, block: int, sums: Array) -> Array:
    kind, threshold, shift = neuron
    values = sums + load(s.shared, block)
    if kind == PRODUCT:
        values = (values * load(s.gates, block)) >> shift
    return np.where((values if kind == RECTIFIED else abs(values)) > threshold, values, 0)


@inner()
def _fire(s: Scratch, group: np.record, index: int) -> None:
    """List the group's spikes, and leave it at rest."""
    neuron, zero = (group.kind, group.threshold, group.shift), load(s.heard, 0) * 0
    blocks, rows, shared = group.blocks, group.row, group.shared
    for block in range(blocks):
        if np.any(abs(_response(s, neuron, shared + block, zero)) > 0):
            _reach_all(s, group, index)
    senders, ends = s.senders[group.node :], s.ends[group.node :]
    is_reached, count, end = (
        s.is_reached[group.node :],
        np.uint64(0),
        np.uint64(group.neuron),
    )
    ends[0] = end
    for node in s.reached[group.node : group.node + s.reached_count[index]]:
        is_reached[node], first = 0, end
        for block in range(blocks):
            row = rows + node * blocks + block
            values = _response(s, neuron, shared + block, load(s.sums, row))
            store(s.sums, row, zero)
            firing = lanes.bits(abs(values) > 0)
            while firing:
                i, firing = lanes.lowest_bit(firing), firing & (firing - 1)
                s.neuron[end], s.value[end] = block * LANES + i, lanes.lane(values, i)
                end += np.uint64(1)
        senders[count], ends[count + np.uint64(1)] = node, end
        count += np.uint64(end > first)
    s.reached_count[index], s.sender_count[index] = 0, count
    for block in range(blocks):
        store(s.shared, shared + block, zero)
        store(s.gates, shared + block, zero)


@inner()
def _record(
    s: Scratch, group: np.record, index: int, output: Array, fired: Array, step: int
) -> None:
    for k in range(group.node, group.node + s.sender_count[index]):
        for spike in range(s.ends[k], s.ends[k + 1]):
            neuron = s.senders[k] * group.width + s.neuron[spike]
            if group.output >= 0:
                output[np.uint64(group.output + neuron)] += s.value[spike]
            if len(fired):
                fired[step, group.neuron + neuron] = True
