"""Test MRR of the default model, read from the compiled program, and `spike` beside it."""

import statistics
from collections.abc import Iterator

import numpy as np

import kgc
from benchmarks.common import Row, Workspace, main
from kgc.models.graph.readers import SPLITS, read_splits
from kgc.models.graph.text import PLAIN
from kgc.models.scoring.ranking import KnownAnswers, filtered_ranks

SEEDS = {"countries-s1": 5, "umls": 3, "kinships": 3, "industrial": 1, "codex-s": 1, "fb15k-237": 1}


def _split(space: Workspace, graph: str) -> str:
    """The industrial graph has no test file."""
    return "test" if (space.data / graph / "test.txt").exists() else "valid"


def default_model(space: Workspace) -> Iterator[Row]:
    for graph in space.chosen(*SEEDS):
        runs = []
        for seed in range(SEEDS.get(graph, 1)):
            model, program = space.model(graph, seed=seed), space.program(graph, seed=seed)
            exact, chip = (
                kgc.evaluate(file, space.data / graph, split=_split(space, graph))
                for file in (model, program)
            )
            figures = {key: chip[key] for key in ("mrr", "hits@1", "hits@10")}
            runs.append(
                {**figures, "float mrr": exact["mrr"], "training s": kgc.info(model)["seconds"]}
            )
        yield {
            "graph": graph,
            "seeds": len(runs),
            **{key: statistics.mean(run[key] for run in runs) for key in runs[0]},
        }


def convolution(space: Workspace) -> Iterator[Row]:
    """ "Few facts" is the quarter of the triples whose rarer entity has the fewest."""
    for graph in space.chosen(*SEEDS):
        row: Row = {"graph": graph}
        for model in ("sr-gcn", "spike"):
            runs = [_mrr_by_facts(space, graph, model, seed) for seed in range(SEEDS.get(graph, 1))]
            row[model], row[f"{model}, few facts"] = np.mean(runs, axis=0).tolist()
        yield row


def _mrr_by_facts(space: Workspace, name: str, model: str, seed: int) -> tuple[float, float]:
    session = kgc.Session(space.program(name, model=model, seed=seed))
    graph = session.model.graph
    listed = {
        split: graph.encode(part.facts)
        for split, part in read_splits(space.data / name, list(SPLITS), PLAIN).items()
    }
    named = {split: rows[(rows >= 0).all(axis=1)] for split, rows in listed.items()}
    triples = graph.distinct(named[_split(space, name)])
    ranks = filtered_ranks(
        session.scorer,
        triples,
        KnownAnswers(np.concatenate(list(named.values())), len(graph.relations)),
    )
    facts = np.tile(np.bincount(graph.train[:, [0, 2]].ravel())[triples[:, [0, 2]]].min(axis=1), 2)
    return (1 / ranks).mean(), (1 / ranks[facts <= np.quantile(facts, 0.25)]).mean()


if __name__ == "__main__":
    main(default_model, convolution)
