"""Adam by rows: a row that a step does not use keeps its value and its moments."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from kgc.hardware.host.jit import parallel_kernel
from kgc.models.nn.sources import EVERY_COLUMN, EntityWeights

Array = np.ndarray
MEAN_DECAY, SQUARE_DECAY = np.float32(0.9), np.float32(0.99)
ONE = np.float32(1)
# Their names in torch's Adam, and so in the models that an interrupted training has stored.
MOMENTS = ("exp_avg", "exp_avg_sq")


class RowAdam:
    """Each group of parameters has a rate. `source` may have looked up rows of one of them."""

    def __init__(
        self,
        groups: Sequence[Iterable[Tensor]],
        epsilon: float,
        source: EntityWeights | None = None,
    ) -> None:
        self.epsilon = epsilon
        self.source = source
        self.group_of = {each: k for k, group in enumerate(groups) for each in group}
        learning = [each for each in self.group_of if each.requires_grad]
        self.moments = {each: [torch.zeros_like(each) for _ in MOMENTS] for each in learning}
        self._tables = {each: self._table(each) for each in learning}

    def _table(self, parameter: Tensor) -> PlainTable:
        bounds = torch.tensor([[-math.inf], [math.inf]]).expand(2, parameter.shape[-1])
        if self.source and parameter is self.source.latent:
            bounds = self.source.bounds
        kind = KernelTable if parameter.is_cpu else PlainTable
        return kind([parameter.detach(), *self.moments[parameter]], bounds.to(parameter.device))

    def step(self, number: int, rates: Sequence[float]) -> None:
        """Take step `number`, counted from 1, and use up the gradients."""
        warmed = math.sqrt(1 - float(SQUARE_DECAY) ** number)
        correction = warmed / (1 - float(MEAN_DECAY) ** number)
        epsilon = self.epsilon * warmed
        for parameter, gradient, rows, columns in self._gradients():
            rate = correction * rates[self.group_of[parameter]]
            self._tables[parameter].update(gradient, rows, columns, rate, epsilon)

    def _gradients(self) -> Iterable[tuple[Tensor, Tensor, Array, slice]]:
        for parameter, table in self._tables.items():
            if parameter.grad is not None:
                yield parameter, parameter.grad, np.arange(table.shape[0]), EVERY_COLUMN
                parameter.grad = None
        while self.source and self.source.lookups:
            lookup = self.source.lookups.pop()
            if lookup.latent.grad is not None:
                yield self.source.latent, lookup.latent.grad, lookup.entities, lookup.columns

    def state_dict(self) -> dict[str, Any]:
        numbered = ((k, each) for k, each in enumerate(self.group_of) if each in self.moments)
        return {"state": {k: dict(zip(MOMENTS, self.moments[p], strict=True)) for k, p in numbered}}

    def load_state_dict(self, stored: dict[str, Any]) -> None:
        parameters = list(self.group_of)
        for number, moments in stored["state"].items():
            for name, moment in zip(MOMENTS, self.moments[parameters[int(number)]], strict=True):
                moment.copy_(moments[name])


class PlainTable:
    """A parameter and its moments as rows x lines x columns, updated in plain torch, for GPUs."""

    def __init__(self, parts: list[Tensor], bounds: Tensor) -> None:
        rows = len(parts[0]) if parts[0].ndim > 1 else 1
        columns = parts[0].shape[-1]
        self.parts = [part.view(rows, -1, columns) for part in parts]
        self.bounds = bounds
        self.shape = self.parts[0].shape

    def update(
        self, gradient: Tensor, rows: Array, columns: slice, rate: float, epsilon: float
    ) -> None:
        values, means, squares = (part[rows, :, columns] for part in self.parts)
        means.lerp_(gradient.reshape_as(means), float(ONE - MEAN_DECAY))
        squares.lerp_(gradient.reshape_as(means).square(), float(ONE - SQUARE_DECAY))
        values.addcdiv_(means, squares.sqrt() + epsilon, value=-rate)
        values.clamp_(*self.bounds[:, columns])
        for part, moved in zip(self.parts, (values, means, squares), strict=True):
            part[rows, :, columns] = moved


class KernelTable(PlainTable):
    def __init__(self, parts: list[Tensor], bounds: Tensor) -> None:
        super().__init__(parts, bounds)
        self._lines = tuple(part.numpy() for part in self.parts), bounds.contiguous().numpy()
        # One long line runs faster than many short ones.
        joined = tuple(array.reshape(len(array), 1, -1) for array in self._lines[0])
        self._joined = joined, np.tile(self._lines[1], self.shape[1])

    def update(
        self, gradient: Tensor, rows: Array, columns: slice, rate: float, epsilon: float
    ) -> None:
        arrays, bounds = self._joined if gradient.shape[-1] == self.shape[2] else self._lines
        slopes = np.ascontiguousarray(gradient.numpy()).reshape(len(rows), arrays[0].shape[1], -1)
        _adam(arrays, slopes, rows, columns.start, bounds, (np.float32(rate), np.float32(epsilon)))


@parallel_kernel(error_model="numpy")
def _adam(
    tables: tuple, gradient: Array, rows: Array, first: int, bounds: Array, numbers: tuple
) -> None:
    (values, means, squares), (rate, epsilon) = tables, numbers
    low, high = bounds[0, first:], bounds[1, first:]
    lines, width = gradient.shape[1:]
    for k in prange(len(rows)):
        for line in range(lines):
            value, slope = values[rows[k], line, first:], gradient[k, line]
            mean, square = means[rows[k], line, first:], squares[rows[k], line, first:]
            for i in range(width):
                mean[i] = MEAN_DECAY * mean[i] + (ONE - MEAN_DECAY) * slope[i]
                square[i] = SQUARE_DECAY * square[i] + (ONE - SQUARE_DECAY) * slope[i] * slope[i]
            for i in range(width):
                moved = value[i] - rate * mean[i] / (np.sqrt(square[i]) + epsilon)
                value[i] = min(max(moved, low[i]), high[i])
