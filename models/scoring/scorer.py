"""Scores of queries and facts; and those that finished vectors give."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from kgc.models.graph.answers import as_queries, in_batches
from kgc.models.scoring.decoders import DECODERS
from kgc.stored import Reals, require

# Scores held in memory at a time; more, to read a large table of vectors for several queries.
SCORES_PER_BATCH, MOST_SCORES, SEVERAL = 2**22, 2**25, 32


def queries_per_batch(scores_each: int) -> int:
    return max(SCORES_PER_BATCH // scores_each, min(SEVERAL, MOST_SCORES // scores_each), 1)


@dataclass(frozen=True)
class DecoderWeights:
    """`table` and `reflexive` have a row per relation, then one per inverse relation.

    `offset` is added to every vector; `reflexive` to the score of an entity with itself.
    """

    name: str
    table: Reals
    reflexive: Reals
    offset: Reals

    def check(self) -> None:
        row = DECODERS[self.name].row_shape(len(self.offset))
        require(self.table.shape == (len(self.reflexive), *row), "the decoder's arrays differ")


class Scorer(ABC):
    """`batch_size` queries may be asked at a time."""

    relations: int
    batch_size: int

    @abstractmethod
    def answers(self, anchors: np.ndarray, relations: np.ndarray) -> np.ndarray:
        """The score of every entity as the answer to each query."""

    def pairs(self, queries: np.ndarray) -> np.ndarray:
        """The score of each (anchor, relation, answer). Equal queries are asked once."""
        scores = np.empty(len(queries))
        for asked, rows, query in in_batches(queries, self.batch_size):
            scores[rows] = self.answers(*asked.T)[query, queries[rows, 2]]
        return scores

    def facts(self, triples: np.ndarray) -> np.ndarray:
        """Each triple's score: the mean of its two directions."""
        return self.pairs(as_queries(triples, self.relations)).reshape(2, -1).mean(axis=0)


class VectorScorer(Scorer):
    """The match, computed by the host."""

    most_extra = 0.0

    def __init__(self, vectors: np.ndarray, weights: DecoderWeights) -> None:
        self.vectors = (vectors + weights.offset).astype(np.float32, copy=False)
        self.weights = weights
        self.relations = len(weights.table) // 2
        self._decoder = DECODERS[weights.name]
        self.batch_size = queries_per_batch(max(len(vectors), weights.table[0].size))

    def answers(self, anchors: np.ndarray, relations: np.ndarray) -> np.ndarray:
        table, vectors = self.weights.table, self.vectors
        scores = self._decoder.against_all(vectors[anchors], relations, table, vectors)
        scores[np.arange(len(anchors)), anchors] += self.weights.reflexive[relations]
        for query, entity, extra in self.extras(anchors, relations):
            scores[query, entity] += extra
        return scores

    def extras(self, anchors: np.ndarray, relations: np.ndarray) -> list[tuple]:
        """Terms beside the decoder's, as (query, entity, score); `most_extra` bounds their sum."""
        return []

    def pairs(self, queries: np.ndarray) -> np.ndarray:
        scores = np.empty(len(queries))
        for begin in range(0, len(queries), self.batch_size):
            anchors, relations, answers = queries[begin : begin + self.batch_size].T
            asking, table = self.vectors[anchors], self.weights.table
            single = self._decoder.against_each(
                asking, relations, table, self.vectors[answers, None]
            )
            reflexive = (anchors == answers) * self.weights.reflexive[relations]
            scores[begin : begin + self.batch_size] = single[:, 0] + reflexive
        return scores
