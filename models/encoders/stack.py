"""An encoder's layers as torch modules. Each takes what the layer before gave, and the wiring."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from kgc.models import layers
from kgc.models.encoders.linear import DenseConvolution, SparseConvolution
from kgc.models.graph.wiring import Wiring
from kgc.models.spiking import functions, reference
from kgc.models.trained import TrainedModel


class LayerModule(nn.Module):
    def __init__(self, layer: Any) -> None:
        super().__init__()
        self.layer = layer

    def spec(self) -> layers.Layer:
        """The layer with its present parameters."""
        return self.layer


class _Vectors(LayerModule):
    def forward(self, weights: Tensor, wiring: None) -> Tensor:
        return weights


class _InputSpikes(LayerModule):
    def forward(self, weights: Tensor, wiring: None) -> Tensor:
        backend, drives = functions if weights.is_cpu else reference, self.layer.drives
        steps = backend.input_spikes(weights[..., drives:], self.layer)
        return torch.cat([weights[:, 0, :drives].relu(), steps], 1) if drives else steps


class _SpikingConvolution(LayerModule):
    def forward(self, before: Tensor, wiring: Wiring) -> Tensor:
        backend, layer = functions if before.is_cpu else reference, self.layer
        if not layer.pace_step:
            sent, wiring = layer.sources(before, wiring)
            return backend.convolution_spikes(sent, before[:0], wiring, layer)
        drives = before[:, : layer.width] * float(layer.filters.scales[-1] / layer.quantum)
        sent = before[:, layer.width :].repeat(1, layer.width // layer.message_neurons)
        neighbours = wiring.without(len(layer.filters.shifts) - 1)
        return backend.convolution_spikes(sent, drives, neighbours, layer)


class _SpikeTimes(LayerModule):
    def forward(self, steps: Tensor, wiring: Wiring) -> Tensor:
        return self.layer.vectors(steps)


class _Convolution(LayerModule):
    def __init__(self, layer: layers.Convolution) -> None:
        super().__init__(layer)
        kind = DenseConvolution if layer.dense else SparseConvolution
        self.convolve = kind(layer.filters, trained=not layer.frozen)

    def forward(self, vectors: Tensor, wiring: Wiring) -> Tensor:
        vectors = self.convolve(*self.layer.sources(vectors, wiring))
        return torch.relu(vectors) if self.layer.rectified else vectors

    def spec(self) -> layers.Layer:
        return replace(self.layer, filters=self.convolve.filters())


MODULES: dict[type, Callable[[Any], LayerModule]] = {
    layers.Vectors: _Vectors,
    layers.InputSpikes: _InputSpikes,
    layers.SpikingConvolution: _SpikingConvolution,
    layers.SpikeTimes: _SpikeTimes,
    layers.Convolution: _Convolution,
}


class LayerStack(nn.Module):
    """The first layer is a call of its own, so that training can add rows to what it gives."""

    def __init__(self, specs: Sequence[layers.Layer]) -> None:
        super().__init__()
        self.layers = [MODULES[type(layer)](layer) for layer in specs]
        self._registered = nn.ModuleList(self.layers)

    def first_layer(self, weights: Tensor) -> Tensor:
        return self.layers[0](weights, None)

    def forward(self, first: Tensor, wiring: Wiring) -> tuple[Tensor, list[Tensor]]:
        """The entities' vectors, and each spiking layer's first-spike steps, after any drives."""
        given = [first]
        for module in self.layers[1:]:
            given.append(module(given[-1], wiring))
        return given[-1], [x for x, m in zip(given, self.layers, strict=True) if m.layer.spiking]


@torch.no_grad()
def float_vectors(model: TrainedModel, wiring: Wiring | None = None) -> np.ndarray:
    """A stored model's vectors in floating point, exactly as training computed them."""
    stack = LayerStack(model.layers)
    first = stack.first_layer(torch.tensor(model.first.weights, dtype=torch.float32))
    return stack(first, wiring or model.wiring)[0].numpy()
