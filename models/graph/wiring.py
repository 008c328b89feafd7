"""The edges along which a convolution passes messages, and the weight each carries."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated

import numpy as np

from kgc.models.graph.graph import Graph
from kgc.models.graph.runs import position_in_run, run_members, run_order, run_starts
from kgc.stored import Count, Share, Span, require

# The three queues for a place at a node.
_TRAINED, _ADDED, _BLANK = range(3)
# A fainter edge would round to no synapse. At a hub, so many added edges are raised to this.
FAINTEST, AUDIBLE_EDGES = 1 / 128, 4


@dataclass(frozen=True)
class NeighbourRule:
    """Whom a node hears, and how loudly. A limit of 0 is none.

    Under the limit `most`, facts from updates have `added` places of their own, and those from
    blank entities `blank`: these have nothing to tell, and would dilute the others. A node averages
    its edges together, or `by_relation`; a mean covers `most_averaged` edges at most, and its gains
    are whole multiples of 1 / `gain_steps`.

    Training has fitted each entity to its mean. With an `added_share`, facts from updates stay out
    of it, and get that share of their part of all the node's facts. A new entity with fewer than
    the `usual` edges hears them no louder than a mean of that many.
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

    def check(self) -> None:
        require(not 0 < self.usual < 1, "a usual entity has a fact")


@dataclass(frozen=True)
class Edges:
    """Fact `triple` lets `target` hear `source` through `filter`; sorted by target.

    Filter r serves the subject of relation r, and filter r + relations its object. An edge
    with a `gain` of 0 is part of a mean.
    """

    target: np.ndarray
    source: np.ndarray
    filter: np.ndarray
    triple: np.ndarray
    gain: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> Edges:
        return Edges(*(column[rows] for column in vars(self).values()))

    @staticmethod
    def join(parts: list[Edges]) -> Edges:
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        return Edges(*map(np.concatenate, columns))


class EdgeIndex:
    def __init__(self, edges: Edges, nodes: int) -> None:
        self.edges, self.starts = edges, run_starts(edges.target, nodes)

    def of(self, nodes: np.ndarray) -> Edges:
        """The edges into these nodes, with a node's place in the list as their target."""
        begins = self.starts[nodes]
        place, rows = run_members(begins, self.starts[nodes + 1] - begins)
        return replace(self.edges[rows], target=place)


@dataclass(frozen=True)
class Wiring:
    """Every node's incoming edges, self-loops included: node n owns starts[n]:starts[n + 1].

    Sources are rows of the layer before, which has `sources` of them.
    """

    starts: np.ndarray
    target: np.ndarray
    source: np.ndarray
    filter: np.ndarray
    gain: np.ndarray
    sources: int

    @property
    def nodes(self) -> int:
        return len(self.starts) - 1

    @property
    def by_target(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        return self.starts, self.source, self.filter, self.gain

    @cached_property
    def by_source(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The same edges grouped by source, so that gradients are summed without races."""
        starts = run_starts(self.source, self.sources)
        order = run_order(self.source, starts)
        return starts, self.target[order], self.filter[order], self.gain[order]

    def merged_gain(self, edges: np.ndarray) -> float:
        """The most that the chosen edges between one pair of nodes add up to, and at least 1."""
        pairs = (self.target * self.nodes + self.source)[edges]
        merged = np.bincount(np.unique(pairs, return_inverse=True)[1], self.gain[edges])
        return float(merged.max(initial=1))

    def without(self, left_out: int) -> Wiring:
        """The edges of all other filters."""
        kept = self.filter != left_out
        edges = (x[kept] for x in (self.target, self.source, self.filter, self.gain))
        return Wiring(run_starts(self.target[kept], self.nodes), *edges, self.sources)  # type: ignore[call-arg,arg-type]

    def from_second_block(self, loop: int, first_rows: int) -> Wiring:
        """Let all edges but those of the filter `loop` read a block behind the `first_rows`."""
        source = self.source + first_rows * (self.filter != loop)
        return replace(self, source=source, sources=first_rows + self.sources)


def self_filter(relations: int) -> int:
    return 2 * relations


def select_edges(
    graph: Graph,
    rule: NeighbourRule,
    rows: np.ndarray | None = None,
    listening: np.ndarray | None = None,
) -> Edges:
    """Choose each node's neighbours among the training triples, or among `rows` of them.

    Relations take turns, so that a rare one is not crowded out. `listening` marks the nodes
    that are wanted, if not all are.
    """
    triple = np.arange(len(graph.train)) if rows is None else rows
    subjects, relations, objects = graph.train[triple].T
    target, source = np.concatenate([subjects, objects]), np.concatenate([objects, subjects])
    filters = np.concatenate([relations, relations + len(graph.relations)])
    edges = Edges(target, source, filters, np.tile(triple, 2), np.zeros(len(target)))
    edges = edges if listening is None else edges[listening[target]]
    # Added facts must not change which of the learned ones are heard.
    later = (edges.triple < graph.added) & (rule.added_share > 0)
    group = (edges.target * 2 * len(graph.relations) + edges.filter) * 2 + later
    order = np.argsort(group * len(graph.train) + edges.triple)
    edges, turn = edges[order], position_in_run(group[order])
    edges = edges[np.lexsort((edges.triple, turn, later[order], edges.target))]
    offered = edges
    if rule.most:
        added = edges.triple < graph.added
        from_blank = edges.source >= graph.trained_entities
        queue = np.select([added & from_blank, added], [_BLANK, _ADDED], _TRAINED)
        order = np.lexsort((np.where(added, edges.triple, 0), queue, edges.target))
        edges, queue = edges[order], queue[order]
        places = np.array([rule.most, rule.added, rule.blank])
        edges = edges[position_in_run(edges.target * len(places) + queue) < places[queue]]
    if rule.most_averaged and np.bincount(edges.target).max(initial=0) > rule.most_averaged:
        mean = _mean_of(edges, len(graph.relations), rule)
        order = np.argsort(mean, kind="stable")
        edges = edges[np.sort(order[position_in_run(mean[order]) < rule.most_averaged])]
    return _with_added_gains(graph, rule, edges, offered) if rule.added_share else edges


def _with_added_gains(graph: Graph, rule: NeighbourRule, edges: Edges, offered: Edges) -> Edges:
    def at_target(counted: Edges) -> np.ndarray:
        telling = counted.target[counted.source < graph.trained_entities]
        return np.bincount(telling, minlength=len(graph.entities))[edges.target].clip(min=1)

    added = edges.triple < graph.added
    has_mean = np.isin(edges.target, edges.target[~added])
    audible = position_in_run(edges.target * 2 + added) < AUDIBLE_EDGES
    beside_mean = np.maximum(rule.added_share / at_target(offered), FAINTEST * audible)
    heard = at_target(edges)
    alone = 1 / np.maximum(heard, np.sqrt(heard * rule.usual))
    return replace(edges, gain=added * np.where(has_mean, beside_mean, alone))


def _mean_of(edges: Edges, relations: int, rule: NeighbourRule) -> np.ndarray:
    """A number for each edge, equal among the edges that are averaged together."""
    if not rule.by_relation:
        return edges.target
    return np.unique(edges.target * 2 * relations + edges.filter, return_inverse=True)[1]


def wire(edges: Edges, nodes: int, relations: int, rule: NeighbourRule) -> Wiring:
    loop = self_filter(relations) if rule.self_loop else None
    return with_loops(with_gains(edges, relations, rule), nodes, nodes, loop)


def with_loops(edges: Edges, nodes: int, sources: int, loop: int | None) -> Wiring:
    """Each node also hears its own row through the filter `loop`, if there is one."""
    looped = np.arange(0 if loop is None else nodes)
    target, source = np.concatenate([edges.target, looped]), np.concatenate([edges.source, looped])
    filters = np.concatenate([edges.filter, np.full(len(looped), loop or 0)])
    gain = np.concatenate([edges.gain, np.ones(len(looped))], dtype=np.float32)
    order = np.argsort(target, kind="stable")
    starts = run_starts(target, nodes)
    return Wiring(starts, target[order], source[order], filters[order], gain[order], sources)


def with_gains(edges: Edges, relations: int, rule: NeighbourRule) -> Edges:
    """Give each edge its share of its target's input."""
    mean, averaged = _mean_of(edges, relations, rule), edges.gain == 0
    shares = np.where(averaged, 1 / np.bincount(mean, averaged)[mean].clip(min=1), edges.gain)
    if not averaged.all():
        # Parallel edges become one synapse, which has room for a gain of 1.
        pair = np.unique(edges.target * 2**32 + edges.source, return_inverse=True)[1]
        shares /= np.bincount(pair, shares)[pair].clip(min=1)
    if steps := rule.gain_steps:
        shares = np.floor(shares * steps + 1e-9).clip(min=1) / steps
    return replace(edges, gain=shares)


def wire_graph(graph: Graph, rule: NeighbourRule) -> Wiring:
    return wire(select_edges(graph, rule), len(graph.entities), len(graph.relations), rule)
