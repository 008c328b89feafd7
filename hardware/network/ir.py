"""An integer network, stored as filters and edge lists: what every engine runs.

An input or a population has `width` neurons for each of its nodes, and neuron i of node n has the
index n * width + i. Projections join any two, in loops too. What is sent in one step arrives in the
next. A network holds no stimulus.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from kgc.hardware.host.records import require, within
from kgc.hardware.network.edges import Edges
from kgc.hardware.network.formats import Exponent, Quantum
from kgc.hardware.network.neurons import Graded, Lif, Product

SILENT = -1
# A graded spike has 24 bits: its least value, and the first that is too large.
GRADED_VALUES = -(2**23), 2**23
# What each input sends, as steps x nodes x width: 0 or 1, or graded values. Later steps are silent.
type Stimulus = dict[str, np.ndarray]
# Each output's first-spike steps (nodes x width), or the sums of its graded spikes.
type Outputs = dict[str, np.ndarray]


@dataclass(frozen=True)
class Input:
    name: str
    nodes: int
    width: int
    spiking: bool = True

    @property
    def size(self) -> int:
        return self.nodes * self.width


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
    def size(self) -> int:
        return self.used.size

    @property
    def spiking(self) -> bool:
        return self.neuron.spiking

    @property
    def blank(self) -> np.generic:
        """The output of a neuron that never sends."""
        return np.int16(SILENT) if self.spiking else np.int32(0)

    @property
    def inhibited(self) -> bool:
        return self.neuron.scaled_inhibition != 0

    @property
    def cores(self) -> np.ndarray:
        """Each neuron's core, by index. Before placement, all share core 0."""
        return np.zeros(self.size, np.int32) if self.core is None else self.core.ravel()

    def in_core_order(self) -> np.ndarray:
        """List the used neurons, core after core."""
        neurons = np.flatnonzero(self.used)
        return neurons[np.argsort(self.cores[neurons], kind="stable")]


@dataclass(frozen=True, eq=False)
class Projection:
    """Synapses from `sender` to `receiver`, along `edges` between their nodes.

    For an edge with filter f, and each diagonal k, neuron i hears neuron
    offset + (i + shifts[f, k]) % span of the edge's source, with the weight
    rint(levels[f, k, i] * gain) * quantum. Each step's sum is scaled by 2^exponent.
    A `gate` feeds a Product's second input.
    """

    name: str
    sender: str
    receiver: str
    edges: Edges
    shifts: np.ndarray
    levels: np.ndarray
    offset: int
    span: int
    quantum: Quantum = 1
    exponent: Exponent = 0
    gate: bool = False

    @classmethod
    def of_matrices(
        cls, name: str, sender: str, receiver: str, edges: Edges, matrices: Any, offset: int = 0
    ) -> Projection:
        """Make a projection from each filter's weights, as filters x heard x hearing neurons."""
        filters, span, width = np.shape(matrices)
        heard = (np.arange(span)[:, None] + np.arange(width)) % span
        levels = np.take_along_axis(np.asarray(matrices, np.int16), heard[None], axis=1)
        shifts = np.tile(np.arange(span), (filters, 1))
        return cls(name, sender, receiver, edges, shifts, levels, offset, span)

    @cached_property
    def arguments(self) -> tuple:
        """The form in which kernels take a projection."""
        shifts = np.ascontiguousarray(self.shifts, np.int64)
        levels = np.ascontiguousarray(self.levels, np.int16)
        numbers = self.offset, self.span, self.quantum, self.exponent
        return *self.edges.arrays(), shifts, levels, *map(int, numbers)

    def of_nodes(self, nodes: np.ndarray) -> Projection:
        """Cut the projection into a population made of these nodes, repeats allowed."""
        return replace(self, edges=self.edges.into(nodes))

    def with_sources(self, source: np.ndarray) -> Projection:
        return replace(self, edges=replace(self.edges, source=source))

    def with_own_filters(self) -> Projection:
        """Give each edge a copy of its filter, and drop the filters that no edge has."""
        own = self.edges.filter
        edges = replace(self.edges, filter=np.arange(len(own)))
        return replace(self, edges=edges, shifts=self.shifts[own], levels=self.levels[own])

    def fits(self, sender: Input | Population, receiver: Population) -> bool:
        edges = self.edges
        return (
            edges.nodes == receiver.nodes
            and self.levels.shape == (*self.shifts.shape, receiver.width)
            and 0 <= self.offset < self.offset + self.span <= sender.width
            and within(edges.source, 0, sender.nodes)
            and within(edges.filter, 0, len(self.levels))
            and within(self.shifts, 0, self.span)
            and bool(((edges.gain >= 0) & (edges.gain <= 1)).all())
            and (receiver.neuron.gated or not self.gate)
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
        """Gather parts that have the five columns: numbers, or arrays that broadcast together.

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
        spikes = self.spikes[self.spikes[:, 0] == run]
        stimulus = {}
        for number, each in enumerate(network.inputs):
            _, step, _, neuron, value = spikes[spikes[:, 2] == number].T
            raster = np.zeros((step.max(initial=0) + 1, each.size), np.int32)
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

    def projection(self, name: str) -> Projection:
        return next(each for each in self.projections if each.name == name)

    def into(self, population: Population) -> list[Projection]:
        return [each for each in self.projections if each.receiver == population.name]

    def out_of(self, group: Input | Population) -> list[Projection]:
        return [each for each in self.projections if each.sender == group.name]

    def feedback(self) -> list[Projection]:
        """List the projections whose sender does not come before their receiver."""
        place = list(self.groups).index
        return [p for p in self.projections if place(p.sender) >= place(p.receiver)]

    def entity_edges(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the edges of each projection between populations, as entities: hearing, heard."""
        for p in self.projections:
            if isinstance(sender := self.groups[p.sender], Population):
                receiver = self.population(p.receiver)
                yield receiver.entity[p.edges.target], sender.entity[p.edges.source]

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
        """Make a network of the same types and next to no work. Running it loads the kernels."""
        inputs = [replace(each, nodes=1) for each in self.inputs]
        populations = [replace(each, used=each.used[:1], core=None) for each in self.populations]
        edge = Edges.one_each(np.zeros(1, np.int64))
        projections = [replace(each, edges=edge) for each in self.projections]
        return replace(self, inputs=inputs, populations=populations, projections=projections)

    def check(self) -> None:
        require(1 <= self.steps < 2**15 - 1, "a network runs for 1 to 32,766 steps")
        require(len(self.groups) == len(self.inputs) + len(self.populations), "names repeat")
        require({*self.outputs} <= {p.name for p in self.populations}, "an output is no population")
        require(within(self.core_chips, 0, len(self.core_chips)), "a core is on no chip")
        for each in self.populations:
            require(each.used.dtype == bool and self.into(each), f"{each.name} hears nothing")
            usable = 0 <= each.neuron.shift < 32 and each.neuron.threshold >= 0
            require(usable, f"{each.name} is unusable")
            placed = not (each.used.ravel() & (each.cores < 0)).any()
            require(placed and within(each.cores, -1, len(self.core_chips)), "a core is unknown")
        for p in self.projections:
            p.edges.check()
            fits = p.fits(self.groups[p.sender], self.population(p.receiver))
            require(fits, f"{p.name!r} does not fit between {p.sender} and {p.receiver}")

    def check_stimulus(self, stimulus: Stimulus) -> None:
        for each in self.inputs:
            sent = stimulus[each.name]
            low, end = (0, 2) if each.spiking else GRADED_VALUES
            shaped = sent.shape[1:] == (each.nodes, each.width) and len(sent) > 0
            require(shaped and within(sent, low, end), f"the stimulus does not fit {each.name}")

    def check_stimuli(self, stimuli: Stimuli) -> None:
        spikes = stimuli.spikes
        ends = stimuli.runs, self.steps, len(self.inputs), 2**31
        sizes = np.array([each.size for each in self.inputs])
        require(
            spikes.dtype == np.int64
            and spikes.shape[1:] == (5,)
            and ((spikes[:, :4] >= 0) & (spikes[:, :4] < ends)).all()
            and (spikes[:, 3] < sizes[spikes[:, 2]]).all()
            and within(spikes[:, 4], *GRADED_VALUES)
            and spikes[:, 4].all()
            and (np.diff(stimuli.order(spikes)) > 0).all(),
            "the stimuli do not fit",
        )


def first_steps(raster: np.ndarray) -> np.ndarray:
    """Find the step in which each neuron of a stimulus first sends, or SILENT."""
    return np.where(raster.any(axis=0), (raster != 0).argmax(axis=0), SILENT)
