"""Relation filters: drawing them, and rounding them to the chip's weights."""

import math
from dataclasses import dataclass

import numpy as np

from kgc.models.graph.wiring import Wiring, self_filter
from kgc.models.scoring.arrays import Array, join
from kgc.models.settings import Settings
from kgc.models.spiking.grid import LARGEST_WEIGHT, QUANTUM, relay_weight

# Parallel edges are rounded one by one and then merged; this leaves room for the rounding.
MERGE_HEADROOM = 0.875


@dataclass(frozen=True)
class Filters:
    """Square matrices stored by diagonals, so that sparse and dense ones share all code.

    Through filter f, neuron i hears neuron (i + shifts[f, k]) % width with the weight
    weights[f, k, i] * scales[f]. Once `rounded`, weights are whole numbers, and an edge's
    synapses are rint(weights * gain) * scales.
    """

    shifts: np.ndarray
    weights: np.ndarray
    scales: np.ndarray


def as_sources(
    layer: Array, wiring: Wiring, settings: Settings, filters: int
) -> tuple[Array, Wiring]:
    """A layer as rows of the filters' width: message neurons repeat in rows of their own."""
    width = settings.dimension
    if layer.shape[1] == width:
        return layer, wiring
    messages = join([layer[:, width:]] * (width // settings.message_width), 1)
    return join([layer[:, :width], messages], 0), wiring.through_messages(filters - 1)


def draw_filters(settings: Settings, relations: int, depth: int) -> Filters:
    rng = np.random.default_rng([settings.seed, depth])
    count, diagonals, width = self_filter(relations) + 1, settings.diagonals, settings.dimension
    heard = settings.message_width if depth == 0 and settings.message_width else width
    shifts = np.tile(np.arange(heard), (count, 1))
    if settings.filters == "sparse":
        shifts[:-1] = rng.permuted(shifts[:-1], axis=1)
    noise = rng.standard_normal((count, diagonals, width))
    if settings.filter_law == "xavier":
        # The paper builds on DGL, which draws all relations as one tensor: torch then counts a
        # whole matrix as the fan-in, and the relations come out far weaker than the self-loop.
        weights = noise * math.sqrt(4 / diagonals / (width + 2 * relations))
        weights[-1] = noise[-1] * math.sqrt(2 / diagonals)
    elif settings.filter_law == "normal":
        weights = settings.filter_mean + settings.filter_spread * noise
    else:
        weights = _balanced_weights(noise, settings)
    scales = np.ones(count, np.float32)
    return Filters(shifts[:, :diagonals].copy(), weights.astype(np.float32), scales)


def _balanced_weights(noise: np.ndarray, settings: Settings) -> np.ndarray:
    """Pairs of opposite weights beside a one-to-one self-loop.

    A neuron's weights then add up to the same whatever its node's edges are, so that only the
    neighbours' spike times move it, never their number.
    """
    diagonals = noise.shape[1]
    weights = np.sign(noise) * settings.filter_spread * math.sqrt(2 / diagonals)
    weights[:, 1::2] = -weights[:, : diagonals - 1 : 2]
    weights[-1] = 0
    if settings.self_loop:
        weights[-1, 0] = 1
    else:
        weights[:-1] += 1 / diagonals
    return weights * (relay_weight(settings) if settings.model == "sr-gcn" else 1)


def rounded(filters: Filters, wiring: Wiring) -> Filters:
    """Round to the chip's range, the self-loop with an exponent of its own."""
    groups = filters.weights[:-1], filters.weights[-1:]
    peaks = [float(np.abs(group).max()) for group in groups]
    reach = peaks[0] * largest_merged_gain(wiring, wiring.filter < len(groups[0]))
    unit = max(reach / MERGE_HEADROOM, peaks[1] / 2**7, 1e-9) / LARGEST_WEIGHT
    excess = peaks[1] / unit / LARGEST_WEIGHT
    if 1 < excess <= 2:
        # Half a bit buys one exponent for all, which NetX needs.
        unit, excess = unit * excess, 1
    exponent = math.ceil(math.log2(max(excess, 1)))
    scales = np.empty(len(filters.weights), np.float32)
    scales[:-1], scales[-1] = QUANTUM * unit, QUANTUM * unit * 2**exponent
    levels = np.rint(filters.weights * (filters.scales / scales)[:, None, None])
    return Filters(filters.shifts, levels, scales)


def largest_merged_gain(wiring: Wiring, edges: np.ndarray) -> float:
    """The most that the chosen edges between one pair of nodes add up to, and at least 1."""
    pairs = (wiring.target * wiring.nodes + wiring.source)[edges]
    merged = np.bincount(np.unique(pairs, return_inverse=True)[1], wiring.gain[edges])
    return float(merged.max(initial=1))
