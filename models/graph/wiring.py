"""The edges along which a convolution passes messages, and the weight each carries."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from kgc.models.graph.graph import Graph
from kgc.models.settings import Settings

# A spiking gain is a whole multiple of 1 / GAIN_STEPS, so that training and the chip round alike.
GAIN_STEPS = 4096
# Filter entries reach about 100, so a spiking mean over more edges would round to no synapse.
MOST_AVERAGED = 64
# Places for facts from updates, as a multiple of the cap.
ADDED_PLACES = 2


@dataclass(frozen=True)
class Edges:
    """Fact `triple` lets `target` hear `source` through `filter`; sorted by target.

    Filter r serves the subject of relation r, and filter r + relations its object.
    """

    target: np.ndarray
    source: np.ndarray
    filter: np.ndarray
    triple: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> "Edges":
        return Edges(self.target[rows], self.source[rows], self.filter[rows], self.triple[rows])

    @staticmethod
    def join(parts: "list[Edges]") -> "Edges":
        return Edges(
            *map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True))
        )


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
        order = np.argsort(self.source * len(self.source) + np.arange(len(self.source)))
        starts = run_starts(self.source, self.sources)
        return starts, self.target[order], self.filter[order], self.gain[order]

    def through_messages(self, loop: int) -> "Wiring":
        """Let all edges but the self-loops read a second block of rows."""
        source = self.source + self.sources * (self.filter != loop)
        return replace(self, source=source, sources=2 * self.sources)


def self_filter(relations: int) -> int:
    return 2 * relations


def select_edges(graph: Graph, settings: Settings, rows: np.ndarray | None = None) -> Edges:
    """Choose each node's neighbours among the training triples, or among `rows` of them.

    Under the cap, relations take turns, so that a rare one is not crowded out. Facts from updates
    have places of their own, newest first. A blank entity has nothing to tell and would only
    dilute the others, so a node hears one at most.
    """
    triple = np.arange(len(graph.train)) if rows is None else rows
    subjects, relations, objects = graph.train[triple].T
    edges = Edges(
        np.concatenate([subjects, objects]),
        np.concatenate([objects, subjects]),
        np.concatenate([relations, relations + len(graph.relations)]),
        np.concatenate([triple, triple]),
    )
    group = edges.target * 2 * len(graph.relations) + edges.filter
    order = np.argsort(group * len(graph.train) + edges.triple)
    edges, turn = edges[order], _position_in_run(group[order])
    edges = edges[np.lexsort((edges.triple, turn, edges.target))]
    if settings.neighbours:
        # Three queues at each node: trained facts, added ones, and added ones from blank entities.
        blank = len(graph.entities) - graph.newcomers
        queue = (edges.triple < graph.added) * (1 + (edges.source >= blank))
        order = np.lexsort((edges.triple * (queue > 0), queue, edges.target))
        edges, queue = edges[order], queue[order]
        places = np.array([settings.neighbours, ADDED_PLACES * settings.neighbours, 1])
        edges = edges[_position_in_run(edges.target * 3 + queue) < places[queue]]
    if settings.model == "sr-gcn" and settings.exact_means:
        group = _mean_of(edges, len(graph.relations), settings)
        order = np.argsort(group, kind="stable")
        edges = edges[np.sort(order[_position_in_run(group[order]) < MOST_AVERAGED])]
    return edges


def _mean_of(edges: Edges, relations: int, settings: Settings) -> np.ndarray:
    """A number for each edge, equal among the edges that are averaged together."""
    if settings.normalise == "node":
        return edges.target
    return np.unique(edges.target * 2 * relations + edges.filter, return_inverse=True)[1]


def wire(edges: Edges, nodes: int, relations: int, settings: Settings) -> Wiring:
    """Give each edge its share of the node's input, and add the self-loops."""
    group = _mean_of(edges, relations, settings)
    sharing = np.bincount(group)[group]
    looped = np.arange(nodes if settings.self_loop else 0)
    target, source = np.concatenate([edges.target, looped]), np.concatenate([edges.source, looped])
    filters = np.concatenate([edges.filter, np.full(len(looped), self_filter(relations))])
    gain = np.ones(len(target), np.float32)
    if settings.model == "sr-gcn" or not settings.exact_means:
        gain[: len(sharing)] = np.maximum(GAIN_STEPS // sharing, 1) / GAIN_STEPS
    else:
        gain[: len(sharing)] = 1 / sharing
    order = np.argsort(target, kind="stable")
    return Wiring(
        run_starts(target, nodes), target[order], source[order], filters[order], gain[order], nodes
    )


def wire_graph(graph: Graph, settings: Settings) -> Wiring:
    return wire(select_edges(graph, settings), len(graph.entities), len(graph.relations), settings)


def run_starts(keys: np.ndarray, count: int) -> np.ndarray:
    """Where each of the keys 0..count - 1 begins once sorted, and where the last ends."""
    return np.concatenate([[0], np.cumsum(np.bincount(keys, minlength=count))])


def run_members(begins: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For runs of `counts` positions from `begins`: each member's run, and its position."""
    run = np.repeat(np.arange(len(counts)), counts)
    return run, np.arange(len(run)) + (begins - (counts.cumsum() - counts))[run]


def _position_in_run(sorted_keys: np.ndarray) -> np.ndarray:
    index = np.arange(len(sorted_keys))
    begins = np.diff(sorted_keys, prepend=-1) != 0
    return index - np.maximum.accumulate(index * begins)
