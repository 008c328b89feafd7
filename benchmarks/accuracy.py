"""Test MRR of the default model from its compiled program; its parts; and graphs it never saw."""

import statistics
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

import kgc
from benchmarks.common import Row, Workspace, main
from kgc.models.model import TrainedModel
from kgc.models.nn.stack import float_vectors
from kgc.models.settings.fields import Settings
from kgc.models.training.control import Control
from kgc.models.training.mixing import fit_mix
from kgc.models.training.stages import with_wave

SEEDS = {"countries-s1": 5, "umls": 3, "kinships": 3, "industrial": 1, "codex-s": 1}
SEEDS |= {"fb15k-237": 1, "wn18rr": 1}


def _ranking(space: Workspace, graph: str, source: object) -> Row:
    """A fact with an entity that training never saw counts 0. One graph has no test file."""
    split = "test" if (space.data / graph / "test.txt").exists() else "valid"
    result = kgc.evaluate(source, space.data / graph, split=split)
    seen = result["queries"] / (result["queries"] + result["skipped"])
    return {key: result[key] * seen for key in ("mrr", "hits@1", "hits@10")}


def _mean(graph: str, runs: list[Row]) -> Row:
    means = {key: statistics.mean(run[key] for run in runs) for key in runs[0]}
    return {"graph": graph, "seeds": len(runs), **means}


def default_model(space: Workspace) -> Iterator[Row]:
    for graph in space.chosen(*SEEDS):
        runs = []
        for seed in range(SEEDS.get(graph, 1)):
            model, program = space.model(graph, seed=seed), space.program(graph, seed=seed)
            row, info = _ranking(space, graph, program), kgc.info(model)
            row["float mrr"] = _ranking(space, graph, model)["mrr"]
            runs.append(row | {"training s": info["seconds"], "wave s": info["wave_seconds"]})
        yield _mean(graph, runs)


def _variants(model: TrainedModel) -> dict[str, TrainedModel]:
    """Give what other options would train. Each has this very embedding."""
    vectors = float_vectors(model.embedding, model.wiring)
    settings = Settings.stored(model.settings)
    alone = replace(model, terms=[replace(model.match, weights=np.ones_like(model.match.weights))])
    unlinked, _ = fit_mix(alone, model.wave, settings.changed(direct_link=False), vectors)
    return {
        "--wave": model,
        "--no-direct-link": unlinked,
        "--frozen-wave": with_wave(alone, settings.changed(frozen_wave=True), vectors, Control()),
        "--no-wave": alone,
    }


def parts(space: Workspace) -> Iterator[Row]:
    """In floating point."""
    for graph in space.chosen(*SEEDS):
        runs = []
        for seed in range(SEEDS.get(graph, 1)):
            models = _variants(kgc.load(space.model(graph, seed=seed, wave=True)))
            models |= {
                name: space.model(graph, seed=seed, model=name) for name in ("wave", "shallow")
            }
            runs.append({name: _ranking(space, graph, x)["mrr"] for name, x in models.items()})
        yield _mean(graph, runs)


def new_graphs(space: Workspace) -> Iterator[Row]:
    """Train on one graph, add another that shares no entity with it, and rank that one's facts."""
    for graph in space.chosen("inductive/fb237-v1", "inductive/wn18rr-v1"):
        runs, added = [], space.data / graph / "new" / "train.txt"
        for seed in range(3):
            old = space.program(f"{graph}/old", seed=seed), space.model(f"{graph}/old", seed=seed)
            chip, exact = (
                _ranking(space, f"{graph}/new", kgc.update(x, add=added)[0]) for x in old
            )
            runs.append(chip | {"float mrr": exact["mrr"]})
        yield _mean(graph, runs)


if __name__ == "__main__":
    main(default_model, parts, new_graphs)
