"""A model's layers as populations and projections: one function for each kind of layer."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from kgc.compile.options import Job
from kgc.compile.passes.inhibition import fire_once
from kgc.compile.readout import Readout
from kgc.hardware.chips.target import Target
from kgc.hardware.engines.event import simulate
from kgc.hardware.errors import ChipError
from kgc.hardware.fixed_point import DECAY_UNITY, STATE_SHIFT, Formats
from kgc.hardware.network import Graded, Input, Lif, Network, Population, Projection, Stimulus
from kgc.models import layers
from kgc.models.design import GAIN_STEPS, MERGE_HEADROOM
from kgc.models.graph.runs import run_starts
from kgc.models.graph.wiring import Wiring
from kgc.models.trained import TrainedModel

INPUT = "input"
# The largest graded input, as a power of two; deep networks get less.
GRADED_INPUT_BITS = range(12, 3, -1)
# Deep graded networks shift each sum down, to leave room for the next layer.
DEEP_EXPONENT = -3


@dataclass(frozen=True)
class Lowered:
    network: Network
    stimulus: Stimulus
    readout: Readout


@dataclass
class _Draft:
    """A program so far. `steps` are the window's; `sent` is the stimulus, as yet unrounded."""

    model: TrainedModel
    wiring: Wiring
    formats: Formats
    steps: int
    sent: np.ndarray = field(default_factory=lambda: np.empty(0))
    populations: list[Population] = field(default_factory=list)
    projections: list[Projection] = field(default_factory=list)
    readout: Readout = field(default_factory=lambda: Readout(INPUT))

    @property
    def ends(self) -> tuple[str, str]:
        """The names of the latest population, and of the next."""
        return self.readout.population, f"layer{len(self.populations) + 1}"

    def add(self, neuron: Lif | Graded, projections: list[Projection]) -> None:
        nodes, width = self.wiring.nodes, projections[0].levels.shape[2]
        name, used = projections[0].receiver, np.ones((nodes, width), bool)
        self.populations.append(Population(name, neuron, np.arange(nodes), used))
        self.projections += projections
        self.readout = replace(self.readout, population=name)


def lower(model: TrainedModel, wiring: Wiring, formats: Formats, steps: int | None) -> Lowered:
    """`steps` divide the window of spike times; None for a model that has none."""
    draft = _Draft(model, wiring, formats, steps or 0)
    for layer in model.layers:
        LOWERINGS[type(layer)](layer, draft)
    if not draft.populations:
        raise ChipError(
            "a shallow model is a table of vectors, with nothing for a chip to compute. "
            "Query model.pt directly, or train with --model spike."
        )
    inputs = [Input(INPUT, draft.sent.shape[1], draft.sent.shape[2], spiking=bool(steps))]
    parts = inputs, draft.populations, draft.projections, [draft.readout.population]
    network = Network(steps or len(draft.populations) + 1, *parts)
    if steps:
        return Lowered(network, {INPUT: draft.sent}, draft.readout)
    return _with_graded_inputs(network, draft)


def lower_to_run(model: TrainedModel, wiring: Wiring, target: Target, steps: int | None) -> Lowered:
    """A network that fires as its compiled program would, without the passes that save costs."""
    lowered = lower(model, wiring, target.formats, steps)
    return replace(lowered, network=fire_once(lowered.network, Job(target, [])))


def _vectors(layer: layers.Vectors, draft: _Draft) -> None:
    draft.sent = layer.weights[None]


def _input_spikes(layer: layers.InputSpikes, draft: _Draft) -> None:
    """Each node has a filter of its own on the one node of input neurons."""
    nodes, inputs, width = layer.weights.shape
    timed = replace(layer, grid=replace(layer.grid, steps=draft.steps))
    draft.sent = (np.arange(draft.steps)[:, None, None] == timed.input_steps).astype(np.int32)
    heard = (np.arange(inputs)[:, None] + np.arange(width)) % inputs
    projection = Projection(
        "input",
        *draft.ends,
        starts=np.arange(nodes + 1),
        source=np.zeros(nodes, np.int64),
        filter=np.arange(nodes),
        gain=np.ones(nodes, np.float32),
        shifts=np.tile(np.arange(inputs), (nodes, 1)),
        levels=np.take_along_axis(layer.weights, heard[None], axis=1),
        offset=0,
        span=inputs,
    )
    draft.add(_lif(layer.unit, timed.grid), [projection])


def _spiking_convolution(layer: layers.SpikingConvolution, draft: _Draft) -> None:
    wiring, scales = draft.wiring, layer.filters.scales
    loop = wiring.filter == len(scales) - 1
    projections = [_edges("neighbours", layer, wiring, ~loop, layer.quantum, draft.ends)]
    if loop.any():
        looped = _edges("self-loop", layer, wiring, loop, layer.quantum, draft.ends)
        projections.insert(0, replace(looped, exponent=round(math.log2(scales[-1] / scales[0]))))
    grid = replace(layer.grid, steps=draft.steps)
    draft.add(_lif(float(scales[0]) / layer.quantum, grid), projections)


def _spike_times(layer: layers.SpikeTimes, draft: _Draft) -> None:
    draft.readout = replace(draft.readout, times=replace(layer, steps=draft.steps))


def _convolution(layer: layers.Convolution, draft: _Draft) -> None:
    """Edges of like gain share an exponent, so that 1 / |N| does not round their weights away."""
    if draft.readout.times:
        draft.readout.convolutions.append(layer)
        return
    wiring, weights, formats = draft.wiring, layer.filters.weights, draft.formats
    loop = wiring.filter == len(weights) - 1
    top = 0 if draft.model.convolutions == 1 else DEEP_EXPONENT
    halvings = np.floor(-np.log2(wiring.gain)).clip(0, top - formats.exponent[0]).astype(np.int64)
    raised = replace(wiring, gain=wiring.gain * 2.0**halvings)
    groups = {"self-loop": loop} if loop.any() else {}
    groups |= {f"neighbours/{2**k}": ~loop & (halvings == k) for k in np.unique(halvings[~loop])}
    merged = max(map(raised.merged_gain, groups.values()))
    reach = max(np.abs(weights[:-1]).max() * merged / MERGE_HEADROOM, np.abs(weights[-1]).max())
    unit = float(reach) / formats.mixed_sign_weight[1]
    levels = replace(layer.filters, weights=np.rint(weights / unit / formats.quantum))
    whole, projections = replace(layer, filters=levels), []
    for name, edges in groups.items():
        projection = _edges(name, whole, raised, edges, formats.quantum, draft.ends)
        projections.append(replace(projection, exponent=top - int(halvings[edges][0])))
    draft.add(Graded(layer.rectified), projections)
    draft.readout = replace(draft.readout, unit=draft.readout.unit * (unit / 2**top))


LOWERINGS: dict[type, Callable[[Any, _Draft], None]] = {
    layers.Vectors: _vectors,
    layers.InputSpikes: _input_spikes,
    layers.SpikingConvolution: _spiking_convolution,
    layers.SpikeTimes: _spike_times,
    layers.Convolution: _convolution,
}


def _lif(unit: float, grid: layers.TimeGrid) -> Lif:
    """A weight w lifts the potential by w * 4096 / decay; the threshold is the weight 1 / unit."""
    # Cutting a positive current to whole numbers loses half a unit a step, summed up twice.
    lost = (grid.charging * grid.steps) ** 2 / 4 / 2**STATE_SHIFT
    return Lif(threshold=round(DECAY_UNITY / grid.decay / unit - lost), decay=grid.decay - 1)


def _edges(
    name: str,
    layer: layers.GraphLayer,
    wiring: Wiring,
    edges: np.ndarray,
    quantum: int,
    ends: tuple,
) -> Projection:
    """The chosen edges, with only the filters and diagonals that their kind can use."""
    bank, loop = layer.filters, len(layer.filters.weights) - 1
    filters: Any = slice(loop)
    offset, span = layer.width * bool(layer.message_neurons), layer.message_neurons or layer.width
    if name == "self-loop":
        filters = slice(loop, None), np.flatnonzero(bank.weights[-1].any(axis=1))
        offset, span = 0, layer.width
    return Projection(
        name,
        ends[0],
        ends[1],
        starts=run_starts(wiring.target[edges], wiring.nodes),
        source=wiring.source[edges],
        filter=wiring.filter[edges] % loop,
        gain=(np.rint(wiring.gain[edges] * GAIN_STEPS) / GAIN_STEPS).astype(np.float32),
        shifts=bank.shifts[filters],
        levels=np.rint(bank.weights[filters]).astype(np.int16),
        offset=offset,
        span=span,
        quantum=quantum,
    )


def _with_graded_inputs(network: Network, draft: _Draft) -> Lowered:
    """Use the finest inputs with which no sum leaves the range of a graded spike."""
    for bits in GRADED_INPUT_BITS:
        unit = max(float(np.abs(draft.sent).max()), 1e-9) / (2**bits - 1)
        stimulus = {INPUT: np.rint(draft.sent / unit).astype(np.int32)}
        sums = [trace.input_extremes for trace in simulate(network, stimulus).values()]
        if np.abs(sums).max() <= draft.formats.state[1]:
            readout = replace(draft.readout, unit=draft.readout.unit * unit)
            return Lowered(network, stimulus, readout)
    raise ChipError("the graded sums overflow even with 4-bit inputs. Train with fewer --layers.")
