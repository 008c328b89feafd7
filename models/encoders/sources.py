"""The trainable first layer: each entity's own vector, or its own input weights."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from kgc.models.settings import Settings
from kgc.models.spiking import grid


class VectorTable(nn.Module):
    def __init__(self, entities: int, settings: Settings) -> None:
        super().__init__()
        self.table = nn.Parameter(
            torch.randn(entities, settings.first_width) * settings.initial_spread
        )

    def forward(self) -> Tensor:
        return self.table

    def blank(self) -> Tensor:
        return torch.zeros_like(self.table[:1])

    def constrain(self) -> None:
        """Any vector is allowed."""


class InputWeights(nn.Module):
    """Weights from the input neurons, as the even integers that the chip will hold.

    A spike time falls like 1 / weight, which Adam handles badly. The latency law trains
    resting weight / weight - 1 instead, scaled so that a step in it is a like step in the vector.
    """

    def __init__(self, entities: int, settings: Settings) -> None:
        super().__init__()
        self.by_latency = settings.input_law == "latency"
        self.unit = grid.input_unit(settings)
        self.resting = grid.resting_weight(settings) / self.unit
        self.stretch = 1 / (settings.time_scale * grid.resting_time(settings, 1))
        shape = entities, settings.inputs, settings.first_width
        if self.by_latency:
            start = torch.randn(entities, 1, settings.first_width) * settings.initial_spread
            self.limits = (1 / grid.LATENCY_RANGE - 1) / self.stretch, 1.5 / self.stretch
        else:
            # Each weight is N(0.2, 1); a small spread lets the entities share most of the draw.
            spread = settings.initial_spread
            start = 0.2 + spread * torch.randn(shape)
            if spread < 1:
                start += math.sqrt(1 - spread**2) * torch.randn(shape[1:])
            self.limits = -grid.NORMAL_WEIGHT_LIMIT, grid.NORMAL_WEIGHT_LIMIT
        self.latent = nn.Parameter(start.expand(shape).clamp(*self.limits).contiguous())

    def forward(self) -> Tensor:
        if self.by_latency:
            return _Reciprocal.apply(self.latent, self.stretch, self.resting)
        exact = self.latent / self.unit
        return exact + (_even(exact.detach()) - exact.detach())

    def blank(self) -> Tensor:
        return _even(torch.full_like(self.latent[:1], self.resting))

    @torch.no_grad()
    def constrain(self) -> None:
        self.latent.clamp_(*self.limits)


class _Reciprocal(torch.autograd.Function):
    """resting / (1 + stretch * latent), rounded, in few passes over the model's largest array."""

    @staticmethod
    def forward(ctx: Any, latent: Tensor, stretch: float, resting: float) -> Tensor:
        weights = (latent * stretch).add_(1).reciprocal_().mul_(resting / 2).round_().mul_(2)
        ctx.save_for_backward(weights)
        ctx.factor = -stretch / resting
        return weights

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        (weights,) = ctx.saved_tensors
        return (gradient * weights).mul_(weights).mul_(ctx.factor), None, None


def _even(weights: Tensor) -> Tensor:
    return (weights / 2).round() * 2
