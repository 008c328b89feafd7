"""How an answer's score stands among the best scores of its query."""

from collections.abc import Sequence

import numpy as np

from kgc.models.graph.answers import KnownAnswers, in_batches
from kgc.models.graph.links import NOBODY
from kgc.models.scoring.query import Query
from kgc.models.scoring.scorer import Scorer

Array = np.ndarray
# No probability needs more of a query's scores than its answer's and those of its best rivals.
RIVALS = 100
# So many of those join the query's shortlist.
SHORTLISTED = 8
# Scores far ahead of all others say little more than this share of the odds does.
SURE_SHARE = 0.98
FEATURES = 3
NO_SCORE = -1e6


class Contest:
    """Some queries' `best` answers that are not `left_out`, and how other answers stand among them.

    The answers that it can tell of are the best, the `named` (row, entity), and those of the
    `listings`: further queries that are answered in the same go, as `listed`. `scale` turns
    scores into log odds.
    """

    def __init__(
        self,
        scorer: Scorer,
        queries: Array,
        left_out: Sequence[KnownAnswers],
        named: Array,
        *listings: Query,
        scale: float = 1.0,
    ) -> None:
        self._queries = queries
        self._left_out = left_out
        for_rivals = Query(queries, RIVALS, left_out=left_out, named=named)
        rivals, *listed = scorer.ask(for_rivals, *listings)
        self.listed = listed
        self.best = rivals.best[:, :SHORTLISTED]
        scores = np.maximum(scale * rivals.scores, NO_SCORE)
        self._total = scores[:, 0] + np.log(np.exp(scores - scores[:, :1]).sum(axis=1))
        rows = np.arange(len(queries))[:, None]
        keys = [_keys(*named.T), _keys(rows, self.best), *(_keys(rows, x.best) for x in listed)]
        found = [rivals.named, rivals.scores[:, :SHORTLISTED], *(x.scores for x in listed)]
        self._keys, first = np.unique(np.concatenate(keys, axis=None), return_index=True)
        self._scores = scale * np.concatenate(found, axis=None)[first]

    def features(self, rows: Array, answers: Array) -> Array:
        """Give each answer's log share of its query's odds, its log odds, and half its score."""
        scores = self._scores[np.searchsorted(self._keys, _keys(rows, answers))]
        asked = np.column_stack([self._queries[rows], answers])
        left_out = np.any([known.holds(asked) for known in self._left_out], axis=0)
        total = np.where(left_out, np.logaddexp(self._total[rows], scores), self._total[rows])
        share = (scores - total).clip(-20, 0)
        return np.column_stack([share, share - np.log1p(-SURE_SHARE * np.exp(share)), scores / 2])


def _keys(rows: Array, entities: Array) -> Array:
    return rows * 2**32 + entities


def standings(scorer: Scorer, queries: Array, *left_out: KnownAnswers, scale: float = 1.0) -> Array:
    """Give the features of each (anchor, role, answer)."""
    found = np.empty((len(queries), FEATURES))
    for asked, rows, query in in_batches(queries, scorer.batch_size):
        named = np.column_stack([query, queries[rows, 2]])
        found[rows] = Contest(scorer, asked, left_out, named, scale=scale).features(*named.T)
    return found


def scores_of(standings: Array) -> Array:
    """Give triples' scores, from the standings of both their queries: the mean of the two."""
    return standings[:, -1].reshape(2, -1).sum(axis=0)


def best_answers(scorer: Scorer, queries: Array, *left_out: KnownAnswers) -> Array:
    """Give each (anchor, role) its best unknown answers, or NOBODY."""
    found = np.full((len(queries), SHORTLISTED), NOBODY)
    for asked, rows, query in in_batches(queries, scorer.batch_size):
        (answers,) = scorer.ask(Query(asked, SHORTLISTED, left_out=left_out))
        found[rows, : answers.best.shape[1]] = answers.best[query]
    return found
