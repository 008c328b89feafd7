"""From an architecture's settings to its layers, for training. Models store the result."""

import math
from dataclasses import replace

import numpy as np

from kgc.hardware.errors import InputError
from kgc.hardware.network.edges import Edges
from kgc.hardware.network.formats import LOIHI
from kgc.models.embedding import layers
from kgc.models.graph.wiring import NeighbourRule, parallel_gain, self_filter
from kgc.models.settings.fields import Architecture

LARGEST_WEIGHT = LOIHI.mixed_sign_weight[1]
# Parallel edges are rounded one by one and then merged; this allows for the rounding.
MERGE_HEADROOM = 0.875
# The paper draws first-layer weights from N(0.2, 1); this many thresholds cover them.
NORMAL_WEIGHT_LIMIT = 4.0
# A first-layer weight may grow to this multiple of the resting weight.
LATENCY_RANGE = 3.0
# The resting delays that the window has beyond its last layer's.
SPARE_DELAYS = 1.25
# With drives, an output neuron at rest fires at this time.
DRIVEN_REST = 0.62
# The neighbours' weights are finer than the drives by at most this exponent.
FINEST_NEIGHBOURS = 2
# Places for facts from updates, as a multiple of `neighbours`.
ADDED_PLACES = 2
# A fact from an update is heard at this share. At 1, CoDEx-S's match loses 0.015 of MRR to 900.
ADDED_SHARE = 0.5
# Filter entries reach about 100, so a spiking mean over more edges would round to no synapse.
MOST_AVERAGED = 64
# Gains of a few bits, so that their products with whole weights are exact.
GAIN_STEPS = 4096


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
        # Without a self-loop, or by relation, gains must go on adding up to 1.
        added_share=ADDED_SHARE * (architecture.self_loop and architecture.normalise == "node"),
    )


def design_layers(
    architecture: Architecture, relations: int, wiring: Edges, seed: int
) -> list[layers.Layer]:
    """Make an architecture's layers. The first has no weights yet."""
    kind, unknown = architecture.kind, np.empty(0)
    stack: list[layers.Layer] = [layers.Vectors(unknown, unknown)]
    if kind.spiking_input:
        stack = [_input_spikes(architecture)]
    graph_layers: list[layers.Layer] = []
    for depth in range(architecture.convolutions):
        filters = draw_filters(architecture, relations, depth, seed)
        messages = 0 if depth else architecture.message_neurons
        if architecture.drive:
            stack.append(_driven(architecture, filters, wiring))
        elif kind.convolution == "spiking":
            whole = rounded(filters, wiring)
            grid = _input_spikes(architecture).grid
            stack.append(layers.SpikingConvolution(whole, messages, grid, LOIHI.quantum))
        else:
            hidden = depth < architecture.convolutions - 1
            dense = architecture.filters == "dense"
            frozen = kind.convolution == "frozen"
            graph_layers.append(layers.Convolution(filters, messages, hidden, dense, frozen))
    if kind.spiking_input:
        stack.append(spike_times(architecture, architecture.spiking_layers))
    return stack + graph_layers


def _input_spikes(architecture: Architecture) -> layers.InputSpikes:
    # Signed input weights give currents of either sign.
    charging = resting_time(architecture, 1) * (architecture.input_law == "latency")
    grid = layers.TimeGrid(architecture.steps, architecture.tau, charging)
    unknown, times = np.empty(0), input_times(architecture).tolist()
    drives = architecture.dimension * architecture.drive
    return layers.InputSpikes(unknown, unknown, input_unit(architecture), times, grid, drives)


def _driven(
    architecture: Architecture, filters: layers.Filters, wiring: Edges
) -> layers.SpikingConvolution:
    """Make a convolution with drives. A blank entity's equal its message neurons' weights."""
    first = _input_spikes(architecture)
    resting = LOIHI.quantum * round(LARGEST_WEIGHT / LATENCY_RANGE / LOIHI.quantum)
    unit = relay_weight(architecture) / resting
    reach = np.abs(filters.weights[:-1]).max() * _merged_gain(filters, wiring) / MERGE_HEADROOM
    finer = math.floor(math.log2(unit * LARGEST_WEIGHT / max(reach, 1e-9)))
    if finer < 0:
        raise InputError("the filters outweigh the drives. Lower --filter-spread, or --no-drive.")
    scales = np.full(len(filters.weights), LOIHI.quantum * unit, np.float32)
    scales[:-1] /= 2 ** min(finer, FINEST_NEIGHBOURS)
    levels = layers.Filters(
        filters.shifts, np.rint(filters.weights / scales[:, None, None]), scales
    )
    messages, grid = architecture.message_neurons, replace(first.grid, charging=ramp(architecture))
    return layers.SpikingConvolution(levels, messages, grid, LOIHI.quantum, first.pace_step)


def ramp(architecture: Architecture) -> float:
    """Tell how long a convolution's neuron at rest charges. With drives, it fires in mid-step."""
    if not architecture.drive:
        return resting_time(architecture, 1)
    whole = round(DRIVEN_REST * architecture.steps) - _input_spikes(architecture).pace_step - 1
    return (max(whole, 1) + 0.5) / architecture.steps


def spike_times(architecture: Architecture, layer: int) -> layers.SpikeTimes:
    """Make the readout of a spiking layer. Each layer waits half a step on average for the next."""
    steps, scale = architecture.steps, architecture.time_scale
    if architecture.drive and layer > 1:
        delay = _input_spikes(architecture).pace_step + 0.5
        return layers.SpikeTimes(steps, ramp(architecture), delay, scale, neutral=True)
    return layers.SpikeTimes(steps, resting_time(architecture, layer), layer / 2, scale)


def input_times(architecture: Architecture) -> np.ndarray:
    return np.linspace(0, architecture.input_span, architecture.inputs)


def resting_time(architecture: Architecture, layer: int) -> float:
    """Tell when a blank entity's neurons fire in this layer. The layers share the window."""
    if architecture.drive:
        return architecture.message_time if layer == 1 else DRIVEN_REST
    return layer / (architecture.spiking_layers + SPARE_DELAYS)


def resting_weight(architecture: Architecture) -> float:
    """Find the weight, equal on all inputs, with which a first-layer neuron fires at rest."""
    elapsed = np.maximum(resting_time(architecture, 1) - input_times(architecture), 0)
    return float(1 / (1 - np.exp(-elapsed / architecture.tau)).sum())


def relay_weight(architecture: Architecture) -> float:
    """Find the total weight with which a convolution fires one resting delay after its inputs."""
    return 1 / (1 - math.exp(-ramp(architecture) / architecture.tau))


def input_unit(architecture: Architecture) -> float:
    """Give the thresholds that one integer unit of a first-layer weight stands for."""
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
    """Draw pairs of opposite weights, beside a one-to-one self-loop.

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


def rounded(filters: layers.Filters, wiring: Edges) -> layers.Filters:
    """Round to the chip's range, the self-loop with an exponent of its own."""
    groups = filters.weights[:-1], filters.weights[-1:]
    peaks = [float(np.abs(group).max()) for group in groups]
    reach = peaks[0] * _merged_gain(filters, wiring)
    unit = max(reach / MERGE_HEADROOM, peaks[1] / 2 ** LOIHI.exponent[1], 1e-9) / LARGEST_WEIGHT
    excess = peaks[1] / unit / LARGEST_WEIGHT
    if 1 < excess <= 2:
        # Half a bit buys one exponent for all, which NetX needs.
        unit, excess = unit * excess, 1
    exponent = math.ceil(math.log2(max(excess, 1)))
    scales = np.empty(len(filters.weights), np.float32)
    scales[:-1] = LOIHI.quantum * unit
    scales[-1] = LOIHI.quantum * unit * 2**exponent
    levels = np.rint(filters.weights * (filters.scales / scales)[:, None, None])
    return layers.Filters(filters.shifts, levels, scales)


def _merged_gain(filters: layers.Filters, wiring: Edges) -> float:
    """Find the most that parallel edges from a neighbour add up to, and at least 1."""
    return float(parallel_gain(wiring[wiring.filter < len(filters.weights) - 1]).max(initial=1))
