"""Entity dropout: in some steps, an entity's own weights are replaced by the blank ones.

It must then be embedded from its neighbours, as a new entity will be. That teaches the message
neurons what an entity's other neurons would otherwise memorise. A *stand-in* is the extra node that
takes the entity's place. It has the entity's edges, except those that the step asks about.
"""

from dataclasses import dataclass, replace

import numpy as np
import torch

from kgc.hardware.network.edges import Edges
from kgc.models.graph.graph import Graph
from kgc.models.graph.wiring import NeighbourRule, select_edges, with_gains
from kgc.models.settings.fields import Objective
from kgc.models.training.sampling import Sample

# An entity with this many facts asks through a stand-in half as often as one with none.
FEW_FACTS = 20


@dataclass(frozen=True)
class StandIns:
    """The nodes are the `stand_ins`, which hear through `edges`, and then the sampled entities.

    `players` has the node that plays each of those entities; `askers` the node that asks for each
    triple's subject, and for its object.
    """

    stand_ins: int
    edges: Edges
    players: np.ndarray
    askers: np.ndarray


class EntityDropout:
    def __init__(self, graph: Graph, rule: NeighbourRule, objective: Objective) -> None:
        self.graph = graph
        self.rule = rule
        self.objective = objective
        self.heard = select_edges(graph, replace(rule, most=rule.added))
        facts = np.bincount(graph.train[:, [0, 2]].ravel(), minlength=len(graph.entities))
        self.chance = objective.blank_rate * FEW_FACTS / (FEW_FACTS + facts)

    def draw(self, batch: np.ndarray, sample: Sample) -> StandIns:
        """Absent entities are replaced throughout; others only in some of their own queries."""
        entities, ends = sample.entities, sample.triples[:, ::2].flatten().cpu().numpy()
        absent = np.flatnonzero(torch.rand(len(entities)).numpy() < self.objective.absent_rate)
        strange = np.flatnonzero(torch.rand(len(ends)).numpy() < self.chance[entities[ends]])
        played = entities[np.concatenate([ends[strange], absent])]
        edges = self.heard.into(played)
        assert edges.fact is not None
        asking = edges.target < len(strange)
        asked = batch[strange[edges.target[asking]] // 2]
        hidden = np.concatenate(
            [edges.fact[asking] == asked, np.isin(edges.fact[~asking], batch, kind="sort")]
        )
        edges = with_gains(edges[~hidden], len(self.graph.relations), self.rule)
        players = len(played) + np.arange(len(entities))
        players[absent] = len(strange) + np.arange(len(absent))
        askers = players[ends]
        askers[strange] = np.arange(len(strange))
        return StandIns(len(played), edges, players, askers)
