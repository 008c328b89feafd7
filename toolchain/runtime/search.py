"""The driver behind `tune`, `sweep` and `attributes study`: points, a cache and workers."""

import io
import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import joblib
import numpy as np

from kgc.models.graph.graph import Graph
from kgc.progress import progress_bar
from kgc.runtime.jobs import Workers, results_of
from kgc.storage.outputs import write_files

type Points = Mapping[str, Callable[[], Any]]


@dataclass(frozen=True)
class Search:
    """Computes points, so many `at_once`. A point is a name, and a function without arguments.

    With a `cache`, the name is that of the result's file there: .npy for an array, or else .json.
    Only this process writes to it, so workers need no shared disk.
    """

    at_once: int
    cache: Path | None
    progress: bool

    def run(self, title: str, points: Points) -> tuple[dict[str, Any], int]:
        """Give the results by name, and how many were not in the cache.

        A point that returns None has no result, and is left for a later search.
        """
        results = {}
        if self.cache:
            files = (self.cache / name for name in points)
            results = {file.name: _read(file) for file in files if file.exists()}
        cached = len(results)
        missing = [name for name in points if name not in results]
        arriving = results_of(points[name] for name in missing)
        shown = progress_bar(title, self.progress, arriving, total=len(missing))
        for result, name in zip(shown, missing, strict=True):
            if result is None:
                continue
            results[name] = result
            if self.cache:
                _write(self.cache / name, result)
        return results, len(results) - cached


@contextmanager
def open_search(
    workers: Workers, cache: Path | None = None, progress: bool = False
) -> Iterator[Search]:
    """Start the workers, or connect to them, for as long as the search lasts."""
    with workers.connected() as at_once:
        yield Search(at_once, cache, progress)


def graph_key(graph: Graph) -> str:
    """Hash a graph and kgc's version, for the names of points that depend on them."""
    return str(joblib.hash((version("kgc-toolchain"), graph.entities, graph.train, graph.valid)))


def _read(file: Path) -> Any:
    if file.suffix == ".npy":
        return np.load(file, allow_pickle=False)
    return json.loads(file.read_bytes())


def _write(file: Path, result: Any) -> None:
    buffer = io.BytesIO()
    if file.suffix == ".npy":
        np.save(buffer, result)
    else:
        buffer.write(json.dumps(result).encode())
    write_files({file: buffer.getvalue()})
