"""From questions by name to answers by name, given a reasoner."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from kgc.hardware.errors import InputError
from kgc.models.graph.graph import ONLY_RELATION, Graph, Triples
from kgc.models.graph.links import NOBODY
from kgc.models.scoring.query import Query
from kgc.reasoning.reasoner import Reasoner
from kgc.results import AnsweredQuery, Fact

# The unknown of a query, in a file and as a number.
UNKNOWN, ASKED = "?", -1


def named(graph: Graph, triple: Iterable[int]) -> Fact:
    subject, relation, target = graph.decode(triple)
    return {"subject": subject, "relation": relation, "object": target}


def one_query(graph: Graph, subject: Any, relation: Any, target: Any) -> list[int]:
    """Number a query's names, with ASKED for the unknown."""
    if relation is None and graph.relations == [ONLY_RELATION] and None in (subject, target):
        relation = ONLY_RELATION
    if [subject, relation, target].count(None) != 1:
        raise InputError("give two of --subject, --relation and --object, or --file alone.")
    return _numbered(graph, (subject, relation, target))


def file_queries(graph: Graph, queries: Triples) -> list[list[int]]:
    asked = []
    for index, fact in enumerate(queries.facts):
        if fact.count(UNKNOWN) != 1:
            raise InputError(f"{queries.where(index)}: put {UNKNOWN} for one of the three names.")
        names = [None if name == UNKNOWN else name for name in fact]
        asked.append(_numbered(graph, names, queries.where(index)))
    return asked


def _numbered(graph: Graph, names: Sequence[Any], where: str = "") -> list[int]:
    kinds = zip((graph.entity, graph.relation, graph.entity), names, strict=True)
    return [ASKED if name is None else kind.number(name, where) for kind, name in kinds]


def answer_queries(
    reasoner: Reasoner, asked: np.ndarray, top: int, keep_known: bool, allowed: np.ndarray
) -> list[AnsweredQuery]:
    """Answer triples with one number ASKED, in their order. Only `allowed` entities are listed."""
    queries = np.where(asked[:, :1] == ASKED, reasoner.evidence.turned(asked), asked)
    entities = _entities(reasoner, queries[asked[:, 1] != ASKED, :2], top, keep_known, allowed)
    return [
        _relations(reasoner, triple, top, keep_known) if triple[1] == ASKED else next(entities)
        for triple in asked.tolist()
    ]


def _entities(
    reasoner: Reasoner, asked: np.ndarray, top: int, keep_known: bool, allowed: np.ndarray
) -> Iterator[AnsweredQuery]:
    graph = reasoner.graph
    size = reasoner.scorer.batch_size
    candidates = None if allowed.all() else allowed
    left_out = [] if keep_known else [graph.known_answers]
    for begin in range(0, len(asked), size):
        queries = asked[begin : begin + size]
        query = Query(queries, top or len(graph.entities), candidates, left_out)
        answers, chances = reasoner.answers(query)
        rows, entities = graph.known_answers.cells(*queries.T)
        known = np.split(entities, np.searchsorted(rows, np.arange(1, len(queries))))
        for k, (anchor, role) in enumerate(queries.tolist()):
            for_subject, relation = divmod(role, len(graph.relations))
            name = graph.entities[anchor]
            best = answers.best[k][answers.best[k] != NOBODY]
            yield {
                "subject": None if for_subject else name,
                "relation": graph.relations[relation],
                "object": name if for_subject else None,
                "answers": _rows(
                    "entity", graph.entities, best, answers.scores[k], chances[k], known[k]
                ),
                "known": [] if keep_known else [graph.entities[x] for x in known[k].tolist()],
            }


def _relations(reasoner: Reasoner, asked: list[int], top: int, keep_known: bool) -> AnsweredQuery:
    """Rank the relations between two entities. Scores do not compare, so log odds stand in."""
    graph = reasoner.graph
    subject, _, target = asked
    triples = np.array([(subject, k, target) for k in range(len(graph.relations))])
    chances = reasoner.probabilities(triples)
    known = np.flatnonzero(graph.known_answers.holds(triples))
    log_odds = np.log(chances.clip(min=1e-12) / (1 - chances).clip(min=1e-12))
    order = np.argsort(-log_odds, kind="stable")
    best = (order if keep_known else order[~np.isin(order, known)])[: top or None]
    return {
        "subject": graph.entities[subject],
        "relation": None,
        "object": graph.entities[target],
        "answers": _rows("relation", graph.relations, best, log_odds[best], chances[best], known),
        "known": [] if keep_known else [graph.relations[k] for k in known.tolist()],
    }


def _rows(
    kind: str,
    names: list[str],
    best: np.ndarray,
    scores: np.ndarray,
    chances: np.ndarray,
    known: np.ndarray,
) -> list[Any]:
    held = set(known.tolist())
    return [
        {kind: names[number], "score": score, "probability": chance, "known": number in held}
        for number, score, chance in zip(
            best.tolist(), scores.tolist(), chances.tolist(), strict=False
        )
    ]
