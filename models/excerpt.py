"""Some entities with all that they hear, as a small model that gives them the same vectors."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from kgc.models.graph.wiring import Edges, Wiring, select_edges, wire
from kgc.models.trained import TrainedModel

Array = np.ndarray
# Computes the vectors of a model whose nodes are joined by a wiring: in torch, or on a chip.
type Embed = Callable[[TrainedModel, Wiring], Array]


class Excerpt:
    """`ends` are the entities that are wanted."""

    def __init__(self, model: TrainedModel, ends: Array) -> None:
        self.model, self.ends = model, ends
        self._touching: dict[bytes, Array] = {}

    def edges(self, without: int = -1) -> Edges:
        """The edges that reach `ends` through the convolutions, were row `without` not there."""
        graph, rule, listeners = self.model.graph, self.model.rule, np.unique(self.ends)
        edges = select_edges(graph, rule, np.empty(0, np.int64))
        for _ in range(self.model.convolutions):
            listening, key = np.zeros(len(graph.entities), bool), listeners.tobytes()
            listening[listeners] = True
            if key not in self._touching:
                touching = listening[graph.train[:, 0]] | listening[graph.train[:, 2]]
                self._touching[key] = np.flatnonzero(touching)
            rows = self._touching[key]
            edges = select_edges(graph, rule, rows[rows != without], listening)
            listeners = np.union1d(listeners, edges.source)
        return edges

    def vectors(self, variants: list[Edges], embed: Embed) -> Array:
        """Variants x ends x dimension. The variants are laid side by side as one graph."""
        entities, wanted, parts, start = [], [], [], 0
        for edges in variants:
            members = np.union1d(self.ends, np.concatenate([edges.target, edges.source]))
            numbers = edges.target, edges.source, self.ends
            target, source, ends = (start + np.searchsorted(members, x) for x in numbers)
            parts.append(replace(edges, target=target, source=source))
            wanted.append(ends)
            entities.append(members)
            start += len(members)
        model = self.model
        wiring = wire(Edges.join(parts), start, len(model.graph.relations), model.rule)
        weights = model.first.weights[np.concatenate(entities)]
        return embed(model.with_weights(weights), wiring)[np.array(wanted)]
