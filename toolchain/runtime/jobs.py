"""Many independent jobs through joblib, here or on a Dask cluster.

Every command loads this module, and few need joblib, so that is imported where it is used.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from kgc.hardware.errors import EngineError, InputError


@dataclass(frozen=True)
class Workers:
    """So many processes, or the Dask scheduler at `address`. A single job runs in this process."""

    jobs: int = 1
    address: str | None = None

    def __post_init__(self) -> None:
        if self.jobs < 1:
            raise InputError(f"--jobs must be at least 1, not {self.jobs}.")

    @property
    def elsewhere(self) -> bool:
        return self.jobs > 1 or self.address is not None

    def connected(self) -> AbstractContextManager[int]:
        """Make `results_of` use these workers within a `with` block, and give their number."""
        return _processes(self.jobs) if self.address is None else _cluster(self.address)

    def results[T](self, jobs: Iterable[Callable[[], T]]) -> Iterator[T]:
        if not self.elsewhere:
            yield from (job() for job in jobs)
            return
        with self.connected():
            yield from results_of(jobs)

    def in_shares[T](self, work: Callable[[Any], T], items: Any) -> list[T]:
        """Give each worker one share of the items, as each share must load the program."""
        if not self.elsewhere:
            return [work(items)]
        with self.connected() as workers:
            size = math.ceil(len(items) / workers)
            shares = (items[k : k + size] for k in range(0, len(items), size))
            return list(results_of(partial(work, share) for share in shares))


def results_of[T](jobs: Iterable[Callable[[], T]]) -> Iterator[T]:
    """Run the jobs on the workers that are connected, and yield their results in order."""
    import joblib

    parallel = joblib.Parallel(return_as="generator", batch_size=1, max_nbytes=None)
    yield from parallel(joblib.delayed(job)() for job in jobs)


@contextmanager
def _processes(count: int) -> Iterator[int]:
    import joblib
    from joblib.externals.loky.process_executor import TerminatedWorkerError

    with joblib.parallel_config(n_jobs=count), _naming_lost(TerminatedWorkerError):
        yield count


@contextmanager
def _cluster(address: str) -> Iterator[int]:
    import joblib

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


@contextmanager
def _naming_lost(lost: type[Exception]) -> Iterator[None]:
    try:
        yield
    except lost as error:
        cause = "Memory may have run out: use fewer --jobs, or larger workers."
        raise EngineError(f"a worker was killed during its job. {cause}") from error
