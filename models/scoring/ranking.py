"""Filtered ranking in both directions, with ties counted fairly."""

import numpy as np
from numba import njit

from kgc.models.graph.graph import Graph
from kgc.models.graph.wiring import run_members
from kgc.models.scoring.scorer import Scorer, as_queries


class KnownAnswers:
    """The true answers of every query, for leaving them out of a ranking."""

    def __init__(self, triples: np.ndarray, relations: int) -> None:
        self._rows = 2 * relations
        anchors, asked, answers = as_queries(triples, relations).T
        keys = anchors * self._rows + asked
        order = np.argsort(keys)
        self._keys, self._answers = keys[order], answers[order]

    def cells(self, anchors: np.ndarray, relations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The (query, entity) positions of all known answers to these queries."""
        keys = anchors * self._rows + relations
        begins = np.searchsorted(self._keys, keys)
        counts = np.searchsorted(self._keys, keys, side="right") - begins
        queries, positions = run_members(begins, counts)
        return queries, self._answers[positions]


def filtered_ranks(scorer: Scorer, triples: np.ndarray, known: KnownAnswers) -> np.ndarray:
    """The rank of each triple's object, then of each subject.

    A tie counts as the mean of its best and worst rank.
    """
    queries = as_queries(triples, scorer.relations)
    ranks = np.empty(len(queries))
    order = np.lexsort((queries[:, 0], queries[:, 1]))
    for begin in range(0, len(queries), scorer.batch_size):
        batch = order[begin : begin + scorer.batch_size]
        anchors, relations, answers = queries[batch].T
        # Equal queries are neighbours in `order`, and are scored once.
        fresh = (np.diff(anchors, prepend=-1) != 0) | (np.diff(relations, prepend=-1) != 0)
        row = fresh.cumsum() - 1
        scores = scorer.answers(anchors[fresh], relations[fresh])
        truth = scores[row, answers]
        scores[known.cells(anchors[fresh], relations[fresh])] = -np.inf
        counted_itself = scores[row, answers] == truth
        ranks[batch] = 1 + _rivals(scores, row, truth) - counted_itself / 2
    return ranks


@njit(cache=True)
def _rivals(scores: np.ndarray, row: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Higher scores count one and equal ones a half. A score that is not a number wins nothing."""
    rivals = np.empty(len(row))
    for query in range(len(row)):
        line, own, halves = scores[row[query]], truth[query], 0
        for i in range(len(line)):
            halves += 2 - (line[i] < own) - (line[i] <= own)
        rivals[query] = halves / 2
    return rivals


def rank_metrics(ranks: np.ndarray) -> dict[str, float]:
    hits = {f"hits@{k}": float((ranks <= k).mean()) for k in (1, 3, 10)}
    return {"mrr": float((1 / ranks).mean()), **hits}


def validation_mrr(scorer: Scorer, graph: Graph) -> float:
    """Filtered by the facts that the graph holds; test triples count as wrong answers."""
    known = KnownAnswers(graph.known, len(graph.relations))
    return rank_metrics(filtered_ranks(scorer, graph.held_out, known))["mrr"]
