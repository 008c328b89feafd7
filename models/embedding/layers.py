"""The kinds of layer that an encoder is a list of. Each holds every value that gives it meaning.

A new kind needs its spec here, its torch module in `nn/stack.py`, and its lowering in
`compile/embedding/layers.py`.
"""

import math
from dataclasses import dataclass, replace
from typing import Annotated, ClassVar

import numpy as np

from kgc.hardware.host.records import Count, Reals, Share, Span, Tagged, Unit, require, within
from kgc.hardware.network.edges import Edges
from kgc.hardware.network.formats import DECAY_UNITY, LOIHI, Quantum
from kgc.models.scoring.arrays import Array, join

type Steps = Annotated[int, Span(1, 1024)]


@dataclass(frozen=True)
class TimeGrid:
    """A window of `steps` steps; `time_constant` is the synapses', as a fraction of it.

    A spike sent in step s arrives at the start of step s + 1. A neuron's spike is sent in the step
    during which its potential crosses the threshold, which is 1. Until then, its current is
    expected to be positive for the fraction `charging` of the window.
    """

    steps: Steps
    time_constant: Unit
    charging: Share = 0.0

    @property
    def decay(self) -> int:
        """How much of its current a neuron loses in a step, in the chip's units."""
        return round(DECAY_UNITY * -math.expm1(-1 / (self.time_constant * self.steps)))

    @property
    def tau(self) -> float:
        """The synaptic time constant that this decay gives, in steps."""
        return -1 / math.log1p(-self.decay / DECAY_UNITY)

    @property
    def growth(self) -> np.ndarray:
        """z = exp(t / tau) at the start of steps 0 .. steps + 1."""
        return np.exp(np.arange(self.steps + 2) / self.tau).astype(np.float32)

    def check(self) -> None:
        require(0 < self.decay < DECAY_UNITY, "the grid is unusable")


@dataclass(frozen=True)
class Filters:
    """Square matrices stored by diagonals, so that sparse and dense ones share all code.

    Through filter f, neuron i hears neuron (i + shifts[f, k]) % width with the weight
    weights[f, k, i] * scales[f]. The last filter is the self-loop's. In a spiking layer, weights
    are whole numbers, and an edge's synapses are rint(weights * gain) * scales.
    """

    shifts: np.ndarray
    weights: Reals
    scales: Annotated[np.ndarray, Span(1e-15, 1e9)]

    def check(self) -> None:
        fits = self.weights.shape[:-1] == self.shifts.shape and len(self.scales) == len(self.shifts)
        require(fits and within(self.shifts, 0, self.weights.shape[2]), "the filters differ")


@dataclass(frozen=True, eq=False)
class FirstLayer(Tagged):
    """`weights` has a row for each entity; `blank` is the row of one that training never saw."""

    spiking: ClassVar[bool]
    weights: Reals
    blank: Reals

    def unsilenced(self) -> np.ndarray:
        """Give the weights as they were trained, before any neuron was silenced."""
        return self.weights

    def width_after(self, width: int) -> int:
        require(self.blank.shape == (1, *self.weights.shape[1:]), "the blank row does not fit")
        return self.weights.shape[-1]


@dataclass(frozen=True, eq=False)
class Vectors(FirstLayer):
    """Each entity's weights are its vector."""

    tag: ClassVar[str] = "table"
    spiking: ClassVar[bool] = False


@dataclass(frozen=True, eq=False)
class InputSpikes(FirstLayer):
    """Each entity's neurons hear the input neurons, which fire at `input_times` of the window.

    `weights` (entities x inputs x width) are whole numbers of `unit` thresholds. The first `drives`
    columns are the next layer's. It hears one more input spike through them: the pace. A drive
    below zero is left out, so that its neuron stays silent.
    """

    tag: ClassVar[str] = "input-spikes"
    spiking: ClassVar[bool] = True
    unit: Unit
    input_times: list[Share]
    grid: TimeGrid
    drives: int = 0

    def unsilenced(self) -> np.ndarray:
        return np.abs(self.weights) if self.drives else self.weights

    @property
    def pace_step(self) -> int:
        """The first step in whose middle a neuron of this layer could fire; exports need that."""
        most = LOIHI.mixed_sign_weight[1] * self.unit
        return math.ceil(0.5 - self.grid.tau * math.log1p(-1 / most))

    @property
    def input_steps(self) -> np.ndarray:
        return np.rint(np.array(self.input_times) * self.grid.steps).astype(np.int64)

    def check(self) -> None:
        timed = within(self.input_steps, 0, self.grid.steps)
        require(not self.drives or self.unit * LOIHI.mixed_sign_weight[1] > 1, "no pace fits")
        require(0 <= self.drives < self.weights.shape[-1], "the drives differ")
        require(timed and self.weights.shape[1:-1] == (len(self.input_times),), "the inputs differ")


@dataclass(frozen=True, eq=False)
class GraphLayer(Tagged):
    """If the layer before ends in `message_neurons`, those alone feed the neighbours."""

    filters: Filters
    message_neurons: Count

    @property
    def width(self) -> int:
        return self.filters.weights.shape[2]

    @property
    def loop(self) -> int:
        """The self-loop's filter."""
        return len(self.filters.shifts) - 1

    def width_after(self, width: int) -> int:
        fits = width == self.width + self.message_neurons
        require(fits and self.width % (self.message_neurons or 1) == 0, "the filters do not fit")
        return self.width

    def bank(self, loop: bool) -> tuple[np.ndarray, np.ndarray]:
        """Give the shifts and weights of the neighbours' filters, or of the `loop`'s."""
        shifts, weights = self.filters.shifts, self.filters.weights
        if not loop:
            return shifts[:-1], weights[:-1]
        diagonals = np.flatnonzero(weights[-1].any(axis=1))
        return shifts[-1:, diagonals], weights[-1:, diagonals]

    def heard(self, loop: bool) -> tuple[int, int]:
        """Give the first of a node's neurons that the `loop` or a neighbour hears, and how many."""
        messages = 0 if loop else self.message_neurons
        return self.width * bool(messages), messages or self.width

    def sources(self, before: Array, wiring: Edges) -> tuple[Array, Edges]:
        """Cut the layer before into rows of this one's width. Message neurons get their own."""
        return self.stacked(before[:, : self.width], before[:, self.width :], wiring)

    def stacked(self, own: Array, messages: Array, wiring: Edges) -> tuple[Array, Edges]:
        """Stack the nodes' `own` rows on their `messages`, and point neighbours' edges at those."""
        if not self.message_neurons:
            return own, wiring
        repeated = join([messages] * (self.width // self.message_neurons), 1)
        source = wiring.source + len(own) * (wiring.filter != self.loop)
        return join([own, repeated], 0), replace(wiring, source=source)


@dataclass(frozen=True, eq=False)
class SpikingConvolution(GraphLayer):
    """Neurons that hear their node's neighbours. A filter's 1 is the chip's weight `quantum`.

    With a `pace_step`, the self-loop is an input spike in that step, heard through the drives.
    """

    tag: ClassVar[str] = "spiking-convolution"
    spiking: ClassVar[bool] = True
    grid: TimeGrid
    quantum: Quantum
    pace_step: int = 0

    def heard(self, loop: bool) -> tuple[int, int]:
        return (0, self.message_neurons) if self.pace_step else super().heard(loop)

    def check(self) -> None:
        paced = 0 < self.pace_step < self.grid.steps and self.message_neurons
        require(paced or not self.pace_step, "the pace is unusable")


@dataclass(frozen=True, eq=False)
class Convolution(GraphLayer):
    """The R-GCN layer on vectors. `dense` filters have every diagonal, in order."""

    tag: ClassVar[str] = "convolution"
    spiking: ClassVar[bool] = False
    rectified: bool
    dense: bool
    frozen: bool


@dataclass(frozen=True)
class SpikeTimes(Tagged):
    """Vectors from first spikes, measured from `delay` steps past the time `centre`.

    The whole window is `scale` long, and a silent neuron counts as firing at its end, or else, if
    silence is `neutral`, at the centre.
    """

    tag: ClassVar[str] = "spike-times"
    spiking: ClassVar[bool] = False
    steps: Steps
    centre: Share
    delay: Annotated[float, Span(0, 1024)]
    scale: Unit
    neutral: bool = False

    def vectors(self, first_spike: Array) -> Array:
        late = (first_spike - (self.delay + self.centre * self.steps)) * (self.scale / self.steps)
        return late * (first_spike < self.steps) if self.neutral else late

    def width_after(self, width: int) -> int:
        return width


type Layer = Vectors | InputSpikes | SpikingConvolution | Convolution | SpikeTimes
