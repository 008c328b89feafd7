"""The Numba kernels as differentiable torch functions, for the CPU."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from kgc.models.filters import Filters
from kgc.models.graph.wiring import Wiring
from kgc.models.spiking import kernels
from kgc.models.spiking.grid import TimeGrid


class _Population(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, weights: Tensor, unit: float, grid: TimeGrid) -> Tensor:
        step, z_out, inverse = kernels.population_forward(
            weights.detach().contiguous().numpy(), unit, grid.input_steps, grid.growth
        )
        ctx.state = step, z_out, inverse, unit, grid
        return torch.from_numpy(step)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        step, z_out, inverse, unit, grid = ctx.state
        pull = (torch.from_numpy(inverse) * gradient).mul_(grid.tau * unit).numpy()
        result = kernels.population_backward(pull, step, z_out, grid.input_steps, grid.growth)
        return torch.from_numpy(result), None, None


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, sent: Tensor, wiring: Wiring, filters: Filters, grid: TimeGrid) -> Tensor:
        spikes = sent.detach().contiguous().numpy()
        step, _, inverse = kernels.convolution_forward(
            spikes, *wiring.by_target, filters.shifts, filters.weights, filters.scales, grid.growth
        )
        ctx.state = spikes, step, inverse, wiring, filters, grid
        return torch.from_numpy(step)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None, None]:
        spikes, step, inverse, wiring, filters, grid = ctx.state
        starts, target, chosen, gain = wiring.by_source
        pull = (torch.from_numpy(inverse) * gradient).numpy()
        last_heard = np.minimum(step, grid.steps - 1)
        total = kernels.convolution_backward(
            pull,
            last_heard,
            spikes,
            starts,
            target,
            chosen,
            gain,
            filters.shifts,
            filters.weights,
            filters.scales,
        )
        z_in = torch.from_numpy(spikes).add(1).div_(grid.tau).exp_()
        return z_in.mul_(torch.from_numpy(total)), None, None, None


def population_spikes(weights: Tensor, unit: float, grid: TimeGrid) -> Tensor:
    """First-layer spike steps (nodes x width) from weights (nodes x inputs x width)."""
    return _Population.apply(weights, unit, grid)


def convolution_spikes(sent: Tensor, wiring: Wiring, filters: Filters, grid: TimeGrid) -> Tensor:
    """The next layer's spike steps from those of the layer before."""
    return _Convolution.apply(sent, wiring, filters, grid)
