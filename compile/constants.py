"""A program's thresholds, decays and scales: as training had them, and as the chip holds them."""

import math
from dataclasses import replace

from kgc.compile.program import Program
from kgc.compile.summaries import Constant
from kgc.hardware.network.formats import DECAY_UNITY
from kgc.hardware.network.ir import Network, Population
from kgc.models.embedding.layers import InputSpikes, SpikingConvolution


def constants(program: Program) -> list[Constant]:
    """List each number on the `chip`, and in the model's units as `trained` and as `rounded`."""
    rows: list[Constant] = []
    spiking = [x for x in program.model.layers if isinstance(x, InputSpikes | SpikingConvolution)]
    for layer, population in zip(spiking, program.network.populations, strict=False):
        rows += _of_spiking(program, layer, population)
    if not spiking:
        rows += _of_graded(program.network)
    last = program.readout.population
    if times := program.readout.times:
        trained = times.scale / spiking[0].grid.steps
        rows.append(_row(last, "vector units a step", trained, times.scale / times.steps, None))
    elif program.network.populations:
        rows.append(_row(last, "vector units a count", None, program.readout.unit, None))
    if program.answering:
        rows += _of_graded(program.answering.network)
    return rows


def _of_spiking(
    program: Program, layer: InputSpikes | SpikingConvolution, population: Population
) -> list[Constant]:
    """List a spiking layer's constants, in units in which training's threshold is 1."""
    lif, name = population.neuron, population.name
    assert lif.spiking and program.readout.times
    grid = replace(layer.grid, steps=program.readout.times.steps)
    if isinstance(layer, InputSpikes):
        unit = layer.unit
    else:
        unit = float(layer.filters.scales[0]) / layer.quantum
    # It is lower than training's by what the chip's rounding loses.
    threshold = lif.threshold * (lif.decay + 1) / DECAY_UNITY * unit
    decay = -math.expm1(-1 / (grid.time_constant * grid.steps))
    inhibition = lif.scaled_inhibition
    rows = [
        _row(name, "threshold", 1.0, threshold, lif.threshold),
        _row(name, "decay of the current", decay, (lif.decay + 1) / DECAY_UNITY, lif.decay),
        _row(name, "inhibition", None, inhibition * unit, inhibition),
    ]
    for p in program.network.into(population):
        step = p.quantum * 2**p.exponent
        rows.append(_row(name, f"step of {p.name} weights", step * unit, step * unit, step))
    return rows


def _of_graded(network: Network) -> list[Constant]:
    rows = []
    for each in network.populations:
        rows.append(_row(each.name, "threshold", None, None, each.neuron.threshold))
        if each.neuron.gated:
            rows.append(_row(each.name, "shift", None, None, each.neuron.shift))
    return rows


def _row(
    population: str, constant: str, trained: float | None, rounded: float | None, chip: int | None
) -> Constant:
    return Constant(
        population=population, constant=constant, trained=trained, rounded=rounded, chip=chip
    )
