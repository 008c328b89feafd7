"""Penalties on vectors and spike times. Those on sizes have gradients that take one pass."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from kgc.models.nn import design
from kgc.models.settings.fields import Architecture, Settings
from kgc.models.training.neighbourhood import Encoding

# The part of `own_penalty` that falls on message neurons.
MESSAGE_PENALTY = 0.1


def from_blank(architecture: Architecture, encoding: Encoding, chance: np.ndarray) -> Tensor:
    """All entities' squared distance from blank ones in the first layer, judged by a sample."""
    parts = encoding.first
    if architecture.drive:
        parts = [latent.squeeze(1) for latent in encoding.latent]
    elif architecture.kind.spiking_input:
        parts = [design.spike_times(architecture, 1).vectors(part) for part in parts]
    stands_for = torch.as_tensor(1 / chance).to(parts[0])
    own, *messages = (_weighted_squares(part, stands_for) for part in parts)
    return own + MESSAGE_PENALTY * sum(messages)


def timing(settings: Settings, encoding: Encoding) -> Tensor | float:
    if not encoding.spikes:
        return 0.0
    architecture, objective = settings.architecture, settings.objective
    deadline = min(2.2 * design.resting_time(architecture, 1), 0.95) * architecture.steps
    if architecture.input_law == "normal":
        deadline = architecture.steps - 1
    watched, last = encoding.first, encoding.spikes[-1][encoding.stand_ins :]
    if architecture.drive:
        # Silence reads as rest, so an output must keep clear of the window's end.
        watched, deadline = [last], architecture.steps - 2
    weight = objective.silence_penalty / sum(steps.shape[1] for steps in watched)
    overdue = [_Excess.apply(steps, deadline, weight / len(steps)) for steps in watched]
    return sum(overdue[1:], overdue[0])


def weighted_cubes(table: Tensor, parts: int, weights: Tensor) -> Tensor:
    """Sum each row's cubed moduli times its weight. Complex numbers have two `parts`, as halves."""
    return _Cubes.apply(table.reshape(len(table), parts, -1), weights.to(table))


def _weighted_squares(table: Tensor, weights: Tensor) -> Tensor:
    """The squared lengths of the table's leading rows, times their weights."""
    weights = torch.nn.functional.pad(weights, (0, len(table) - len(weights)))
    return _Squares.apply(table, weights)


class _Excess(torch.autograd.Function):
    """`weight` times the sum of what lies above a limit."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, limit: float, weight: float) -> Tensor:
        ctx.excess, ctx.weight = (values - limit).clamp_(min=0), weight
        return ctx.excess.sum() * weight

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None, None]:
        return ctx.excess.sign_().mul_(upstream * ctx.weight), None, None


class _Squares(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, table: Tensor, weights: Tensor) -> Tensor:
        ctx.save_for_backward(table, weights)
        return torch.linalg.vector_norm(table, dim=1).square() @ weights

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None]:
        table, weights = ctx.saved_tensors
        return table * (weights * (2 * upstream))[:, None], None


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
