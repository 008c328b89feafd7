"""Choosing on validation facts how much the match, the wave and a direct link count.

The graph's choice leaves the usual one, and a relation's leaves the graph's, only by as much as its
facts support: a candidate's gain in reciprocal rank counts less a multiple of its standard error.
"""

import itertools

import numpy as np
from numba import prange

from kgc.jit import parallel_kernel
from kgc.models.graph.answers import as_queries
from kgc.models.graph.graph import Graph
from kgc.models.scoring.ranking import evenly, judged_facts
from kgc.models.scoring.scorer import VectorScorer
from kgc.models.wave.scoring import HostWave
from kgc.models.wave.spec import Mix, Wave

Array = np.ndarray
MOST_FACTS = 10_000
# The wave's weight over the match's. Neither is ever left out, so that new facts always count.
RATIOS = 0.05, 0.1, 0.2, 0.35, 0.6, 1.0, 1.6, 2.5, 4.0, 8.0
# The usual ratio falls across this range of facts: from a few, the match learns mostly by heart.
FEW_FACTS, USUAL_RATIOS = (500, 1000), (0.6, 0.1)
LINKS = (0.0, -2.0, -20.0)
# Standard errors that a gain must pass; more for a direct link, and for relations to differ.
DOUBT, MORE_DOUBT = 1.25, 2.0
LEAST_QUERIES, FOLDS = 20, 4
# Learned facts whose waves set the bonus for a fact that the graph holds, and the least bonus.
HELD_SAMPLE, LEAST_HELD = 500, 5.0


def fit_mix(
    graph: Graph, wave: Wave, match: VectorScorer | None, direct_link: bool
) -> tuple[Mix, float]:
    """The mix, and its MRR on the validation facts; 0 if there are none."""
    shares = [(min(1 / ratio, 1), min(ratio, 1)) for ratio in RATIOS] if match else [(0, 1)]
    pairs = itertools.product(LINKS if direct_link else LINKS[:1], shares)
    candidates = np.array([(*share, link) for link, share in pairs], np.float32)
    ratio = np.interp(len(graph.train), FEW_FACTS, USUAL_RATIOS)
    rows = 2 * len(graph.relations)
    usual = int(np.abs(np.subtract(RATIOS, ratio)).argmin()) if match else 0
    host = HostWave(wave, graph)
    facts = as_queries(judged_facts(graph, MOST_FACTS)[: len(graph.valid)], len(graph.relations))
    # The answers to one query share their rivals, so together they are one piece of evidence.
    queries, query = np.unique(facts[:, :2], axis=0, return_inverse=True)
    ranks = np.zeros((len(queries), len(candidates)))
    np.add.at(ranks, query.ravel(), _reciprocal_ranks(graph, host, match, facts, candidates))
    chosen = np.full(rows, _supported(ranks, usual, candidates))
    if _relations_differ(ranks, queries, chosen, candidates):
        chosen = _by_relation(ranks, queries[:, 1], chosen, candidates)
    total = float(ranks[np.arange(len(queries)), chosen[queries[:, 1]]].sum())
    for_match, for_wave, link = candidates[chosen].T.copy()
    return Mix(for_match, for_wave, link, _held(graph, host)), total / max(len(facts), 1)


def _by_relation(ranks: Array, relations: Array, usual: Array, candidates: Array) -> Array:
    chosen = usual.copy()
    for relation in np.unique(relations):
        chosen[relation] = _supported(ranks[relations == relation], usual[relation], candidates)
    return chosen


def _relations_differ(ranks: Array, queries: Array, usual: Array, candidates: Array) -> bool:
    """Whether choosing by relation gains on queries that had no say: some gain by luck."""
    fold, relations, tried = queries[:, 0] % FOLDS, queries[:, 1], usual[queries[:, 1]]
    for left_out in (fold == k for k in range(FOLDS)):
        chosen = _by_relation(ranks[~left_out], relations[~left_out], usual, candidates)
        tried[left_out] = chosen[relations[left_out]]
    queried = np.arange(len(queries))
    gains = ranks[queried, tried] - ranks[queried, usual[relations]]
    return bool(gains.sum() > MORE_DOUBT * np.sqrt((gains**2).sum()))


def _held(graph: Graph, wave: HostWave) -> float:
    """Enough to lift nearly every learned fact to the wave's score for a usual unseen one."""
    learned, unseen = (wave.facts(evenly(x, HELD_SAMPLE)) for x in (graph.train, graph.held_out))
    return max(float(np.median(unseen) - np.quantile(learned, 0.002)), LEAST_HELD)


def _supported(ranks: Array, usual: int, candidates: Array) -> int:
    if len(ranks) < LEAST_QUERIES:
        return usual
    gains = ranks - ranks[:, [usual]]
    doubt = np.where(candidates[:, 2] == candidates[usual, 2], DOUBT, MORE_DOUBT)
    # One query's worth is added, as a few facts may all agree by chance.
    errors = np.sqrt(((gains - gains.mean(axis=0)) ** 2).sum(axis=0) + 0.25)
    support = gains.sum(axis=0) - doubt * errors
    return int(support.argmax()) if support.max() > 0 else usual


def _reciprocal_ranks(
    graph: Graph, wave: HostWave, match: VectorScorer | None, queries: Array, candidates: Array
) -> Array:
    """Queries x candidates."""
    ranks = np.empty((len(queries), len(candidates)))
    batch = wave.batch_size
    for begin in range(0, len(queries), batch):
        anchors, relations, answers = queries[begin : begin + batch].T
        waved = wave.answers(anchors, relations)
        matched = match.answers(anchors, relations) if match else np.zeros_like(waved)
        links = np.zeros_like(waved)
        links[graph.train_answers.neighbours(anchors)] = 1
        truth = np.stack([x[np.arange(len(x)), answers] for x in (matched, waved, links)], axis=1)
        waved[graph.known_answers.cells(anchors, relations)] = -np.inf
        _rank(matched, waved, links, truth, candidates, ranks[begin : begin + batch])
    return ranks


@parallel_kernel()
def _rank(
    matched: Array, waved: Array, links: Array, truth: Array, candidates: Array, ranks: Array
) -> None:
    for query in prange(len(truth)):
        match, wave, link, own = matched[query], waved[query], links[query], truth[query]
        for k in range(len(candidates)):
            a, b, c = candidates[k, 0], candidates[k, 1], candidates[k, 2]
            score, halves = a * own[0] + b * own[1] + c * own[2], np.int32(0)
            for i in range(len(wave)):
                rival = a * match[i] + b * wave[i] + c * link[i]
                halves = np.int32(halves + (rival > score) + (rival >= score))
            ranks[query, k] = 1 / (1 + halves / 2)
