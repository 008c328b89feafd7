"""A model's layers as populations and projections: one function for each kind of layer."""

import hashlib
import json
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from kgc.compile.embedding.graded import INPUT, GradedLowering, along_edges
from kgc.compile.embedding.readout import Readout
from kgc.compile.options import Job
from kgc.compile.passes.inhibition import fire_once
from kgc.hardware.chips.target import Target
from kgc.hardware.host.records import flatten
from kgc.hardware.network.edges import Edges
from kgc.hardware.network.formats import DECAY_UNITY, STATE_SHIFT, Formats
from kgc.hardware.network.ir import Input, Network, Population, Projection, Stimulus
from kgc.hardware.network.neurons import Lif
from kgc.models.embedding import layers
from kgc.models.embedding.spec import Embedding


@dataclass(frozen=True)
class Lowered:
    """An embedding network with what it is sent, and how its output becomes vectors."""

    network: Network
    stimulus: Stimulus
    readout: Readout

    @classmethod
    def nothing(cls) -> Lowered:
        """Stand in where there is nothing to compute: for a table, or a model without a match."""
        return cls(Network(1, [], [], [], []), {}, Readout(""))

    @property
    def fingerprint(self) -> str:
        header, arrays = flatten({"network": self.network, "stimulus": self.stimulus})
        digest = hashlib.sha256(json.dumps(header).encode())
        for array in arrays.values():
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()


@dataclass
class _Draft:
    """A program so far. `steps` are the window's, and `sent` are the input spikes.

    `drives` wait for the next layer, which hears them through the reference spike, in `pace_step`.
    `times` and `convolutions` are for the host's readout.
    """

    wiring: Edges
    formats: Formats
    steps: int
    sent: np.ndarray = field(default_factory=lambda: np.empty(0))
    populations: list[Population] = field(default_factory=list)
    projections: list[Projection] = field(default_factory=list)
    drives: np.ndarray = field(default_factory=lambda: np.empty(0))
    pace_step: int = 0
    times: layers.SpikeTimes | None = None
    convolutions: list[layers.Convolution] = field(default_factory=list)
    graded: GradedLowering | None = None

    @property
    def next_name(self) -> str:
        return f"layer{len(self.populations) + 1}"

    def add(self, neuron: Lif, projections: list[Projection]) -> None:
        used = np.ones((self.wiring.nodes, projections[0].levels.shape[2]), bool)
        self.populations.append(Population(self.next_name, neuron, np.arange(len(used)), used))
        self.projections += projections


def lower(embedding: Embedding, wiring: Edges, formats: Formats, steps: int | None) -> Lowered:
    """Lower an embedding that is no table. `steps` divide any window of spike times."""
    draft = _Draft(wiring, formats, steps or 0)
    for layer in embedding.layers:
        LOWERINGS[type(layer)](layer, draft)
    if graded := draft.graded:
        return Lowered(graded.network(), graded.stimulus, Readout(graded.last, unit=graded.unit))
    last = draft.populations[-1].name
    inputs = [Input(INPUT, 1, draft.sent.shape[2])]
    network = Network(draft.steps, inputs, draft.populations, draft.projections, [last])
    readout = Readout(last, draft.times, convolutions=draft.convolutions)
    return Lowered(network, {INPUT: draft.sent}, readout)


def lower_to_run(embedding: Embedding, wiring: Edges, target: Target, steps: int | None) -> Lowered:
    """Give a network that fires as its compiled program would, without the passes that save."""
    lowered = lower(embedding, wiring, target.formats, steps)
    return replace(lowered, network=fire_once(lowered.network, Job(target, [])))


def _vectors(layer: layers.Vectors, draft: _Draft) -> None:
    draft.graded = GradedLowering(layer.weights, draft.wiring, draft.formats)


def _input_spikes(layer: layers.InputSpikes, draft: _Draft) -> None:
    """Add the first layer, each of whose nodes hears the input neurons through its own filter."""
    timed = replace(layer, grid=replace(layer.grid, steps=draft.steps))
    sending = timed.input_steps
    if layer.drives:
        draft.drives = layer.weights[..., : layer.drives].clip(min=0)
        draft.pace_step = timed.pace_step
        sending = np.append(sending, timed.pace_step)
    weights = layer.weights[..., layer.drives :]
    draft.sent = (np.arange(draft.steps)[:, None, None] == sending).astype(np.int32)
    draft.add(lif_neuron(layer.unit, timed.grid), [_from_inputs("input", weights, 0, draft)])


def _from_inputs(name: str, weights: np.ndarray, offset: int, draft: _Draft) -> Projection:
    """Let node n hear the input neurons from `offset` on through weights[n], from x to."""
    nodes = np.arange(len(weights))
    edges = replace(Edges.one_each(np.zeros_like(nodes)), filter=nodes)
    return Projection.of_matrices(name, INPUT, draft.next_name, edges, weights, offset)


def _spiking_convolution(layer: layers.SpikingConvolution, draft: _Draft) -> None:
    scales = layer.filters.scales
    projections = [_edges(layer, draft, loop=False)]
    if (draft.wiring.filter == len(scales) - 1).any():
        exponent = round(math.log2(scales[-1] / scales[0]))
        if layer.pace_step:
            looped = _from_inputs("drives", draft.drives, 1, draft)
        else:
            looped = _edges(layer, draft, loop=True)
        projections.insert(0, replace(looped, exponent=exponent))
    grid = replace(layer.grid, steps=draft.steps)
    draft.add(lif_neuron(float(scales[0]) / layer.quantum, grid), projections)


def _spike_times(layer: layers.SpikeTimes, draft: _Draft) -> None:
    delay = draft.pace_step + 0.5 if draft.pace_step else layer.delay
    draft.times = replace(layer, steps=draft.steps, delay=delay)


def _convolution(layer: layers.Convolution, draft: _Draft) -> None:
    if draft.graded:
        draft.graded.add(layer)
    else:
        draft.convolutions.append(layer)


LOWERINGS: dict[type, Callable[[Any, _Draft], None]] = {
    layers.Vectors: _vectors,
    layers.InputSpikes: _input_spikes,
    layers.SpikingConvolution: _spiking_convolution,
    layers.SpikeTimes: _spike_times,
    layers.Convolution: _convolution,
}


def lif_neuron(unit: float, grid: layers.TimeGrid) -> Lif:
    """Make a neuron that the weight 1 / unit just fires. A weight w lifts it by 4096 w / decay."""
    # Cutting a positive current to whole numbers loses half a unit a step, summed up twice.
    lost = (grid.charging * grid.steps) ** 2 / 4 / 2**STATE_SHIFT
    return Lif(threshold=round(DECAY_UNITY / grid.decay / unit - lost), decay=grid.decay - 1)


def _edges(layer: layers.SpikingConvolution, draft: _Draft, loop: bool) -> Projection:
    edges = draft.wiring[(draft.wiring.filter == layer.loop) == loop]
    sender = draft.populations[-1].name
    return along_edges(layer, loop, edges, sender, draft.next_name, unit=1, quantum=layer.quantum)
