"""An embedding: a table of vectors, or layers that compute one."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kgc.hardware.host.records import require
from kgc.hardware.network.formats import LOIHI
from kgc.models.embedding.layers import (
    FirstLayer,
    GraphLayer,
    InputSpikes,
    Layer,
    SpikingConvolution,
    Vectors,
)
from kgc.models.graph.answers import role_counts
from kgc.models.graph.change import Change
from kgc.models.graph.graph import Graph
from kgc.models.graph.wiring import NeighbourRule, self_filter

Array = np.ndarray


@dataclass(frozen=True, eq=False)
class Embedding:
    """The first of the `layers` has each entity's weights. `rule` wires any convolutions."""

    layers: list[Layer]
    rule: NeighbourRule

    @property
    def first(self) -> FirstLayer:
        assert isinstance(self.layers[0], FirstLayer)
        return self.layers[0]

    @property
    def table(self) -> Array | None:
        """The vectors themselves, if no layer has anything to compute."""
        plain = len(self.layers) == 1 and isinstance(self.first, Vectors)
        return self.first.weights if plain else None

    @property
    def width(self) -> int:
        width = 0
        for layer in self.layers:
            width = layer.width_after(width)
        return width

    @property
    def convolutions(self) -> int:
        return sum(isinstance(layer, GraphLayer) for layer in self.layers)

    @property
    def steps(self) -> int | None:
        """The steps in the window of spike times, if there is one."""
        return self.first.grid.steps if isinstance(self.first, InputSpikes) else None

    def with_weights(self, weights: Array) -> Embedding:
        first: Any = replace(self.first, weights=weights)
        return replace(self, layers=[first, *self.layers[1:]])

    def familiarity(self, graph: Graph) -> Array:
        """Give each new entity's facts with trained ones as a share of the usual; 1 at most."""
        first_new = graph.trained_entities
        if not self.rule.usual:
            return np.ones(graph.newcomers)
        ends = graph.train[: graph.added, ::2]
        linked = ends[ends.min(axis=1) < first_new].max(axis=1)
        facts = np.bincount(linked, minlength=len(graph.entities))[first_new:]
        return np.minimum(facts / self.rule.usual, 1)

    def after(self, change: Change) -> Embedding:
        """Give new entities their first layer."""
        graph, changed = change.new, self
        if not self.rule.usual:
            facts = np.bincount(
                graph.trained_facts[:, ::2].ravel(), minlength=graph.trained_entities
            )
            usual = float(np.clip(np.median(facts), 1, self.rule.most or None))
            changed = replace(self, rule=replace(self.rule, usual=usual))
        moved = (change.ends >= graph.trained_entities).any()
        if moved or graph.newcomers != change.old.newcomers or not self.rule.usual:
            trained = self.first.weights[: graph.trained_entities]
            return changed.with_weights(np.concatenate([trained, changed._new_weights(graph)]))
        return changed

    def _new_weights(self, graph: Graph) -> Array:
        """Move a blank row towards the entities with the same roles, the more the less familiar."""
        first = self.first
        if not graph.newcomers:
            return first.blank[:0]
        typical = self._typical(graph) * (1 - self.familiarity(graph)[:, None])
        weights = first.blank.reshape(1, -1) + typical
        if first.spiking:
            weights = LOIHI.quantum * np.rint(weights / LOIHI.quantum)
        return weights.astype(first.weights.dtype).reshape(-1, *first.blank.shape[1:])

    def _typical(self, graph: Graph) -> Array:
        """Average, over each new entity's facts, how those with that role differ from blank."""
        trained, learned = graph.trained_entities, graph.trained_facts
        own = role_counts(graph.train[: graph.added], *graph.shape)[trained:]
        roles = np.unique(own.indices)
        own = own[:, roles]
        relevant = np.isin(np.arange(len(graph.relations)), roles % len(graph.relations))
        theirs = role_counts(learned[relevant[learned[:, 1]]], *graph.shape)[:trained].T.tocsr()[
            roles
        ]
        members = np.unique(theirs.indices)
        blank = self.first.blank.reshape(1, -1)
        rows = replace(self.first, weights=self.first.weights[members]).unsilenced()
        sums = theirs[:, members] @ (rows.reshape(-1, blank.size) - blank).astype(np.float32)
        by_role = sums / theirs.sum(axis=1).clip(min=1)[:, None]
        return own @ by_role / own.sum(axis=1)[:, None]

    def check_against(self, graph: Graph) -> None:
        driven = [x.width for x in self.layers if isinstance(x, SpikingConvolution) and x.pace_step]
        drives = self.first.drives if isinstance(self.first, InputSpikes) else 0
        require(driven == ([drives] if drives else []), "the drives and their pace differ")
        require(len(self.first.weights) == len(graph.entities), "the weights do not fit the graph")
        loops = {each.loop for each in self.layers if isinstance(each, GraphLayer)}
        require(loops <= {self_filter(len(graph.relations))}, "a relation has no filter")
