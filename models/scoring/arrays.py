"""The few operations that NumPy and torch spell differently, so that decoders serve both."""

from collections.abc import Sequence
from typing import Any

import numpy as np

# A NumPy array or a torch tensor.
Array = Any


def rows(table: Array, index: Array) -> Array:
    if isinstance(table, np.ndarray):
        return table[index]
    # Unlike indexing, index_select has a gradient that does not depend on thread timing.
    return table.index_select(0, index.flatten()).view(*index.shape, *table.shape[1:])


def join(parts: Sequence[Array], axis: int) -> Array:
    if isinstance(parts[0], np.ndarray):
        return np.concatenate(parts, axis)
    import torch

    return torch.cat(list(parts), axis)


def l1_distances(anchors: Array, gaps: Array, candidates: Array, symmetric: bool) -> Array:
    """Sum |(candidate - anchor) - gap| for all pairs; `symmetric` takes |candidate - anchor|."""
    if isinstance(anchors, np.ndarray):
        from kgc.models.scoring.distance_kernels import distances

        return distances(anchors, gaps, candidates, symmetric)
    from kgc.models.scoring.distance_gradients import differentiable_distances

    return differentiable_distances(anchors, gaps, candidates, symmetric)
