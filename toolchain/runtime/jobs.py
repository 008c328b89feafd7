"""Many independent jobs through joblib: here or on a Dask cluster, with their results kept.

Every command loads this module, and few need joblib, so that is imported where it is used.
"""

import contextlib
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

from kgc.hardware.errors import EngineError, InputError
from kgc.models.graph.graph import Graph
from kgc.progress import progress_bar
from kgc.storage.outputs import write_files


@contextlib.contextmanager
def backend(jobs: int, address: str | None) -> Iterator[int]:
    """Within it, jobs run this many at once, or else at the Dask scheduler. Gives their number."""
    import joblib
    from joblib.externals.loky.process_executor import TerminatedWorkerError

    check_jobs(jobs)
    if address is None:
        with joblib.parallel_config(n_jobs=jobs), _naming_lost(TerminatedWorkerError):
            yield jobs
        return
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise InputError("--dask needs Dask: pip install distributed.") from None
    try:
        client = Client(address, timeout=10)
    except (OSError, ValueError) as error:
        raise InputError(f"--dask {address}: no scheduler answers there ({error}).") from error
    with client, joblib.parallel_config("dask", n_jobs=-1) as config, _naming_lost(KilledWorker):
        workers = max(len(client.nthreads()), 1)
        # Told of a single thread, joblib would run the jobs here.
        config["backend"].effective_n_jobs = lambda _: workers + 1
        yield workers


def check_jobs(jobs: int) -> None:
    if jobs < 1:
        raise InputError(f"--jobs must be at least 1, not {jobs}.")


@contextlib.contextmanager
def _naming_lost(lost: type[Exception]) -> Iterator[None]:
    try:
        yield
    except lost as error:
        cause = "Memory may have run out: use fewer --jobs, or larger workers."
        raise EngineError(f"a worker was killed during its job. {cause}") from error


def results_of[T](jobs: Iterable[Callable[[], T]]) -> Iterator[T]:
    import joblib

    parallel = joblib.Parallel(return_as="generator", batch_size=1, max_nbytes=None)
    yield from parallel(joblib.delayed(job)() for job in jobs)


@dataclass(frozen=True)
class Workers:
    """Where tiles and batches of queries go. One job without an `address` is this process."""

    jobs: int = 1
    address: str | None = None

    def __post_init__(self) -> None:
        check_jobs(self.jobs)

    @property
    def elsewhere(self) -> bool:
        return self.jobs > 1 or self.address is not None

    def results[T](self, jobs: Iterable[Callable[[], T]]) -> Iterator[T]:
        if not self.elsewhere:
            yield from (job() for job in jobs)
            return
        with backend(self.jobs, self.address):
            yield from results_of(jobs)

    def in_shares[T](self, work: Callable[[Any], T], items: Any) -> list[T]:
        """One share for each worker, as each share must load the program."""
        if not self.elsewhere:
            return [work(items)]
        with backend(self.jobs, self.address) as workers:
            size = math.ceil(len(items) / workers)
            shares = (items[k : k + size] for k in range(0, len(items), size))
            return list(results_of(partial(work, share) for share in shares))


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
            write_files({path: content})
            made += 1
    return made


def graph_key(graph: Graph) -> str:
    import joblib

    return str(joblib.hash((version("kgc-toolchain"), graph.entities, graph.train, graph.valid)))
