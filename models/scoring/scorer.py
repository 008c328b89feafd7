"""Scores of queries and facts; and those that finished vectors give."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from kgc.hardware.host.records import Reals, require
from kgc.models.graph.answers import as_queries, in_batches
from kgc.models.scoring.decoders import DECODERS, Decoder
from kgc.models.scoring.query import Answers, Query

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

    @property
    def formula(self) -> Decoder:
        return DECODERS[self.name]

    def check(self) -> None:
        row = self.formula.row_shape(len(self.offset))
        require(self.table.shape == (len(self.reflexive), *row), "the decoder's arrays differ")


class Scorer(ABC):
    """Scores the answers to queries, of which it takes `batch_size` at a time."""

    relations: int
    batch_size: int

    @abstractmethod
    def answers(self, anchors: np.ndarray, roles: np.ndarray) -> np.ndarray:
        """Score every entity as the answer to each query. Only a full ranking needs that."""

    def ask(self, *queries: Query) -> list[Answers]:
        """Answer queries that differ only in what they want, from one computation."""
        scores = self.answers(*queries[0].asked.T)
        return [Answers.among(scores, query) for query in queries]

    def pairs(self, queries: np.ndarray) -> np.ndarray:
        """Score each (anchor, role, answer). Equal queries are asked once."""
        scores = np.empty(len(queries))
        for asked, rows, query in in_batches(queries, self.batch_size):
            scores[rows] = self.answers(*asked.T)[query, queries[rows, 2]]
        return scores

    def facts(self, triples: np.ndarray) -> np.ndarray:
        """Score each triple, as the mean of its two directions."""
        return self.pairs(as_queries(triples, self.relations)).reshape(2, -1).mean(axis=0)


class VectorScorer(Scorer):
    """A decoder on finished vectors."""

    def __init__(self, vectors: np.ndarray, weights: DecoderWeights) -> None:
        self.vectors = (vectors + weights.offset).astype(np.float32, copy=False)
        self.weights = weights
        self.relations = len(weights.table) // 2
        self.batch_size = queries_per_batch(max(len(vectors), weights.table[0].size))

    def decoded(self, anchors: np.ndarray, roles: np.ndarray) -> np.ndarray:
        """Score every entity by the decoder's formula alone."""
        weights, vectors = self.weights, self.vectors
        return weights.formula.against_all(vectors[anchors], roles, weights.table, vectors)

    def answers(self, anchors: np.ndarray, roles: np.ndarray) -> np.ndarray:
        scores = self.decoded(anchors, roles)
        scores[np.arange(len(anchors)), anchors] += self.weights.reflexive[roles]
        return scores

    def pairs(self, queries: np.ndarray) -> np.ndarray:
        weights, scores = self.weights, np.empty(len(queries))
        for begin in range(0, len(queries), self.batch_size):
            anchors, roles, answers = queries[begin : begin + self.batch_size].T
            candidates = self.vectors[answers, None]
            single = weights.formula.against_each(
                self.vectors[anchors], roles, weights.table, candidates
            )
            reflexive = (anchors == answers) * weights.reflexive[roles]
            scores[begin : begin + self.batch_size] = single[:, 0] + reflexive
        return scores
