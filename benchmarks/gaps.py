"""Missing facts, wrong facts and reasons: on graphs made by rules, and on real ones."""

import random
from collections.abc import Iterator

import numpy as np
from scipy.stats import mannwhitneyu

import kgc
from benchmarks.common import Row, Workspace, command_line, main
from kgc.models.graph.graph import build_graph
from kgc.models.graph.readers import read_triples
from kgc.models.graph.rows import Triple
from kgc.models.scoring.examples import corrupt
from tests import rule_graphs
from tests.conftest import INPUTS

SEEDS = range(10, 15)
BANDS = 0.0, 0.1, 0.3, 0.5, 0.7, 0.9, 1.0
# The company's relations that follow from its other facts.
DERIVED = "works_at", "reports_to", "made_in", "in_department", "used_in", "member_of"


def _facts(rows: list) -> list[Triple]:
    return [(row["subject"], row["relation"], row["object"]) for row in rows]


def _span(counts: list[int]) -> str:
    return f"{np.mean(counts):.1f} ({min(counts)} to {max(counts)})"


def rules(space: Workspace) -> Iterator[Row]:
    """Thirty derived facts are hidden; then ten more get a wrong object, before training."""
    for name in space.chosen("company", "plant", "university", "kin", "shop"):
        suggested, caught, explained = [], [], []
        for seed in SEEDS:
            made = None if name == "company" else getattr(rule_graphs, name)(seed)
            files = (read_triples(INPUTS / f"{x}.csv").facts for x in ("company", "hidden"))
            facts, hidden = made.hiding(30) if made else files
            derived = made.reasons if made else {x for x in (*facts, *hidden) if x[1] in DERIVED}
            session = kgc.Session(kgc.compile_model(kgc.train(facts, seed=seed)))
            suggested.append(len({*_facts(session.suggest(top=40)["results"])} & {*hidden}))
            for fact in hidden if made else ():
                best = session.explain(*fact)["paths"][:1]
                explained.append(bool(best) and made.explains(_facts(best[0]["edges"]), fact))
            facts, wrong = rule_graphs.spoiled(facts, derived, 10, random.Random(seed))
            suspects = kgc.score(kgc.train(facts, seed=seed), top=15)["results"]
            caught.append(len({*_facts(suspects)} & {*wrong}))
        yield {
            "graph": name,
            "facts": len(facts),
            "of 30 hidden, in the top 40": _span(suggested),
            "of 10 wrong, in the first 15": _span(caught),
            "the first chain is a true rule": float(np.mean(explained)) if explained else "",
        }


def planted_errors(space: Workspace) -> Iterator[Row]:
    """One fact in 40 gets a wrong subject or object, mostly one that fits the relation."""
    for name in space.chosen("umls", "kinships", "codex-s"):
        train, valid = (read_triples(space.data / name / f"{x}.txt") for x in ("train", "valid"))
        graph = build_graph(train.facts, valid.facts, seed=1)
        spoilt, kept = np.split(graph.train, [len(graph.train) // 40])
        wrong = {*map(graph.decode, corrupt(graph, spoilt, np.random.default_rng(1), alike=0.75))}
        model = kgc.train(build_graph([*map(graph.decode, kept), *sorted(wrong)], valid.facts))
        is_wrong = np.array([fact in wrong for fact in _facts(kgc.score(model)["results"])])
        places = np.flatnonzero(~is_wrong), np.flatnonzero(is_wrong)
        yield {
            "graph": name,
            "wrong facts": len(wrong),
            "precision of as many first rows": is_wrong[: len(wrong)].mean(),
            "AUC": mannwhitneyu(*places).statistic / len(places[0]) / len(places[1]),
        }


def _codex_claims(space: Workspace, negatives: bool) -> tuple[np.ndarray, np.ndarray]:
    folder, session = space.data / "codex-s", kgc.Session(space.program("codex-s"))
    against = folder / "valid_negatives.txt" if negatives else None
    true, false = (
        [row["probability"] for row in session.score(folder / file, negatives=against)["results"]]
        for file in ("test.txt", "test_negatives.txt")
    )
    return np.array(true + false), np.arange(len(true) + len(false)) < len(true)


def fact_checking(space: Workspace) -> Iterator[Row]:
    for negatives in (True, False):
        chance, truth = _codex_claims(space, negatives)
        pairs = truth.sum() * (~truth).sum()
        yield {
            "calibrated on": "validation negatives" if negatives else "corrupted facts",
            "accuracy": ((chance >= 0.5) == truth).mean(),
            "AUC": mannwhitneyu(chance[truth], chance[~truth]).statistic / pairs,
            "Brier score": ((chance - truth) ** 2).mean(),
        }


def reliability(space: Workspace) -> Iterator[Row]:
    for negatives in (True, False):
        chance, truth = _codex_claims(space, negatives)
        band = np.digitize(chance, BANDS[1:-1])
        for k in np.unique(band):
            yield {
                "--negatives": negatives,
                "probability": f"{BANDS[k]} to {BANDS[k + 1]}",
                "claims": int((band == k).sum()),
                "mean": chance[band == k].mean(),
                "true": truth[band == k].mean(),
            }


def whole_graphs(space: Workspace) -> Iterator[Row]:
    """Test facts are a small part of the true ones that a graph lacks: their share is a floor."""
    for name in space.chosen("umls", "codex-s", "wn18rr", "fb15k-237"):
        program, test = space.program(name), read_triples(space.data / name / "test.txt").facts
        seconds, memory, found = command_line("suggest", program, "--top", 100)
        audit = command_line("score", program)[:2]
        yield {
            "graph": name,
            "test facts in the top 100": len({*_facts(found["results"])} & {*test}),
            "suggest": f"{seconds:.0f} s, {memory:.1f} GB",
            "audit": "{:.0f} s, {:.1f} GB".format(*audit),
            "explain s": command_line("explain", program, *test[0])[0],
            "query s": command_line(
                "query", program, "--subject", test[0][0], "--relation", test[0][1]
            )[0],
        }


if __name__ == "__main__":
    main(rules, planted_errors, fact_checking, reliability, whole_graphs)
