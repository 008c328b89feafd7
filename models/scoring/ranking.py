"""Filtered ranking in both directions, with ties counted fairly."""

from collections.abc import Iterator

import numpy as np

from kgc.jit import kernel
from kgc.models.graph.graph import Graph
from kgc.models.graph.runs import run_members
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


def filtered_ranks(
    scorer: Scorer, triples: np.ndarray, known: KnownAnswers, handicap: np.ndarray | None = None
) -> np.ndarray:
    """The rank of each triple's object, then of each subject, with `handicap` off its score.

    A tie counts as the mean of its best and worst rank.
    """
    ranks = np.empty(2 * len(triples))
    for queries, rivals, row, truth in _contests(scorer, triples, known):
        lowered = truth if handicap is None else truth - handicap[queries].astype(truth.dtype)
        ranks[queries] = 1 + _rivals(rivals, row, lowered)
    return ranks


def leads(scorer: Scorer, triples: np.ndarray, known: KnownAnswers) -> np.ndarray:
    """How far each answer scores above its best rival; 0 where it has none."""
    ahead = np.empty(2 * len(triples))
    for queries, rivals, row, truth in _contests(scorer, triples, known):
        ahead[queries] = truth - rivals.max(axis=1)[row]
    return np.nan_to_num(ahead, posinf=0)


def _contests(
    scorer: Scorer, triples: np.ndarray, known: KnownAnswers
) -> Iterator[tuple[np.ndarray, ...]]:
    """Batches of: query numbers, the rivals' scores, each query's row of those, and its answer's.

    `known` holds `triples` too, so that no answer is its own rival.
    """
    queries = as_queries(triples, scorer.relations)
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
        yield batch, scores, row, truth


@kernel()
def _rivals(scores: np.ndarray, row: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Higher scores count one and equal ones a half. A score that is not a number wins nothing."""
    rivals = np.empty(len(row))
    for query in range(len(row)):
        line, score, halves = scores[row[query]], truth[query], 0
        for i in range(len(line)):
            halves += 2 - (line[i] < score) - (line[i] <= score)
        rivals[query] = halves / 2
    return rivals


def mean_reciprocal(ranks: np.ndarray) -> float:
    return float((1 / ranks).mean())


def evenly(facts: np.ndarray, most: int | None) -> np.ndarray:
    """All the facts, or `most` of them from all over."""
    return facts[np.arange(most) * len(facts) // most] if most and len(facts) > most else facts


def validation_mrr(scorer: Scorer, graph: Graph, most: int | None = None) -> float:
    """Filtered by the facts that the graph holds; test triples count as wrong answers."""
    known = KnownAnswers(graph.known, len(graph.relations))
    return mean_reciprocal(filtered_ranks(scorer, evenly(graph.held_out, most), known))
