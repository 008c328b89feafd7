"""Filtered ranking of a user's facts, in all and by relation."""

from typing import Any

import numpy as np

from kgc.hardware.errors import InputError, unknown_name
from kgc.models.graph.answers import KnownAnswers, as_queries
from kgc.models.graph.graph import ENDS, Graph
from kgc.models.graph.mirrors import has_mirror
from kgc.models.scoring.ranking import mean_reciprocal
from kgc.readers.text import Layout
from kgc.readers.triples import SPLITS, TripleSource, read_splits, split_files


def ranking(
    graph: Graph,
    triples: np.ndarray,
    ranks: np.ndarray,
    tied: np.ndarray,
    notes: dict[str, Any],
    candidates: np.ndarray | None = None,
) -> dict[str, Any]:
    """Sum up the `ranks_and_ties` of what `facts_to_rank` gives.

    A query whose answer is not marked in `candidates` is left out.
    """
    _, roles, answers = as_queries(triples, len(graph.relations)).T
    if candidates is not None:
        kept = candidates[answers]
        roles, ranks, tied = roles[kept], ranks[kept], tied[kept]
    for_subject, relation_of = np.divmod(roles, len(graph.relations))
    numbers, counts = np.unique(relation_of, return_counts=True)
    by_relation = [
        {"relation": graph.relations[k], "queries": count, **_figures(ranks[relation_of == k])}
        for k, count in zip(numbers.tolist(), counts.tolist(), strict=True)
    ]
    by_relation.sort(key=lambda row: -row["queries"])
    return {
        **_figures(ranks),
        "mrr_subjects": _mrr_if_any(ranks[for_subject == 1]),
        "mrr_objects": _mrr_if_any(ranks[for_subject == 0]),
        "tie_rate": float(tied.mean()),
        **notes,
        "by_relation": by_relation,
    }


def _mrr_if_any(ranks: np.ndarray) -> float | None:
    return mean_reciprocal(ranks) if len(ranks) else None


def with_a_candidate(
    triples: np.ndarray, notes: dict[str, Any], candidates: np.ndarray
) -> tuple[np.ndarray, dict[str, Any]]:
    """Keep the facts that have a marked entity, and count the queries for others as skipped."""
    answerable = candidates[triples[:, ENDS]]
    if not answerable.any():
        raise InputError("--candidates has no subject or object of the facts to rank. Add theirs.")
    outside = int((~answerable).sum())
    counts = {
        "queries": notes["queries"] - outside,
        "skipped": notes["skipped"] + outside,
        "skipped_not_candidates": outside,
    }
    return triples[answerable.any(axis=1)], notes | counts


def _figures(ranks: np.ndarray) -> dict[str, Any]:
    hits = {f"hits@{k}": float((ranks <= k).mean()) for k in (1, 3, 10)}
    return {"mrr": mean_reciprocal(ranks), **hits}


def facts_to_rank(
    graph: Graph, source: TripleSource, split: str | None, layout: Layout
) -> tuple[np.ndarray, KnownAnswers, dict[str, Any]]:
    """Read a split's facts, the true answers of all splits, and what `evaluate` notes of them."""
    chosen = split or "test"
    if chosen not in SPLITS:
        raise unknown_name("--split", chosen, SPLITS)
    order = [chosen, *(other for other in SPLITS if other != chosen)]
    parts = read_splits(source, order, layout, graph)
    listed = {name: graph.encode(part.facts) for name, part in parts.items()}
    usable = {name: rows[(rows >= 0).all(axis=1)] for name, rows in listed.items()}
    triples = graph.distinct(usable[chosen])
    origin = parts[chosen].origin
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
    held_out = "validation" if chosen == "valid" else "test"
    unseen = "unseen" if one_file else held_out
    kinds = {0: unseen, len(triples): "training"}
    notes = {
        "mrr_facts": kinds.get(learned, f"{unseen}, and {learned} training"),
        "queries": 2 * len(triples),
        "skipped": 2 * (len(listed[chosen]) - len(usable[chosen])),
        "repeated_triples": len(usable[chosen]) - len(triples),
        "triples_also_in_train": learned,
        "triples_mirrored_in_train": int(has_mirror(graph, triples, graph.train).sum()),
    }
    known = KnownAnswers(np.concatenate([graph.known, *usable.values()]), len(graph.relations))
    return triples, known, notes
