import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.optimize import brentq

from kgc.models.embedding.layers import InputSpikes, SpikingConvolution, TimeGrid
from kgc.models.graph.graph import build_graph
from kgc.models.graph.wiring import wire_graph
from kgc.models.nn import plain_spiking as reference
from kgc.models.nn import spiking as functions
from kgc.models.nn.design import draw_filters, neighbour_rule, rounded
from kgc.models.settings.fields import Architecture
from tests.graphs import clubs

BACKENDS = pytest.mark.parametrize("backend", [functions, reference])


def crossing(weights, arrivals, grid):
    """When the potential first reaches 1, by root finding on the neuron's equation."""

    def excess(time):
        return (weights * -np.expm1(-np.maximum(time - arrivals, 0) / grid.tau)).sum() - 1

    step = next(step for step in range(1, grid.steps + 1) if excess(step) > 0)
    return brentq(excess, step - 1, step, xtol=1e-12)


def numerical_gradient(function, point):
    return np.array(
        [
            (function(point + step) - function(point - step)) / 2e-6
            for step in np.eye(len(point)) * 1e-6
        ]
    )


def convolution_case(**settings):
    settings = Architecture(dimension=8, messages=0, **settings)
    graph = build_graph(clubs(2, 3), [])
    wiring = wire_graph(graph, neighbour_rule(settings))
    sent = torch.tensor(np.random.default_rng(0).integers(8, 32, (wiring.nodes, 8))).float()
    filters = rounded(draw_filters(settings, 4, 0, 0), wiring)
    return sent, wiring, SpikingConvolution(filters, 0, TimeGrid(64, 1.0), 2)


@BACKENDS
def test_one_input_fires_when_the_closed_form_says(backend):
    layer = InputSpikes(None, None, 1.0, [0.0], TimeGrid(64, 0.5))
    steps = backend.input_spikes(torch.tensor([[[2.0, 4.0, 1.0, -3.0]]]), layer)
    # The input arrives at time 1, and t = 1 + tau * ln(w / (w - 1)).
    assert steps.tolist() == [[int(1 + 32 * math.log(2)), int(1 + 32 * math.log(4 / 3)), 64, 64]]


@BACKENDS
def test_weight_gradients_match_numerical_ones(backend):
    layer = InputSpikes(None, None, 1.0, np.linspace(0, 0.5, 6), grid := TimeGrid(64, 0.4))
    values = np.random.default_rng(1).normal(0.9, 0.6, (5, 6, 3))
    weights = torch.tensor(values, dtype=torch.float32, requires_grad=True)
    steps = backend.input_spikes(weights, layer)
    steps.sum().backward()
    for node, neuron in np.ndindex(5, 3):
        own = values[node, :, neuron]
        assert steps[node, neuron] == int(crossing(own, layer.input_steps + 1, grid))
        expected = numerical_gradient(lambda w: crossing(w, layer.input_steps + 1, grid), own)
        np.testing.assert_allclose(weights.grad[node, :, neuron], expected, rtol=2e-3, atol=1e-3)


@BACKENDS
@pytest.mark.parametrize("pace_step", [0, 3])
def test_spike_time_and_drive_gradients_match_numerical_ones(backend, pace_step):
    sent, wiring, layer = convolution_case()
    layer, filters, grid = replace(layer, pace_step=pace_step), layer.filters, layer.grid
    drives = torch.full((wiring.nodes * bool(pace_step), 8), 0.8, requires_grad=True)
    steps = backend.convolution_spikes(sent.requires_grad_(), drives, wiring, layer)
    for node, neuron in ((0, 0), (3, 5), (7, 2)):
        weights = np.zeros(sent.shape)
        for edge in range(wiring.starts[node], wiring.starts[node + 1]):
            f = wiring.filter[edge]
            levels = np.rint(filters.weights[f, :, neuron] * wiring.gain[edge])
            weights[wiring.source[edge], (neuron + filters.shifts[f]) % 8] += (
                levels * filters.scales[f]
            )
        times = np.append(sent.detach().double().numpy(), pace_step)
        weights = np.append(weights, 0.8 * bool(pace_step))
        expected = numerical_gradient(lambda t, w=weights: crossing(w, t + 1, grid), times)[:-1]
        if pace_step:
            by_weight = numerical_gradient(lambda w, t=times: crossing(w, t + 1, grid), weights)
            (gradient,) = torch.autograd.grad(steps[node, neuron], drives, retain_graph=True)
            assert gradient[node, neuron] == gradient.sum() == pytest.approx(by_weight[-1], 2e-3)
        (gradient,) = torch.autograd.grad(steps[node, neuron], sent, retain_graph=True)
        np.testing.assert_allclose(gradient.ravel(), expected, atol=2e-3)


@pytest.mark.parametrize(
    "settings",
    [{}, {"self_loop": False}, {"filters": "dense", "filter_law": "normal", "filter_mean": 0.15}],
)
def test_kernels_equal_plain_torch_with_silent_neurons(settings):
    sent, *network = convolution_case(**settings)
    sent[::2, ::3] = 64
    results = []
    for backend in (functions, reference):
        steps = backend.convolution_spikes(sent.requires_grad_(), torch.empty(0, 8), *network)
        results.append((steps.detach(), *torch.autograd.grad(steps.square().sum(), sent)))
    assert 0 < (results[0][0] == 64).sum() < sent.numel()
    torch.testing.assert_close(*results, rtol=1e-3, atol=1e-2)
