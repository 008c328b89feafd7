"""The edges that a wave travels along, and their gains. They depend on the facts alone."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kgc.models.graph.answers import KnownAnswers
from kgc.models.graph.runs import position_in_run, run_order, run_starts, spliced
from kgc.models.graph.wiring import self_filter
from kgc.models.wave.spec import GainRule

Array = np.ndarray


class Incoming(NamedTuple):
    """Edges by target: node n hears along starts[n]:starts[n + 1].

    Filter r leads from the subject of relation r to its object, and filter r + relations back.
    """

    starts: Array
    source: Array
    filter: Array
    gain: Array

    def replaced(self, nodes: Array, theirs: Incoming, total: int) -> Incoming:
        """Among `total` nodes, of which the sorted `nodes` have other edges, or are new."""
        counts = np.zeros(total, np.int64)
        counts[: len(self.starts) - 1] = np.diff(self.starts)[:total]
        counts[nodes] = np.diff(theirs.starts)
        columns = (
            spliced(old, self.starts, nodes, (new, theirs.starts), total)
            for old, new in zip(self[1:], theirs[1:], strict=True)
        )
        return Incoming(np.append(0, counts.cumsum()), *columns)


@dataclass(frozen=True)
class WaveEdges:
    """Sorted by source, filter and target: node n sends along starts[n]:starts[n + 1]."""

    starts: Array
    source: Array
    target: Array
    filter: Array
    gain: Array

    @classmethod
    def of(cls, edges: Incoming) -> WaveEdges:
        nodes = np.arange(len(edges.starts) - 1)
        starts, target = run_starts(edges.source, len(nodes)), nodes.repeat(np.diff(edges.starts))
        order = run_order(edges.filter, run_starts(edges.filter, 1))
        order = order[run_order(edges.source[order], starts)]
        source = nodes.repeat(np.diff(starts))
        return cls(starts, source, target[order], edges.filter[order], edges.gain[order])

    @property
    def nodes(self) -> int:
        return len(self.starts) - 1


def wave_edges(facts: KnownAnswers, entities: int, rule: GainRule) -> WaveEdges:
    return WaveEdges.of(edges_into(facts, np.arange(entities), rule))


def edges_into(facts: KnownAnswers, nodes: Array, rule: GainRule) -> Incoming:
    """Each fact of these nodes leads into them, and so does a self-loop."""
    target, role, source = facts.rows_of(nodes)
    kind = (role + facts.relations) % (2 * facts.relations)
    turn = position_in_run(target * 2 * facts.relations + role)
    group = (turn == 0).cumsum() - 1
    gain = (facts.counts(source, kind) * np.bincount(group)[group]) ** -rule.exponent
    ends, loops = run_starts(target, len(nodes))[1:], self_filter(facts.relations)
    target, source = np.insert(target, ends, np.arange(len(nodes))), np.insert(source, ends, nodes)
    kind, turn, gain = (np.insert(x, ends, v) for x, v in ((kind, loops), (turn, 0), (gain, 1)))
    crowded = np.flatnonzero((np.bincount(target) > rule.most_edges)[target])
    if len(crowded):
        # At a hub, relations take turns.
        order = crowded[np.lexsort([x[crowded] for x in (kind, source, turn, target)])]
        unheard = order[position_in_run(target[order]) >= rule.most_edges]
        source, kind, target, gain = (np.delete(x, unheard) for x in (source, kind, target, gain))
    gain *= np.minimum(rule.most_gain / np.bincount(target, gain)[target], 1)
    gain *= _parallel_share(target * 2**32 + source, gain, rule)
    return Incoming(run_starts(target, len(nodes)), source, kind, gain.astype(np.float32))


def links_into(facts: KnownAnswers, nodes: Array, rule: GainRule) -> Incoming:
    """One edge from each other entity that shares a fact with a node; none into a crowded one."""
    places, others = facts.neighbours(nodes)
    target, source = np.divmod(np.unique(places * 2**32 + others), 2**32)
    roomy = (np.bincount(target) <= rule.most_edges)[target]
    target, source = target[roomy], source[roomy]
    starts = run_starts(target, len(nodes))
    return Incoming(starts, source, np.zeros_like(source), np.ones(len(source), np.float32))


def _parallel_share(pairs: Array, gain: Array, rule: GainRule) -> Array:
    """Rounding adds half a level to an edge at most, and never more than doubles it."""
    _, pair, edges = np.unique(pairs, return_inverse=True, return_counts=True)
    room = np.maximum(rule.most_levels - edges / 2, rule.most_levels / 2)
    return np.minimum(room / (rule.filter_levels * np.bincount(pair, gain)), 1)[pair]
