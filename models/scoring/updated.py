"""The match after an update: what it adds for facts and entities that training never saw."""

import numpy as np

from kgc.models.graph.answers import KnownAnswers
from kgc.models.graph.graph import Graph
from kgc.models.scoring.scorer import DecoderWeights, Scorer, VectorScorer

# Learned facts are known by heart. An added fact gets this instead.
ADDED_BONUS = 10.0
# A vector made from few facts is vague, and so half fits every query. As an answer, its entity
# gets this many times the logarithm of its familiarity.
HANDICAP = 2.0


def familiarity(graph: Graph, usual: float) -> np.ndarray:
    """For each new entity, its facts with trained ones as a share of the `usual`; 1 at most."""
    ends, first_new = graph.train[: graph.added, ::2], graph.trained_entities
    linked = ends[ends.min(axis=1) < first_new].max(axis=1)
    return np.minimum(np.bincount(linked, minlength=len(graph.entities))[first_new:] / usual, 1)


class UpdatedScorer(VectorScorer):
    def __init__(
        self, vectors: np.ndarray, weights: DecoderWeights, graph: Graph, usual: float
    ) -> None:
        super().__init__(vectors, weights)
        self._added = KnownAnswers(graph.train[: graph.added], self.relations)
        self.familiarity = familiarity(graph, usual)
        vague = np.flatnonzero(self.familiarity < 1)
        self._vague = graph.trained_entities + vague
        self._handicaps = HANDICAP * np.log(self.familiarity[vague].clip(min=0.5 / usual))
        self.most_extra = ADDED_BONUS - self._handicaps.min(initial=0)

    def extras(self, anchors: np.ndarray, relations: np.ndarray) -> list[tuple]:
        queries = np.arange(len(anchors))[:, None]
        bonuses = *self._added.cells(anchors, relations), ADDED_BONUS
        return [bonuses, (queries, self._vague, self._handicaps)]

    pairs = Scorer.pairs
