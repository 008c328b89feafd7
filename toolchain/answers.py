"""From questions by name to answers by name, given a scorer."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypedDict

import numpy as np

from kgc.models.errors import InputError, unknown_name
from kgc.models.graph.graph import ONLY_RELATION, Graph, Triples
from kgc.models.graph.readers import SPLITS, TripleSource, read_splits, split_files
from kgc.models.graph.text import Layout
from kgc.models.scoring.ranking import KnownAnswers
from kgc.models.scoring.scorer import Scorer
from kgc.results import Answer, AnsweredQuery, Fact

UNKNOWN = "?"


class Reading(TypedDict, total=False):
    """A table's `Layout`, as keywords."""

    columns: Sequence[str | int] | None
    encoding: str | None
    delimiter: str | None


def named(graph: Graph, triple: Iterable[int]) -> Fact:
    subject, relation, target = graph.decode(triple)
    return {"subject": subject, "relation": relation, "object": target}


def facts_to_rank(
    graph: Graph, source: TripleSource, split: str | None, layout: Layout
) -> tuple[np.ndarray, KnownAnswers, dict[str, Any]]:
    """A split's facts; the true answers of all splits; and what `evaluate` says of the facts."""
    chosen = split or "test"
    if chosen not in SPLITS:
        raise unknown_name("--split", chosen, SPLITS)
    parts = read_splits(source, [chosen, *(other for other in SPLITS if other != chosen)], layout)
    listed = {name: graph.encode(part.facts) for name, part in parts.items()}
    usable = {name: rows[(rows >= 0).all(axis=1)] for name, rows in listed.items()}
    triples, origin = graph.distinct(usable[chosen]), parts[chosen].origin
    if not len(triples):
        raise InputError(f"{origin} has no triple whose names the model knows. Is it of its graph?")
    learned = int(graph.contains(graph.train, triples).sum())
    one_file = split_files(source, [chosen]) is None
    if one_file and split in ("valid", "test") and 2 * learned > len(triples):
        raise InputError(
            f"--split {split}: {origin} is one file, and the model has learned {learned} of its "
            f"{len(triples)} facts. Give a folder with a {split} file, or a file of unseen facts. "
            "`kgc info` shows the model's validation MRR."
        )
    unseen = "unseen" if one_file else "validation" if chosen == "valid" else "test"
    kinds = {0: unseen, len(triples): "training"}
    notes = {
        "mrr_facts": kinds.get(learned, f"{unseen}, and {learned} training"),
        "queries": 2 * len(triples),
        "skipped": 2 * (len(listed[chosen]) - len(usable[chosen])),
        "repeated_triples": len(usable[chosen]) - len(triples),
        "triples_also_in_train": learned,
    }
    known = KnownAnswers(np.concatenate([graph.known, *usable.values()]), len(graph.relations))
    return triples, known, notes


def one_query(graph: Graph, subject: Any, relation: Any, target: Any) -> np.ndarray:
    """One row of (anchor, relation), as `as_queries` numbers them."""
    if relation is None and graph.relations == [ONLY_RELATION]:
        relation = ONLY_RELATION
    if relation is None or (subject is None) == (target is None):
        raise InputError("give --relation with either --subject or --object, or --file alone.")
    return np.array([_numbered(graph, subject, relation, target)])


def file_queries(graph: Graph, queries: Triples) -> np.ndarray:
    asked = []
    for index, (subject, relation, target) in enumerate(queries.facts):
        ends = [None if end == UNKNOWN else end for end in (subject, target)]
        where = queries.where(index)
        if ends.count(None) != 1:
            raise InputError(f"{where}: put {UNKNOWN} for either the subject or the object.")
        asked.append(_numbered(graph, ends[0], relation, ends[1], where))
    return np.array(asked, np.int64).reshape(-1, 2)


def _numbered(graph: Graph, subject: Any, relation: Any, target: Any, where: str = "") -> tuple:
    anchor = graph.entity.number(target if subject is None else subject, where)
    return anchor, graph.relation.number(relation, where) + len(graph.relations) * (subject is None)


def answer_queries(
    graph: Graph, scorer: Scorer, known: KnownAnswers, asked: np.ndarray, top: int, keep_known: bool
) -> Iterator[AnsweredQuery]:
    for begin in range(0, len(asked), scorer.batch_size):
        anchors, rows = asked[begin : begin + scorer.batch_size].T
        scores = scorer.answers(anchors, rows)
        is_known = np.zeros(scores.shape, bool)
        is_known[known.cells(anchors, rows)] = True
        if not keep_known:
            scores[is_known] = -np.inf
        for k, anchor in enumerate(anchors):
            inverse, relation = divmod(rows[k], len(graph.relations))
            yield {
                "subject": None if inverse else graph.entities[anchor],
                "relation": graph.relations[relation],
                "object": graph.entities[anchor] if inverse else None,
                "answers": _best(graph, scores[k], is_known[k], top),
            }


def _best(graph: Graph, scores: np.ndarray, known: np.ndarray, top: int) -> list[Answer]:
    """Ties go by the entities' order, so that a shorter list is the start of a longer one."""
    least = np.partition(scores, -top)[-top] if 0 < top < len(scores) else -np.inf
    chosen = np.flatnonzero(scores >= max(least, np.finfo(scores.dtype).min))
    chosen = chosen[np.argsort(-scores[chosen], kind="stable")][: top or None]
    rows = zip(chosen.tolist(), scores[chosen].tolist(), known[chosen].tolist(), strict=True)
    return [{"entity": graph.entities[e], "score": score, "known": flag} for e, score, flag in rows]
