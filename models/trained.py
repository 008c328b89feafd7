"""A trained model as plain values: what files store and the compiler reads."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from kgc.models.graph.graph import Graph
from kgc.models.graph.wiring import NeighbourRule, Wiring, self_filter, wire_graph
from kgc.models.layers import FirstLayer, GraphLayer, InputSpikes, Layer
from kgc.models.scoring.calibration import SetAside
from kgc.models.scoring.scorer import DecoderWeights
from kgc.results import TrainSummary
from kgc.stored import require


@dataclass(frozen=True, eq=False)
class TrainedModel:
    """`settings` and `summary` tell how the model came about; nothing is computed from them.

    `resume_state` is the optimiser's, kept only if training was interrupted.
    """

    graph: Graph
    rule: NeighbourRule
    layers: list[Layer]
    decoder: DecoderWeights
    settings: dict[str, Any]
    summary: TrainSummary = field(default_factory=lambda: TrainSummary())
    set_aside: SetAside | None = None
    resume_state: Any = None

    @property
    def first(self) -> FirstLayer:
        assert isinstance(self.layers[0], FirstLayer)
        return self.layers[0]

    @property
    def convolutions(self) -> int:
        return sum(isinstance(layer, GraphLayer) for layer in self.layers)

    @property
    def steps(self) -> int | None:
        """Of the window of spike times, if the model has one."""
        return self.first.grid.steps if isinstance(self.first, InputSpikes) else None

    @cached_property
    def wiring(self) -> Wiring:
        return wire_graph(self.graph, self.rule)

    def with_weights(self, weights: np.ndarray) -> "TrainedModel":
        first: Any = replace(self.first, weights=weights)
        return replace(self, layers=[first, *self.layers[1:]])

    def check(self) -> None:
        graph, width, aside = self.graph, 0, self.set_aside
        for layer in self.layers:
            width = layer.width_after(width)
        filters = {len(each.filters.shifts) for each in self.layers if isinstance(each, GraphLayer)}
        rows = 2 * len(graph.relations)
        require(len(self.first.weights) == len(graph.entities), "the weights do not fit the graph")
        require(filters <= {self_filter(len(graph.relations)) + 1}, "a relation has no filter")
        require((len(self.decoder.table), len(self.decoder.offset)) == (rows, width), "no decoder")
        require(not aside or graph.contains(graph.train, aside.facts).all(), "a fact is unknown")
