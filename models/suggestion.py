"""The most probable missing facts, without scoring every pair.

The host asks the queries that most likely lack an answer, and lists their best answers. The
likeliest of those are then judged in both directions.
"""

import numpy as np

from kgc.models.graph.answers import as_facts, as_queries
from kgc.models.reasoner import Reasoner
from kgc.models.scoring.schema import Schema
from kgc.progress import progress_bar

Array = np.ndarray
# Queries asked: this many, or one for every second fact if that is more.
LEAST_QUERIES = 50_000
# Among very many entities, fewer: as many as give this many scores.
MOST_SCORES = 10**10
# Answers listed: this many in all, and at least so many of each query.
ANSWERS, ANSWERS_EACH = 200_000, 5
# Facts judged: this many, and so many more for each that is wanted.
JUDGED, JUDGED_EACH = 2000, 5
# Without a limit, facts are judged from these log odds up.
WORTH_JUDGING = -3.0
ROOMS_PER_BATCH = 2**19


def open_queries(schema: Schema, relation: int | None) -> Array:
    """Those that most likely lack an answer, as rows of (anchor, relation)."""
    graph, relations = schema.graph, len(schema.graph.relations)
    roles = np.arange(2 * relations) if relation is None else np.array([0, relations]) + relation
    entities, batch = len(graph.entities), max(1, ROOMS_PER_BATCH // len(roles))
    count = min(max(LEAST_QUERIES, len(graph.known) // 2), MOST_SCORES // entities)
    kept, room = np.empty((0, 2), np.int64), np.empty(0)
    for begin in range(0, entities, batch):
        anchors = np.arange(begin, min(begin + batch, entities))
        queries = np.stack([anchors.repeat(len(roles)), np.tile(roles, len(anchors))], axis=1)
        kept, room = np.concatenate([kept, queries]), np.append(room, schema.room(*queries.T)[0])
        best = np.argsort(-room, kind="stable")[:count]
        kept, room = kept[best], room[best]
    return kept


def likeliest(reasoner: Reasoner, top: int, triples: Array, log_odds: Array) -> tuple[Array, Array]:
    """The `top` facts and their log odds, best first; for 0, all that are more likely than not."""
    graph = reasoner.graph
    order = np.argsort(-log_odds, kind="stable")
    order = order if top else order[log_odds[order] >= WORTH_JUDGING]
    triples = graph.distinct(triples[order])[: JUDGED + JUDGED_EACH * top if top else None]
    log_odds = _as_rivals(reasoner.schema, triples, reasoner.suggestions(triples))
    best = np.argsort(-log_odds, kind="stable")[: top or (log_odds >= 0).sum()]
    return triples[best], log_odds[best]


def _as_rivals(schema: Schema, triples: Array, log_odds: Array) -> Array:
    """Facts that offer values for a role with only one cannot all be true, and share their odds."""
    anchors, roles, _ = as_queries(triples, len(schema.graph.relations)).T
    query = np.unique(anchors * len(schema.members) + roles, return_inverse=True)[1]
    odds = np.tile(np.exp(log_odds), 2) * schema.one_valued[roles]
    others = (np.bincount(query, odds)[query] - odds).clip(min=0)
    return log_odds - np.log1p(others).reshape(2, -1).max(axis=0)


def best_answers(
    reasoner: Reasoner, queries: Array, total: int, progress: bool
) -> tuple[Array, Array]:
    """For some of `total` queries: facts that the graph lacks, and their log odds one way."""
    host, schema, triples, log_odds = reasoner.host(), reasoner.schema, [], []
    each = min(max(ANSWERS_EACH, ANSWERS // total), len(schema.graph.entities))
    for begin in progress_bar("searching", progress, range(0, len(queries), host.batch_size)):
        anchors, relations = queries[begin : begin + host.batch_size].T
        scores = host.answers(anchors, relations)
        scores[schema.known.cells(anchors, relations)] = -np.inf
        best = np.argpartition(scores, -each, axis=1)[:, -each:]
        query, place = np.nonzero(np.take_along_axis(scores, best, axis=1) > -np.inf)
        found = np.stack([anchors[query], relations[query], best[query, place]], axis=1)
        triples.append(as_facts(found, host.relations))
        log_odds.append(reasoner.answers(anchors, relations, scores, (query, found[:, 2])))
    return np.concatenate(triples), np.concatenate(log_odds)
