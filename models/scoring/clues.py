"""What a probability is made from: four numbers for each direction of a fact.

lead       the log odds of the answer against all its rivals, the answers that are not known
room       the logarithm of the chance that the query has one more answer
values     the logarithm of one more than the answers that it has
choice     the logarithm of the number of entities that stand in the asker's role
"""

import numpy as np

from kgc.models.graph.answers import as_queries
from kgc.models.scoring.ranking import contests
from kgc.models.scoring.schema import Schema
from kgc.models.scoring.scorer import Scorer

Array = np.ndarray
CLUES = 4
# Scores far ahead of all others say little more than this share of the odds does.
SURE_SHARE = 0.98
NO_RIVAL = -1e6


def log_total(rivals: Array) -> Array:
    """The logarithm of each row's summed odds."""
    top = rivals.max(axis=1, initial=NO_RIVAL)
    odds = rivals - top[:, None]
    np.exp(odds.clip(min=-60, out=odds), out=odds)
    return top + np.log(odds.sum(axis=1))


def query_clues(schema: Schema, queries: Array, scores: Array, total: Array, held: Array) -> Array:
    """For rows of (anchor, relation, answer). `total` covers the answer unless it is `held`."""
    share = np.minimum(scores - np.where(held, np.logaddexp(total, scores), total), 0)
    room, values = schema.room(queries[:, 0], queries[:, 1], held)
    lead = share - np.log1p(-SURE_SHARE * np.exp(share))
    choice = np.log1p(schema.members[queries[:, 1]])
    return np.stack([lead, np.log(np.where(held, 1, room)), np.log1p(values), choice], axis=1)


def fact_clues(scorer: Scorer, schema: Schema, triples: Array) -> tuple[Array, Array]:
    """Each triple's score, and its clues: directions x triples x clues."""
    scores, total = np.empty((2, 2 * len(triples)))
    for queries, rivals, row, own in contests(scorer, triples, schema.known):
        scores[queries], total[queries] = own, log_total(rivals)[row]
    queries, held = as_queries(triples, scorer.relations), np.tile(schema.holds(triples), 2)
    clues = query_clues(schema, queries, scores, total, held)
    return scores.reshape(2, -1).mean(axis=0), clues.reshape(2, -1, CLUES)
