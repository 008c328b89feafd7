"""Tables II to IV and Figure 3 of Caceres Chian et al. 2021, with `--preset paper`."""

import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from torch.profiler import ProfilerActivity, profile

import kgc
from benchmarks.common import Row, Workspace, main
from kgc.models.graph.graph import build_graph
from kgc.models.settings.defaults import choose_settings
from kgc.models.training.loop import Trainer
from kgc.models.training.predictor import LinkPredictor
from kgc.readers.triples import read_graph, read_triples

# A row's settings, then for each graph the supplement's own settings and the published test MRR.
TABLE_II = {
    "TransE": (
        {"model": "shallow"},
        {"umls": ({"dimension": 64}, 0.78), "countries-s1": ({"dimension": 32}, 0.87)},
    ),
    "DistMult": (
        {"model": "shallow", "decoder": "distmult"},
        {
            "umls": ({"dimension": 32}, 0.64),
            "countries-s1": ({"dimension": 6, "learning_rate": 0.05}, 0.49),
        },
    ),
    "R-GCN + DistMult": (
        {"model": "rgcn", "decoder": "distmult"},
        {
            "umls": ({"dimension": 32, "learning_rate": 0.01}, 0.44),
            "countries-s1": ({"dimension": 56}, 0.38),
        },
    ),
    "R-GCN, self-loop": (
        {"model": "rgcn"},
        {"umls": ({}, 0.58), "countries-s1": ({"dimension": 64}, 0.79)},
    ),
    "frozen, self-loop": (
        {"model": "frozen-rgcn"},
        {
            "umls": ({}, 0.80),
            "countries-s1": ({"dimension": 64}, 0.90),
            "fb15k-237": ({}, 0.26),
        },
    ),
    "frozen, self-loop, N(0, 1) start": (
        {"model": "frozen-rgcn"},
        {"umls": ({"initial_spread": 1.0, "epochs": 120}, 0.80)},
    ),
    "R-GCN, no self-loop": (
        {"model": "rgcn", "self_loop": False},
        {"umls": ({}, 0.76), "countries-s1": ({}, 0.95)},
    ),
    "frozen, no self-loop": (
        {"model": "frozen-rgcn", "self_loop": False},
        {"umls": ({}, 0.62), "countries-s1": ({}, 0.77)},
    ),
}
TABLE_III = {
    "SpikE": ({"model": "spike"}, {"umls": ({}, 0.78), "countries-s1": ({"inputs": 40}, 0.55)}),
    "hybrid": ({"model": "hybrid"}, {"umls": ({}, 0.77), "countries-s1": ({}, 0.82)}),
}
FEDERAL_STATES = Path(__file__).with_name("data") / "federal-states.tsv"


def _rows(space: Workspace, table: dict) -> Iterator[Row]:
    for graph in space.chosen("umls", "countries-s1", "fb15k-237"):
        for name, (settings, graphs) in table.items():
            if graph in graphs:
                own, published = graphs[graph]
                result = kgc.evaluate(
                    space.model(graph, preset="paper", **settings, **own), space.data / graph
                )
                yield {
                    "graph": graph,
                    "model": name,
                    "published": published,
                    **{key: result[key] for key in ("mrr", "hits@1", "hits@3")},
                }


def table_2(space: Workspace) -> Iterator[Row]:
    return _rows(space, TABLE_II)


def table_3(space: Workspace) -> Iterator[Row]:
    return _rows(space, TABLE_III)


def table_4(space: Workspace) -> Iterator[Row]:
    """Ten validation and ten test facts, as in the paper; the mean of three such splits."""
    facts = read_triples(FEDERAL_STATES).facts
    rows = {
        "TransE": ({"model": "shallow", "dimension": 16, "preset": "paper", "negatives": 5}, 0.69),
        "SR-GCN": ({"preset": "paper", "negatives": 5}, 0.56),
        "SR-GCN, default preset": ({}, None),
    }
    for name, (settings, published) in rows.items():
        runs = []
        for seed in range(3):
            shuffled = [facts[k] for k in np.random.default_rng(seed).permutation(len(facts))]
            parts = {"train": shuffled[20:], "valid": shuffled[10:20], "test": shuffled[:10]}
            model = kgc.train(
                build_graph(parts["train"], parts["valid"]), seed=seed, wave=False, **settings
            )
            file = kgc.compile_model(model) if model.embedding.steps else model
            causal = kgc.report(file)["causal_fraction"] if model.embedding.steps else np.nan
            runs.append([*(kgc.evaluate(file, part)["mrr"] for part in parts.values()), causal])
        means = dict(zip((*parts, "causal fraction"), np.mean(runs, axis=0).tolist(), strict=True))
        yield {"model": name, "published test": published, **means}


def figure_3(space: Workspace) -> Iterator[Row]:
    """What freezing saves in the backward pass and the optimiser's step."""
    for name in space.chosen("countries-s1", "umls", "fb15k-237"):
        graph = read_graph(space.data / name)
        for dimension in (16, 64, 128):
            predictors = (
                LinkPredictor(
                    graph, choose_settings(graph, "paper", {"model": model, "dimension": dimension})
                )
                for model in ("rgcn", "frozen-rgcn")
            )
            (slow, large), (fast, small) = map(_backward_cost, predictors)
            yield {
                "graph": name,
                "dimension": dimension,
                "trained ms": 1e3 * slow,
                "frozen ms": 1e3 * fast,
                "time saved": 1 - fast / slow,
                "memory saved": 1 - small / large,
            }


def _backward_cost(predictor: LinkPredictor) -> tuple[float, int]:
    """The median seconds, and the bytes that the backward pass allocates."""
    trainer, batch = Trainer(predictor), np.arange(predictor.settings.schedule.batch_size)
    times = []
    for step in range(1, 6 if len(batch) > 1000 else 51):
        loss, start = predictor.loss(batch), time.perf_counter()
        loss.backward()
        trainer.optimiser.step(step, trainer.rates)
        times.append(time.perf_counter() - start)
    loss = predictor.loss(batch)
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as recorded:
        loss.backward()
    return float(np.median(times)), sum(
        max(event.self_cpu_memory_usage, 0) for event in recorded.events()
    )


if __name__ == "__main__":
    main(table_2, table_3, table_4, figure_3)
