"""Ranking, querying, scoring and explaining, with a model or a program."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kgc.api.running import Opened, Spikes, run_on
from kgc.compile.readback import read_vectors
from kgc.files import PathLike, Source
from kgc.models.errors import InputError, unknown_name
from kgc.models.explanation import Embed, fact_effects
from kgc.models.graph.graph import ONLY_RELATION, Graph, Triples
from kgc.models.graph.readers import (
    SPLITS,
    TripleSource,
    read_splits,
    read_triples,
    split_files,
)
from kgc.models.graph.text import Layout
from kgc.models.graph.wiring import Wiring
from kgc.models.scoring.calibration import Calibration
from kgc.models.scoring.ranking import KnownAnswers, filtered_ranks, rank_metrics
from kgc.models.trained import TrainedModel

UNKNOWN = "?"
PARTS = ("subject", "relation", "object")
Columns = Sequence[str] | None


def evaluate(
    source: Source,
    graph: TripleSource,
    *,
    split: str | None = None,
    columns: Columns = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    engine: str | None = None,
    spikes: PathLike | Spikes | None = None,
) -> dict[str, Any]:
    """Filtered ranking of a folder's split, or of one file. A triple is two queries."""
    named_split, split = split, split or "test"
    if split not in SPLITS:
        raise unknown_name("--split", split, SPLITS)
    opened = Opened(source, engine, spikes)
    saved = opened.model.graph
    parts = read_splits(
        graph,
        [split, *(other for other in SPLITS if other != split)],
        Layout(columns, encoding, delimiter),
    )
    listed = {name: saved.encode(part.facts) for name, part in parts.items()}
    named = {name: rows[(rows >= 0).all(axis=1)] for name, rows in listed.items()}
    triples = saved.distinct(named[split])
    if not len(triples):
        raise InputError(
            f"{parts[split].origin} has no triple whose names the model knows. Is it this model's "
            "graph?"
        )
    learned = int(saved.contains(saved.train, triples).sum())
    in_one_file = split_files(graph) is None
    if in_one_file and named_split in ("valid", "test") and 2 * learned > len(triples):
        raise InputError(
            f"--split {split}: {parts[split].origin} is one file, and the model has learned "
            f"{learned} of its {len(triples)} facts. Give a folder with a {split} file, or a file "
            "of unseen facts. `kgc info` shows the model's validation MRR."
        )
    unseen = "unseen" if in_one_file else "validation" if split == "valid" else "test"
    ranked = {0: unseen, len(triples): "training"}.get(learned, f"{unseen}, and {learned} training")
    known = KnownAnswers(np.concatenate([saved.known, *named.values()]), len(saved.relations))
    return {
        **rank_metrics(filtered_ranks(opened.scorer, triples, known)),
        "mrr_facts": ranked,
        "queries": 2 * len(triples),
        "skipped": 2 * (len(listed[split]) - len(named[split])),
        "repeated_triples": len(named[split]) - len(triples),
        "triples_also_in_train": learned,
        "engine": opened.engine,
    }


def query(
    source: Source,
    *,
    subject: str | None = None,
    relation: str | None = None,
    object: str | None = None,
    file: TripleSource = None,
    top: int = 10,
    include_known: bool = False,
    columns: Columns = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    engine: str | None = None,
    spikes: PathLike | Spikes | None = None,
) -> dict[str, Any]:
    """Rank the answers to one query, or to each triple of `file` that has "?" for the unknown."""
    _check_top(top)
    opened = Opened(source, engine, spikes)
    graph = opened.model.graph
    if relation is None and file is None and graph.relations == [ONLY_RELATION]:
        relation = ONLY_RELATION
    if file is not None and subject is relation is object is None:
        asked = _numbered_queries(
            read_triples(file, Layout(columns, encoding, delimiter), graph), graph
        )
    elif file is None and relation is not None and (subject is None) != (object is None):
        anchor = graph.entity.number(subject if object is None else object)
        asked = np.array(
            [[anchor, graph.relation.number(relation) + len(graph.relations) * (subject is None)]]
        )
    else:
        raise InputError("give --relation with either --subject or --object, or --file alone.")
    scorer, known, results = opened.scorer, KnownAnswers(graph.known, len(graph.relations)), []
    for begin in range(0, len(asked), scorer.batch_size):
        anchors, relations = asked[begin : begin + scorer.batch_size].T
        scores = scorer.answers(anchors, relations)
        is_known = np.zeros(scores.shape, bool)
        is_known[known.cells(anchors, relations)] = True
        if not include_known:
            scores[is_known] = -np.inf
        for row in range(len(anchors)):
            results.append(
                {
                    **_question(graph, anchors[row], relations[row]),
                    "answers": _best(graph, scores[row], is_known[row], top),
                }
            )
    return {"engine": opened.engine, "results": results}


def _check_top(top: int) -> None:
    if top < 0:
        raise InputError(f"--top must be 0, for all, or more, not {top}.")


def _numbered_queries(queries: Triples, graph: Graph) -> np.ndarray:
    asked = []
    for index, (subject, relation, target) in enumerate(queries.facts):
        where, inverse = queries.where(index), subject == UNKNOWN
        if inverse == (target == UNKNOWN):
            raise InputError(f"{where}: put {UNKNOWN} for either the subject or the object.")
        anchor = graph.entity.number(target if inverse else subject, where)
        asked.append(
            (anchor, graph.relation.number(relation, where) + inverse * len(graph.relations))
        )
    return np.array(asked, np.int64).reshape(-1, 2)


def _question(graph: Graph, anchor: int, row: int) -> dict[str, str | None]:
    inverse, relation = divmod(row, len(graph.relations))
    name = graph.entities[anchor]
    return {
        "subject": None if inverse else name,
        "relation": graph.relations[relation],
        "object": name if inverse else None,
    }


def _best(graph: Graph, scores: np.ndarray, known: np.ndarray, top: int) -> list[dict[str, Any]]:
    """Ties go by the entities' order, so that a shorter list is the start of a longer one."""
    least = np.partition(scores, -top)[-top] if 0 < top < len(scores) else -np.inf
    chosen = np.flatnonzero(scores >= max(least, np.finfo(scores.dtype).min))
    chosen = chosen[np.argsort(-scores[chosen], kind="stable")][: top or None]
    rows = zip(chosen.tolist(), scores[chosen].tolist(), known[chosen].tolist(), strict=True)
    return [
        {"entity": graph.entities[entity], "score": score, "known": flag}
        for entity, score, flag in rows
    ]


def score(
    source: Source,
    triples: TripleSource,
    *,
    negatives: TripleSource = None,
    least_plausible_first: bool = False,
    columns: Columns = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    engine: str | None = None,
    spikes: PathLike | Spikes | None = None,
) -> dict[str, Any]:
    """Score facts, with probabilities calibrated on the validation facts against `negatives`."""
    opened = Opened(source, engine, spikes)
    graph = opened.model.graph
    layout = Layout(columns, encoding, delimiter)
    facts = read_triples(triples, layout, graph).numbered(graph)
    false = None if negatives is None else read_triples(negatives, layout, graph).numbered(graph)
    if false is not None and not len(false):
        raise InputError("--negatives holds no triples.")
    scores = opened.scorer.facts(facts)
    calibration = Calibration(opened.scorer, graph, opened.model.set_aside, false)
    chances = calibration.probability(scores, facts[:, 1])
    order = np.lexsort((scores, chances)) if least_plausible_first else np.arange(len(facts))
    rows = zip(facts[order].tolist(), scores[order].tolist(), chances[order].tolist(), strict=True)
    results = [
        {**_named(graph, fact), "score": value, "probability": chance}
        for fact, value, chance in rows
    ]
    return {"engine": opened.engine, "results": results}


def explain(
    source: Source,
    subject: str,
    relation: str,
    object: str,
    *,
    top: int = 0,
    engine: str | None = None,
    spikes: PathLike | Spikes | None = None,
) -> dict[str, Any]:
    """The facts that reach the two entities, by how much the score falls without each."""
    _check_top(top)
    opened = Opened(source, engine, spikes)
    model, graph = opened.model, opened.model.graph
    triple = np.array(
        [graph.entity.number(subject), graph.relation.number(relation), graph.entity.number(object)]
    )
    if not model.settings.convolutions:
        raise InputError(
            f"a {model.settings.model} model has no convolution, so no fact enters its "
            "computation. Use --model sr-gcn."
        )
    if spikes is not None:
        _ = opened.spikes  # Checked, though masked graphs must be simulated anew.
    used = (engine or "event") if opened.program else "torch"
    value, rows, effects = fact_effects(model, triple, _embedding(opened, used))
    order = np.argsort(-effects, kind="stable")[: top or None]
    edges = [{**_named(graph, graph.train[rows[k]]), "effect": float(effects[k])} for k in order]
    return {**_named(graph, triple), "score": value, "engine": used, "edges": edges}


def _embedding(opened: Opened, engine: str) -> Embed:
    program = opened.program
    if program is None:
        from kgc.models.encoders.inference import float_vectors

        return float_vectors
    from kgc.compile.lowering import lower
    from kgc.compile.passes.inhibition import fire_once

    def on_chip(model: TrainedModel, wiring: Wiring) -> np.ndarray:
        lowered = lower(model, wiring, program.host["window"])
        output = run_on(fire_once(lowered.network), engine, program.chip.generation).outputs[-1]
        return read_vectors(model, output, lowered.window, lowered.scale, wiring)

    return on_chip


def _named(graph: Graph, triple: Sequence[int] | np.ndarray) -> dict[str, str]:
    return dict(zip(PARTS, graph.decode(triple), strict=True))
