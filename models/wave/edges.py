"""The edges that a wave travels along, and their gains. They depend on the facts alone."""

from dataclasses import replace

import numpy as np

from kgc.hardware.host.runs import position_in_run, run_order, run_starts
from kgc.hardware.network.edges import Edges
from kgc.models.graph.answers import KnownAnswers, opposite
from kgc.models.graph.wiring import self_filter
from kgc.models.wave.spec import GainRule

Array = np.ndarray


def edges_into(facts: KnownAnswers, nodes: Array, rule: GainRule) -> Edges:
    """Give these nodes an edge for each of their facts, and a self-loop."""
    target, role, source = facts.rows_of(nodes)
    senders_role = opposite(role, facts.relations)
    turn = position_in_run(target * 2 * facts.relations + role)
    group = (turn == 0).cumsum() - 1
    gain = (facts.counts(source, senders_role) * np.bincount(group)[group]) ** -rule.exponent
    starts = run_starts(target, len(nodes))
    loop = self_filter(facts.relations)
    edges = Edges(starts, source, role, gain).with_loops(loop, own=nodes)
    if edges.counts.max(initial=0) > rule.most_edges:
        senders_role = np.insert(senders_role, starts[1:], loop)
        edges = _capped(edges, np.insert(turn, starts[1:], 0), senders_role, rule.most_edges)
    target = edges.target
    gain = edges.gain * np.minimum(rule.most_gain / np.bincount(target, edges.gain)[target], 1)
    gain *= _parallel_share(target * 2**32 + edges.source, gain, rule)
    return replace(edges, gain=gain.astype(np.float32))


def _capped(edges: Edges, turn: Array, senders_role: Array, most: int) -> Edges:
    """Keep so many edges of each hub. Its relations take turns."""
    target = edges.target
    crowded = np.flatnonzero((edges.counts > most)[target])
    order = crowded[np.lexsort([x[crowded] for x in (senders_role, edges.source, turn, target)])]
    heard = np.ones(len(target), bool)
    heard[order[position_in_run(target[order]) >= most]] = False
    return edges[heard]


def _parallel_share(pairs: Array, gain: Array, rule: GainRule) -> Array:
    """Scale parallel edges so that their one synapse holds their sum.

    Rounding adds half a level to an edge at most, and never more than doubles it.
    """
    _, pair, edges = np.unique(pairs, return_inverse=True, return_counts=True)
    allowed = np.maximum(rule.most_levels - edges / 2, rule.most_levels / 2)
    return np.minimum(allowed / (rule.filter_levels * np.bincount(pair, gain)), 1)[pair]


def outgoing(edges: Edges) -> Edges:
    """Turn a wave's edges round. Each sender's are sorted by filter, then by who hears them."""
    order = run_order(edges.filter, run_starts(edges.filter, 1))
    columns = edges.source, edges.target, edges.filter, edges.gain
    return Edges.of(edges.nodes, *(column[order] for column in columns))
