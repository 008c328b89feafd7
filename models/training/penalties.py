"""Penalties on the size of vectors, with gradients that take one pass."""

from typing import Any

import torch
from torch import Tensor


def weighted_cubes(table: Tensor, parts: int, weights: Tensor) -> Tensor:
    """Each row's cubed moduli times its weight. Complex numbers have two `parts`, as halves."""
    return _Cubes.apply(table.reshape(len(table), parts, -1), weights.to(table))


def weighted_squares(table: Tensor, weights: Tensor) -> Tensor:
    """The squared lengths of the table's leading rows, times their weights."""
    weights = torch.nn.functional.pad(weights, (0, len(table) - len(weights)))
    return _Squares.apply(table, weights)


class _Squares(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, table: Tensor, weights: Tensor) -> Tensor:
        ctx.save_for_backward(table, weights)
        return torch.linalg.vector_norm(table, dim=1).square() @ weights

    @staticmethod
    def backward(ctx: Any, pull: Tensor) -> tuple[Tensor, None]:
        table, weights = ctx.saved_tensors
        return table * (weights * (2 * pull))[:, None], None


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
    def backward(ctx: Any, pull: Tensor) -> tuple[Tensor, None]:
        numbers, weighted = ctx.saved_tensors
        return numbers * (weighted * (3 * pull))[:, None], None
