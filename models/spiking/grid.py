"""The chip's time grid and weight range, as training sees them.

A spike sent in step s arrives at the start of step s + 1. A neuron's spike is sent in the step
during which its potential crosses the threshold, which is 1.
"""

import math
from dataclasses import dataclass

import numpy as np

from kgc.models.scoring.arrays import Array
from kgc.models.settings import Settings

# Weights of mixed sign are even numbers up to this, in units of a layer's own.
LARGEST_WEIGHT = 254
QUANTUM = 2
# The least slope that a gradient divides by: a neuron that barely fires would otherwise explode it.
LEAST_SLOPE = 0.1
# The paper draws first-layer weights from N(0.2, 1); this many thresholds cover them.
NORMAL_WEIGHT_LIMIT = 4.0
# A first-layer weight may grow to this multiple of the resting weight.
LATENCY_RANGE = 3.0


@dataclass(frozen=True)
class TimeGrid:
    settings: Settings
    steps: int

    @classmethod
    def of(cls, settings: Settings) -> "TimeGrid":
        return cls(settings, settings.steps)

    @property
    def decay(self) -> int:
        """The 4096ths of its current that a neuron loses in a step."""
        return round(4096 * -math.expm1(-1 / (self.settings.tau * self.steps)))

    @property
    def tau(self) -> float:
        """The synaptic time constant that this decay gives, in steps."""
        return -1 / math.log1p(-self.decay / 4096)

    @property
    def growth(self) -> np.ndarray:
        """z = exp(t / tau) at the start of steps 0 .. steps + 1."""
        return np.exp(np.arange(self.steps + 2) / self.tau).astype(np.float32)

    @property
    def input_steps(self) -> np.ndarray:
        return np.rint(input_times(self.settings) * self.steps).astype(np.int64)

    def embed(self, first_spike: Array, layer: int) -> Array:
        """Vectors from a layer's spike steps, with `steps` for a silent neuron.

        Each layer waits half a step on average for the next step to begin.
        """
        scale = self.settings.time_scale / self.steps
        return (first_spike - (layer / 2 + resting_time(self.settings, layer) * self.steps)) * scale


def input_times(settings: Settings) -> np.ndarray:
    return np.linspace(0, settings.input_span, settings.inputs)


def resting_time(settings: Settings, layer: int) -> float:
    """When a blank entity's neurons fire in this layer; layers share the window."""
    return layer / (settings.spiking_layers + 1.25)


def resting_weight(settings: Settings) -> float:
    """The weight, equal on all inputs, that makes a first-layer neuron fire at its resting time."""
    elapsed = np.maximum(resting_time(settings, 1) - input_times(settings), 0)
    return float(1 / (1 - np.exp(-elapsed / settings.tau)).sum())


def relay_weight(settings: Settings) -> float:
    """The total weight with which a convolution fires one resting delay after its inputs."""
    return 1 / (1 - math.exp(-resting_time(settings, 1) / settings.tau))


def input_unit(settings: Settings) -> float:
    """Thresholds per integer unit of a first-layer weight."""
    if settings.input_law == "normal":
        return NORMAL_WEIGHT_LIMIT / LARGEST_WEIGHT
    return LATENCY_RANGE * resting_weight(settings) / LARGEST_WEIGHT
