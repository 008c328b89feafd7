"""The Numba kernels as differentiable torch functions, for the CPU."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from kgc.models.graph.wiring import Wiring
from kgc.models.layers import Filters, InputSpikes, TimeGrid
from kgc.models.spiking import kernels


class _Input(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, weights: Tensor, layer: InputSpikes) -> Tensor:
        values, times = weights.detach().contiguous(), (layer.input_steps, layer.grid.growth)
        step, z_out, inverse = kernels.input_forward(values.numpy(), layer.unit, *times)
        ctx.state = step, z_out, inverse, layer.grid.tau * layer.unit, times
        return torch.from_numpy(step)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        step, z_out, inverse, factor, times = ctx.state
        pull = (torch.from_numpy(inverse) * gradient).mul_(factor).numpy()
        return torch.from_numpy(kernels.input_backward(pull, step, z_out, *times)), None


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, sent: Tensor, wiring: Wiring, filters: Filters, grid: TimeGrid) -> Tensor:
        spikes = sent.detach().contiguous().numpy()
        bank = filters.shifts, filters.weights, filters.scales
        step, _, inverse = kernels.convolution_forward(spikes, wiring.by_target, bank, grid.growth)
        ctx.state = spikes, step, inverse, wiring, bank, grid
        return torch.from_numpy(step)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None, None]:
        spikes, step, inverse, wiring, bank, grid = ctx.state
        pull = (torch.from_numpy(inverse) * gradient).numpy()
        last_heard = np.minimum(step, grid.steps - 1)
        total = kernels.convolution_backward(pull, last_heard, spikes, wiring.by_source, bank)
        z_in = torch.from_numpy(spikes).add(1).div_(grid.tau).exp_()
        return z_in.mul_(torch.from_numpy(total)), None, None, None


def input_spikes(weights: Tensor, layer: InputSpikes) -> Tensor:
    """First-layer spike steps (nodes x width) from weights (nodes x inputs x width)."""
    return _Input.apply(weights, layer)


def convolution_spikes(sent: Tensor, wiring: Wiring, filters: Filters, grid: TimeGrid) -> Tensor:
    """The next layer's spike steps from those of the layer before."""
    return _Convolution.apply(sent, wiring, filters, grid)
