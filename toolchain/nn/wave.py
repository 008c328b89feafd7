"""The public wave."""

from typing import Any

import torch
from torch import Tensor

from kgc.models.graph.graph import Graph
from kgc.models.graph.links import NOBODY
from kgc.models.nn.wave import WaveModule
from kgc.nn.checks import OfOneGraph, digest, module_settings, queries_of

WAVE_SETTINGS = {"channels", "hops", "gain_exponent", "frozen_wave"}


class Wave(OfOneGraph, WaveModule):
    """Scores triples by the paths between their entities, in the chip's whole numbers.

    In `train()`, a triple's own edge is hidden from it, or the wave would learn only to follow
    that. Nothing in a wave belongs to an entity, so its state suits any graph with the same
    relations.
    """

    def __init__(self, graph: Graph, **settings: Any) -> None:
        super().__init__(graph, module_settings(graph, settings, WAVE_SETTINGS, "default").wave)
        self.graph_digest = digest(graph.relations)

    def forward(self, triples: Any) -> Tensor:
        """Score each triple, as the mean of its two directions."""
        queries = torch.cat(queries_of(self.graph, triples, self.gates.device))
        scores = self._answers(queries).gather(1, queries[:, 2:])
        return scores.view(2, len(scores) // 2).mean(0)

    def objects(self, triples: Any) -> Tensor:
        """Score every entity as the object of each triple, as triples x entities."""
        return self._answers(queries_of(self.graph, triples, self.gates.device)[0])

    def subjects(self, triples: Any) -> Tensor:
        """Score every entity as the subject of each triple, as triples x entities."""
        return self._answers(queries_of(self.graph, triples, self.gates.device)[1])

    def _answers(self, queries: Tensor) -> Tensor:
        if not len(queries):
            return self.gates.new_zeros(0, len(self.graph.entities))
        if not self.training:
            queries = queries.clone()
            queries[:, 2] = NOBODY
        return self.answers(queries)

    def extra_repr(self) -> str:
        return f"channels={self.settings.channels}, hops={self.settings.hops}"
