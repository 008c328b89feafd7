"""The kinds of neuron: each one's arithmetic, as lava-nc 0.10.0 defines it, and its ranges.

`hardware/lava/planning.py` has the Lava process of each.
"""

from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal, NamedTuple

import numpy as np

from kgc.hardware.host.jit import kernel
from kgc.hardware.host.records import Span, Tagged
from kgc.hardware.network.formats import (
    DECAY_BITS,
    DECAY_UNITY,
    STATE_LIMIT,
    STATE_SHIFT,
    Formats,
    Range,
    Threshold,
    i32,
)


class Field(NamedTuple):
    """A number that a chip stores for a population, and the `advice` if it is not `allowed`."""

    name: str
    value: int
    allowed: Range
    advice: str = ""


class Neuron(Tagged):
    """A chip has the neurons whose `kind` its description lists.

    A `spiking` neuron sends single bits, and any other sends graded values. A `gated` one has a
    second input, and `shift`s the product of the two. One with `inhibition` has a synapse onto
    itself, which costs as any other.
    """

    kind: ClassVar[str] = "graded"
    gated: ClassVar[bool] = False
    # For the kinds that lack these settings.
    rectified = False
    shift = inhibition = inhibition_exponent = 0

    @property
    def scaled_inhibition(self) -> int:
        return int(self.inhibition) << self.inhibition_exponent

    def fields(self, formats: Formats) -> list[Field]:
        return []


@dataclass(frozen=True)
class Graded(Neuron):
    """Passes on an input whose size is above `threshold`; if `rectified`, only a positive one."""

    tag: ClassVar[str] = "graded"
    spiking: ClassVar[Literal[False]] = False
    rectified: bool = False
    threshold: Threshold = 0

    def respond(self, arriving: np.ndarray, gate: np.ndarray) -> np.ndarray:
        size = arriving if self.rectified else abs(arriving)
        return np.where(size > self.threshold, arriving, 0)


@dataclass(frozen=True)
class Product(Neuron):
    """Passes on (input * gate) >> `shift`, if its size is above `threshold`."""

    tag: ClassVar[str] = "product"
    gated: ClassVar[bool] = True
    spiking: ClassVar[Literal[False]] = False
    threshold: Threshold = 0
    shift: Annotated[int, Span(0, 31)] = 0

    def respond(self, arriving: np.ndarray, gate: np.ndarray) -> np.ndarray:
        product = (arriving * gate) >> self.shift
        return np.where(abs(product) > self.threshold, product, 0)


@dataclass(frozen=True)
class Lif(Neuron):
    """Integrates a current that loses `decay` + 1 parts in 4,096 a step, and fires at `threshold`.

    A spike comes back to its own neuron with the weight -inhibition * 2^inhibition_exponent.
    """

    tag: ClassVar[str] = "lif"
    kind: ClassVar[str] = "lif"
    spiking: ClassVar[Literal[True]] = True
    threshold: Threshold
    decay: Annotated[int, Span(0, DECAY_UNITY - 1)]
    inhibition: Annotated[int, Span(0, 2**15)] = 0
    inhibition_exponent: Annotated[int, Span(0, 15)] = 0

    @property
    def arguments(self) -> tuple[int, int, int]:
        """The form in which kernels take the neuron."""
        return int(self.decay), int(self.threshold), self.scaled_inhibition

    def fields(self, formats: Formats) -> list[Field]:
        return [
            Field("the threshold", self.threshold, formats.threshold, "Use fewer --steps."),
            Field("the decay", self.decay, formats.decay, "Use other --steps."),
            Field("the inhibition", self.inhibition, formats.single_sign_weight),
            Field("a weight exponent", self.inhibition_exponent, (0, formats.exponent[1])),
        ]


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
