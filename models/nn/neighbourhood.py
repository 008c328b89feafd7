"""The part of the graph that a forward pass encodes: its nodes, and whom they hear."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from torch import Tensor

from kgc.hardware.host.runs import numbered
from kgc.hardware.network.edges import Edges
from kgc.models.graph.wiring import NeighbourRule, with_loops


@dataclass(frozen=True)
class StandIns:
    """Extra nodes with blank weights, which hear through `edges`. They come before the entities.

    `askers` has the node that asks for each triple's subject, and for its object.
    """

    edges: Edges
    askers: np.ndarray


@dataclass(frozen=True)
class Neighbourhood:
    """The first layer has a row for each of the `stand_ins`, and then for the `entities`.

    Each convolution has a wiring, and gives the leading rows of the layer before. If there are
    message neurons, those of `heard` feed the first one. Both lists begin with the scored entities.
    """

    stand_ins: int
    entities: np.ndarray
    heard: np.ndarray
    wirings: list[Edges]


@dataclass(frozen=True)
class Encoding:
    """A neighbourhood's `vectors`, and its spiking layers' steps; the `stand_ins` come first.

    `first` has the first layer's outputs, of entities alone: for their own neurons, and then
    for any message neurons.
    """

    stand_ins: int
    vectors: Tensor
    spikes: list[Tensor]
    first: list[Tensor]


@dataclass(frozen=True)
class NeighbourSampler:
    """Finds neighbourhoods along a graph's `edges`, which have no self-loops yet."""

    edges: Edges
    relations: int
    rule: NeighbourRule
    convolutions: int
    messages: bool

    def around(self, scored: np.ndarray, dropped: StandIns | None = None) -> Neighbourhood:
        if dropped or len(scored) < self.edges.nodes:
            return self._sample(scored, dropped)
        return self._whole

    @cached_property
    def _whole(self) -> Neighbourhood:
        """A sample of all the entities has them in order."""
        return self._sample(np.arange(self.edges.nodes), None)

    def _sample(self, scored: np.ndarray, dropped: StandIns | None) -> Neighbourhood:
        stand_ins = dropped.edges.nodes if dropped else 0
        entities, heard = scored, scored
        wirings: list[Edges] = []
        for depth in reversed(range(self.convolutions)):
            edges = self.edges.into(entities)
            if dropped:
                edges = Edges.joined([dropped.edges, edges])
            heard, (_, source) = numbered(entities, edges.source)
            if depth or not self.messages:
                entities = heard
                source += stand_ins
            wirings.insert(0, with_loops(replace(edges, source=source), self.relations, self.rule))
        return Neighbourhood(stand_ins, entities, heard, wirings)
