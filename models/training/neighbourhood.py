"""The part of the graph that a training step encodes: its nodes, and whom they hear."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from torch import Tensor

from kgc.hardware.host.runs import numbered
from kgc.hardware.network.edges import Edges
from kgc.models.graph.wiring import NeighbourRule, with_loops
from kgc.models.training.strangers import Cast


@dataclass(frozen=True)
class Neighbourhood:
    """The first layer has a row for each of the `strangers`, and then for the `entities`.

    Each convolution has a wiring, and gives the leading rows of the layer before. If there are
    message neurons, those of `heard` feed the first one. Both lists begin with the scored entities.
    """

    strangers: int
    entities: np.ndarray
    heard: np.ndarray
    wirings: list[Edges]


@dataclass(frozen=True)
class Encoding:
    """A neighbourhood's `vectors`, and its spiking layers' steps; the `strangers` come first.

    `latent` and `first` are the first layer's, of entities alone: for their own neurons, and then
    for any message neurons.
    """

    strangers: int
    vectors: Tensor
    spikes: list[Tensor]
    latent: list[Tensor]
    first: list[Tensor]


@dataclass(frozen=True)
class Surveyor:
    """Finds neighbourhoods along a graph's `edges`, which have no self-loops yet."""

    edges: Edges
    relations: int
    rule: NeighbourRule
    convolutions: int
    messages: bool

    def around(self, scored: np.ndarray, cast: Cast | None = None) -> Neighbourhood:
        if cast or len(scored) < self.edges.nodes:
            return self._survey(scored, cast)
        return self._whole

    @cached_property
    def _whole(self) -> Neighbourhood:
        """A sample of all the entities has them in order."""
        return self._survey(np.arange(self.edges.nodes), None)

    def _survey(self, scored: np.ndarray, cast: Cast | None) -> Neighbourhood:
        strangers = cast.strangers if cast else 0
        entities, heard = scored, scored
        wirings: list[Edges] = []
        for depth in reversed(range(self.convolutions)):
            edges = self.edges.into(entities)
            if cast:
                edges = Edges.joined([cast.edges, edges])
            heard, (_, source) = numbered(entities, edges.source)
            if depth or not self.messages:
                entities = heard
                source += strangers
            wirings.insert(0, with_loops(replace(edges, source=source), self.relations, self.rule))
        return Neighbourhood(strangers, entities, heard, wirings)
