"""Running a study's cells through joblib, keeping each result as it arrives."""

import contextlib
import functools
import io
import json
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import joblib
import numpy as np

from kgc.attributes.plan import Cell, Recipe, read_plan
from kgc.models.attributes.embeddings import embedding_settings, train_embedding
from kgc.models.attributes.head import fit_head
from kgc.models.errors import InputError
from kgc.models.graph.graph import Graph
from kgc.outputs import PathLike, atomic_write, make_folder, write_table
from kgc.progress import progress_bar
from kgc.results import Study

METRICS = ("mae", "mse", "rmse", "accuracy", "cross_entropy")
# Makes the bytes of one cache file.
Job = Callable[[], bytes]
# A Dask worker's threads would share torch's one random generator.
_ONE_AT_A_TIME = threading.Lock()


def study(
    plan: PathLike,
    output: PathLike = "study",
    *,
    jobs: int = 1,
    dask: str | None = None,
    progress: bool = False,
) -> Study:
    """Run the grid, and write results.csv and the plots into `output`.

    Embeddings and cells are cached there by their inputs' content, so a study resumes by itself.
    """
    from kgc.attributes.gains import save_gain_plots

    if jobs < 1:
        raise InputError(f"--jobs must be at least 1, not {jobs}.")
    cells, cache = read_plan(Path(plan)), make_folder(make_folder(output) / "cache")

    @functools.cache
    def graph_key(graph: Graph) -> str:
        return joblib.hash((version("kgc-toolchain"), graph.entities, graph.train, graph.valid))

    @functools.cache
    def recipe_file(recipe: Recipe) -> Path:
        settings = embedding_settings(recipe.kind, recipe.graph, 0).flat()
        key = joblib.hash((graph_key(recipe.graph), recipe.literals, settings))
        return cache / f"{recipe.kind}-{key}.npy"

    @functools.cache
    def trained(recipe: Recipe) -> np.ndarray:
        return np.load(recipe_file(recipe), allow_pickle=False)

    with _backend(jobs, dask):
        recipes = [cell.vectors for cell in cells if isinstance(cell.vectors, Recipe)]
        embeddings = {recipe_file(r): functools.partial(_embed, r) for r in recipes}
        _fill(embeddings, "embeddings", progress)
        files, work = [], {}
        for cell in cells:
            vectors = trained(cell.vectors) if isinstance(cell.vectors, Recipe) else cell.vectors
            inputs = graph_key(cell.graph), vectors, cell.column.entities, cell.column.values
            files.append(cache / f"{joblib.hash((*inputs, vars(cell.settings)))}.json")
            given = cell.graph, vectors, cell.column, cell.settings
            work[files[-1]] = functools.partial(_measure, *given)
        computed = _fill(work, "cells", progress)
    rows = _summarise(cells, [json.loads(file.read_bytes()) for file in files])
    write_table(Path(output, "results.csv"), list(rows[0]), [list(row.values()) for row in rows])
    save_gain_plots(rows, Path(output))
    return {"folder": str(output), "cells": len(cells), "cells_computed": computed, "results": rows}


def _alone(job: Job) -> bytes:
    with _ONE_AT_A_TIME:
        return job()


def _embed(recipe: Recipe) -> bytes:
    buffer = io.BytesIO()
    np.save(buffer, train_embedding(recipe.kind, recipe.graph, recipe.literals, 0))
    return buffer.getvalue()


def _measure(*inputs: Any) -> bytes:
    return json.dumps(fit_head(*inputs).summary).encode()


def _fill(jobs: Mapping[Path, Job], name: str, progress: bool) -> int:
    """Make the files that are missing. Only this process writes, so workers need no shared disk."""
    missing = [path for path in jobs if not path.exists()]
    parallel = joblib.Parallel(return_as="generator", batch_size=1, max_nbytes=None)
    results = parallel(joblib.delayed(_alone)(jobs[path]) for path in missing)
    counted = progress_bar(name, progress, results, total=len(missing))
    for content, path in zip(counted, missing, strict=True):
        with atomic_write(path) as file:
            file.write(content)
    return len(missing)


@contextlib.contextmanager
def _backend(jobs: int, address: str | None) -> Iterator[None]:
    if address is None:
        with joblib.parallel_config(n_jobs=jobs):
            yield
        return
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--dask needs Dask: pip install distributed.") from None
    try:
        client = Client(address, timeout=10)
    except (OSError, ValueError) as error:
        raise InputError(f"--dask {address}: no scheduler answers there ({error}).") from error
    with client, joblib.parallel_config("dask", n_jobs=-1):
        yield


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
