"""How an answer's score stands among the best scores of its query."""

from typing import NamedTuple

import numpy as np

from kgc.models.graph.answers import KnownAnswers, in_batches
from kgc.models.graph.links import NOBODY
from kgc.models.scoring.scorer import Scorer

Array = np.ndarray
# No probability needs more of a query's scores than its answer's and those of its best rivals.
RIVALS, SHORTLISTED = 100, 8
# Scores far ahead of all others say little more than this share of the odds does.
SURE_SHARE = 0.98
FEATURES = 3
NO_SCORE = -1e6


class Contest(NamedTuple):
    """Some queries' scores, their `best` unknown answers in order, and those answers' log total."""

    scores: Array
    rivals: Array
    best: Array
    total: Array

    @classmethod
    def of(cls, queries: Array, scores: Array, *left_out: KnownAnswers) -> Contest:
        rivals = scores.copy()
        for known in left_out:
            rivals[known.cells(*queries.T)] = NO_SCORE
        count = min(RIVALS, rivals.shape[1])
        best = np.argpartition(rivals, -count, axis=1)[:, -count:]
        top = np.take_along_axis(rivals, best, axis=1)
        order = np.lexsort((best, -top))[:, :SHORTLISTED]
        first = np.take_along_axis(top, order, axis=1)
        total = first[:, 0] + np.log(np.exp(top - first[:, :1]).sum(axis=1))
        best = np.where(first > NO_SCORE, np.take_along_axis(best, order, axis=1), NOBODY)
        return cls(scores, rivals, best, total)

    def features(self, rows: Array, answers: Array) -> Array:
        """Each answer's log share of its query's odds, the share's log odds, and half its score."""
        scores = self.scores[rows, answers]
        left_out = self.rivals[rows, answers] == NO_SCORE
        total = np.where(left_out, np.logaddexp(self.total[rows], scores), self.total[rows])
        share = (scores - total).clip(-20, 0)
        return np.column_stack([share, share - np.log1p(-SURE_SHARE * np.exp(share)), scores / 2])


def standings(scorer: Scorer, queries: Array, *left_out: KnownAnswers) -> Array:
    """The features of each (anchor, role, answer)."""
    found = np.empty((len(queries), FEATURES))
    for asked, rows, query in in_batches(queries, scorer.batch_size):
        contest = Contest.of(asked, scorer.answers(*asked.T), *left_out)
        found[rows] = contest.features(query, queries[rows, 2])
    return found


def scores_of(standings: Array) -> Array:
    """Triples' scores, from the standings of both their queries: the mean of the two."""
    return standings[:, -1].reshape(2, -1).sum(axis=0)


def best_answers(scorer: Scorer, queries: Array, *left_out: KnownAnswers) -> Array:
    """For each (anchor, role), its best unknown answers, or NOBODY."""
    found = np.full((len(queries), SHORTLISTED), NOBODY)
    for asked, rows, query in in_batches(queries, scorer.batch_size):
        best = Contest.of(asked, scorer.answers(*asked.T), *left_out).best
        found[rows, : best.shape[1]] = best[query]
    return found
