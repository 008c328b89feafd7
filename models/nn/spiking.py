"""The Numba kernels as differentiable torch functions, for the CPU."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from kgc.hardware.network.edges import Edges
from kgc.models.embedding import spiking_kernels as kernels
from kgc.models.embedding.layers import InputSpikes, SpikingConvolution


class _Input(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, weights: Tensor, layer: InputSpikes) -> Tensor:
        values = weights.detach().contiguous()
        times = (layer.input_steps, layer.grid.growth)
        step, z_out, inverse = kernels.input_forward(values.numpy(), layer.unit, *times)
        ctx.state = step, z_out, inverse, layer.grid.tau * layer.unit, times
        return torch.from_numpy(step)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        step, z_out, inverse, factor, times = ctx.state
        upstream = (torch.from_numpy(inverse) * gradient).mul_(factor).numpy()
        return torch.from_numpy(kernels.input_backward(upstream, step, z_out, *times)), None


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, sent: Tensor, drives: Tensor, wiring: Edges, layer: SpikingConvolution
    ) -> Tensor:
        spikes, weights = (x.detach().contiguous().numpy() for x in (sent, drives))
        bank = layer.filters.shifts, layer.filters.weights, layer.filters.scales
        step, z_out, inverse = kernels.convolution_forward(
            spikes, wiring.arrays(), bank, (layer.pace_step, weights), layer.grid.growth
        )
        ctx.state = spikes, step, z_out, inverse, wiring, bank, layer
        return torch.from_numpy(step)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor | None, None, None]:
        spikes, step, z_out, inverse, wiring, bank, layer = ctx.state
        grid, upstream = layer.grid, (torch.from_numpy(inverse) * gradient).numpy()
        last_heard = np.minimum(step, grid.steps - 1)
        outgoing = wiring.turned(len(spikes)).arrays()
        total = kernels.convolution_backward(upstream, last_heard, spikes, outgoing, bank)
        z_in = torch.from_numpy(spikes).add(1).div_(grid.tau).exp_()
        for_drives = None
        if layer.pace_step:
            paced = kernels.input_backward(
                upstream, step, z_out, np.array([layer.pace_step]), grid.growth
            )
            for_drives = torch.from_numpy(paced[:, 0]).mul_(grid.tau)
        return z_in.mul_(torch.from_numpy(total)), for_drives, None, None


def input_spikes(weights: Tensor, layer: InputSpikes) -> Tensor:
    """Compute first-layer spike steps (nodes x width) from weights (nodes x inputs x width)."""
    return _Input.apply(weights, layer)


def convolution_spikes(
    sent: Tensor, drives: Tensor, wiring: Edges, layer: SpikingConvolution
) -> Tensor:
    """Compute a layer's spike steps from those of the one before. `drives` are in thresholds."""
    return _Convolution.apply(sent, drives, wiring, layer)
