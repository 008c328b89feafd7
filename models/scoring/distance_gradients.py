"""All-pairs L1 distances with gradients."""

from typing import Any

import torch
from torch import Tensor

from kgc.models.scoring import distance_kernels


class _Distances(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, anchors: Tensor, gaps: Tensor, candidates: Tensor, symmetric: bool
    ) -> Tensor:
        arrays = [part.detach().contiguous().numpy() for part in (anchors, gaps, candidates)]
        ctx.arguments = *arrays, symmetric
        return torch.from_numpy(distance_kernels.distances(*ctx.arguments))

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        gradients = distance_kernels.distance_gradients(
            upstream.contiguous().numpy(), *ctx.arguments
        )
        return *map(torch.from_numpy, gradients), None


def plain_distances(anchors: Tensor, gaps: Tensor, candidates: Tensor, symmetric: bool) -> Tensor:
    if symmetric:
        return ((candidates - anchors[:, None]).abs() - gaps[:, None]).abs().sum(-1)
    return torch.cdist(anchors + gaps, candidates, p=1)


def differentiable_distances(
    anchors: Tensor, gaps: Tensor, candidates: Tensor, symmetric: bool
) -> Tensor:
    suits_kernels = anchors.is_cpu and anchors.dtype == torch.float32
    compute = _Distances.apply if suits_kernels else plain_distances
    return compute(anchors, gaps, candidates, symmetric)
