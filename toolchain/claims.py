"""From claims by name to their scores, probabilities and conflicts."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from kgc.answers import named
from kgc.jobs import Workers
from kgc.models.audit import audit
from kgc.models.graph.rows import Triple
from kgc.models.reasoner import ClaimJudge
from kgc.models.scoring.calibration import probability
from kgc.models.scoring.schema import Schema
from kgc.models.scoring.scorer import VectorScorer
from kgc.models.trained import TrainedModel
from kgc.results import Fact, ScoredFact

Array = np.ndarray


def judged(schema: Schema, judge: ClaimJudge, claims: Sequence[Triple]) -> list[ScoredFact]:
    """In the claims' order. One with an unknown name has no score."""
    numbers = schema.graph.encode(claims)
    triples = numbers[(numbers >= 0).all(axis=1)]
    rows = iter(_scored(schema, triples, *judge(triples)))
    return [
        next(rows) if min(found) >= 0 else _unknown(claim, found)
        for claim, found in zip(claims, numbers.tolist(), strict=True)
    ]


def audited(
    model: TrainedModel, match: VectorScorer | None, top: int, workers: Workers, progress: bool
) -> list[ScoredFact]:
    """The graph's own facts, least plausible first."""
    graph, schema = model.graph, Schema(model.graph)
    scores, log_odds = audit(model, match, schema, workers.in_shares, progress)
    order = np.argsort(log_odds, kind="stable")[: top or None]
    return _scored(schema, graph.known[order], scores[order], log_odds[order])


def _scored(schema: Schema, triples: Array, scores: Array, log_odds: Array) -> list[ScoredFact]:
    graph = schema.graph
    conflicts: dict[int, list[Fact]] = defaultdict(list)
    for number, fact in zip(*(part.tolist() for part in schema.conflicts(triples)), strict=True):
        conflicts[number].append(named(graph, fact))
    rows = zip(triples.tolist(), scores.tolist(), probability(log_odds).tolist(), strict=True)
    return [
        {
            **named(graph, fact),
            "score": score,
            "probability": chance,
            "conflicts": conflicts.get(number, []),
            "unknown": [],
        }
        for number, (fact, score, chance) in enumerate(rows)
    ]


def _unknown(claim: Triple, numbers: list[int]) -> ScoredFact:
    names = (name for name, number in zip(claim, numbers, strict=True) if number < 0)
    return {
        "subject": claim[0],
        "relation": claim[1],
        "object": claim[2],
        "score": None,
        "probability": None,
        "conflicts": [],
        "unknown": list(dict.fromkeys(names)),
    }


def least_plausible(rows: list[ScoredFact]) -> list[ScoredFact]:
    """Sorted, with unknown names first."""
    return sorted(rows, key=lambda r: (not r["unknown"], r["probability"] or 0, r["score"] or 0))
