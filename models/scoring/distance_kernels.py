"""Numba kernels for all-pairs L1 distances, which no matrix product can give."""

import numpy as np
from numba import prange

from kgc.hardware.host.jit import kernel, parallel_kernel

Array = np.ndarray
# Candidates per pass, so that they stay in the cache while all queries visit them.
TILE = 256


@parallel_kernel(fastmath=True)
def distances(anchors: Array, gaps: Array, candidates: Array, symmetric: bool) -> Array:
    result = np.empty((len(anchors), len(candidates)), np.float32)
    for begin in range(0, len(candidates), TILE):
        for query in prange(len(anchors)):
            anchor, gap = anchors[query], gaps[query]
            for column in range(begin, min(begin + TILE, len(candidates))):
                candidate, total = candidates[column], np.float32(0)
                for i in range(len(anchor)):
                    apart = candidate[i] - anchor[i]
                    total += abs((abs(apart) if symmetric else apart) - gap[i])
                result[query, column] = total
    return result


@kernel(inline="always")
def _signs(apart: float, gap: float, upstream: float, symmetric: bool) -> tuple[float, float]:
    """Multiply `upstream` by one term's derivatives by `apart` and by `-gap`."""
    flipped = symmetric and apart < 0
    outer = upstream if (-apart if flipped else apart) > gap else -upstream
    return (-outer if flipped else outer), outer


@parallel_kernel(fastmath=True)
def distance_gradients(
    upstream: Array, anchors: Array, gaps: Array, candidates: Array, symmetric: bool
) -> tuple[Array, Array, Array]:
    for_anchors, for_gaps = np.zeros_like(anchors), np.zeros_like(gaps)
    for_candidates = np.zeros_like(candidates)
    for query in prange(len(anchors)):
        anchor, gap = anchors[query], gaps[query]
        by_anchor, by_gap = for_anchors[query], for_gaps[query]
        for column in range(len(candidates)):
            candidate, force = candidates[column], upstream[query, column]
            for i in range(len(anchor)):
                inner, outer = _signs(candidate[i] - anchor[i], gap[i], force, symmetric)
                by_anchor[i] -= inner
                by_gap[i] -= outer
    for column in prange(len(candidates)):
        candidate, total = candidates[column], for_candidates[column]
        for query in range(len(anchors)):
            anchor, gap, force = anchors[query], gaps[query], upstream[query, column]
            for i in range(len(anchor)):
                total[i] += _signs(candidate[i] - anchor[i], gap[i], force, symmetric)[0]
    return for_anchors, for_gaps, for_candidates
