"""A study: a grid of attribute heads, on several embeddings."""

from collections import defaultdict
from functools import cache, partial
from pathlib import Path
from typing import Any

import joblib
import numpy as np

from kgc.attributes.embeddings import embedding_settings, train_embedding
from kgc.attributes.head import fit_head
from kgc.attributes.plan import Cell, Recipe, read_plan
from kgc.keywords import known_keywords
from kgc.results import Study
from kgc.runtime.jobs import Workers
from kgc.runtime.search import graph_key, open_search
from kgc.storage.outputs import PathLike
from kgc.storage.result_folder import ResultFolder

METRICS = ("mae", "mse", "rmse", "accuracy", "cross_entropy")


@known_keywords()
def study(
    plan: PathLike,
    output: PathLike = "study",
    *,
    jobs: int = 1,
    dask: str | None = None,
    force: bool = False,
    progress: bool = False,
) -> Study:
    """Run the grid, and write results.csv and the plots into `output`.

    Embeddings and cells are cached there by their inputs' content, so a study resumes by itself.
    """
    from kgc.attributes.gains import gain_plots

    cells, sources = read_plan(Path(plan))
    folder = ResultFolder(output, "study", sources, force)
    key_of = cache(graph_key)

    @cache
    def name_of(recipe: Recipe) -> str:
        settings = embedding_settings(recipe.kind, recipe.graph, 0).flat()
        return f"{recipe.kind}-{joblib.hash((key_of(recipe.graph), recipe.literals, settings))}.npy"

    recipes = [cell.vectors for cell in cells if isinstance(cell.vectors, Recipe)]
    embeddings = {
        name_of(x): partial(train_embedding, x.kind, x.graph, x.literals, seed=0) for x in recipes
    }
    with open_search(Workers(jobs, dask), folder.cache, progress) as search:
        trained, _ = search.run("embeddings", embeddings)
        names = []
        heads = {}
        for cell in cells:
            vectors = cell.vectors
            if isinstance(vectors, Recipe):
                vectors = trained[name_of(vectors)]
            inputs = key_of(cell.graph), vectors, cell.column.entities, cell.column.values
            name = f"{joblib.hash((*inputs, vars(cell.settings)))}.json"
            names.append(name)
            heads[name] = partial(_measure, cell.graph, vectors, cell.column, cell.settings)
        results, computed = search.run("cells", heads)
    rows = _summarise(cells, [results[name] for name in names])
    folder.write(rows, gain_plots(rows))
    return {"folder": str(output), "cells": len(cells), "cells_computed": computed, "results": rows}


def _measure(*inputs: Any) -> dict[str, Any]:
    return fit_head(*inputs).summary


def _summarise(cells: list[Cell], results: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Merge each combination's repeats into a row: means, standard deviations and the baseline."""
    repeats = defaultdict(list)
    for cell, result in zip(cells, results, strict=True):
        repeats[tuple(cell.labels.items())].append(result)
    present = [metric for metric in METRICS if any(metric in result for result in results)]
    rows = []
    for labels, runs in repeats.items():
        row = dict(labels, repeats=len(runs))
        for metric in present:
            row |= dict.fromkeys((metric, f"{metric}_std", f"{metric}_baseline"))
            if metric in runs[0]:
                values = [run[metric] for run in runs]
                row[metric] = float(np.mean(values))
                row[f"{metric}_std"] = float(np.std(values, ddof=1)) if len(runs) > 1 else 0.0
                row[f"{metric}_baseline"] = float(np.mean([r["baseline"][metric] for r in runs]))
        rows.append(row)
    return rows
