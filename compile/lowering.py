"""A trained model as populations and synapses."""

import math
from dataclasses import dataclass, replace

import numpy as np

from kgc.hardware.engines.event import simulate
from kgc.hardware.errors import ChipError
from kgc.hardware.fixed_point import (
    DECAY_UNITY,
    EXPONENT_RANGE,
    GAIN_UNITY,
    STATE_LIMIT,
    STATE_SHIFT,
)
from kgc.hardware.network import Layer, Network, Projection
from kgc.models.filters import MERGE_HEADROOM, Filters, largest_merged_gain
from kgc.models.graph.wiring import Wiring, run_starts
from kgc.models.spiking.grid import LARGEST_WEIGHT, QUANTUM, TimeGrid, input_unit, resting_time
from kgc.models.trained import TrainedModel

# The largest graded input, as a power of two; deep networks get less.
GRADED_INPUT_BITS = range(12, 3, -1)


@dataclass(frozen=True)
class Lowered:
    """`window` is the steps that the model's time window has; `scale` is a graded output's unit."""

    network: Network
    window: int
    scale: float = 1.0


def lower(model: TrainedModel, wiring: Wiring, steps: int) -> Lowered:
    if model.settings.model == "shallow":
        raise ChipError(
            "a shallow model is a table of vectors, with nothing for a chip to compute. "
            "Query model.pt directly, or train with --model spike."
        )
    if model.settings.spiking_input:
        return Lowered(_lower_spiking(model, wiring, TimeGrid(model.settings, steps)), steps)
    return _lower_graded(model, wiring)


def _lower_spiking(model: TrainedModel, wiring: Wiring, grid: TimeGrid) -> Network:
    settings = model.settings
    layers = [_spiking_layer([_input_projection(model.own)], input_unit(settings), grid)]
    for depth, bank in enumerate(model.filters[: settings.spiking_layers - 1]):
        loop = wiring.filter == len(bank.weights) - 1
        neighbours = _projection("neighbours", model, depth, bank, wiring, ~loop)
        exponent = round(math.log2(bank.scales[-1] / bank.scales[0]))
        own = replace(_projection("self-loop", model, depth, bank, wiring, loop), exponent=exponent)
        projections = [own, neighbours] if settings.self_loop else [neighbours]
        layers.append(_spiking_layer(projections, float(bank.scales[0]) / QUANTUM, grid))
    return Network(grid.steps, grid.input_steps[None], layers)


def _spiking_layer(projections: list[Projection], unit: float, grid: TimeGrid) -> Layer:
    """A weight w lifts the potential by w * 4096 / decay; the threshold is weight 1 / unit."""
    # Cutting a positive current to whole numbers loses half a unit a step, summed up twice. With
    # signed input weights, currents have either sign, and the cuts cancel.
    lost = (resting_time(grid.settings, 1) * grid.steps) ** 2 / 4 / 2**STATE_SHIFT
    lost *= grid.settings.input_law == "latency"
    threshold = round(DECAY_UNITY / grid.decay / unit - lost)
    return _layer("spiking", projections, threshold=threshold, decay=grid.decay - 1)


def _layer(kind: str, projections: list[Projection], **neuron: int) -> Layer:
    nodes, width = len(projections[0].starts) - 1, projections[0].levels.shape[2]
    return Layer(kind, np.arange(nodes), np.ones((nodes, width), bool), projections, **neuron)  # type: ignore[arg-type]


def _input_projection(weights: np.ndarray) -> Projection:
    """Each node has a filter of its own on the one population of input neurons."""
    nodes, inputs, width = weights.shape
    heard = (np.arange(inputs)[:, None] + np.arange(width)) % inputs
    return Projection(
        "input",
        starts=np.arange(nodes + 1),
        source=np.zeros(nodes, np.int64),
        filter=np.arange(nodes),
        gain=np.full(nodes, GAIN_UNITY),
        shifts=np.tile(np.arange(inputs), (nodes, 1)),
        levels=np.take_along_axis(weights, heard[None], axis=1),
        offset=0,
        span=inputs,
    )


def _projection(
    name: str, model: TrainedModel, depth: int, bank: Filters, wiring: Wiring, edges: np.ndarray
) -> Projection:
    """The chosen edges, with only the filters and diagonals that their kind can use."""
    settings, loop = model.settings, len(bank.weights) - 1
    is_loop = name == "self-loop"
    filters = slice(loop, None) if is_loop else slice(loop)
    diagonals = np.flatnonzero(bank.weights[-1].any(axis=1)) if is_loop else slice(None)
    messages = settings.message_width if depth == 0 and not is_loop else 0
    return Projection(
        name,
        starts=run_starts(wiring.target[edges], wiring.nodes),
        source=wiring.source[edges],
        filter=wiring.filter[edges] % loop,
        gain=np.rint(wiring.gain[edges] * GAIN_UNITY).astype(np.int64),
        shifts=bank.shifts[filters, diagonals],
        levels=np.rint(bank.weights[filters, diagonals]).astype(np.int16),
        offset=settings.dimension if messages else 0,
        span=messages or settings.dimension,
        quantum=QUANTUM,
    )


def _lower_graded(model: TrainedModel, wiring: Wiring) -> Lowered:
    """Use the finest inputs with which no sum leaves the 24 bits of a graded spike."""
    layers, scale = [], 1.0
    for depth in range(len(model.filters)):
        projections, unit = _graded_projections(model, depth, wiring)
        layers.append(
            _layer("graded" if depth == len(model.filters) - 1 else "rectified", projections)
        )
        scale *= unit
    for bits in GRADED_INPUT_BITS:
        unit = max(float(np.abs(model.own).max()), 1e-9) / (2**bits - 1)
        network = Network(len(layers) + 1, np.rint(model.own / unit).astype(np.int32), layers)
        if max(max(map(abs, trace.input_extremes)) for trace in simulate(network)) < STATE_LIMIT:
            return Lowered(network, network.steps, scale * unit)
    raise ChipError(
        "the graded sums exceed 24 bits even with 4-bit inputs. Train with fewer --layers."
    )


def _graded_projections(
    model: TrainedModel, depth: int, wiring: Wiring
) -> tuple[list[Projection], float]:
    """Edges of like gain share an exponent, so that 1 / |N| does not round their weights away."""
    bank, settings = model.filters[depth], model.settings
    loop = wiring.filter == len(bank.weights) - 1
    # Deep networks shift each sum down, to leave room for the next layer.
    top = 0 if settings.layers == 1 else -3
    halvings = np.floor(-np.log2(wiring.gain)).clip(0, top - EXPONENT_RANGE[0]).astype(np.int64)
    raised = replace(wiring, gain=wiring.gain * 2.0**halvings)
    groups = {"self-loop": loop} if settings.self_loop else {}
    groups |= {f"neighbours/{2**k}": ~loop & (halvings == k) for k in np.unique(halvings[~loop])}
    merged = max(largest_merged_gain(raised, edges) for edges in groups.values())
    reach = max(
        np.abs(bank.weights[:-1]).max() * merged / MERGE_HEADROOM, np.abs(bank.weights[-1]).max()
    )
    unit = float(reach) / LARGEST_WEIGHT
    levels = replace(bank, weights=np.rint(bank.weights / unit / QUANTUM))
    projections = [
        replace(
            _projection(name, model, depth, levels, raised, edges),
            exponent=top - int(halvings[edges][0]),
        )
        for name, edges in groups.items()
    ]
    return projections, unit / 2**top
