"""Running a kernel over slices of nodes in plain threads.

Numba's own pool is OpenMP's on Linux, which does not survive the forks that Lava makes.
"""

import itertools
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numba

# Below this many neurons, starting a thread costs more than it saves.
NEURONS_PER_THREAD = 8192


class Pool[T]:
    """Scratch memory that calls borrow, so that they can run side by side."""

    def __init__(self, make: Callable[[], T]) -> None:
        self._make = make
        self._free: list[T] = []

    @contextmanager
    def borrowed(self) -> Iterator[T]:
        """Lend a piece. One whose call was cut short is not taken back, as it may be unclean."""
        try:
            scratch = self._free.pop()
        except IndexError:
            scratch = self._make()
        yield scratch
        self._free.append(scratch)


def threads_for(jobs: int) -> int:
    return max(1, min(numba.config.NUMBA_NUM_THREADS, jobs))  # type: ignore[attr-defined]


def in_threads[T](work: Callable[[int], T], threads: int) -> list[T]:
    """Run work(0) to work(threads - 1), all at once."""
    if threads == 1:
        return [work(0)]
    with ThreadPoolExecutor(threads - 1) as pool:
        others = pool.map(work, range(1, threads))
        return [work(0), *others]


def over_nodes(kernel: Callable[..., None], shape: tuple[int, ...], *arguments: object) -> None:
    """Call kernel(begin, end, *arguments) so that all of `shape`'s nodes are covered."""
    nodes, width = shape
    threads = threads_for(nodes * width // NEURONS_PER_THREAD)
    if threads < 2:
        kernel(0, nodes, *arguments)
        return
    slices = min(4 * threads, nodes * width // NEURONS_PER_THREAD)
    bounds = [nodes * k // slices for k in range(slices + 1)]
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(lambda ends: kernel(*ends, *arguments), itertools.pairwise(bounds)))
