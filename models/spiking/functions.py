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
        values, times = (
            weights.detach().contiguous().numpy(),
            (layer.input_steps, layer.grid.growth),
        )
        step, z_out, inverse = kernels.input_forward(values, layer.unit, *times)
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
        step, _, inverse = kernels.convolution_forward(
            spikes, *wiring.by_target, filters.shifts, filters.weights, filters.scales, grid.growth
        )
        ctx.state = spikes, step, inverse, wiring, filters, grid
        return torch.from_numpy(step)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None, None]:
        spikes, step, inverse, wiring, filters, grid = ctx.state
        pull = (torch.from_numpy(inverse) * gradient).numpy()
        last_heard = np.minimum(step, grid.steps - 1)
        synapses = *wiring.by_source, filters.shifts, filters.weights, filters.scales
        total = kernels.convolution_backward(pull, last_heard, spikes, *synapses)
        z_in = torch.from_numpy(spikes).add(1).div_(grid.tau).exp_()
        return z_in.mul_(torch.from_numpy(total)), None, None, None


def input_spikes(weights: Tensor, layer: InputSpikes) -> Tensor:
    """First-layer spike steps (nodes x width) from weights (nodes x inputs x width)."""
    return _Input.apply(weights, layer)


def convolution_spikes(sent: Tensor, wiring: Wiring, filters: Filters, grid: TimeGrid) -> Tensor:
    """The next layer's spike steps from those of the layer before."""
    return _Convolution.apply(sent, wiring, filters, grid)
