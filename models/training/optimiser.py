"""Adam by rows: a row that a step does not use keeps its value and its moments."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from kgc.hardware.host.jit import parallel_kernel

Array = np.ndarray
MEAN_DECAY, SQUARE_DECAY = np.float32(0.9), np.float32(0.99)
ONE = np.float32(1)
# Their names in torch's Adam, and so in the models that an interrupted training has stored.
MOMENTS = ("exp_avg", "exp_avg_sq")


class RowAdam:
    """Each group of parameters has a rate. A sparse gradient must not name a row twice."""

    def __init__(self, groups: Sequence[Iterable[Tensor]], epsilon: float) -> None:
        self.epsilon = epsilon
        self.group_of = {each: k for k, group in enumerate(groups) for each in group}
        learning = [each for each in self.group_of if each.requires_grad]
        self.moments = {each: [torch.zeros_like(each) for _ in MOMENTS] for each in learning}

    def step(self, number: int, rates: Sequence[float]) -> None:
        """Take step `number`, counted from 1, and use up the gradients."""
        warmed = math.sqrt(1 - float(SQUARE_DECAY) ** number)
        correction = warmed / (1 - float(MEAN_DECAY) ** number)
        for parameter, moments in self.moments.items():
            if parameter.grad is None:
                continue
            length = len(parameter) if parameter.ndim > 1 else 1
            tables = [part.view(length, -1) for part in (parameter.detach(), *moments)]
            rows, gradient = torch.arange(length), parameter.grad
            if gradient.is_sparse:
                rows, gradient = gradient._indices()[0], gradient._values()
            update = kernel_update if parameter.is_cpu else plain_update
            rate = correction * rates[self.group_of[parameter]]
            update(tables, rows, gradient.reshape(len(rows), -1), rate, self.epsilon * warmed)
            parameter.grad = None

    def state_dict(self) -> dict[str, Any]:
        numbered = ((k, each) for k, each in enumerate(self.group_of) if each in self.moments)
        return {"state": {k: dict(zip(MOMENTS, self.moments[p], strict=True)) for k, p in numbered}}

    def load_state_dict(self, stored: dict[str, Any]) -> None:
        parameters = list(self.group_of)
        for number, moments in stored["state"].items():
            for name, moment in zip(MOMENTS, self.moments[parameters[int(number)]], strict=True):
                moment.copy_(moments[name])


def plain_update(
    tables: list[Tensor], rows: Tensor, gradient: Tensor, rate: float, epsilon: float
) -> None:
    """Update some rows of a parameter and of its two moments in plain torch, for GPUs."""
    values, means, squares = (table[rows] for table in tables)
    means.lerp_(gradient, float(ONE - MEAN_DECAY))
    squares.lerp_(gradient.square(), float(ONE - SQUARE_DECAY))
    values.addcdiv_(means, squares.sqrt() + epsilon, value=-rate)
    for table, moved in zip(tables, (values, means, squares), strict=True):
        table[rows] = moved


def kernel_update(
    tables: list[Tensor], rows: Tensor, gradient: Tensor, rate: float, epsilon: float
) -> None:
    """Do what `plain_update` does, in one pass."""
    arrays = tuple(table.numpy() for table in tables)
    slopes = gradient.contiguous().numpy()
    _adam(arrays, rows.numpy(), slopes, np.float32(rate), np.float32(epsilon))


@parallel_kernel(error_model="numpy")
def _adam(tables: tuple, rows: Array, gradient: Array, rate: Any, epsilon: Any) -> None:
    values, means, squares = tables
    for k in prange(len(rows)):
        value, mean, square, slope = values[rows[k]], means[rows[k]], squares[rows[k]], gradient[k]
        for i in range(len(slope)):
            mean[i] = MEAN_DECAY * mean[i] + (ONE - MEAN_DECAY) * slope[i]
            square[i] = SQUARE_DECAY * square[i] + (ONE - SQUARE_DECAY) * slope[i] * slope[i]
        for i in range(len(slope)):
            value[i] -= rate * mean[i] / (np.sqrt(square[i]) + epsilon)
