"""An integer network, stored as filters and edge lists: what every engine runs.

An input or a population has `width` neurons for each of its nodes, and neuron i of node n has the
index n * width + i. Projections join any two, in loops too. What is sent in one step arrives in the
next. A network holds no stimulus.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any, ClassVar

import numpy as np

from kgc.hardware.fixed_point import DECAY_UNITY, Exponent, Quantum, Threshold
from kgc.stored import Span, require, within

SILENT = -1
# What each input sends, as steps x nodes x width: 0 or 1, or graded values. Later steps are silent.
type Stimulus = dict[str, np.ndarray]
# Each output's first-spike steps (nodes x width), or the sums of its graded spikes.
type Outputs = dict[str, np.ndarray]


@dataclass(frozen=True)
class Lif:
    """Lava's LIF with dv = 0 and du = `decay`.

    A spike comes back to its own neuron with the weight -inhibition * 2^inhibition_exponent.
    """

    kind: ClassVar[str] = "lif"
    threshold: Threshold
    decay: Annotated[int, Span(0, DECAY_UNITY - 1)]
    inhibition: Annotated[int, Span(0, 2**15)] = 0
    inhibition_exponent: Annotated[int, Span(0, 15)] = 0

    @property
    def scaled_inhibition(self) -> int:
        return int(self.inhibition) << self.inhibition_exponent


@dataclass(frozen=True)
class Graded:
    """Passes on an input whose size is above `threshold`; if `rectified`, only a positive one."""

    kind: ClassVar[str] = "graded"
    rectified: bool = False
    threshold: Threshold = 0


@dataclass(frozen=True)
class Product:
    """Lava's ProdNeuron: passes on (input * gate) >> `shift`, if its size is above `threshold`."""

    kind: ClassVar[str] = "graded"
    threshold: Threshold = 0
    shift: int = 0


@dataclass(frozen=True)
class Input:
    name: str
    nodes: int
    width: int
    spiking: bool = True


@dataclass(frozen=True, eq=False)
class Population:
    """Node n belongs to entity[n]. Only the neurons marked `used` exist, each on its `core`."""

    name: str
    neuron: Lif | Graded | Product
    entity: np.ndarray
    used: np.ndarray
    core: np.ndarray | None = None

    @property
    def nodes(self) -> int:
        return self.used.shape[0]

    @property
    def width(self) -> int:
        return self.used.shape[1]

    @property
    def spiking(self) -> bool:
        return isinstance(self.neuron, Lif)

    @property
    def blank(self) -> np.generic:
        """The output of a neuron that never sends."""
        return np.int16(SILENT) if self.spiking else np.int32(0)

    @property
    def inhibited(self) -> bool:
        return isinstance(self.neuron, Lif) and self.neuron.inhibition != 0

    @property
    def cores(self) -> np.ndarray:
        """Each neuron's core, by index. Before placement, all share core 0."""
        return np.zeros(self.used.size, np.int32) if self.core is None else self.core.ravel()


@dataclass(frozen=True, eq=False)
class Projection:
    """Synapses from `sender` to `receiver`, whose node n owns the edges starts[n]:starts[n + 1].

    For edge e with filter f, and each diagonal k, neuron i hears neuron
    offset + (i + shifts[f, k]) % span of node source[e], with the weight
    rint(levels[f, k, i] * gain[e]) * quantum. Each step's sum is scaled by 2^exponent.
    A `gate` feeds a Product's second input.
    """

    name: str
    sender: str
    receiver: str
    starts: np.ndarray
    source: np.ndarray
    filter: np.ndarray
    gain: np.ndarray
    shifts: np.ndarray
    levels: np.ndarray
    offset: int
    span: int
    quantum: Quantum = 1
    exponent: Exponent = 0
    gate: bool = False

    @property
    def target(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))

    @property
    def one_edge_each(self) -> bool:
        return bool((np.diff(self.starts) == 1).all())

    @property
    def alike(self) -> bool:
        """Whether every node has the same one edge."""
        parts = self.source, self.filter, self.gain
        return self.one_edge_each and all((part == part[0]).all() for part in parts)

    @property
    def edges(self) -> tuple:
        arrays = self.starts, self.source, self.filter, self.gain
        types = np.int64, np.int64, np.int64, np.float32
        return tuple(map(np.ascontiguousarray, arrays, types, strict=True))

    @cached_property
    def arguments(self) -> tuple:
        """The form in which kernels take a projection."""
        shifts = np.ascontiguousarray(self.shifts, np.int64)
        levels = np.ascontiguousarray(self.levels, np.int16)
        numbers = self.offset, self.span, self.quantum, self.exponent
        return *self.edges, shifts, levels, *map(int, numbers)

    def of_nodes(self, nodes: np.ndarray) -> Projection:
        """The projection into a population made of these nodes, repeats allowed."""
        counts = np.diff(self.starts)[nodes]
        starts = np.concatenate([[0], np.cumsum(counts)])
        edges = np.arange(starts[-1]) + np.repeat(self.starts[nodes] - starts[:-1], counts)
        source, filters, gain = self.source[edges], self.filter[edges], self.gain[edges]
        return replace(self, starts=starts, source=source, filter=filters, gain=gain)

    def fits(self, sender: Input | Population, receiver: Population) -> bool:
        gated = isinstance(receiver.neuron, Product)
        return (
            len(self.starts) == receiver.nodes + 1
            and self.starts[0] == 0
            and within(np.diff(self.starts), 0, 2**31)
            and self.starts[-1] == len(self.source) == len(self.filter) == len(self.gain)
            and self.levels.shape == (*self.shifts.shape, receiver.width)
            and 0 <= self.offset < self.offset + self.span <= sender.width
            and within(self.source, 0, sender.nodes)
            and within(self.filter, 0, len(self.levels))
            and within(self.shifts, 0, self.span)
            and bool(((self.gain >= 0) & (self.gain <= 1)).all())
            and (gated or not self.gate)
        )


@dataclass(frozen=True)
class Stimuli:
    """Many runs, in each of which the inputs send little.

    `spikes` has sorted rows of (run, step, the input's number, neuron, value), no value being zero.
    """

    runs: int
    spikes: np.ndarray

    @classmethod
    def of(cls, runs: int, parts: list[tuple[Any, ...]]) -> Stimuli:
        """Each part has the five columns: whole numbers, or arrays that broadcast together.

        Spikes of one neuron in one step are added up.
        """
        blocks = [np.empty((*np.broadcast(*part).shape, 5), np.int64) for part in parts]
        for block, part in zip(blocks, parts, strict=True):
            for column, values in enumerate(part):
                block[..., column] = values
        spikes = np.concatenate([block.reshape(-1, 5) for block in blocks])
        spikes = spikes[spikes[:, 4] != 0]
        _, first, place = np.unique(cls.order(spikes), return_index=True, return_inverse=True)
        summed = spikes[first]
        summed[:, 4] = np.bincount(place, spikes[:, 4])
        return cls(runs, summed[summed[:, 4] != 0])

    @staticmethod
    def order(spikes: np.ndarray) -> np.ndarray:
        sizes = spikes[:, :4].max(axis=0, initial=0) + 1
        return np.asarray(np.ravel_multi_index(tuple(spikes.T[:4]), sizes))

    def dense(self, run: int, network: Network) -> Stimulus:
        spikes, stimulus = self.spikes[self.spikes[:, 0] == run], {}
        for number, each in enumerate(network.inputs):
            _, step, _, neuron, value = spikes[spikes[:, 2] == number].T
            raster = np.zeros((step.max(initial=0) + 1, each.nodes * each.width), np.int32)
            raster[step, neuron] = value
            stimulus[each.name] = raster.reshape(-1, each.nodes, each.width)
        return stimulus


@dataclass(frozen=True)
class Storage:
    """How a chip keeps the synapses. This changes costs, and no result."""

    merge_edges: bool = False
    drop_zeros: bool = False
    share_axons: bool = False


@dataclass(frozen=True, eq=False)
class Network:
    """A run lasts `steps` steps, and gives the populations named in `outputs`.

    Core c lies on chip chip_of_core[c]. A `reader` is the last population, through which the host
    reads the one before it.
    """

    steps: int
    inputs: list[Input]
    populations: list[Population]
    projections: list[Projection]
    outputs: list[str]
    storage: Storage = Storage()
    chip_of_core: np.ndarray | None = None
    reader: str = ""

    @cached_property
    def groups(self) -> dict[str, Input | Population]:
        groups: list[Input | Population] = [*self.inputs, *self.populations]
        return {group.name: group for group in groups}

    def population(self, name: str) -> Population:
        return next(each for each in self.populations if each.name == name)

    def into(self, population: Population) -> list[Projection]:
        return [each for each in self.projections if each.receiver == population.name]

    def from_populations(self) -> list[Projection]:
        return [p for p in self.projections if isinstance(self.groups[p.sender], Population)]

    @property
    def spiking(self) -> bool:
        return all(group.spiking for group in self.groups.values())

    @property
    def neurons(self) -> int:
        return sum(int(population.used.sum()) for population in self.populations)

    @property
    def core_chips(self) -> np.ndarray:
        return np.zeros(1, np.int32) if self.chip_of_core is None else self.chip_of_core

    def changed(self, population: Population, **changes: Any) -> Network:
        new = replace(population, **changes)
        populations = [new if each.name == new.name else each for each in self.populations]
        return replace(self, populations=populations)

    def showing_all(self) -> Network:
        return replace(self, outputs=[p.name for p in self.populations if p.name != self.reader])

    def miniature(self) -> Network:
        """A network of the same types with next to nothing to do: running it loads the kernels."""
        cut = [projection.of_nodes(np.zeros(1, np.int64)) for projection in self.projections]
        inputs = [replace(each, nodes=1) for each in self.inputs]
        populations = [replace(each, used=each.used[:1], core=None) for each in self.populations]
        projections = [replace(each, source=np.zeros_like(each.source)) for each in cut]
        return replace(self, inputs=inputs, populations=populations, projections=projections)

    def check(self) -> None:
        require(1 <= self.steps < 2**15 - 1, "a network runs for 1 to 32,766 steps")
        require(len(self.groups) == len(self.inputs) + len(self.populations), "names repeat")
        require({*self.outputs} <= {p.name for p in self.populations}, "an output is no population")
        require(within(self.core_chips, 0, len(self.core_chips)), "a core is on no chip")
        for each in self.populations:
            require(each.used.dtype == bool and self.into(each), f"{each.name} hears nothing")
            shift = each.neuron.shift if isinstance(each.neuron, Product) else 0
            require(0 <= shift < 32 and each.neuron.threshold >= 0, f"{each.name} is unusable")
            placed = not (each.used.ravel() & (each.cores < 0)).any()
            require(placed and within(each.cores, -1, len(self.core_chips)), "a core is unknown")
        for p in self.projections:
            fits = p.fits(self.groups[p.sender], self.population(p.receiver))
            require(fits, f"{p.name!r} does not fit between {p.sender} and {p.receiver}")

    def check_stimulus(self, stimulus: Stimulus) -> None:
        for each in self.inputs:
            sent, limit = stimulus[each.name], 2 if each.spiking else 2**23
            fits = sent.shape[1:] == (each.nodes, each.width) and len(sent) > 0
            fits = fits and within(sent, 0 if each.spiking else -limit, limit)
            require(fits, f"the stimulus does not fit {each.name}")

    def check_stimuli(self, stimuli: Stimuli) -> None:
        spikes = stimuli.spikes
        ends = stimuli.runs, self.steps, len(self.inputs), 2**31
        fits = spikes.dtype == np.int64 and spikes.shape[1:] == (5,)
        fits = fits and bool(((spikes[:, :4] >= 0) & (spikes[:, :4] < ends)).all())
        sizes = np.array([each.nodes * each.width for each in self.inputs])
        fits = fits and bool((spikes[:, 3] < sizes[spikes[:, 2]]).all())
        fits = fits and within(spikes[:, 4], -(2**23), 2**23) and bool(spikes[:, 4].all())
        require(fits and (np.diff(stimuli.order(spikes)) > 0).all(), "the stimuli do not fit")


def first_steps(raster: np.ndarray) -> np.ndarray:
    """The step in which each neuron of a stimulus first sends, or SILENT."""
    return np.where(raster.any(axis=0), (raster != 0).argmax(axis=0), SILENT)
