"""The trainable first layer: each entity's vector, or its input weights."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from kgc.hardware.fixed_point import LOIHI
from kgc.models import design
from kgc.models.settings import Architecture

STEP = LOIHI.quantum


class VectorTable(nn.Module):
    def __init__(self, entities: int, architecture: Architecture, spread: float) -> None:
        super().__init__()
        self.table = nn.Parameter(torch.randn(entities, architecture.first_width) * spread)

    def forward(self) -> Tensor:
        return self.table

    def blank(self) -> Tensor:
        return torch.zeros_like(self.table[:1])

    def load(self, entities: Tensor, weights: Tensor) -> None:
        self.table.data[entities] = weights

    def constrain(self) -> None:
        """Any vector is allowed."""


class InputWeights(nn.Module):
    """Weights from the input neurons, as the even integers that the chip will hold.

    A spike time falls like 1 / weight, which Adam handles badly. The latency law trains
    resting weight / weight - 1 instead, scaled so that a step in it is a like step in the vector.
    """

    def __init__(self, entities: int, architecture: Architecture, spread: float) -> None:
        super().__init__()
        self.by_latency = architecture.input_law == "latency"
        self.unit = design.input_unit(architecture)
        self.resting = design.resting_weight(architecture) / self.unit
        ramps = torch.full((architecture.first_width,), design.resting_time(architecture, 1))
        ramps[: architecture.dimension] = design.ramp(architecture)
        self.stretch: Tensor
        self.register_buffer("stretch", 1 / (architecture.time_scale * ramps), persistent=False)
        shape = entities, architecture.inputs, architecture.first_width
        if self.by_latency:
            start = torch.randn(entities, 1, architecture.first_width) * spread
        else:
            # Each weight is N(0.2, 1); a small spread lets the entities share most of the draw.
            start = 0.2 + spread * torch.randn(shape)
            if spread < 1:
                start += math.sqrt(1 - spread**2) * torch.randn(shape[1:])
        self.latent = nn.Parameter(start.expand(shape).contiguous())
        self.constrain()

    def forward(self) -> Tensor:
        if self.by_latency:
            return _Reciprocal.apply(self.latent, self.stretch, self.resting)
        exact = self.latent / self.unit
        return exact + (_even(exact.detach()) - exact.detach())

    def blank(self) -> Tensor:
        return _even(torch.full_like(self.latent[:1], self.resting))

    def load(self, entities: Tensor, weights: Tensor) -> None:
        latency = (self.resting / weights - 1) / self.stretch
        self.latent.data[entities] = latency if self.by_latency else weights * self.unit
        self.constrain()

    @torch.no_grad()
    def constrain(self) -> None:
        if self.by_latency:
            self.latent.clamp_((1 / design.LATENCY_RANGE - 1) / self.stretch, 1.5 / self.stretch)
        else:
            self.latent.clamp_(-design.NORMAL_WEIGHT_LIMIT, design.NORMAL_WEIGHT_LIMIT)


class _Reciprocal(torch.autograd.Function):
    """resting / (1 + stretch * latent), rounded, in few passes over the model's largest array."""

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


def _even(weights: Tensor) -> Tensor:
    return (weights / STEP).round() * STEP
