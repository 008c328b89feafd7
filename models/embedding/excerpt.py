"""Some entities with all that they hear, as a small graph that gives them the same vectors."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from kgc.hardware.network.edges import Edges
from kgc.models.embedding.spec import Embedding
from kgc.models.graph.graph import Graph
from kgc.models.graph.wiring import select_edges, with_gains, with_loops

Array = np.ndarray
# Computes the vectors of an embedding whose nodes are joined by some edges: in torch, or on a chip.
type Embed = Callable[[Embedding, Edges], Array]


class Excerpt:
    """`ends` are the entities that are wanted."""

    def __init__(self, embedding: Embedding, graph: Graph, ends: Array) -> None:
        self._embedding = embedding
        self._graph = graph
        self._ends = ends
        self._touching: dict[bytes, Array] = {}

    def variant(self, without: int = -1) -> tuple[Array, Edges]:
        """Find the entities that `ends` depend on, and their edges, `without` a training row."""
        graph, rule = self._graph, self._embedding.rule
        members = np.unique(self._ends)
        edges = select_edges(graph, rule, np.empty(0, np.int64))
        for _ in range(self._embedding.convolutions):
            listening = np.zeros(len(graph.entities), bool)
            listening[members] = True
            if (key := members.tobytes()) not in self._touching:
                touching = listening[graph.train[:, 0]] | listening[graph.train[:, 2]]
                self._touching[key] = np.flatnonzero(touching)
            rows = self._touching[key]
            edges = select_edges(graph, rule, rows[rows != without], listening)
            members = np.union1d(members, edges.source)
        return members, edges.into(members)

    def vectors(self, variants: list[tuple[Array, Edges]], embed: Embed) -> Array:
        """Compute variants x ends x dimension. The variants are laid side by side as one graph."""
        wanted, parts, start = [], [], 0
        for members, edges in variants:
            parts.append(replace(edges, source=start + np.searchsorted(members, edges.source)))
            wanted.append(start + np.searchsorted(members, self._ends))
            start += len(members)
        relations, rule = len(self._graph.relations), self._embedding.rule
        wiring = with_loops(with_gains(Edges.joined(parts), relations, rule), relations, rule)
        entities = np.concatenate([members for members, _ in variants])
        embedding = self._embedding.with_weights(self._embedding.first.weights[entities])
        return embed(embedding, wiring)[np.array(wanted)]
