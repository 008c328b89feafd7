"""Keeping OpenMP from starving a busy machine, and from hanging after a fork.

By default a waiting thread spins for milliseconds. If its partner has lost its core, each of the
thousands of small parallel operations in an epoch then costs a scheduler's time slice. OpenMP reads
its environment once, when torch or Numba first loads it.
"""

import contextlib
import math
import os
import sys
import threading
from collections.abc import Iterator

from kgc.locks import after_fork

# Some tens of microseconds: no slower on a quiet machine, unlike OMP_WAIT_POLICY=passive.
SHORT_WAITS = {"GOMP_SPINCOUNT": "1000", "KMP_BLOCKTIME": "0"}
# More elements than torch gives to one thread.
PARALLEL_SIZE = 2**17

_chosen = not os.environ.keys().isdisjoint({"OMP_WAIT_POLICY", *SHORT_WAITS})
_too_late = not _chosen and not sys.modules.keys().isdisjoint({"torch", "numba"})
if not _chosen:
    os.environ.update(SHORT_WAITS)


def _do_without_threads() -> None:
    """GNU OpenMP would wait for ever for the parent's threads, which a fork does not copy."""
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)


after_fork(_do_without_threads)


def follow_torch() -> None:
    """Give Numba no more threads than torch has. As Numba starts, it would overrule torch."""
    import numba
    import torch

    threads = torch.get_num_threads()
    numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))  # type: ignore[attr-defined]
    if torch.get_num_threads() != threads:
        torch.set_num_threads(threads)


@contextlib.contextmanager
def short_spins() -> Iterator[None]:
    """For programs that loaded OpenMP before kgc.

    GNU OpenMP spins only briefly once it manages more threads than there are processors, so idle
    teams are kept until the block ends.
    """
    import torch

    follow_torch()
    helpers, done = torch.get_num_threads() - 1, threading.Event()

    def keep_team() -> None:
        torch.ones(PARALLEL_SIZE).add_(1)
        done.wait()

    for _ in range(math.ceil((os.cpu_count() or 1) / helpers) if _too_late and helpers else 0):
        threading.Thread(target=keep_team, daemon=True).start()
    try:
        yield
    finally:
        done.set()
