"""The spiking layers in plain torch: the path for GPUs, and the oracle for the kernels."""

import torch
from torch import Tensor

from kgc.hardware.network.edges import Edges
from kgc.models.embedding.layers import InputSpikes, SpikingConvolution, TimeGrid
from kgc.models.embedding.spiking_kernels import LEAST_SLOPE


def input_spikes(weights: Tensor, layer: InputSpikes) -> Tensor:
    """Compute first-layer spike steps (nodes x width) from weights (nodes x inputs x width)."""
    sent = torch.as_tensor(layer.input_steps, device=weights.device)
    return first_spikes(sent[None], weights * layer.unit, layer.grid)


def first_spikes(sent: Tensor, incoming: Tensor, grid: TimeGrid) -> Tensor:
    """Compute the steps (nodes x width) in which nLIF neurons fire.

    Their inputs fire in the steps `sent` (nodes x inputs), and are heard through the weights
    `incoming` (nodes x inputs x width), in thresholds.
    """
    arrival = sent[..., None] + 1
    histogram = incoming.new_zeros(len(incoming), grid.steps + 2, incoming.shape[2])
    histogram.scatter_add_(1, arrival.long().expand_as(incoming), incoming.detach())
    step = _first_crossing(histogram, grid)
    causal = incoming * (arrival <= step[:, None])
    moment = (causal * torch.exp(arrival / grid.tau)).sum(1)
    return _with_gradient(step, causal.sum(1), moment, grid)


def convolution_spikes(
    sent: Tensor, drives: Tensor, wiring: Edges, layer: SpikingConvolution
) -> Tensor:
    """Compute a layer's spike steps from those of the one before. `drives` are in thresholds."""
    filters, grid, paced = layer.filters, layer.grid, layer.pace_step + 1
    arrays = wiring.target, *wiring.arrays()[1:], filters.shifts, filters.weights, filters.scales
    tensors = (torch.as_tensor(array, device=sent.device) for array in arrays)
    target, source, chosen, gain, shifts, levels, scales = tensors
    width, row = layer.width, sent.shape[1]
    neuron = torch.arange(width, device=sent.device)
    heard = source[:, None, None] * row + (neuron + shifts[chosen][..., None]) % row
    arrival = sent.flatten().index_select(0, heard.flatten()).view(heard.shape) + 1
    weight = torch.round(levels[chosen] * gain[:, None, None]) * scales[chosen][:, None, None]
    weight = weight.to(sent.dtype)
    bins = (target[:, None, None] * (grid.steps + 2) + arrival.long()) * width + neuron
    histogram = sent.new_zeros(wiring.nodes, grid.steps + 2, width)
    histogram.view(-1).index_add_(0, bins.flatten(), weight.flatten())
    if layer.pace_step:
        histogram[:, paced] += drives.detach()
    step = _first_crossing(histogram, grid)
    causal = weight * (arrival <= step.clamp(max=grid.steps - 1)[target][:, None])
    driven = drives * (paced <= step) if layer.pace_step else torch.zeros_like(step)
    charge = driven.index_add(0, target, causal.sum(1))
    moments = (causal * torch.exp(arrival / grid.tau)).sum(1)
    moment = (driven * float(grid.growth[paced])).index_add(0, target, moments)
    return _with_gradient(step, charge, moment, grid)


def _first_crossing(histogram: Tensor, grid: TimeGrid) -> Tensor:
    growth = torch.as_tensor(grid.growth, device=histogram.device)[:, None]
    arrivals = histogram[:, : grid.steps]
    potential = arrivals.cumsum(1) - (arrivals * growth[:-2]).cumsum(1) / growth[1:-1]
    fired, step = (potential > 1).max(1)
    return torch.where(fired, step, grid.steps).to(histogram.dtype)


def _with_gradient(step: Tensor, charge: Tensor, moment: Tensor, grid: TimeGrid) -> Tensor:
    """Attach dt = -d(potential) / slope, taken at the exact crossing, to the whole steps."""
    with torch.no_grad():
        crossing = moment / (charge - 1).clamp(min=1e-6)
        z_out = torch.where(step < grid.steps, crossing, float(grid.growth[-2])).clamp(min=1)
        slope = (moment / z_out).clamp(min=LEAST_SLOPE) / grid.tau
    potential = charge - moment / z_out
    return step - ((potential - potential.detach()) / slope).to(step.dtype)
