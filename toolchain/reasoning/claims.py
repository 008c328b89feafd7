"""From claims by name to their scores, probabilities and conflicts."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from kgc.models.graph.facts import Triple
from kgc.progress import progress_bar
from kgc.reasoning.answers import named
from kgc.reasoning.judging import Judge, Verdicts
from kgc.reasoning.reasoner import Reasoner
from kgc.results import Fact, ScoredFact

Array = np.ndarray
FACTS_PER_BATCH = 20_000


def judged(judge: Judge, claims: Sequence[Triple]) -> list[ScoredFact]:
    """Judge claims by name, in their order. One with an unknown name has no score."""
    numbers = judge.reasoner.graph.encode(claims)
    triples = numbers[(numbers >= 0).all(axis=1)]
    rows = iter(_scored(judge.reasoner, triples, judge(triples)))
    return [
        next(rows) if min(found) >= 0 else _unknown(claim, found)
        for claim, found in zip(claims, numbers.tolist(), strict=True)
    ]


def chances_of_facts(reasoner: Reasoner, facts: Array, progress: bool) -> Array:
    begins = progress_bar("auditing", progress, range(0, len(facts), FACTS_PER_BATCH))
    return np.concatenate(
        [[], *(reasoner.of_facts(facts[k : k + FACTS_PER_BATCH]) for k in begins)]
    )


def audited(reasoner: Reasoner, facts: Array, chances: Array, scores: Array) -> list[ScoredFact]:
    """Name the graph's own facts, whose chances and scores are known, with their verdicts."""
    verdicts = Verdicts(scores, chances, Judge(reasoner).p_values_of_facts(facts))
    return _scored(reasoner, facts, verdicts)


def _scored(reasoner: Reasoner, triples: Array, verdicts: Verdicts) -> list[ScoredFact]:
    graph = reasoner.graph
    conflicts = _conflicts(reasoner, triples)
    columns = (
        triples,
        *verdicts,
        graph.known_answers.holds(triples),
        graph.contains(graph.rejected, triples),
        reasoner.schema.forbids(triples),
    )
    rows = zip(*(column.tolist() for column in columns), strict=True)
    return [
        {
            **named(graph, fact),
            "score": score,
            "probability": chance,
            "p_value": p_value,
            "known": known,
            "rejected": rejected,
            "forbidden": forbidden,
            "conflicts": conflicts.get(number, []),
            "unknown": [],
        }
        for number, (fact, score, chance, p_value, known, rejected, forbidden) in enumerate(rows)
    ]


def _conflicts(reasoner: Reasoner, triples: Array) -> dict[int, list[Fact]]:
    """Name the facts that each triple contradicts, the most probable first."""
    numbers, facts = reasoner.schema.conflicts(triples)
    if not len(facts):
        return {}
    conflicts = defaultdict(list)
    for k in np.argsort(-reasoner.of_facts(facts), kind="stable"):
        conflicts[int(numbers[k])].append(named(reasoner.graph, facts[k]))
    return conflicts


def _unknown(claim: Triple, numbers: list[int]) -> ScoredFact:
    names = (name for name, number in zip(claim, numbers, strict=True) if number < 0)
    return {
        "subject": claim[0],
        "relation": claim[1],
        "object": claim[2],
        "score": None,
        "probability": None,
        "p_value": None,
        "known": False,
        "rejected": False,
        "forbidden": False,
        "conflicts": [],
        "unknown": list(dict.fromkeys(names)),
    }


def least_plausible(rows: list[ScoredFact]) -> list[ScoredFact]:
    """Sort by rising probability, with unknown names first."""
    return sorted(rows, key=lambda r: (not r["unknown"], r["probability"] or 0, r["score"] or 0))
