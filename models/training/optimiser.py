"""Adam by rows: a row that a step does not use keeps its value and its moments."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from kgc.jit import kernel
from kgc.models.encoders.sources import EVERY_COLUMN, Source

Array = np.ndarray
MEAN_DECAY, SQUARE_DECAY = np.float32(0.9), np.float32(0.99)
ONE = np.float32(1)
# Their names in torch's Adam, and so in the models that an interrupted training has stored.
MOMENTS = ("exp_avg", "exp_avg_sq")


class RowAdam:
    """Each group of parameters has a rate. `source` may have lent rows of one of them."""

    def __init__(
        self, groups: Sequence[Iterable[Tensor]], epsilon: float, source: Source | None = None
    ) -> None:
        self.epsilon, self.source = epsilon, source
        self.group_of = {each: k for k, group in enumerate(groups) for each in group}
        self.moments = {
            each: [torch.zeros_like(each) for _ in MOMENTS]
            for each in self.group_of
            if each.requires_grad
        }

    def step(self, number: int, rates: Sequence[float]) -> None:
        """Take step `number`, counted from 1, and use up the gradients."""
        warmed = math.sqrt(1 - float(SQUARE_DECAY) ** number)
        pace, epsilon = warmed / (1 - float(MEAN_DECAY) ** number), self.epsilon * warmed
        for parameter, gradient, rows, columns in self._gradients():
            bounds = torch.tensor([[-math.inf], [math.inf]]).expand(2, parameter.shape[-1])
            if self.source and parameter is self.source.latent:
                bounds = self.source.bounds
            tables = [_as_rows(x) for x in (parameter.detach(), *self.moments[parameter])]
            rate = pace * rates[self.group_of[parameter]]
            update = _update if parameter.is_cpu else plain_update
            update(tables, _as_rows(gradient), rows, columns, bounds, rate, epsilon)

    def _gradients(self) -> Iterable[tuple[Tensor, Tensor, Array, slice]]:
        for parameter in self.moments:
            if parameter.grad is not None:
                rows = np.arange(len(_as_rows(parameter)))
                yield parameter, parameter.grad, rows, EVERY_COLUMN
                parameter.grad = None
        while self.source and self.source.loans:
            loan = self.source.loans.pop()
            if loan.latent.grad is not None:
                yield self.source.latent, loan.latent.grad, loan.entities, loan.columns

    def state_dict(self) -> dict[str, Any]:
        numbered = ((k, each) for k, each in enumerate(self.group_of) if each in self.moments)
        return {"state": {k: dict(zip(MOMENTS, self.moments[p], strict=True)) for k, p in numbered}}

    def load_state_dict(self, stored: dict[str, Any]) -> None:
        parameters = list(self.group_of)
        for number, moments in stored["state"].items():
            for name, moment in zip(MOMENTS, self.moments[parameters[int(number)]], strict=True):
                moment.copy_(moments[name])


def _as_rows(tensor: Tensor) -> Tensor:
    """Three axes: rows, lines of a row, and columns."""
    return tensor.reshape(len(tensor) if tensor.ndim > 1 else 1, -1, tensor.shape[-1])


def plain_update(
    tables: list[Tensor],
    gradient: Tensor,
    rows: Array,
    columns: slice,
    bounds: Tensor,
    rate: float,
    epsilon: float,
) -> None:
    """The kernel's work in plain torch, for GPUs."""
    values, means, squares = (table[rows, :, columns] for table in tables)
    means.lerp_(gradient, float(ONE - MEAN_DECAY))
    squares.lerp_(gradient.square(), float(ONE - SQUARE_DECAY))
    values.addcdiv_(means, squares.sqrt() + epsilon, value=-rate)
    values.clamp_(*bounds.to(values)[:, columns])
    for table, part in zip(tables, (values, means, squares), strict=True):
        table[rows, :, columns] = part


def _update(
    tables: list[Tensor],
    gradient: Tensor,
    rows: Array,
    columns: slice,
    bounds: Tensor,
    rate: float,
    epsilon: float,
) -> None:
    limits = np.ascontiguousarray(bounds.numpy()[:, columns])
    arrays, pulls = [table.numpy() for table in tables], gradient.contiguous().numpy()
    if pulls.shape[1:] == arrays[0].shape[1:]:
        # One long line runs faster than many short ones.
        limits = np.tile(limits, pulls.shape[1])
        pulls, *arrays = (x.reshape(len(x), 1, -1) for x in (pulls, *arrays))
    numbers = np.float32(rate), np.float32(epsilon)
    _adam(tuple(arrays), pulls, rows, columns.start, tuple(limits), numbers)


@kernel(parallel=True, error_model="numpy")
def _adam(
    tables: tuple, gradient: Array, rows: Array, first: int, bounds: tuple, numbers: tuple
) -> None:
    (values, means, squares), (low, high), (rate, epsilon) = tables, bounds, numbers
    lines, width = gradient.shape[1:]
    for k in prange(len(rows)):
        for line in range(lines):
            value, pull = values[rows[k], line, first:], gradient[k, line]
            mean, square = means[rows[k], line, first:], squares[rows[k], line, first:]
            for i in range(width):
                mean[i] = MEAN_DECAY * mean[i] + (ONE - MEAN_DECAY) * pull[i]
                square[i] = SQUARE_DECAY * square[i] + (ONE - SQUARE_DECAY) * pull[i] * pull[i]
            for i in range(width):
                moved = value[i] - rate * mean[i] / (np.sqrt(square[i]) + epsilon)
                value[i] = min(max(moved, low[i]), high[i])
