"""Entity dropout: in some steps, an entity's own weights are replaced by the blank ones.

It must then be embedded from its neighbours, as a new entity will be. That teaches the message
neurons what an entity's other neurons would otherwise memorise. A *stand-in* is the extra node that
takes the entity's place. It has the entity's edges, except those that the step asks about.
"""

from dataclasses import replace

import numpy as np
import torch

from kgc.models.graph.graph import Graph
from kgc.models.graph.wiring import NeighbourRule, select_edges, with_gains
from kgc.models.nn.neighbourhood import StandIns
from kgc.models.settings.fields import Objective
from kgc.models.training.sampling import Sample

# An entity with this many facts asks through a stand-in half as often as one with none.
FEW_FACTS = 20


class EntityDropout:
    def __init__(self, graph: Graph, rule: NeighbourRule, objective: Objective) -> None:
        self.graph = graph
        self.rule = rule
        self.heard = select_edges(graph, replace(rule, most=rule.added))
        facts = np.bincount(graph.train[:, [0, 2]].ravel(), minlength=len(graph.entities))
        self.chance = objective.blank_rate * FEW_FACTS / (FEW_FACTS + facts)

    def draw(self, batch: np.ndarray, sample: Sample) -> StandIns:
        """Choose the queries that a stand-in asks, and hide from each the fact in question."""
        ends = sample.triples[:, ::2].flatten().cpu().numpy()
        anchors = sample.entities[ends]
        replaced = np.flatnonzero(torch.rand(len(ends)).numpy() < self.chance[anchors])
        edges = self.heard.into(anchors[replaced])
        shown = edges.fact != batch[replaced[edges.target] // 2]
        askers = len(replaced) + ends
        askers[replaced] = np.arange(len(replaced))
        return StandIns(with_gains(edges[shown], len(self.graph.relations), self.rule), askers)
