"""Loihi's number formats, as lava-nc 0.10.0's fixed-point models define them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from kgc.hardware.host.jit import kernel
from kgc.hardware.host.records import Span, require

DECAY_BITS = 12
DECAY_UNITY = 1 << DECAY_BITS
# Inputs and thresholds are shifted left by this much before they meet the state.
STATE_SHIFT = 6
# The current wraps here, and the potential saturates just below.
STATE_LIMIT = 1 << 23
type Range = tuple[int, int]
# What kgc's engines can compute with, whatever a chip's own limits are.
type Quantum = Annotated[int, Span(1, 128)]
type Threshold = Annotated[int, Span(0, 2**24)]
type Exponent = Annotated[int, Span(-23, 23)]


@dataclass(frozen=True)
class Formats:
    """What each field of a chip can hold. Training rounds to these, and the compiler checks them.

    A matrix of one sign holds any whole weight, and one of mixed signs multiples of `quantum`.
    """

    single_sign_weight: Range = (-255, 255)
    mixed_sign_weight: Range = (-256, 254)
    quantum: Quantum = 2
    exponent: Range = (-7, 7)
    threshold: Range = (0, (1 << 17) - 1)
    decay: Range = (0, DECAY_UNITY - 1)
    input: Range = (-(1 << 15), (1 << 15) - 1)
    state: Range = (1 - STATE_LIMIT, STATE_LIMIT - 1)

    def check(self) -> None:
        ranges = [value for value in vars(self).values() if isinstance(value, tuple)]
        ordered = all(len(x) == 2 and -(2**31) <= x[0] <= x[1] < 2**31 for x in ranges)
        require(ordered, "a format is its least and its most value, within 32 bits")
        require(self.quantum <= self.mixed_sign_weight[1], "no weight holds the quantum")
        require(self.state[1] > 0, "a neuron's state has no range")


LOIHI = Formats()

# Numba widens every operation to 64 bits unless each result is cast back.
i32: Callable[[Any], int] = np.int32  # type: ignore[assignment]


@kernel(inline="always")
def synapse_weight(level: int, gain: float, quantum: int) -> int:
    """Scale a filter's entry by an edge's gain, and round it."""
    return i32(i32(np.rint(np.float32(level) * np.float32(gain))) * i32(quantum))
