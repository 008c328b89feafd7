"""The most probable missing facts, without judging every triple.

The host asks the queries that most likely lack an answer, and estimates those on their shortlists.
The likeliest of those then get their probabilities as any claim does.
"""

import numpy as np

from kgc.models.graph.answers import as_facts
from kgc.models.scoring.scorer import Scorer
from kgc.progress import progress_bar
from kgc.reasoning.evidence import Evidence, listed
from kgc.reasoning.reasoner import Reasoner

Array = np.ndarray
# Queries asked: this many, or one for every second fact if that is more.
LEAST_QUERIES = 50_000
# Among very many entities, fewer: as many as give this many scores.
MOST_SCORES = 10**10
# Facts judged: this many, and so many more for each that is wanted.
JUDGED, JUDGED_EACH = 2000, 5
# Without a limit, facts are judged from this estimate up.
WORTH_JUDGING = 0.25
PRIORS_PER_BATCH = 2**19


def open_queries(evidence: Evidence, facts: int, relation: int | None) -> Array:
    """Find the queries that most likely lack an answer, as sorted rows of (anchor, role)."""
    roles = np.arange(2 * evidence.relations)
    roles = roles if relation is None else roles[relation :: evidence.relations]
    batch = max(1, PRIORS_PER_BATCH // len(roles))
    count = min(max(LEAST_QUERIES, facts // 2), MOST_SCORES // evidence.entities)
    kept, prior = np.empty((0, 2), np.int64), np.empty(0)
    for begin in range(0, evidence.entities, batch):
        anchors = np.arange(begin, min(begin + batch, evidence.entities))
        queries = np.stack([anchors.repeat(len(roles)), np.tile(roles, len(anchors))], axis=1)
        kept = np.concatenate([kept, queries])
        prior = np.append(prior, evidence.cardinality_prior(anchors, roles))
        best = np.sort(np.argsort(-prior, kind="stable")[:count])
        kept, prior = kept[best], prior[best]
    return kept


def best_answers(
    reasoner: Reasoner, host: Scorer, queries: Array, progress: bool
) -> tuple[Array, Array]:
    """List the triples on some queries' shortlists, and their chances as seen from those."""
    triples, chances = [], []
    for begin in progress_bar("searching", progress, range(0, len(queries), host.batch_size)):
        batch = queries[begin : begin + host.batch_size]
        rivals = None
        if reasoner.calibration.by_score:
            rivals = reasoner.rivals(host, batch, named=np.empty((0, 2), np.int64))
        shortlists = rivals.shortlists if rivals else reasoner.evidence.shortlists(batch)
        rows, asked = listed(batch, shortlists)
        triples.append(as_facts(asked, len(reasoner.graph.relations)))
        chances.append(reasoner.estimate(batch, rivals, rows, asked[:, 2]).chance)
    return np.concatenate(triples), np.concatenate(chances)


def likeliest(reasoner: Reasoner, top: int, triples: Array, chances: Array) -> tuple[Array, Array]:
    """Pick the `top` facts with their probabilities, best first; for 0, all that are above 0.5."""
    order = np.argsort(-chances, kind="stable")
    if top:
        triples = reasoner.graph.distinct(triples[order])[: JUDGED + JUDGED_EACH * top]
    else:
        triples = reasoner.graph.distinct(triples[order[chances[order] >= WORTH_JUDGING]])
    chances = reasoner.probabilities(triples)
    count = min(top, (chances > 0).sum()) if top else (chances > 0.5).sum()
    best = np.argsort(-chances, kind="stable")[:count]
    return triples[best], chances[best]
