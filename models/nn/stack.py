"""An encoder's layers as torch modules. Message neurons travel apart from a node's own."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from kgc.hardware.network.edges import Edges
from kgc.models.embedding import layers
from kgc.models.embedding.spec import Embedding
from kgc.models.nn import plain_spiking as reference
from kgc.models.nn import spiking as functions
from kgc.models.nn.linear import DenseConvolution, SparseConvolution
from kgc.models.nn.threads import follow_torch, suits_kernels


class LayerModule(nn.Module):
    def __init__(self, layer: Any) -> None:
        super().__init__()
        self.layer = layer

    def spec(self) -> layers.Layer:
        """Give the layer with its present parameters."""
        return self.layer


class _Vectors(LayerModule):
    def forward(self, weights: Tensor, own: bool) -> Tensor:
        return weights


class _InputSpikes(LayerModule):
    def forward(self, weights: Tensor, own: bool) -> Tensor:
        if own and self.layer.drives:
            return weights.squeeze(1)
        return (functions if suits_kernels(weights) else reference).input_spikes(
            weights, self.layer
        )


class _SpikingConvolution(LayerModule):
    """The frozen filters are buffers, so that a `state_dict` has them."""

    def __init__(self, layer: layers.SpikingConvolution) -> None:
        super().__init__(layer)
        for name, array in vars(layer.filters).items():
            self.register_buffer(name, torch.tensor(array))

    def spec(self) -> layers.SpikingConvolution:
        shifts, weights, scales = (buffer.cpu() for buffer in self.buffers())
        arrays = (part.numpy().copy() for part in (shifts, weights.float(), scales.float()))
        return replace(self.layer, filters=layers.Filters(*arrays))

    def forward(self, own: Tensor, messages: Tensor, wiring: Edges) -> Tensor:
        backend, layer = functions if suits_kernels(own) else reference, self.spec()
        if not layer.pace_step:
            sent, wiring = layer.stacked(own, messages, wiring)
            return backend.convolution_spikes(sent, own[:0], wiring, layer)
        drives = own * float(layer.filters.scales[-1] / layer.quantum)
        # A drive below zero is left out. Training has none, so its gradient need not know.
        drives.detach().clamp_(min=0)
        neighbours = wiring[wiring.filter != layer.loop]
        return backend.convolution_spikes(messages, drives, neighbours, layer)


class _SpikeTimes(LayerModule):
    def forward(self, steps: Tensor) -> Tensor:
        return self.layer.vectors(steps)


class _Convolution(LayerModule):
    def __init__(self, layer: layers.Convolution) -> None:
        super().__init__(layer)
        kind = DenseConvolution if layer.dense else SparseConvolution
        self.convolve = kind(layer.filters, trained=not layer.frozen)

    def forward(self, own: Tensor, messages: Tensor, wiring: Edges) -> Tensor:
        vectors = self.convolve(*self.layer.stacked(own, messages, wiring))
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

    layers: Any

    def __init__(self, specs: Sequence[Any]) -> None:
        super().__init__()
        self.layers = nn.ModuleList(MODULES[type(layer)](layer) for layer in specs)

    def first_layer(self, weights: Tensor, own: bool) -> Tensor:
        """Compute what the nodes' `own` neurons give, or else their message neurons."""
        return self.layers[0](weights, own) if weights.shape[-1] else weights.flatten(1)

    def forward(
        self, own: Tensor, messages: Tensor, wirings: Sequence[Edges]
    ) -> tuple[Tensor, list[Tensor]]:
        """Compute the vectors, and each spiking layer's steps. Each convolution has a wiring."""
        given, waiting = [own], list(wirings)
        for module in [*self.layers][1:]:
            if isinstance(module.layer, layers.GraphLayer):
                given.append(module(given[-1], messages, waiting.pop(0)))
            else:
                given.append(module(given[-1]))
                messages = module(messages) if waiting else messages
        return given[-1], [x for x, m in zip(given, self.layers, strict=True) if m.layer.spiking]


@torch.no_grad()
def float_vectors(embedding: Embedding, wiring: Edges) -> np.ndarray:
    """Compute a stored embedding's vectors in floating point, exactly as training did."""
    if embedding.table is not None:
        return embedding.table
    follow_torch()
    stack = LayerStack(embedding.layers)
    weights = torch.tensor(embedding.first.weights, dtype=torch.float32)
    own = stack.first_layer(weights[..., : embedding.width], own=True)
    messages = stack.first_layer(weights[..., embedding.width :], own=False)
    return stack(own, messages, [wiring] * embedding.convolutions)[0].numpy()
