"""The cubic penalty on vectors, with a gradient that takes one pass."""

from typing import Any

import torch
from torch import Tensor


def weighted_cubes(table: Tensor, parts: int, weights: Tensor) -> Tensor:
    """Sum each row's cubed moduli times its weight. Complex numbers have two `parts`, as halves."""
    return _Cubes.apply(table.reshape(len(table), parts, -1), weights.to(table))


class _Cubes(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, numbers: Tensor, uses: Tensor) -> Tensor:
        squares = numbers[:, 0].square()
        for part in numbers.unbind(1)[1:]:
            squares.addcmul_(part, part)
        weighted = squares.sqrt().mul_(uses[:, None])
        ctx.save_for_backward(numbers, weighted)
        return squares.flatten() @ weighted.flatten()

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None]:
        numbers, weighted = ctx.saved_tensors
        return numbers * (weighted * (3 * upstream))[:, None], None
