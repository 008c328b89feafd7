"""The edges along which a convolution passes messages, and the gain of each.

A fact is two edges, as its subject and its object hear each other. An edge's filter is the role of
the node that hears: r for the subject of relation r, and r + relations for its object.
"""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from kgc.hardware.host.records import Count, Share, Span, require
from kgc.hardware.host.runs import position_in_run
from kgc.hardware.network.edges import Edges
from kgc.models.graph.answers import as_queries
from kgc.models.graph.graph import Graph

Array = np.ndarray
# The three queues for a place at a node.
_TRAINED, _ADDED, _BLANK = range(3)


@dataclass(frozen=True)
class NeighbourRule:
    """Whom a node hears, and how loudly. A limit of 0 is none.

    Under the limit `most`, facts from updates have `added` places of their own, and those from
    blank entities `blank`: these have nothing to tell, and would dilute the others. A node averages
    its edges together, or `by_relation`; a mean covers `most_averaged` edges at most, and its gains
    are whole multiples of 1 / `gain_steps`.

    Training has fitted each entity to its mean. With an `added_share`, facts from updates stay out
    of it, and get that share of their part of all the node's facts. Very faint edges would round to
    no synapse, so the first `audible` ones get at least the gain `faintest`.

    The first update sets `usual`, the edges that a usual entity hears. A new entity with fewer
    hears them no louder than a mean of that many.
    """

    most: Annotated[int, Span(0, 2**63)] = 0
    added: Annotated[int, Span(0, 2**63)] = 0
    blank: Count = 0
    by_relation: bool = False
    most_averaged: Count = 0
    gain_steps: Count = 0
    self_loop: bool = True
    added_share: Share = 0.0
    usual: Annotated[float, Span(0, 1e9)] = 0.0
    faintest: Share = 1 / 128
    audible: Count = 4

    @property
    def adds_apart(self) -> bool:
        """Whether added facts stay out of the mean. In a file that 0.1.0 updated, they do not."""
        return bool(self.added_share and self.usual)

    def check(self) -> None:
        require(not 0 < self.usual < 1, "a usual entity has a fact")


def self_filter(relations: int) -> int:
    return 2 * relations


def wire_graph(graph: Graph, rule: NeighbourRule) -> Edges:
    """Give every edge of a convolution, self-loops included."""
    relations = len(graph.relations)
    return with_loops(with_gains(select_edges(graph, rule), relations, rule), relations, rule)


def with_loops(edges: Edges, relations: int, rule: NeighbourRule) -> Edges:
    """Let each node hear itself too, if the rule says so."""
    edges = replace(edges, gain=edges.gain.astype(np.float32), fact=None)
    return edges.with_loops(self_filter(relations)) if rule.self_loop else edges


def select_edges(
    graph: Graph, rule: NeighbourRule, rows: Array | None = None, listening: Array | None = None
) -> Edges:
    """Choose each node's neighbours among the training triples, or among `rows` of them.

    `listening` marks the nodes that are wanted, if not all are. An edge that is part of a mean has
    the gain 0, until `with_gains` works it out.
    """
    edges = offered = _taking_turns(graph, rule, rows, listening)
    if rule.most:
        edges = _with_places(graph, rule, edges)
    if rule.most_averaged and edges.counts.max() > rule.most_averaged:
        mean = _mean_of(edges, len(graph.relations), rule)
        order = np.argsort(mean, kind="stable")
        edges = edges[np.sort(order[position_in_run(mean[order]) < rule.most_averaged])]
    return _with_added_gains(graph, rule, edges, offered) if rule.adds_apart else edges


def _taking_turns(
    graph: Graph, rule: NeighbourRule, rows: Array | None, listening: Array | None
) -> Edges:
    """List each node's edges so that its roles take turns, and a rare one is not crowded out."""
    rows = np.arange(len(graph.train)) if rows is None else rows
    queries = as_queries(graph.train[rows], len(graph.relations))
    fact = np.tile(rows, 2)
    if listening is not None:
        wanted = listening[queries[:, 0]]
        queries = queries[wanted]
        fact = fact[wanted]
    target, role, source = queries.T
    # Added facts must not change which of the learned ones are heard.
    later = (fact < graph.added) & rule.adds_apart
    group = (target * 2 * len(graph.relations) + role) * 2 + later
    by_group = np.argsort(group * len(graph.train) + fact)
    turn = np.empty_like(fact)
    turn[by_group] = position_in_run(group[by_group])
    order = np.lexsort((fact, turn, later))
    columns = target, source, role, np.zeros(len(fact)), fact
    return Edges.of(len(graph.entities), *(column[order] for column in columns))


def _is_added(graph: Graph, edges: Edges) -> Array:
    assert edges.fact is not None
    return edges.fact < graph.added


def _with_places(graph: Graph, rule: NeighbourRule, edges: Edges) -> Edges:
    """Keep the edges that get one of their node's places."""
    added = _is_added(graph, edges)
    from_blank = edges.source >= graph.trained_entities
    places = np.array([rule.most, rule.added, rule.blank])
    kind = np.select([added & from_blank, added], [_BLANK, _ADDED], _TRAINED)
    queue = edges.target * len(places) + kind
    order = np.lexsort((edges.fact * added, queue))
    return edges[order[position_in_run(queue[order]) < places[kind[order]]]]


def _with_added_gains(graph: Graph, rule: NeighbourRule, edges: Edges, offered: Edges) -> Edges:
    target = edges.target

    def trained_neighbours(among: Edges) -> Array:
        telling = among.target[among.source < graph.trained_entities]
        return np.bincount(telling, minlength=len(graph.entities))[target].clip(min=1)

    added = _is_added(graph, edges)
    has_mean = np.isin(target, target[~added])
    audible = position_in_run(target * 2 + added) < rule.audible
    beside_mean = np.maximum(
        rule.added_share / trained_neighbours(offered), rule.faintest * audible
    )
    heard = trained_neighbours(edges)
    alone = 1 / np.maximum(heard, np.sqrt(heard * rule.usual))
    return replace(edges, gain=added * np.where(has_mean, beside_mean, alone))


def _mean_of(edges: Edges, relations: int, rule: NeighbourRule) -> Array:
    """Number the edges so that those that are averaged together are equal."""
    if not rule.by_relation:
        return edges.target
    return np.unique(edges.target * 2 * relations + edges.filter, return_inverse=True)[1]


def with_gains(edges: Edges, relations: int, rule: NeighbourRule) -> Edges:
    """Give each edge its share of its target's input."""
    mean = _mean_of(edges, relations, rule)
    averaged = edges.gain == 0
    shares = np.where(averaged, 1 / np.bincount(mean, averaged)[mean].clip(min=1), edges.gain)
    if not averaged.all():
        # Parallel edges become one synapse, which holds a gain of 1.
        shares /= parallel_gain(replace(edges, gain=shares)).clip(min=1)
    if steps := rule.gain_steps:
        shares = np.floor(shares * steps + 1e-9).clip(min=1) / steps
    return replace(edges, gain=shares)


def parallel_gain(edges: Edges) -> Array:
    """Sum, for each edge, the gains of all edges between its two nodes."""
    pair = np.unique(edges.target * 2**32 + edges.source, return_inverse=True)[1]
    return np.bincount(pair, edges.gain)[pair]
