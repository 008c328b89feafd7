"""The wave of one query, forwards and backwards, touching only the nodes that it reaches.

Values are the chip's whole numbers, held in float32, a node's channels as one row. Gradients pass
straight through the rounding. They pass a threshold too, for a sum that is positive and for every
relay of a node that sends. `nn/plain_wave.py` has the same in plain torch.
"""

from typing import NamedTuple

import numpy as np

from kgc.hardware.host import lanes
from kgc.hardware.host.jit import inner, kernel
from kgc.hardware.host.lanes import Row, as_rows, lane, load, store
from kgc.models.graph.links import NOBODY
from kgc.models.wave.spec import EVIDENCE, Wave

Array = np.ndarray
# The arrays of the `outgoing` edges, with 32-bit numbers.
type Routes = tuple


class Constants(NamedTuple):
    """A relay sends floor(`scale` · gate · (y @ mixing)), and the subject's hear `start`."""

    channels: int
    hops: int
    relations: int
    sum_threshold: np.float32
    relay_threshold: np.float32
    quantum: np.float32
    scale: np.float32
    start: np.float32
    unit: np.float32

    @classmethod
    def of(cls, wave: Wave) -> Constants:
        scale = wave.quantum / 2**wave.shift
        start = wave.start / wave.quantum
        numbers = wave.sum_threshold, wave.relay_threshold, wave.quantum, scale, start, wave.unit
        return cls(wave.channels, wave.hops, len(wave.itself) // 2, *map(np.float32, numbers))


class Weights(NamedTuple):
    """As rows. The gates and caps have one for each hop of each query, from the first query on.

    A hop's `gates` are those of the relays that begin it, and its `evidence_gates` end it.
    """

    filters: Array
    mixing: Array
    evidence: Array
    gates: Array
    evidence_gates: Array
    caps: Array

    @classmethod
    def of(cls, filters: Array, mixing: Array, gates: Array, caps: Array) -> Weights:
        """Lay out a wave's arrays, of which `gates` and `caps` are those of the queries."""
        c, width = len(mixing), lanes.whole_rows(len(mixing))
        parts = filters, mixing[:, :c], mixing[:, c:], gates[:, :-1, :c], gates[:, 1:, c:], caps
        widths = width, width, EVIDENCE, width, EVIDENCE, width
        return cls(*map(as_rows, map(lanes.padded, parts, widths, strict=True)))


class Gradients(NamedTuple):
    """Like `Weights`. `readout`, the score's derivative by y, stands for the evidence's."""

    filters: Array
    mixing: Array
    gates: Array
    caps: Array
    readout: Array
    itself: Array


class WaveScratch(NamedTuple):
    """One thread's. A hop's `sums` are by node; its `sent` are in the order of its `senders`."""

    sums: Array
    is_reached: Array
    reached: Array
    reached_count: Array
    senders: Array
    sender_count: Array
    sent: Array
    for_sent: Array
    score: Array

    @classmethod
    def of(cls, nodes: int, hops: int, channels: int) -> WaveScratch:
        width = lanes.whole_rows(channels)
        sums, sent, for_sent = (as_rows(lanes.zeros((k * nodes, width))) for k in (hops, hops, 1))
        reached, senders = np.zeros((2, hops, nodes + 1), np.uint32)
        reached_count, sender_count = np.zeros((2, hops), np.int64)
        marks = np.zeros((hops, nodes), np.uint8)
        score = np.zeros(nodes, np.float32)
        return cls(
            sums, marks, reached, reached_count, senders, sender_count, sent, for_sent, score
        )


@inner(inline=True)
def _hidden(sender: int, kind: int, target: int, fact: tuple, relations: int) -> bool:
    subject, relation, answer = fact
    inverse = (relation + relations) % (2 * relations)
    forth = sender == subject and target == answer and kind == inverse
    return forth or (sender == answer and target == subject and kind == relation)


@inner(inline=True)
def _above(values: Row, threshold: np.float32) -> Row:
    return np.where(values > threshold, values, 0)


@inner(inline=True)
def _capped(sums: Row, caps: Row, threshold: np.float32) -> Row:
    return _above(sums, threshold) - _above(sums - caps, threshold)


@inner(inline=True)
def _times(row: Row, matrix: Array, channels: int) -> Row:
    total = load(matrix, 0) * lane(row, 0)
    for j in range(1, channels):
        total = total + load(matrix, j) * lane(row, j)
    return total


@inner(inline=True)
def _relayed(heard: Row, gates: Row, k: Constants) -> Row:
    values = np.floor(heard * gates * k.scale)
    return np.where(abs(values) > k.relay_threshold, values, 0)


@inner(inline=True)
def _count(truths: Row) -> float:
    return np.sum(np.where(truths, 1, 0))


@inner()
def _spread(
    k: Constants, routes: Routes, w: Weights, s: WaveScratch, query: int, fact: tuple
) -> float:
    """Fill `s`, with the fact's own edges hidden. Returns the synaptic events."""
    nodes, events, subject, answer = len(s.score), 0.0, fact[0], fact[2]
    starts, target, filters, gains = routes
    gates = load(w.gates, query * k.hops)
    s.senders[0, 0], s.sender_count[0] = subject, 1
    store(s.sent, 0, _relayed(gates * 0 + k.start, gates, k))
    for hop in range(k.hops):
        base, reached, is_reached, count = hop * nodes, s.reached[hop], s.is_reached[hop], 0
        for a in range(s.sender_count[hop]):
            sender, sent = s.senders[hop, a], load(s.sent, base + a) * k.quantum
            first, end = starts[sender], starts[sender + 1]
            events += 2 * (end - first) * _count(abs(sent) > 0)
            involved = answer != NOBODY and (sender == subject or sender == answer)  # noqa: SIM109
            for edge in range(first, end):
                node, kind = target[edge], filters[edge]
                if involved and _hidden(sender, kind, node, fact, k.relations):
                    continue
                reached[np.uint64(count)] = node
                count += 1 - is_reached[node]
                is_reached[node] = 1
                weights = np.rint(load(w.filters, kind) * gains[edge])
                store(s.sums, base + node, load(s.sums, base + node) + weights * sent)
        s.reached_count[hop] = count
        events += _fire(k, w, s, query * k.hops + hop, hop) * (k.channels + EVIDENCE)
    return events


@inner()
def _fire(k: Constants, w: Weights, s: WaveScratch, row: int, hop: int) -> float:
    """Add a hop's evidence to the scores, and list the next senders. Returns the sums that fire."""
    nodes, senders, last = len(s.score), 0, hop == k.hops - 1
    caps, evidence_gates = load(w.caps, row), load(w.evidence_gates, row)
    gates, fired = load(w.gates, row + 1 - last), caps * 0
    for node in s.reached[hop, : s.reached_count[hop]]:
        sums = load(s.sums, hop * nodes + node)
        if not np.any(sums > k.sum_threshold):
            continue
        capped = _capped(sums, caps, k.sum_threshold)
        fired = fired + np.where(sums > k.sum_threshold, 1, 0)
        evidence = _relayed(_times(capped, w.evidence, k.channels), evidence_gates, k)
        s.score[node] += np.sum(evidence) * k.unit
        if not last:
            sent = _relayed(_times(capped, w.mixing, k.channels), gates, k)
            s.senders[hop + 1, senders] = node
            store(s.sent, (hop + 1) * nodes + senders, sent)
            senders += int(np.any(abs(sent) > 0))
    if not last:
        s.sender_count[hop + 1] = senders
    return np.sum(fired)


@inner()
def _clear(s: WaveScratch) -> None:
    zero = load(s.sent, 0) * 0
    for hop in range(len(s.reached)):
        for node in s.reached[hop, : s.reached_count[hop]]:
            s.is_reached[hop, node] = s.score[node] = 0
            store(s.sums, hop * len(s.score) + node, zero)


@kernel(nogil=True)
def wave_scores(
    queries: Array,
    s: WaveScratch,
    k: Constants,
    routes: Routes,
    w: Weights,
    facts: Array,
    out: Array,
) -> None:
    """Score queries into `out`. Each one's fact is hidden, unless its answer is NOBODY."""
    for query in queries:
        _spread(k, routes, w, s, query, (facts[query, 0], facts[query, 1], facts[query, 2]))
        for node, score in enumerate(s.score):
            out[query, node] = score
        _clear(s)


class Batch(NamedTuple):
    """A batch of (subject, relation, answer) rows. An entity's chance is its `odds` · e^score.

    `price` is the loss that one synaptic event adds; `readout` and `unmixing` serve the gradients.
    If `for_scores` has rows, they are another loss's derivatives, and replace the cross-entropy's.
    """

    facts: Array
    odds: Array
    for_scores: Array
    itself: Array
    price: np.float32
    readout: Array
    unmixing: Array


@kernel(nogil=True, error_model="numpy")
def wave_gradients(
    queries: Array,
    s: WaveScratch,
    g: Gradients,
    k: Constants,
    routes: Routes,
    w: Weights,
    on: Batch,
) -> tuple[float, float]:
    """Add to `g`. Returns the queries' summed cross-entropy and synaptic events."""
    loss, events = 0.0, 0.0
    upstream = np.empty(len(s.score), np.float32)
    for query in queries:
        fact = on.facts[query, 0], on.facts[query, 1], on.facts[query, 2]
        events += _spread(k, routes, w, s, query, fact)
        s.score[fact[0]] += on.itself[query]
        if len(on.for_scores):
            for node in range(len(upstream)):
                upstream[node] = on.for_scores[query, node]
        else:
            loss += _softmax(s.score, on.odds[query], fact[2], upstream)
        g.itself[query] = upstream[fact[0]]
        for hop in range(k.hops - 1, -1, -1):
            _back_through_neurons(k, routes, w, s, g, on, query * k.hops + hop, hop, upstream)
            _back_through_edges(k, routes, w, s, g, fact, hop)
        store(g.gates, query * k.hops, load(s.for_sent, 0) * (k.start * k.scale))
        s.score[fact[0]] = 0
        _clear(s)
    return loss, events


@kernel(nogil=True, error_model="numpy", fastmath={"reassoc"})
def _softmax(score: Array, odds: Array, answer: int, upstream: Array) -> float:
    """Compute the cross-entropy, with its gradient in `upstream`. Most scores are zero."""
    scored, count = np.empty(len(odds), np.uint32), 0
    top = rest = np.float32(0)
    for node in range(len(odds)):
        scored[np.uint64(count)] = node
        count += score[node] != 0
    for node in range(len(odds)):
        rest += odds[node] if score[node] == 0 else np.float32(0)
    for node in scored[:count]:
        top = max(top, score[node] * (odds[node] > 0))
    lifted = np.empty(count, np.float32)
    for j, node in enumerate(scored[:count]):
        lifted[j] = odds[node] * np.exp(min(score[node] - top, np.float32(0)))
    total = lifted.sum() + rest * np.exp(-top) + np.float32(1e-30)
    unscored = np.exp(-top) / total
    for node in range(len(odds)):
        upstream[node] = odds[node] * unscored
    for j, node in enumerate(scored[:count]):
        upstream[node] = lifted[j] / total
    upstream[answer] -= 1
    return np.log(total) + top - score[answer] - np.log(odds[answer])


@inner()
def _back_through_neurons(
    k: Constants,
    routes: Routes,
    w: Weights,
    s: WaveScratch,
    g: Gradients,
    on: Batch,
    row: int,
    hop: int,
    upstream: Array,
) -> None:
    """Replace a hop's sums by their derivatives. A spike v costs its events · (1 - θ / v)."""
    nodes, last, a = len(s.score), hop == k.hops - 1, 0
    starts = routes[0]
    caps, readout = load(w.caps, row), load(on.readout, row)
    gates, senders = load(w.gates, row + 1 - last), 0 if last else s.sender_count[hop + 1]
    for_caps = for_readout = for_gates = caps * 0
    sum_price = on.price * np.float32(k.channels + EVIDENCE) * k.sum_threshold
    for node in s.reached[hop, : s.reached_count[hop]]:
        sums = load(s.sums, hop * nodes + node)
        capped = _capped(sums, caps, k.sum_threshold)
        for_readout, for_capped = for_readout + capped * upstream[node], readout * upstream[node]
        if a < senders and s.senders[hop + 1, a] == node:
            sent = load(s.sent, (hop + 1) * nodes + a)
            price = 2 * on.price * (starts[node + 1] - starts[node])
            cost = np.where(abs(sent) > 0, price * k.relay_threshold / (sent * abs(sent)), 0)
            for_sent, a = (load(s.for_sent, a) + cost) * k.scale, a + 1
            for_gates = for_gates + for_sent * _times(capped, w.mixing, k.channels)
            for_heard = for_sent * gates
            for j in range(k.channels):
                store(g.mixing, j, load(g.mixing, j) + for_heard * lane(capped, j))
            for_capped = for_capped + _times(for_heard, on.unmixing, k.channels)
        over = sums - caps > k.sum_threshold
        for_caps = for_caps + np.where(over, for_capped, 0)
        cost = np.where(sums > k.sum_threshold, sum_price / (sums * sums), 0)
        for_sums = np.where(over, 0, np.where(sums > 0, for_capped, 0)) + cost
        store(s.sums, hop * nodes + node, for_sums)
    store(g.caps, row, for_caps)
    store(g.readout, row, for_readout)
    if not last:
        store(g.gates, row + 1, for_gates)


@inner()
def _back_through_edges(
    k: Constants, routes: Routes, w: Weights, s: WaveScratch, g: Gradients, fact: tuple, hop: int
) -> None:
    """Put the derivatives by what each sender sent into `for_sent`."""
    starts, target, filters, gains = routes
    base = hop * len(s.score)
    for a in range(s.sender_count[hop]):
        sender, sent = s.senders[hop, a], load(s.sent, base + a) * k.quantum
        involved, for_sent = sender == fact[0] or sender == fact[2], sent * 0
        edge, end = np.uint64(starts[sender]), np.uint64(starts[sender + 1])
        while edge < end:
            kind, gathered = filters[edge], sent * 0
            levels = load(w.filters, kind)
            while edge < end and filters[edge] == kind:
                node = target[edge]
                if not (involved and _hidden(sender, kind, node, fact, k.relations)):
                    for_sums, gain = load(s.sums, base + node), gains[edge]
                    gathered = gathered + for_sums * gain
                    for_sent = for_sent + for_sums * np.rint(levels * gain)
                edge += np.uint64(1)
            store(g.filters, kind, load(g.filters, kind) + gathered * sent)
        store(s.for_sent, a, for_sent * k.quantum)
