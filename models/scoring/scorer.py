"""Scores of queries and facts from finished vectors, whichever way they were computed."""

from dataclasses import dataclass

import numpy as np

from kgc.models.scoring.decoders import DECODERS
from kgc.stored import require

# Scores held in memory at a time.
SCORES_PER_BATCH = 2**22


@dataclass(frozen=True)
class DecoderWeights:
    """`table` and `reflexive` have a row per relation, then one per inverse relation.

    `offset` is added to every vector; `reflexive` to the score of an entity with itself.
    """

    name: str
    table: np.ndarray
    reflexive: np.ndarray
    offset: np.ndarray

    def check(self) -> None:
        row = DECODERS[self.name].row_shape(len(self.offset))
        require(self.table.shape == (len(self.reflexive), *row), "the decoder's arrays differ")


def as_queries(triples: np.ndarray, relations: int) -> np.ndarray:
    """Rows of (anchor, relation, answer): each triple for its object, then each for its subject."""
    return np.concatenate([triples, triples[:, ::-1] + [0, relations, 0]])


class Scorer:
    def __init__(self, vectors: np.ndarray, weights: DecoderWeights) -> None:
        self.vectors = (vectors + weights.offset).astype(np.float32, copy=False)
        self.weights = weights
        self.relations = len(weights.table) // 2
        self._decoder = DECODERS[weights.name]
        self.batch_size = max(1, SCORES_PER_BATCH // max(len(vectors), weights.table[0].size))

    def answers(self, anchors: np.ndarray, relations: np.ndarray) -> np.ndarray:
        """The score of every entity as the answer to each query."""
        table, vectors = self.weights.table, self.vectors
        scores = self._decoder.against_all(vectors[anchors], relations, table, vectors)
        scores[np.arange(len(anchors)), anchors] += self.weights.reflexive[relations]
        return scores

    def facts(self, triples: np.ndarray) -> np.ndarray:
        """Each triple's score: the mean of its two directions."""
        queries = as_queries(triples, self.relations)
        scores = np.empty(len(queries))
        for begin in range(0, len(queries), self.batch_size):
            anchors, relations, answers = queries[begin : begin + self.batch_size].T
            asking, table = self.vectors[anchors], self.weights.table
            single = self._decoder.against_each(
                asking, relations, table, self.vectors[answers, None]
            )
            reflexive = (anchors == answers) * self.weights.reflexive[relations]
            scores[begin : begin + self.batch_size] = single[:, 0] + reflexive
        return scores.reshape(2, -1).mean(axis=0)
