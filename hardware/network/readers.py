"""A last population that lets the host read more first spikes than its link has outputs.

A collector hears 15 neurons with the weights 1, 2, 4 and so on. Its graded spike tells which of
them fired in the step before. A latch hears one neuron and never fires. Its current falls by one in
each step after the spike, and the host reads it when the run is over.
"""

import math
from dataclasses import replace

import numpy as np

from kgc.hardware.network.edges import Edges
from kgc.hardware.network.formats import LOIHI, STATE_SHIFT
from kgc.hardware.network.ir import SILENT, Network, Population, Projection
from kgc.hardware.network.neurons import Graded, Lif

COLLECTORS, LATCHES = "collectors", "latches"
# The sum of a matrix has 16 bits, and its weights 8: two matrices carry these bits each.
LOW_BITS, BITS = 7, 15
# The current that this starts lasts for 2,048 steps.
LATCH_WEIGHT = 32


def with_reader(network: Network, reader: str) -> Network:
    """Add a reader that hears the last population. It needs one more step."""
    last = network.populations[-1]
    if reader == LATCHES:
        population = Population(reader, Lif(LOIHI.threshold[1], decay=0), last.entity, last.used)
        levels = np.full((1, last.width), LATCH_WEIGHT)
        projections = [_from(last, reader, levels, np.zeros(1, int))]
    else:
        width = math.ceil(last.width / BITS)
        population = Population(reader, Graded(), last.entity, np.ones((last.nodes, width), bool))
        shifts = np.arange(0, last.width, width)
        exists = shifts[:, None] + np.arange(width) < last.width
        levels = np.where(exists, 2 ** np.arange(len(shifts))[:, None], 0)
        projections = [_from(last, reader, levels[:LOW_BITS], shifts[:LOW_BITS])]
        if len(shifts) > LOW_BITS:
            high = _from(last, reader, levels[LOW_BITS:] >> LOW_BITS, shifts[LOW_BITS:])
            projections.append(replace(high, name="high bits", exponent=LOW_BITS))
    return replace(
        network,
        steps=network.steps + 1,
        populations=[*network.populations, population],
        projections=network.projections + projections,
        reader=reader,
    )


def _from(last: Population, reader: str, levels: np.ndarray, shifts: np.ndarray) -> Projection:
    edges = Edges.one_each(np.arange(last.nodes))
    levels = levels[None].astype(np.int16)
    return Projection("reading", last.name, reader, edges, shifts[None], levels, 0, last.width)


def read_population(network: Network) -> Population | None:
    return network.populations[-2] if network.reader else None


def sending_to_host(network: Network) -> list[Population]:
    shown = [*map(network.population, network.outputs)]
    direct = [each for each in shown if each is not read_population(network)]
    if network.reader == COLLECTORS and len(direct) < len(shown):
        return [*direct, network.populations[-1]]
    return direct


def from_collectors(first_steps: np.ndarray, width: int) -> np.ndarray:
    """Read first spikes from the step that first set each bit (nodes x collectors x BITS)."""
    by_neuron = first_steps.transpose(0, 2, 1).reshape(len(first_steps), -1)[:, :width]
    return np.maximum(by_neuron - 1, SILENT)


def collector_spikes(network: Network, first_spike: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the collector and the step of each graded spike that these first spikes cause."""
    width = network.populations[-1].width
    node, neuron = np.nonzero(first_spike != SILENT)
    sent = np.zeros((len(first_spike) * width, network.steps), bool)
    sent[node * width + neuron % width, first_spike[node, neuron] + 1] = True
    collector, step = np.nonzero(sent)
    return collector, step


def from_latches(currents: np.ndarray, steps: int) -> np.ndarray:
    """Read first spikes from the latches' currents after a run of `steps` steps."""
    waited = (LATCH_WEIGHT << STATE_SHIFT) - currents
    return np.where(currents > 0, steps - 2 - waited, SILENT).astype(np.int16)
