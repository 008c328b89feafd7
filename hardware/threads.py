"""Running a kernel over slices of nodes in plain threads.

Numba's own pool is OpenMP's on Linux, which does not survive the forks that Lava makes.
"""

import itertools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numba

# Below this many neurons, starting a thread costs more than it saves.
NEURONS_PER_THREAD = 8192


def over_nodes(kernel: Callable[..., None], shape: tuple[int, ...], *arguments: object) -> None:
    """Call kernel(begin, end, *arguments) so that all of `shape`'s nodes are covered."""
    nodes, width = shape
    threads = min(numba.config.NUMBA_NUM_THREADS, nodes * width // NEURONS_PER_THREAD)  # type: ignore[attr-defined]
    if threads < 2:
        kernel(0, nodes, *arguments)
        return
    slices = min(4 * threads, nodes * width // NEURONS_PER_THREAD)
    bounds = [nodes * k // slices for k in range(slices + 1)]
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(lambda ends: kernel(*ends, *arguments), itertools.pairwise(bounds)))
