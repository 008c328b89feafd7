"""From an architecture's settings to its layers, for training. Models store the result."""

import math
from dataclasses import replace

import numpy as np

from kgc.hardware.fixed_point import LOIHI
from kgc.models import layers
from kgc.models.graph.graph import Graph
from kgc.models.graph.wiring import NeighbourRule, Wiring, self_filter
from kgc.models.settings import Architecture

LARGEST_WEIGHT = LOIHI.mixed_sign_weight[1]
# Parallel edges are rounded one by one and then merged; this leaves room for the rounding.
MERGE_HEADROOM = 0.875
# The paper draws first-layer weights from N(0.2, 1); this many thresholds cover them.
NORMAL_WEIGHT_LIMIT = 4.0
# A first-layer weight may grow to this multiple of the resting weight.
LATENCY_RANGE = 3.0
# The resting delays that the window has beyond its last layer's.
SPARE_DELAYS = 1.25
# Places for facts from updates, as a multiple of `neighbours`.
ADDED_PLACES = 2
# A fact from an update is heard at this share. At 1, CoDEx-S's match loses 0.015 of MRR to 900.
ADDED_SHARE = 0.5
# Filter entries reach about 100, so a spiking mean over more edges would round to no synapse.
MOST_AVERAGED = 64
# Gains of a few bits, so that their products with whole weights are exact.
GAIN_STEPS = 4096


def after_update(rule: NeighbourRule, graph: Graph) -> NeighbourRule:
    """Without a self-loop, or by relation, gains must go on adding up to 1."""
    facts = np.bincount(graph.trained_facts[:, ::2].ravel(), minlength=graph.trained_entities)
    usual = float(np.clip(np.median(facts), 1, rule.most or None))
    apart = rule.self_loop and not rule.by_relation
    return replace(rule, added_share=ADDED_SHARE * apart, usual=usual)


def neighbour_rule(architecture: Architecture) -> NeighbourRule:
    spiking = architecture.kind.convolution == "spiking"
    return NeighbourRule(
        most=architecture.neighbours,
        added=ADDED_PLACES * architecture.neighbours,
        blank=1,
        by_relation=architecture.normalise == "relation",
        most_averaged=MOST_AVERAGED if spiking else 0,
        gain_steps=GAIN_STEPS if spiking else 0,
        self_loop=architecture.self_loop,
    )


def design_layers(
    architecture: Architecture, relations: int, wiring: Wiring, seed: int
) -> list[layers.Layer]:
    """The first layer has no weights yet."""
    kind, unknown = architecture.kind, np.empty(0)
    # Signed input weights give currents of either sign.
    charging = resting_time(architecture, 1) * (architecture.input_law == "latency")
    grid = layers.TimeGrid(architecture.steps, architecture.tau, charging)
    stack: list[layers.Layer] = [layers.Vectors(unknown, unknown)]
    if kind.spiking_input:
        times = input_times(architecture).tolist()
        stack = [layers.InputSpikes(unknown, unknown, input_unit(architecture), times, grid)]
    graph_layers: list[layers.Layer] = []
    for depth in range(architecture.convolutions):
        filters = draw_filters(architecture, relations, depth, seed)
        messages = 0 if depth else architecture.message_neurons
        if kind.convolution == "spiking":
            whole = rounded(filters, wiring)
            stack.append(layers.SpikingConvolution(whole, messages, grid, LOIHI.quantum))
        else:
            hidden, dense = depth < architecture.convolutions - 1, architecture.filters == "dense"
            frozen = kind.convolution == "frozen"
            graph_layers.append(layers.Convolution(filters, messages, hidden, dense, frozen))
    if kind.spiking_input:
        stack.append(spike_times(architecture, architecture.spiking_layers))
    return stack + graph_layers


def spike_times(architecture: Architecture, layer: int) -> layers.SpikeTimes:
    """Each layer waits half a step on average for the next step to begin."""
    centre = resting_time(architecture, layer)
    return layers.SpikeTimes(architecture.steps, centre, layer / 2, architecture.time_scale)


def input_times(architecture: Architecture) -> np.ndarray:
    return np.linspace(0, architecture.input_span, architecture.inputs)


def resting_time(architecture: Architecture, layer: int) -> float:
    """When a blank entity's neurons fire in this layer; layers share the window."""
    return layer / (architecture.spiking_layers + SPARE_DELAYS)


def resting_weight(architecture: Architecture) -> float:
    """The weight, equal on all inputs, that makes a first-layer neuron fire at its resting time."""
    elapsed = np.maximum(resting_time(architecture, 1) - input_times(architecture), 0)
    return float(1 / (1 - np.exp(-elapsed / architecture.tau)).sum())


def relay_weight(architecture: Architecture) -> float:
    """The total weight with which a convolution fires one resting delay after its inputs."""
    return 1 / (1 - math.exp(-resting_time(architecture, 1) / architecture.tau))


def input_unit(architecture: Architecture) -> float:
    """Thresholds per integer unit of a first-layer weight."""
    if architecture.input_law == "normal":
        return NORMAL_WEIGHT_LIMIT / LARGEST_WEIGHT
    return LATENCY_RANGE * resting_weight(architecture) / LARGEST_WEIGHT


def draw_filters(
    architecture: Architecture, relations: int, depth: int, seed: int
) -> layers.Filters:
    rng = np.random.default_rng([seed, depth])
    diagonals, width = architecture.diagonals, architecture.dimension
    count = self_filter(relations) + 1
    heard = architecture.message_neurons if depth == 0 and architecture.message_neurons else width
    shifts = np.tile(np.arange(heard), (count, 1))
    if architecture.filters == "sparse":
        shifts[:-1] = rng.permuted(shifts[:-1], axis=1)
    noise = rng.standard_normal((count, diagonals, width))
    if architecture.filter_law == "xavier":
        # The paper builds on DGL, which draws all relations as one tensor: torch then counts a
        # whole matrix as the fan-in, and the relations come out far weaker than the self-loop.
        weights = noise * math.sqrt(4 / diagonals / (width + 2 * relations))
        weights[-1] = noise[-1] * math.sqrt(2 / diagonals)
    elif architecture.filter_law == "normal":
        weights = architecture.filter_mean + architecture.filter_spread * noise
    else:
        weights = _balanced_weights(noise, architecture)
    scales = np.ones(count, np.float32)
    return layers.Filters(shifts[:, :diagonals].copy(), weights.astype(np.float32), scales)


def _balanced_weights(noise: np.ndarray, architecture: Architecture) -> np.ndarray:
    """Pairs of opposite weights beside a one-to-one self-loop.

    A neuron's weights then add up to the same whatever its node's edges are, so that only the
    neighbours' spike times move it, never their number.
    """
    diagonals = noise.shape[1]
    weights = np.sign(noise) * architecture.filter_spread * math.sqrt(2 / diagonals)
    weights[:, 1::2] = -weights[:, : diagonals - 1 : 2]
    weights[-1] = 0
    if architecture.self_loop:
        weights[-1, 0] = 1
    else:
        weights[:-1] += 1 / diagonals
    spiking = architecture.kind.convolution == "spiking"
    return weights * (relay_weight(architecture) if spiking else 1)


def rounded(filters: layers.Filters, wiring: Wiring) -> layers.Filters:
    """Round to the chip's range, the self-loop with an exponent of its own."""
    groups = filters.weights[:-1], filters.weights[-1:]
    peaks = [float(np.abs(group).max()) for group in groups]
    reach = peaks[0] * wiring.merged_gain(wiring.filter < len(groups[0]))
    unit = max(reach / MERGE_HEADROOM, peaks[1] / 2 ** LOIHI.exponent[1], 1e-9) / LARGEST_WEIGHT
    excess = peaks[1] / unit / LARGEST_WEIGHT
    if 1 < excess <= 2:
        # Half a bit buys one exponent for all, which NetX needs.
        unit, excess = unit * excess, 1
    exponent = math.ceil(math.log2(max(excess, 1)))
    scales = np.empty(len(filters.weights), np.float32)
    scales[:-1], scales[-1] = LOIHI.quantum * unit, LOIHI.quantum * unit * 2**exponent
    levels = np.rint(filters.weights * (filters.scales / scales)[:, None, None])
    return layers.Filters(filters.shifts, levels, scales)
