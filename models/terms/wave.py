"""The wave's score: Bellman-Ford message passing from the anchor, as in NBFNet."""

from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np

from kgc.hardware.host.locks import Once
from kgc.hardware.host.records import Real, require
from kgc.hardware.network.edges import Edges
from kgc.models.embedding.excerpt import Embed
from kgc.models.graph.change import Change
from kgc.models.graph.graph import Graph
from kgc.models.terms.term import Bonus, Context, Term, TermScorer
from kgc.models.wave.edges import edges_into, outgoing
from kgc.models.wave.effects import fact_effects
from kgc.models.wave.host import HostWave
from kgc.models.wave.spec import Wave

Array = np.ndarray


@dataclass(frozen=True, eq=False)
class WaveTerm(Term):
    """A wave learns with the fact in question hidden, so a fact that is there gets `held` instead.

    It needs no vector. For a new anchor, its weight is at least (1 - familiarity)^`new_power`.
    """

    tag: ClassVar[str] = "wave"
    wave: Wave
    held: Real = 0.0
    new_power: Real = 3.0

    def scorer(self, context: Context) -> WaveScorer:
        return WaveScorer(self, context)

    def check_against(self, graph: Graph) -> None:
        require(len(self.wave.itself) == len(self.weights), "the wave is of other relations")
        require(
            self.new_power >= 0 and 0 <= self.weights.min() <= self.weights.max() <= 1,
            "the wave is too loud",
        )


class WaveScorer(TermScorer[WaveTerm]):
    """Its edges are worked out at first use, unless given: a chip has its own."""

    def __init__(self, term: WaveTerm, context: Context, edges: Edges | None = None) -> None:
        super().__init__(term, context)
        self._edges = Once(edges)
        self._host: Once[HostWave] = Once()

    @property
    def host(self) -> HostWave:
        wave, everyone = self.term.wave, np.arange(len(self.graph.entities))
        edges = self._edges.get(partial(edges_into, self.graph.train_answers, everyone, wave.rule))
        return self._host.get(lambda: HostWave(wave, outgoing(edges)))

    def scores(self, anchors: Array, roles: Array) -> Array:
        return self.host.answers(anchors, roles)

    def own_scores(self, roles: Array) -> Array:
        return self.term.wave.itself[roles]

    def bonuses(self, anchors: Array, roles: Array) -> list[Bonus]:
        return [Bonus(*self.graph.train_answers.cells(anchors, roles), self.term.held)]

    def weights(self, anchors: Array, roles: Array) -> Array:
        unfamiliar = 1 - self.context.familiarity[anchors].astype(np.float32)
        return np.maximum(self.term.weights[roles], unfamiliar**self.term.new_power)

    def fact_effects(self, triple: Array, found: Array, embed: Embed) -> dict[int, Any]:
        effects = fact_effects(self.host, self.graph, triple, also=found)
        for row in np.flatnonzero((self.graph.train == triple).all(axis=1)).tolist():
            effects[row] = effects.get(row, 0.0) + self.term.held
        return effects

    def after(self, change: Change, term: WaveTerm, context: Context) -> WaveScorer:
        if not (edges := self._edges.value):
            return WaveScorer(term, context)
        graph, nodes = context.graph, change.reached_anew
        theirs = edges_into(graph.train_answers, nodes, term.wave.rule)
        return WaveScorer(term, context, edges.replaced(nodes, theirs, len(graph.entities)))
