"""The trainable first layer: each entity's vector, or its input weights."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from kgc.hardware.network.formats import LOIHI
from kgc.models.nn import design
from kgc.models.settings.fields import Architecture

STEP = LOIHI.quantum


class EntityWeights(nn.Module):
    """`latent` has a row for each entity. A row that has left any `bounds` returns when it is used.

    With `sparse_grad`, the gradient has only the rows that were used, as in `nn.Embedding`.
    """

    def __init__(
        self, start: Tensor, sparse_grad: bool, bounds: tuple[float, float] | None = None
    ) -> None:
        super().__init__()
        self.sparse_grad = sparse_grad
        self.bounds = bounds
        start = start.clone(memory_format=torch.contiguous_format)
        self.latent = nn.Parameter(start.clamp_(*bounds) if bounds else start)

    def forward(self, entities: Any) -> Tensor:
        """Give the weights of these entities."""
        index = torch.as_tensor(entities, dtype=torch.int64, device=self.latent.device)
        if self.sparse_grad:
            rows = _SparseRows.apply(self.latent, index)
        else:
            rows = self.latent.index_select(0, index)
        if self.bounds:
            # Through `data`, so that an earlier forward pass can still go backwards.
            self.latent.data.index_copy_(0, index, rows.data.clamp_(*self.bounds))
        return self.weights(rows)

    def constrain(self) -> None:
        """Bring every row within the bounds now."""
        if self.bounds:
            self.latent.data.clamp_(*self.bounds)

    def weights(self, latent: Tensor) -> Tensor:
        return latent

    def blank(self) -> Tensor:
        """Give the weights of an entity that training never saw."""
        return self.latent.new_zeros(1, *self.latent.shape[1:])

    def load(self, entities: Tensor, weights: Tensor) -> None:
        self.latent.data[entities] = weights


class InputWeights(EntityWeights):
    """Weights from the input neurons, as the even integers that the chip will hold.

    A spike time falls like 1 / weight, which Adam handles badly. The latency law trains
    resting weight / weight - 1 instead, scaled so that a step in it is a like step in the vector.
    For that, `ramp` tells how long the neurons charge at rest.
    """

    stretch: Tensor

    def __init__(
        self, start: Tensor, sparse_grad: bool, architecture: Architecture, ramp: float
    ) -> None:
        self.by_latency = architecture.input_law == "latency"
        self.unit = design.input_unit(architecture)
        self.resting = design.resting_weight(architecture) / self.unit
        stretch = 1 / (architecture.time_scale * torch.tensor(ramp))
        bounds = -design.NORMAL_WEIGHT_LIMIT, design.NORMAL_WEIGHT_LIMIT
        if self.by_latency:
            bounds = float((1 / design.LATENCY_RANGE - 1) / stretch), float(1.5 / stretch)
        super().__init__(start, sparse_grad, bounds)
        self.register_buffer("stretch", stretch, persistent=False)

    def weights(self, latent: Tensor) -> Tensor:
        if self.by_latency:
            return _Reciprocal.apply(latent, self.stretch, self.resting)
        return Rounded.apply(latent, self.unit)

    def blank(self) -> Tensor:
        return super().blank().fill_(STEP * round(self.resting / STEP))

    def load(self, entities: Tensor, weights: Tensor) -> None:
        latency = (self.resting / weights - 1) / self.stretch
        super().load(entities, latency if self.by_latency else weights * self.unit)


def draw_weights(
    entities: int, architecture: Architecture, spread: float, sparse_grad: bool
) -> list[EntityWeights]:
    """Draw the weights of the entities' own neurons, and then of any message neurons."""
    starts = _draw_latent(entities, architecture, spread).tensor_split([architecture.dimension], -1)
    ramps = design.ramp(architecture), design.resting_time(architecture, 1)
    parts = [(start, ramp) for start, ramp in zip(starts, ramps, strict=True) if start.shape[-1]]
    if architecture.kind.spiking_input:
        return [InputWeights(start, sparse_grad, architecture, ramp) for start, ramp in parts]
    return [EntityWeights(start, sparse_grad) for start, _ in parts]


def _draw_latent(entities: int, architecture: Architecture, spread: float) -> Tensor:
    shape = entities, architecture.inputs, architecture.first_width
    if not architecture.kind.spiking_input:
        return torch.randn(entities, architecture.first_width).mul_(spread)
    if architecture.input_law == "latency":
        return torch.randn(entities, 1, architecture.first_width).mul_(spread).expand(shape)
    # Each weight is N(0.2, 1); a small spread lets the entities share most of the draw.
    start = 0.2 + spread * torch.randn(shape)
    if spread < 1:
        start += math.sqrt(1 - spread**2) * torch.randn(shape[1:])
    return start


class _SparseRows(torch.autograd.Function):
    """Some rows of a table, with a sparse gradient."""

    @staticmethod
    def forward(ctx: Any, table: Tensor, index: Tensor) -> Tensor:
        ctx.index, ctx.shape = index, table.shape
        return table.index_select(0, index)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        rows = ctx.index[None].clone()
        return torch.sparse_coo_tensor(rows, gradient, ctx.shape, check_invariants=False), None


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


class Rounded(torch.autograd.Function):
    """latent / unit, rounded. The gradient passes straight through the rounding."""

    @staticmethod
    def forward(ctx: Any, latent: Tensor, unit: float) -> Tensor:
        ctx.unit = unit
        return (latent * (1 / unit / STEP)).round_().mul_(STEP)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return gradient * (1 / ctx.unit), None
