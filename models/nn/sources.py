"""The trainable first layer: each entity's vector, or its input weights."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from kgc.hardware.network.formats import LOIHI
from kgc.models.nn import design
from kgc.models.settings.fields import Architecture

STEP = LOIHI.quantum
EVERY_COLUMN = slice(0, None)


@dataclass(frozen=True)
class Lookup:
    """A copy of some entities' `columns`. Its gradient is as small as it is."""

    entities: np.ndarray
    columns: slice
    latent: Tensor


class EntityWeights(nn.Module):
    """`latent` has a row for each entity. Training keeps each column within its `bounds`."""

    latent: nn.Parameter
    bounds: Tensor

    def __init__(self, start: Tensor, low: Tensor | float, high: Tensor | float) -> None:
        super().__init__()
        bounds = torch.empty(2, start.shape[-1])
        bounds[0], bounds[1] = low, high
        self.register_buffer("bounds", bounds, persistent=False)
        self.latent = nn.Parameter(start.clamp_(*bounds))
        self.lookups: list[Lookup] = []

    def forward(self) -> Tensor:
        return self.weights(self.latent, EVERY_COLUMN)

    def look_up(self, entities: np.ndarray, columns: slice) -> Tensor:
        """Copy some entities' columns for a step. The optimiser takes the copy's gradient."""
        index = torch.as_tensor(entities, device=self.latent.device)
        latent = self.latent.detach()[..., columns].index_select(0, index)
        if torch.is_grad_enabled():
            self.lookups.append(Lookup(entities, columns, latent.requires_grad_()))
        return latent

    def weights(self, latent: Tensor, columns: slice) -> Tensor:
        return latent

    def blank(self) -> Tensor:
        return torch.zeros_like(self.latent[:1])

    def load(self, entities: Tensor, weights: Tensor) -> None:
        self.latent.data[entities] = weights


class VectorTable(EntityWeights):
    def __init__(self, entities: int, architecture: Architecture, spread: float) -> None:
        start = torch.randn(entities, architecture.first_width).mul_(spread)
        super().__init__(start, -math.inf, math.inf)


class InputWeights(EntityWeights):
    """Weights from the input neurons, as the even integers that the chip will hold.

    A spike time falls like 1 / weight, which Adam handles badly. The latency law trains
    resting weight / weight - 1 instead, scaled so that a step in it is a like step in the vector.
    """

    stretch: Tensor

    def __init__(self, entities: int, architecture: Architecture, spread: float) -> None:
        self.by_latency = architecture.input_law == "latency"
        self.unit = design.input_unit(architecture)
        self.resting = design.resting_weight(architecture) / self.unit
        ramps = torch.full((architecture.first_width,), design.resting_time(architecture, 1))
        ramps[: architecture.dimension] = design.ramp(architecture)
        stretch = 1 / (architecture.time_scale * ramps)
        shape = entities, architecture.inputs, architecture.first_width
        if self.by_latency:
            start = torch.randn(entities, 1, architecture.first_width).mul_(spread)
            low, high = (1 / design.LATENCY_RANGE - 1) / stretch, 1.5 / stretch
            super().__init__(start.expand(shape).contiguous(), low, high)
        else:
            # Each weight is N(0.2, 1); a small spread lets the entities share most of the draw.
            start = 0.2 + spread * torch.randn(shape)
            if spread < 1:
                start += math.sqrt(1 - spread**2) * torch.randn(shape[1:])
            super().__init__(start, -design.NORMAL_WEIGHT_LIMIT, design.NORMAL_WEIGHT_LIMIT)
        self.register_buffer("stretch", stretch, persistent=False)

    def weights(self, latent: Tensor, columns: slice) -> Tensor:
        if self.by_latency:
            return _Reciprocal.apply(latent, self.stretch[columns], self.resting)
        return _Rounded.apply(latent, self.unit)

    def blank(self) -> Tensor:
        return torch.full_like(self.latent[:1], STEP * round(self.resting / STEP))

    def load(self, entities: Tensor, weights: Tensor) -> None:
        latency = (self.resting / weights - 1) / self.stretch
        latent = latency if self.by_latency else weights * self.unit
        super().load(entities, latent.clamp(*self.bounds))


class _Reciprocal(torch.autograd.Function):
    """resting / (1 + stretch * latent), rounded, in few passes over a step's largest array."""

    @staticmethod
    def forward(ctx: Any, latent: Tensor, stretch: Tensor, resting: float) -> Tensor:
        weights = (latent * stretch).add_(1).reciprocal_().mul_(resting / STEP).round_().mul_(STEP)
        ctx.save_for_backward(weights)
        ctx.factor = -stretch / resting
        return weights

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        (weights,) = ctx.saved_tensors
        return (gradient * weights).mul_(weights).mul_(ctx.factor), None, None


class _Rounded(torch.autograd.Function):
    """latent / unit, rounded. The gradient passes straight through the rounding."""

    @staticmethod
    def forward(ctx: Any, latent: Tensor, unit: float) -> Tensor:
        ctx.unit = unit
        return (latent * (1 / unit / STEP)).round_().mul_(STEP)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return gradient * (1 / ctx.unit), None
