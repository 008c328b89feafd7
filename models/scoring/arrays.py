"""The few operations that NumPy and torch spell differently, so that decoders serve both.

Neither library is imported before it is needed: `kgc --help` lists the decoders.
"""

from collections.abc import Sequence
from typing import Any

# A NumPy array or a torch tensor.
Array = Any


def _is_tensor(array: Array) -> bool:
    return hasattr(array, "requires_grad")


def rows(table: Array, index: Array) -> Array:
    if not _is_tensor(table):
        return table[index]
    # Unlike indexing, index_select has a gradient that does not depend on thread timing.
    return table.index_select(0, index.flatten()).view(*index.shape, *table.shape[1:])


def join(parts: Sequence[Array], axis: int) -> Array:
    if _is_tensor(parts[0]):
        import torch

        return torch.cat(list(parts), axis)
    import numpy as np

    return np.concatenate(parts, axis)


def l1_distances(anchors: Array, gaps: Array, candidates: Array, symmetric: bool) -> Array:
    """Sum |(candidate - anchor) - gap| for all pairs; `symmetric` takes |candidate - anchor|."""
    if _is_tensor(anchors):
        from kgc.models.scoring.distance_gradients import differentiable_distances

        return differentiable_distances(anchors, gaps, candidates, symmetric)
    from kgc.models.scoring.distance_kernels import distances

    return distances(anchors, gaps, candidates, symmetric)
