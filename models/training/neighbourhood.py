"""The part of the graph that a training step encodes: its nodes, and whom they hear."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from torch import Tensor

from kgc.models.graph.runs import numbered
from kgc.models.graph.wiring import EdgeIndex, Edges, Wiring, with_loops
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
    wirings: list[Wiring]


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
    """`loop` is the self-loop's filter, if there is one."""

    index: EdgeIndex
    convolutions: int
    messages: bool
    loop: int | None

    def around(self, scored: np.ndarray, cast: Cast | None = None) -> Neighbourhood:
        if cast or len(scored) < len(self.index.starts) - 1:
            return self._survey(scored, cast)
        return self._whole

    @cached_property
    def _whole(self) -> Neighbourhood:
        """A sample of all the entities has them in order."""
        return self._survey(np.arange(len(self.index.starts) - 1), None)

    def _survey(self, scored: np.ndarray, cast: Cast | None) -> Neighbourhood:
        strangers = cast.strangers if cast else 0
        entities, heard = scored, scored
        wirings: list[Wiring] = []
        for depth in reversed(range(self.convolutions)):
            edges, targets = self.index.of(entities), strangers + len(entities)
            if cast:
                edges = Edges.join([cast.edges, replace(edges, target=edges.target + strangers)])
            heard, (_, source) = numbered(entities, edges.source)
            rows = len(heard)
            if depth or not self.messages:
                entities, source, rows = heard, source + strangers, rows + strangers
            wirings.insert(0, with_loops(replace(edges, source=source), targets, rows, self.loop))
        return Neighbourhood(strangers, entities, heard, wirings)
