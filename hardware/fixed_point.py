"""Loihi's number formats and neuron update, as lava-nc 0.10.0's fixed-point models define them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from kgc.jit import kernel

DECAY_BITS = 12
DECAY_UNITY = 1 << DECAY_BITS
# Inputs and thresholds are shifted left by this much before they meet the state.
STATE_SHIFT = 6
# The current wraps here, and the potential saturates just below.
STATE_LIMIT = 1 << 23
# An edge's gain is a whole multiple of 1 / GAIN_UNITY.
GAIN_UNITY = 4096

INPUT_RANGE = (-(1 << 15), (1 << 15) - 1)
STATE_RANGE = (1 - STATE_LIMIT, STATE_LIMIT - 1)
THRESHOLD_RANGE = (0, (1 << 17) - 1)
DECAY_RANGE = (0, DECAY_UNITY - 1)
EXPONENT_RANGE = (-7, 7)
# A matrix of one sign holds any integer up to 255; one of mixed signs only even numbers.
SINGLE_SIGN_RANGE = (-255, 255)
MIXED_SIGN_RANGE = (-256, 254)

# Numba widens every operation to 64 bits unless each result is cast back.
i32: Callable[[Any], int] = np.int32  # type: ignore[assignment]


@kernel(inline="always")
def synapse_weight(level: int, gain: int, quantum: int) -> int:
    """A filter's entry scaled by an edge's gain. Exact: the product fits in 24 bits."""
    return i32(i32(np.rint(np.float32(level) * np.float32(gain / GAIN_UNITY))) * i32(quantum))


@kernel(inline="always")
def next_current(current: int, decay: int, arriving: int) -> int:
    """Decay by (decay + 1) / 4096 towards zero, add the input, and wrap once.

    The 36-bit product is taken in two halves, so that it vectorises in 32-bit lanes.
    """
    size, kept = i32(abs(current)), i32(DECAY_UNITY - 1 - decay)
    low = i32(i32(size & (DECAY_UNITY - 1)) * kept)
    size = i32(i32(i32(size >> DECAY_BITS) * kept) + (low >> DECAY_BITS))
    total = i32((i32(-size) if current < 0 else size) + i32(arriving << STATE_SHIFT))
    above, below = i32(total - 2 * STATE_LIMIT), i32(total + 2 * STATE_LIMIT)
    return above if total > STATE_LIMIT else below if total <= -STATE_LIMIT else total


@kernel(inline="always")
def next_potential(potential: int, current: int) -> int:
    """Integrate without leak, saturating."""
    return min(max(i32(potential + current), i32(1 - STATE_LIMIT)), i32(STATE_LIMIT - 1))
