"""An integer network, stored as filters and edge lists: what every engine runs.

Layers form a chain. A layer has one population of `width` neurons per node, and neuron i of node n
has the index n * width + i. What is sent in one step arrives in the next.
"""

from dataclasses import dataclass, replace

import numpy as np

from kgc.hardware.errors import ChipError
from kgc.hardware.fixed_point import GAIN_UNITY

SILENT = -1


@dataclass(frozen=True, eq=False)
class Projection:
    """Synapses from the layer before. Node n owns the edges starts[n]:starts[n + 1].

    For edge e with filter f, and each diagonal k, neuron i hears neuron
    offset + (i + shifts[f, k]) % span of node source[e], with the weight
    rint(levels[f, k, i] * gain[e] / 4096) * quantum. Each step's sum is scaled by 2^exponent.
    """

    name: str
    starts: np.ndarray
    source: np.ndarray
    filter: np.ndarray
    gain: np.ndarray
    shifts: np.ndarray
    levels: np.ndarray
    offset: int
    span: int
    quantum: int = 1
    exponent: int = 0

    @property
    def target(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))

    @property
    def arguments(self) -> tuple:
        """The form in which kernels take a projection."""
        edges = (
            np.ascontiguousarray(a, np.int64)
            for a in (self.starts, self.source, self.filter, self.gain, self.shifts)
        )
        levels = np.ascontiguousarray(self.levels, np.int16)
        return (
            *edges,
            levels,
            int(self.offset),
            int(self.span),
            int(self.quantum),
            int(self.exponent),
        )

    def of_nodes(self, nodes: np.ndarray) -> "Projection":
        """The projection into a layer made of these nodes, repeats allowed."""
        counts = np.diff(self.starts)[nodes]
        starts = np.concatenate([[0], np.cumsum(counts)])
        edges = np.arange(starts[-1]) + np.repeat(self.starts[nodes] - starts[:-1], counts)
        return replace(
            self,
            starts=starts,
            source=self.source[edges],
            filter=self.filter[edges],
            gain=self.gain[edges],
        )


@dataclass(frozen=True, eq=False)
class Layer:
    """Node n belongs to entity[n]; nodes past the graph's entities are copies of hubs.

    `kind` is "spiking" (Lava's LIF with dv = 0 and du = `decay`), "graded" (passes on its input)
    or "rectified" (passes it on if positive). A spike inhibits its own neuron with
    -inhibition * 2^inhibition_exponent. Only the neurons marked `used` exist, each on its `core`.
    """

    kind: str
    entity: np.ndarray
    used: np.ndarray
    projections: list[Projection]
    threshold: int = 0
    decay: int = 0
    inhibition: int = 0
    inhibition_exponent: int = 0
    core: np.ndarray | None = None

    @property
    def nodes(self) -> int:
        return self.used.shape[0]

    @property
    def width(self) -> int:
        return self.used.shape[1]

    @property
    def spiking(self) -> bool:
        return self.kind == "spiking"

    @property
    def cores(self) -> np.ndarray:
        """Each neuron's core, by index. Before placement, all share core 0."""
        return np.zeros(self.used.size, np.int32) if self.core is None else self.core.ravel()


@dataclass(frozen=True, eq=False)
class Network:
    """The host sends `stimulus`, and the network runs for `steps` steps.

    For spiking layers the stimulus is one row: the step of each input neuron's only spike. For
    graded layers it is each entity's integer vector, sent in step 0. The three switches say how
    synapses are laid out, which changes costs but no result. Core c lies on chip chip_of_core[c].
    """

    steps: int
    stimulus: np.ndarray
    layers: list[Layer]
    drop_zeros: bool = False
    merge_parallel: bool = False
    share_axons: bool = False
    chip_of_core: np.ndarray | None = None

    @property
    def spiking(self) -> bool:
        return self.layers[0].spiking

    @property
    def neurons(self) -> int:
        return sum(int(layer.used.sum()) for layer in self.layers)

    @property
    def core_chips(self) -> np.ndarray:
        return np.zeros(1, np.int32) if self.chip_of_core is None else self.chip_of_core

    def source_shape(self, depth: int) -> tuple[int, ...]:
        return (self.layers[depth - 1].used if depth else self.stimulus).shape

    def with_layer(self, depth: int, **changes: object) -> "Network":
        layers = list(self.layers)
        layers[depth] = replace(layers[depth], **changes)  # type: ignore[arg-type]
        return replace(self, layers=layers)

    def miniature(self) -> "Network":
        """A network of the same types with next to nothing to do: running it loads the kernels."""
        layers = []
        for layer in self.layers:
            cut = [projection.of_nodes(np.zeros(1, np.int64)) for projection in layer.projections]
            projections = [replace(p, source=np.zeros_like(p.source)) for p in cut]
            layers.append(
                replace(
                    layer,
                    entity=np.zeros(1, int),
                    used=layer.used[:1],
                    core=None,
                    projections=projections,
                )
            )
        return replace(self, layers=layers)

    def check_shapes(self) -> None:
        """The kernels do not check bounds, so every index is checked here."""
        if not (1 <= self.steps < 2**15 - 1 and self.layers and self.stimulus.ndim == 2):
            raise ChipError("the network needs a stimulus, a layer, and 1 to 32,766 steps.")
        if self.spiking and not _within(self.stimulus, SILENT, 2**15):
            raise ChipError("an input spike must be a step number, or -1 for none.")
        cores = 0 if self.chip_of_core is None else len(self.chip_of_core)
        if not _within(self.core_chips, 0, len(self.core_chips)):
            raise ChipError("the network is placed on chips that do not exist.")
        for depth, layer in enumerate(self.layers):
            if layer.core is not None and not (
                layer.core.shape == layer.used.shape and _within(layer.core[layer.used], 0, cores)
            ):
                raise ChipError(f"layer {depth + 1} is placed on cores that do not exist.")
            entities = self.layers[-1].nodes
            if layer.entity.shape != (layer.nodes,) or not _within(layer.entity, 0, entities):
                raise ChipError(f"layer {depth + 1} belongs to entities that do not exist.")
            for projection in layer.projections:
                if not _fits(projection, layer, *self.source_shape(depth)):
                    raise ChipError(
                        f"projection {projection.name!r} does not fit between layers {depth} and "
                        f"{depth + 1}."
                    )


def _fits(projection: Projection, layer: Layer, source_nodes: int, source_width: int) -> bool:
    p = projection
    return (
        len(p.starts) == layer.nodes + 1
        and p.starts[0] == 0
        and bool((np.diff(p.starts) >= 0).all())
        and p.starts[-1] == len(p.source) == len(p.filter) == len(p.gain)
        and p.levels.shape == (*p.shifts.shape, layer.width)
        and 0 <= p.offset < p.offset + p.span <= source_width
        and _within(p.source, 0, source_nodes)
        and _within(p.filter, 0, len(p.levels))
        and _within(p.shifts, 0, p.span)
        and _within(p.gain, 0, GAIN_UNITY + 1)
        # A negative exponent rounds each step's sum, which only graded layers model.
        and (p.exponent >= 0 or not layer.spiking)
    )


def _within(values: np.ndarray, low: int, end: int) -> bool:
    return values.size == 0 or bool(
        values.dtype.kind in "iu" and low <= values.min() <= values.max() < end
    )
