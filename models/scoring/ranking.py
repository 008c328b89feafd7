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
        queries, positions = run_members(*self._runs(anchors, relations))
        return queries, self._answers[positions]

    def counts(self, anchors: np.ndarray, relations: np.ndarray) -> np.ndarray:
        return self._runs(anchors, relations)[1]

    def queries(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The anchor, relation and number of answers of every query that has any; by anchor."""
        begins = np.flatnonzero(np.diff(self._keys, prepend=-1))
        anchors, relations = np.divmod(self._keys[begins], self._rows)
        return anchors, relations, np.diff(begins, append=len(self._keys))

    def _runs(self, anchors: np.ndarray, relations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        keys = anchors * self._rows + relations
        begins = np.searchsorted(self._keys, keys)
        return begins, np.searchsorted(self._keys, keys, side="right") - begins


def filtered_ranks(
    scorer: Scorer, triples: np.ndarray, known: KnownAnswers, handicap: np.ndarray | None = None
) -> np.ndarray:
    """The rank of each triple's object, then of each subject, with `handicap` off its score.

    A tie counts as the mean of its best and worst rank.
    """
    return ranks_and_ties(scorer, triples, known, handicap)[0]


def ranks_and_ties(
    scorer: Scorer, triples: np.ndarray, known: KnownAnswers, handicap: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The filtered ranks, and whether each answer ties with a rival."""
    ahead, level = np.empty((2, 2 * len(triples)))
    for queries, rivals, row, truth in contests(scorer, triples, known):
        lowered = truth if handicap is None else truth - handicap[queries].astype(truth.dtype)
        ahead[queries], level[queries] = _rivals(rivals, row, lowered)
    return 1 + ahead + level / 2, level > 0


def leads(scorer: Scorer, triples: np.ndarray, known: KnownAnswers) -> np.ndarray:
    """How far each answer scores above its best rival; 0 where it has none."""
    ahead = np.empty(2 * len(triples))
    for queries, rivals, row, truth in contests(scorer, triples, known):
        ahead[queries] = truth - rivals.max(axis=1)[row]
    return np.nan_to_num(ahead, posinf=0)


def contests(
    scorer: Scorer, triples: np.ndarray, known: KnownAnswers
) -> Iterator[tuple[np.ndarray, ...]]:
    """Batches of: query numbers, the rivals' scores, each query's row of those, and its answer's.

    The rivals are the answers that are not `known`.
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
    """How many score higher, and how many the same. A score that is not a number wins nothing."""
    rivals = np.empty((2, len(row)))
    for query in range(len(row)):
        line, score, ahead, level = scores[row[query]], truth[query], 0, 0
        for i in range(len(line)):
            ahead += 1 - (line[i] <= score)
            level += line[i] == score
        rivals[0, query], rivals[1, query] = ahead, level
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
