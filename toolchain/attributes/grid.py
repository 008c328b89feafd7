"""Running a study's cells through joblib, keeping each result as it arrives."""

import functools
import io
import json
from collections import defaultdict
from pathlib import Path
from typing import Any

import joblib
import numpy as np

from kgc.attributes.embeddings import embedding_settings, train_embedding
from kgc.attributes.head import fit_head
from kgc.attributes.plan import Cell, Recipe, read_plan
from kgc.keywords import known_keywords
from kgc.results import Study
from kgc.runtime.jobs import backend, fill, graph_key
from kgc.storage.outputs import PathLike, table_bytes
from kgc.storage.result_folder import TABLE, ResultFolder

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
    cache = folder.cache

    key_of = functools.cache(graph_key)

    @functools.cache
    def recipe_file(recipe: Recipe) -> Path:
        settings = embedding_settings(recipe.kind, recipe.graph, 0).flat()
        key = joblib.hash((key_of(recipe.graph), recipe.literals, settings))
        return cache / f"{recipe.kind}-{key}.npy"

    @functools.cache
    def trained(recipe: Recipe) -> np.ndarray:
        return np.load(recipe_file(recipe), allow_pickle=False)

    with backend(jobs, dask):
        recipes = [cell.vectors for cell in cells if isinstance(cell.vectors, Recipe)]
        embeddings = {recipe_file(r): functools.partial(_embed, r) for r in recipes}
        fill(embeddings, "embeddings", progress)
        files, work = [], {}
        for cell in cells:
            vectors = trained(cell.vectors) if isinstance(cell.vectors, Recipe) else cell.vectors
            inputs = key_of(cell.graph), vectors, cell.column.entities, cell.column.values
            files.append(cache / f"{joblib.hash((*inputs, vars(cell.settings)))}.json")
            given = cell.graph, vectors, cell.column, cell.settings
            work[files[-1]] = functools.partial(_measure, *given)
        computed = fill(work, "cells", progress)
    rows = _summarise(cells, [json.loads(file.read_bytes()) for file in files])
    table = table_bytes(TABLE, list(rows[0]), [list(row.values()) for row in rows])
    folder.write({TABLE: table, **gain_plots(rows)})
    return {"folder": str(output), "cells": len(cells), "cells_computed": computed, "results": rows}


def _embed(recipe: Recipe) -> bytes:
    buffer = io.BytesIO()
    np.save(buffer, train_embedding(recipe.kind, recipe.graph, recipe.literals, 0))
    return buffer.getvalue()


def _measure(*inputs: Any) -> bytes:
    return json.dumps(fit_head(*inputs).summary).encode()


def _summarise(cells: list[Cell], results: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """One row for the repeats of each combination: means, standard deviations and the baseline."""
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
                row[f"{metric}_std"] = float(np.std(values, ddof=len(runs) > 1))
                row[f"{metric}_baseline"] = float(np.mean([r["baseline"][metric] for r in runs]))
        rows.append(row)
    return rows
