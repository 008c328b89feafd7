"""Missing facts, wrong facts and reasons: on graphs made by rules, and on real ones."""

import random
from collections.abc import Iterator

import numpy as np
from scipy.stats import mannwhitneyu

import kgc
from benchmarks.common import Row, Workspace, by_probability, command_line, main
from kgc.models.graph.facts import Triple
from kgc.models.graph.graph import Graph, build_graph
from kgc.readers.triples import read_triples
from tests import rule_graphs
from tests.conftest import INPUTS

SEEDS = range(10, 15)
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


def _with_a_wrong_end(graph: Graph, facts: np.ndarray) -> np.ndarray:
    """Three in four get their wrong entity from another fact of the relation."""
    rng, wrong = np.random.default_rng(1), facts.copy()
    for fact in wrong:
        end, peers = rng.choice([0, 2]), graph.known[graph.known[:, 1] == fact[1]]
        alike = rng.random() < 0.75
        fact[end] = rng.choice(peers[:, end]) if alike else rng.integers(len(graph.entities))
    return wrong[~graph.contains(graph.known, wrong)]


def planted_errors(space: Workspace) -> Iterator[Row]:
    """One fact in 40 gets a wrong subject or object, mostly one that fits the relation."""
    for name in space.chosen("umls", "kinships", "codex-s"):
        train, valid = (read_triples(space.data / name / f"{x}.txt") for x in ("train", "valid"))
        graph = build_graph(train.facts, valid.facts, seed=1)
        spoilt, kept = np.split(graph.train, [len(graph.train) // 40])
        wrong = {*map(graph.decode, _with_a_wrong_end(graph, spoilt))}
        model = kgc.train(build_graph([*map(graph.decode, kept), *sorted(wrong)], valid.facts))
        is_wrong = np.array([fact in wrong for fact in _facts(kgc.score(model)["results"])])
        places = np.flatnonzero(~is_wrong), np.flatnonzero(is_wrong)
        yield {
            "graph": name,
            "wrong facts": len(wrong),
            "precision of as many first rows": is_wrong[: len(wrong)].mean(),
            "AUC": mannwhitneyu(*places).statistic / len(places[0]) / len(places[1]),
        }


def _codex_claims(space: Workspace, split: str, negatives: bool) -> tuple[np.ndarray, np.ndarray]:
    """The probabilities of a split's true and false claims, and which are true."""
    folder = space.data / "codex-s"
    against = folder / "valid_negatives.txt" if negatives else None
    session = kgc.Session(space.program("codex-s"))
    true, false = (
        [row["probability"] for row in session.score(folder / file, negatives=against)["results"]]
        for file in (f"{split}.txt", f"{split}_negatives.txt")
    )
    return np.array(true + false), np.arange(len(true) + len(false)) < len(true)


def fact_checking(space: Workspace) -> Iterator[Row]:
    chances, truth = _codex_claims(space, "valid", negatives=False)
    best = max(np.sort(chances)[::10], key=lambda x: ((chances >= x) == truth).mean())
    for negatives, threshold in ((True, 0.5), (False, best)):
        chances, truth = _codex_claims(space, "test", negatives)
        pairs = truth.sum() * (~truth).sum()
        yield {
            "--negatives": negatives,
            "threshold": threshold,
            "accuracy": ((chances >= threshold) == truth).mean(),
            "AUC": mannwhitneyu(chances[truth], chances[~truth]).statistic / pairs,
        }


def reliability(space: Workspace) -> Iterator[Row]:
    """With `--negatives`. The benchmark `suggestions` has the same without them."""
    yield from by_probability(*_codex_claims(space, "test", negatives=True))


def false_alarms(space: Workspace) -> Iterator[Row]:
    """The share of test facts whose p-value lies below a level."""
    for name in space.chosen("umls", "kinships", "codex-s"):
        rows = kgc.score(space.program(name), space.data / name / "test.txt")["results"]
        p_values = np.array([row["p_value"] for row in rows if not row["unknown"]])
        yield {"graph": name, **{f"below {x}": (p_values < x).mean() for x in (0.05, 0.1)}}


def whole_graphs(space: Workspace) -> Iterator[Row]:
    """Test facts are a small part of the true ones that a graph lacks: their share is a floor."""
    for name in space.chosen("umls", "codex-s", "wn18rr", "fb15k-237"):
        program, test = space.program(name), read_triples(space.data / name / "test.txt").facts
        seconds, memory, found = command_line("suggest", program, "--top", 100)
        audit = command_line("score", program, "--top", 100)[:2]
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
    main(rules, planted_errors, fact_checking, reliability, false_alarms, whole_graphs)
