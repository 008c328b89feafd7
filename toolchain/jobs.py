"""Many independent jobs through joblib: here or on a Dask cluster, with their results kept."""

import contextlib
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import TypeVar

import joblib

from kgc.models.errors import InputError
from kgc.models.graph.graph import Graph
from kgc.outputs import atomic_write
from kgc.progress import progress_bar

T = TypeVar("T")
# A Dask worker's threads would share torch's one random generator.
_ONE_AT_A_TIME = threading.Lock()


@contextlib.contextmanager
def backend(jobs: int, address: str | None) -> Iterator[int]:
    """Within it, jobs run this many at once, or else at the Dask scheduler. Gives their number."""
    if jobs < 1:
        raise InputError(f"--jobs must be at least 1, not {jobs}.")
    if address is None:
        with joblib.parallel_config(n_jobs=jobs):
            yield jobs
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
        yield max(len(client.nthreads()), 1)


def results_of(jobs: Iterable[Callable[[], T]]) -> Iterator[T]:
    parallel = joblib.Parallel(return_as="generator", batch_size=1, max_nbytes=None)
    yield from parallel(joblib.delayed(_alone)(job) for job in jobs)


def _alone(job: Callable[[], T]) -> T:
    with _ONE_AT_A_TIME:
        return job()


def fill(jobs: Mapping[Path, Callable[[], bytes | None]], name: str, progress: bool) -> int:
    """Make the files that are missing, and count them. A job that gives None is left for later.

    Only this process writes, so workers need no shared disk.
    """
    missing, made = [path for path in jobs if not path.exists()], 0
    results = results_of(jobs[path] for path in missing)
    for content, path in zip(
        progress_bar(name, progress, results, total=len(missing)), missing, strict=True
    ):
        if content is not None:
            with atomic_write(path) as file:
                file.write(content)
            made += 1
    return made


def graph_key(graph: Graph) -> str:
    return str(joblib.hash((version("kgc-toolchain"), graph.entities, graph.train, graph.valid)))
