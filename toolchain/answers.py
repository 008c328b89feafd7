"""From questions by name to answers by name, given a reasoner."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypedDict

import numpy as np

from kgc.models.errors import InputError
from kgc.models.graph.graph import ONLY_RELATION, Graph, Triples
from kgc.models.reasoner import Reasoner
from kgc.results import AnsweredQuery, Fact

# The unknown of a query, in a file and as a number.
UNKNOWN, ASKED = "?", -1


class Reading(TypedDict, total=False):
    """A table's `Layout`, as keywords."""

    columns: Sequence[str | int] | None
    encoding: str | None
    delimiter: str | None
    header: bool | None
    sheet: str | None


def named(graph: Graph, triple: Iterable[int]) -> Fact:
    subject, relation, target = graph.decode(triple)
    return {"subject": subject, "relation": relation, "object": target}


def one_query(graph: Graph, subject: Any, relation: Any, target: Any) -> list[int]:
    """A triple's numbers, with ASKED for the unknown."""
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
    """For triples with one number ASKED, in their order. Only `allowed` entities are listed."""
    inverse, link = asked[:, 0] == ASKED, asked[:, 1] == ASKED
    roles = asked[:, 1] + inverse * len(reasoner.graph.relations)
    queries = np.stack([np.where(inverse, asked[:, 2], asked[:, 0]), roles], axis=1)
    entities = _entities(reasoner, queries[~link], top, keep_known, allowed)
    return [
        _relations(reasoner, triple, top, keep_known) if triple[1] == ASKED else next(entities)
        for triple in asked.tolist()
    ]


def _entities(
    reasoner: Reasoner, asked: np.ndarray, top: int, keep_known: bool, allowed: np.ndarray
) -> Iterator[AnsweredQuery]:
    graph, scorer = reasoner.graph, reasoner.scorer
    for begin in range(0, len(asked), scorer.batch_size):
        queries = asked[begin : begin + scorer.batch_size]
        anchors, roles = queries.T
        scores = scorer.answers(anchors, roles)
        known = np.zeros(scores.shape, bool)
        known[reasoner.schema.known.cells(anchors, roles)] = True
        listed = scores if allowed.all() else np.where(allowed, scores, -np.inf)
        chosen = [_best(*each, top, keep_known) for each in zip(listed, known, strict=True)]
        sizes = [len(each) for each in chosen]
        cells = np.arange(len(chosen)).repeat(sizes), np.concatenate(chosen)
        chances = np.split(reasoner.of_answers(queries, scores, *cells), np.cumsum(sizes))
        for k, anchor in enumerate(anchors):
            inverse, relation = divmod(roles[k], len(graph.relations))
            found = chosen[k], scores[k], chances[k], known[k]
            yield {
                "subject": None if inverse else graph.entities[anchor],
                "relation": graph.relations[relation],
                "object": graph.entities[anchor] if inverse else None,
                **_listed("entity", graph.entities, *found, keep_known),  # type: ignore[typeddict-item]
            }


def _relations(reasoner: Reasoner, asked: list[int], top: int, keep_known: bool) -> AnsweredQuery:
    """Scores of different relations do not compare, so the score here is the log odds."""
    graph, ends = reasoner.graph, asked[::2]
    triples = np.array([(ends[0], k, ends[1]) for k in range(len(graph.relations))])
    chances, known = reasoner.probabilities(triples), graph.known_answers.holds(triples)
    log_odds = np.log(chances.clip(min=1e-12) / (1 - chances).clip(min=1e-12))
    chosen = _best(log_odds, known, top, keep_known)
    found = chosen, log_odds, chances[chosen], known
    return {
        "subject": graph.entities[ends[0]],
        "relation": None,
        "object": graph.entities[ends[1]],
        **_listed("relation", graph.relations, *found, keep_known),  # type: ignore[typeddict-item]
    }


def _best(scores: np.ndarray, known: np.ndarray, top: int, keep_known: bool) -> np.ndarray:
    """Ties go by the names' order, so that a shorter list is the start of a longer one."""
    scores = scores if keep_known else np.where(known, -np.inf, scores)
    least = np.partition(scores, -top)[-top] if 0 < top < len(scores) else -np.inf
    chosen = np.flatnonzero(scores >= max(least, np.finfo(scores.dtype).min))
    return chosen[np.argsort(-scores[chosen], kind="stable")][: top or None]


def _listed(
    kind: str,
    names: list[str],
    chosen: np.ndarray,
    scores: np.ndarray,
    chances: np.ndarray,
    known: np.ndarray,
    keep_known: bool,
) -> dict[str, list]:
    columns = chosen, scores[chosen], chances, known[chosen]
    answers = [
        {kind: names[number], "score": score, "probability": chance, "known": flag}
        for number, score, chance, flag in zip(*(x.tolist() for x in columns), strict=True)
    ]
    left_out = [] if keep_known else np.flatnonzero(known).tolist()
    return {"answers": answers, "known": [names[number] for number in left_out]}
