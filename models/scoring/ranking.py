"""Filtered ranking in both directions, with ties counted fairly."""

import sys
from collections.abc import Iterator

import numpy as np

from kgc.hardware.host.jit import kernel
from kgc.models.graph.answers import KnownAnswers, as_queries
from kgc.models.graph.graph import Graph
from kgc.models.scoring.scorer import Scorer

# Among very many entities, fewer facts are ranked: for about so many scores, down to so many.
JUDGED_SCORES, FEWEST_JUDGED = 5 * 10**8, 500


def filtered_ranks(
    scorer: Scorer, triples: np.ndarray, known: KnownAnswers, handicap: np.ndarray | None = None
) -> np.ndarray:
    """Rank each triple's object, then each subject, with `handicap` taken off its score.

    A tie counts as the mean of its best and worst rank.
    """
    return ranks_and_ties(scorer, triples, known, handicap)[0]


def ranks_and_ties(
    scorer: Scorer,
    triples: np.ndarray,
    known: KnownAnswers,
    handicap: np.ndarray | None = None,
    excluded: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Give the filtered ranks, and whether each answer ties. `excluded` entities are no rivals."""
    ahead, level = np.empty((2, 2 * len(triples)))
    for queries, rivals, row, truth in contests(scorer, triples, known):
        if excluded is not None:
            rivals[:, excluded] = -np.inf
        lowered = truth if handicap is None else truth - handicap[queries].astype(truth.dtype)
        ahead[queries], level[queries] = _rivals(rivals, row, lowered)
    return 1 + ahead + level / 2, level > 0


def margins(scorer: Scorer, triples: np.ndarray, known: KnownAnswers) -> np.ndarray:
    """Measure how far each answer scores above its best rival; 0 where it has none."""
    ahead = np.empty(2 * len(triples))
    for queries, rivals, row, truth in contests(scorer, triples, known):
        ahead[queries] = truth - rivals.max(axis=1)[row]
    return np.nan_to_num(ahead, posinf=0)


def contests(
    scorer: Scorer, triples: np.ndarray, known: KnownAnswers
) -> Iterator[tuple[np.ndarray, ...]]:
    """Yield batches of query numbers, rivals' scores, each query's row, and its answer's score.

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
    """Count those that score higher, and the same. A score that is not a number wins nothing."""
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
    """Take all the facts, or `most` of them from all over."""
    return facts[np.arange(most) * len(facts) // most] if most and len(facts) > most else facts


def affordable(facts: np.ndarray, graph: Graph, scores: int, fewest: int, most: int) -> np.ndarray:
    """Take as many facts as cost about these `scores`. Each costs one for every entity."""
    return evenly(facts, min(most, max(scores // len(graph.entities), fewest)))


def judged_facts(graph: Graph, most: int = sys.maxsize) -> np.ndarray:
    """Choose the held-out facts to rank."""
    return affordable(graph.held_out, graph, JUDGED_SCORES, FEWEST_JUDGED, most)


def validation_mrr(scorer: Scorer, graph: Graph, most: int = sys.maxsize) -> float:
    """Rank held-out facts, filtered by those of the graph. Test triples count as wrong answers."""
    known = graph.known_answers
    return mean_reciprocal(filtered_ranks(scorer, judged_facts(graph, most), known))
