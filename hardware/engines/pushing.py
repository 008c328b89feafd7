"""The `event` engine's path for many runs of a graded network, in which few neurons fire.

Graded neurons keep no state, so only a node that a spike reaches needs any work. Each spike is
pushed along its node's edges, as a row of weights. Sums wrap at 32 bits, as Lava's do.
"""

from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from kgc.hardware.engines import flat
from kgc.hardware.engines.flat import FlatNetwork
from kgc.hardware.host import lanes
from kgc.hardware.host.jit import inner
from kgc.hardware.host.lanes import LANES, as_integers, as_rows, load, store
from kgc.hardware.host.threads import Pool, in_threads, threads_for
from kgc.hardware.network.ir import Network, Outputs, Stimuli

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

Array = np.ndarray
# By name, as steps x neurons: which send when.
type Rasters = dict[str, csr_matrix]


class RunState(NamedTuple):
    """One thread's memory. A group's k-th sender has the spikes from ends[k] to ends[k + 1]."""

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
        self.network = network
        self._flat = flat.flat_network(network)
        self._states = Pool(partial(_at_rest, self._flat.groups))

    def run_many(self, stimuli: Stimuli) -> Outputs:
        outputs = self._run(stimuli, np.zeros(0, np.int64))
        names = list(self.network.groups)
        shown = {}
        for name in self.network.outputs:
            group = self._flat.groups[names.index(name)]
            values = outputs[:, group["output"] :][:, : group["nodes"] * group["width"]]
            shown[name] = values.reshape(stimuli.runs, group["nodes"], group["width"])
        return shown

    def rasters(self, stimuli: Stimuli) -> Rasters:
        """Give one run's rasters. It is made twice: to count its spikes, and to list them."""
        from scipy.sparse import csr_matrix

        groups = self._flat.groups
        steps = self.network.steps
        fired = np.zeros(1, np.int64)
        self._run(stimuli, fired)
        fired = np.zeros(1 + fired[0], np.int64)
        self._run(stimuli, fired)
        neuron, step = np.divmod(fired[1:], steps)
        rasters = {}
        sizes = groups["nodes"] * groups["width"]
        for name, begin, size in zip(self.network.groups, groups["neuron"], sizes, strict=True):
            own = (begin <= neuron) & (neuron < begin + size)
            cells = step[own], neuron[own] - begin
            rasters[name] = csr_matrix((np.ones(own.sum(), np.int32), cells), (steps, size))
        return rasters

    def _run(self, stimuli: Stimuli, fired: Array) -> Array:
        groups = self._flat.groups
        threads = threads_for(stimuli.runs)
        shown = groups[groups["output"] >= 0]
        outputs = np.zeros((stimuli.runs, (shown["nodes"] * shown["width"]).sum()), np.int32)
        bounds = np.searchsorted(stimuli.spikes[:, 0], np.arange(stimuli.runs + 1))
        given = self._flat, self.network.steps, stimuli.spikes, bounds, outputs, fired

        def work(thread: int) -> None:
            with self._states.borrowed() as state:
                _runs(np.arange(thread, stimuli.runs, threads), state, *given)

        in_threads(work, threads)
        return outputs


def _at_rest(groups: Array) -> RunState:
    def rows(count: int) -> Array:
        return as_rows(lanes.zeros((count, LANES), np.int32))

    nodes = (groups["nodes"] + 1).sum()
    neurons = (groups["nodes"] * groups["width"]).sum()
    return RunState(
        sums=rows((groups["nodes"] * groups["blocks"]).sum()),
        is_reached=np.zeros(nodes, np.uint8),
        reached=np.zeros(nodes, np.uint32),
        reached_count=np.zeros(len(groups), np.int64),
        senders=np.zeros(nodes, np.uint32),
        sender_count=np.zeros(len(groups), np.int64),
        ends=np.zeros(nodes, np.uint32),
        neuron=np.zeros(neurons, np.int32),
        value=np.zeros(neurons, np.int32),
        shared=rows(groups["blocks"].sum()),
        gates=rows(groups["blocks"].sum()),
        heard=rows(lanes.whole_rows(groups["width"].max()) // LANES),
    )


@inner()
def _runs(
    runs: Array,
    s: RunState,
    net: FlatNetwork,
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
            for p in net.projections:
                if s.sender_count[p.sender] == 0 or _shut(s, net.groups[p.receiver], p):
                    continue
                if p.kind == flat.PUSHED or p.kind == flat.DIAGONAL:
                    _push(s, net, p)
                elif p.kind == flat.TABLE:
                    _read_table(s, net, p)
                else:
                    _share(s, net, p)
            s.sender_count[:] = 0
            for index in range(len(net.groups)):
                if net.groups[index].kind != flat.INPUT:
                    _fire(s, net.groups[index], index)
            while at < bounds[run + 1] and spikes[at, 1] == step:
                _take_input(s, net.groups[spikes[at, 2]], spikes[at])
                at += 1
            for index, group in enumerate(net.groups):
                if group.output >= 0 or len(fired):
                    _record(s, group, index, outputs[run], fired, (step, steps))


@inner(inline=True)
def _shut(s: RunState, receiver: np.record, p: np.record) -> bool:
    """Tell whether the receiver's gates will let nothing through in this step."""
    shut = receiver.kind == flat.PRODUCT and p.kind != flat.GATE
    for block in range(receiver.blocks):
        shut = shut and not np.any(abs(load(s.gates, receiver.shared + block)) > 0)
    return shut


@inner()
def _take_input(s: RunState, group: np.record, spike: Array) -> None:
    index, neuron, value = spike[2], spike[3], spike[4]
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
    s: RunState, net: FlatNetwork, p: np.record, spikes: tuple, edge: int, at: tuple
) -> Array:
    """Sum what these spikes of one node bring along an edge to one block of its target."""
    blocks, block = at
    base, gain = p.weights + net.filter[edge] * p.span * blocks + block, net.gain[edge]
    total = load(s.heard, 0) * 0
    for spike in range(*spikes):
        levels = load(net.weights, base + (s.neuron[spike] - p.offset) * blocks)
        total = total + as_integers(np.rint(levels * gain)) * s.value[spike]
    return total * p.scale


@inner(inline=True)
def _heard_spikes(s: RunState, p: np.record, sender: int) -> tuple:
    first, end = np.uint64(s.ends[sender]), np.uint64(s.ends[sender + 1])
    while first < end and s.neuron[first] < p.offset:
        first += np.uint64(1)
    while first < end and s.neuron[end - np.uint64(1)] >= p.offset + p.span:
        end -= np.uint64(1)
    return first, end


@inner(inline=True)
def _lay_along(s: RunState, p: np.record, spikes: tuple, width: int) -> None:
    """Put into `heard` what each of `width` neurons hears on the first diagonal, scaled."""
    for block in range((width + LANES - 1) // LANES):
        store(s.heard, block, load(s.heard, block) * 0)
    heard = s.heard.view(np.int32)
    for spike in range(*spikes):
        for i in range(s.neuron[spike] - p.offset, width, p.span):
            heard[i] = s.value[spike] * p.scale


@inner()
def _push(s: RunState, net: FlatNetwork, p: np.record) -> None:
    sender, receiver = net.groups[p.sender], net.groups[p.receiver]
    reached, is_reached = s.reached[receiver.node :], s.is_reached[receiver.node :]
    count, blocks, rows = s.reached_count[p.receiver], receiver.blocks, receiver.row
    for k in range(sender.node, sender.node + s.sender_count[p.sender]):
        spikes, own = _heard_spikes(s, p, k), np.uint64(p.starts + s.senders[k])
        if spikes[0] == spikes[1]:
            continue
        first, end = net.starts[own], net.starts[own + np.uint64(1)]
        for edge in range(first, end):
            node = net.target[edge]
            reached[np.uint64(count)] = node
            count += 1 - is_reached[node]
            is_reached[node] = 1
        if p.kind == flat.DIAGONAL:
            _lay_along(s, p, spikes, receiver.width)
            for block in range(blocks):
                heard, weights = load(s.heard, block), p.weights + block
                for edge in range(first, end):
                    levels = load(net.weights, weights + net.filter[edge] * blocks)
                    arriving = as_integers(np.rint(levels * net.gain[edge])) * heard
                    row = rows + block + net.target[edge] * blocks
                    store(s.sums, row, load(s.sums, row) + arriving)
            continue
        for edge in range(first, end):
            for block in range(blocks):
                arriving = _arriving(s, net, p, spikes, edge, (blocks, block))
                row = rows + block + net.target[edge] * blocks
                store(s.sums, row, load(s.sums, row) + arriving)
    s.reached_count[p.receiver] = count


@inner()
def _share(s: RunState, net: FlatNetwork, p: np.record) -> None:
    receiver, rows = net.groups[p.receiver], s.gates if p.kind == flat.GATE else s.shared
    spikes, edge = _heard_spikes(s, p, net.groups[p.sender].node), net.starts[p.starts]
    for block in range(receiver.blocks):
        arriving = _arriving(s, net, p, spikes, edge, (receiver.blocks, block))
        store(rows, receiver.shared + block, load(rows, receiver.shared + block) + arriving)


@inner()
def _read_table(s: RunState, net: FlatNetwork, p: np.record) -> None:
    receiver, blocks = net.groups[p.receiver], (p.span + LANES - 1) // LANES
    _lay_along(s, p, _heard_spikes(s, p, net.groups[p.sender].node), p.span)
    sums = s.sums.view(np.int32)[receiver.row * LANES :]
    for node in range(receiver.nodes):
        total = load(s.heard, 0) * 0
        for block in range(blocks):
            levels = load(net.tables, p.weights + node * blocks + block)
            total = total + levels * load(s.heard, block)
        sums[np.uint64(node * LANES)] += np.sum(total)
    _reach_all(s, receiver, p.receiver)


@inner()
def _reach_all(s: RunState, group: np.record, index: int) -> None:
    s.reached_count[index] = group.nodes
    s.is_reached[group.node : group.node + group.nodes] = 1
    for node in range(group.nodes):
        s.reached[np.uint64(group.node + node)] = node


@inner(inline=True)
def _response(s: RunState, neuron: tuple, block: int, sums: Array) -> Array:
    kind, threshold, shift = neuron
    values = sums + load(s.shared, block)
    if kind == flat.PRODUCT:
        values = (values * load(s.gates, block)) >> shift
    return np.where((values if kind == flat.RECTIFIED else abs(values)) > threshold, values, 0)


@inner()
def _fire(s: RunState, group: np.record, index: int) -> None:
    """List the group's spikes, and leave it at rest."""
    neuron, zero = (group.kind, group.threshold, group.shift), load(s.heard, 0) * 0
    blocks, rows, shared = group.blocks, group.row, group.shared
    for block in range(blocks):
        if np.any(abs(_response(s, neuron, shared + block, zero)) > 0):
            _reach_all(s, group, index)
    senders, ends = s.senders[group.node :], s.ends[group.node :]
    is_reached = s.is_reached[group.node :]
    count, end = np.uint64(0), np.uint64(group.neuron)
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
    s: RunState, group: np.record, index: int, output: Array, fired: Array, time: tuple
) -> None:
    """Add the group's spikes to `output`. `fired` gets their count, then as many as fit."""
    step, steps = time
    for k in range(group.node, group.node + s.sender_count[index]):
        for spike in range(s.ends[k], s.ends[k + 1]):
            neuron = s.senders[k] * group.width + s.neuron[spike]
            if group.output >= 0:
                output[np.uint64(group.output + neuron)] += s.value[spike]
            if len(fired):
                fired[0] += 1
                if fired[0] < len(fired):
                    fired[fired[0]] = (group.neuron + neuron) * steps + step
