"""A trained model as plain values: what files store and the compiler reads."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from kgc.models.graph.graph import Graph
from kgc.models.graph.wiring import NeighbourRule, Wiring, self_filter, wire_graph
from kgc.models.layers import FirstLayer, GraphLayer, InputSpikes, Layer, SpikingConvolution
from kgc.models.reasoning.calibration import Calibration
from kgc.models.reasoning.rulings import Rulings
from kgc.models.scoring.scorer import DecoderWeights, Scorer, VectorScorer
from kgc.models.scoring.set_aside import SetAside
from kgc.models.scoring.updated import UpdatedScorer
from kgc.models.wave.edges import Incoming, WaveEdges, edges_into
from kgc.models.wave.scoring import HostScorer, HostWave
from kgc.models.wave.spec import Mix, Wave
from kgc.results import TrainSummary
from kgc.stored import require


@dataclass(frozen=True, eq=False)
class TrainedModel:
    """`settings` and `summary` tell how the model came about; nothing is computed from them.

    `resume_state` is the optimiser's, kept only if training was interrupted. A model with a `wave`
    has its `mix`, and may lack layers and a decoder. `calibration` gives its probabilities,
    under the user's `rulings`.
    """

    graph: Graph
    rule: NeighbourRule
    layers: list[Layer]
    decoder: DecoderWeights | None
    settings: dict[str, Any]
    summary: TrainSummary = field(default_factory=lambda: TrainSummary())
    set_aside: SetAside | None = None
    resume_state: Any = None
    wave: Wave | None = None
    mix: Mix | None = None
    calibration: Calibration | None = None
    rulings: Rulings = field(default_factory=Rulings)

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
        return next((x.grid.steps for x in self.layers if isinstance(x, InputSpikes)), None)

    @property
    def has_older_updates(self) -> bool:
        """Whether kgc 0.1.0 has updated it. The next update gives all added facts new gains."""
        return bool(self.graph.added and not self.rule.usual)

    @cached_property
    def wiring(self) -> Wiring:
        return wire_graph(self.graph, self.rule)

    @cached_property
    def wave_edges(self) -> Incoming:
        assert self.wave
        everyone = np.arange(len(self.graph.entities))
        return edges_into(self.graph.train_answers, everyone, self.wave.rule)

    def with_weights(self, weights: np.ndarray) -> TrainedModel:
        first: Any = replace(self.first, weights=weights)
        return replace(self, layers=[first, *self.layers[1:]])

    def match(self, vectors: np.ndarray) -> VectorScorer:
        assert self.decoder
        if self.graph.added and self.rule.usual:
            return UpdatedScorer(vectors, self.decoder, self.graph, self.rule.usual)
        return VectorScorer(vectors, self.decoder)

    def scorer(self, match: VectorScorer | None) -> Scorer:
        """All parts of the score, computed by the host."""
        if self.wave and self.mix:
            return HostScorer(
                self.graph, self.mix, HostWave(self.wave, WaveEdges.of(self.wave_edges)), match
            )
        assert match
        return match

    def check(self) -> None:
        graph, aside, relations = self.graph, self.set_aside, len(self.graph.relations)
        require(
            not aside or graph.contains(graph.trained_facts, aside.facts).all(), "a fact is unknown"
        )
        if self.layers or self.decoder or not self.wave:
            self._check_embedding()
        if self.wave or self.mix:
            assert self.wave and self.mix
            require(len(self.wave.itself) == len(self.mix.wave) == 2 * relations, "no such wave")
        if self.calibration:
            sizes = len(self.calibration.held_for_each), len(self.calibration.traits.starts) - 1
            require(sizes == (relations, graph.trained_entities), "the rules are of another graph")

    def _check_embedding(self) -> None:
        assert self.decoder
        graph, width = self.graph, 0
        for layer in self.layers:
            width = layer.width_after(width)
        driven = [x.width for x in self.layers if isinstance(x, SpikingConvolution) and x.pace_step]
        drives = self.first.drives if isinstance(self.first, InputSpikes) else 0
        require(driven == ([drives] if drives else []), "the drives and their pace differ")
        filters = {len(each.filters.shifts) for each in self.layers if isinstance(each, GraphLayer)}
        rows = 2 * len(graph.relations)
        require(len(self.first.weights) == len(graph.entities), "the weights do not fit the graph")
        require(filters <= {self_filter(len(graph.relations)) + 1}, "a relation has no filter")
        require((len(self.decoder.table), len(self.decoder.offset)) == (rows, width), "no decoder")
