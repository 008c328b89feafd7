"""How torch and Numba work together: which tensors kernels take, and the threads they share."""

import contextlib
import math
import os
import threading
from collections.abc import Iterator

import numba
import torch

from kgc.hardware.host.openmp import LOADED_BEFORE_KGC

# More elements than torch gives to one thread.
PARALLEL_SIZE = 2**17


def suits_kernels(tensor: torch.Tensor) -> bool:
    """Tell whether Numba's kernels can take a tensor. Any other goes through plain torch."""
    return tensor.is_cpu and tensor.dtype == torch.float32


def follow_torch() -> None:
    """Give Numba no more threads than torch has. As Numba starts, it would overrule torch."""
    threads = torch.get_num_threads()
    numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))  # type: ignore[attr-defined]
    if torch.get_num_threads() != threads:
        torch.set_num_threads(threads)


@contextlib.contextmanager
def short_spins() -> Iterator[None]:
    """Keep OpenMP from spinning for long, in a program that loaded it before kgc.

    GNU OpenMP spins only briefly once it manages more threads than there are processors, so idle
    teams are kept until the block ends.
    """
    follow_torch()
    helpers, done = torch.get_num_threads() - 1, threading.Event()

    def keep_team() -> None:
        torch.ones(PARALLEL_SIZE).add_(1)
        done.wait()

    for _ in range(
        math.ceil((os.cpu_count() or 1) / helpers) if LOADED_BEFORE_KGC and helpers else 0
    ):
        threading.Thread(target=keep_team, daemon=True).start()
    try:
        yield
    finally:
        done.set()
