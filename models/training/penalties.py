"""Penalties on vectors and spike times. Those on sizes have gradients that take one pass."""

from typing import Any

import torch
from torch import Tensor

from kgc.models.nn import design
from kgc.models.settings.fields import Settings
from kgc.models.training.neighbourhood import Encoding


def timing(settings: Settings, encoding: Encoding) -> Tensor | float:
    """Charge the neurons that fire so late that they might fall silent."""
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


class _Excess(torch.autograd.Function):
    """`weight` times the sum of what lies above a limit."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, limit: float, weight: float) -> Tensor:
        ctx.excess, ctx.weight = (values - limit).clamp_(min=0), weight
        return ctx.excess.sum() * weight

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None, None]:
        return ctx.excess.sign_().mul_(upstream * ctx.weight), None, None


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
