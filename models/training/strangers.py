"""Strangers: extra nodes that stand in for entities during a training step.

A stranger is blank, and has its entity's edges except those that the step asks about. That is how
a new entity will look, and it makes the message neurons say what an entity's other neurons
would otherwise learn by heart.
"""

from dataclasses import dataclass, replace

import numpy as np
import torch

from kgc.models.graph.graph import Graph
from kgc.models.graph.runs import run_members, run_starts
from kgc.models.graph.wiring import Edges, NeighbourRule, Wiring, select_edges, wire
from kgc.models.settings import Objective

# An entity with this many facts asks as a stranger half as often as one with none.
FEW_FACTS = 20


@dataclass(frozen=True)
class Cast:
    """`nodes` lists the node that plays each entity, then the strangers that only ask.

    `askers` are positions in that list, for the batch's subjects and then its objects.
    """

    wiring: Wiring
    nodes: np.ndarray
    askers: np.ndarray


class Casting:
    def __init__(
        self, graph: Graph, rule: NeighbourRule, objective: Objective, edges: Edges
    ) -> None:
        self.graph, self.rule, self.objective, self.edges = graph, rule, objective, edges
        self.heard = select_edges(graph, replace(rule, most=rule.added))
        self.starts = run_starts(self.heard.target, len(graph.entities))
        facts = np.bincount(graph.train[:, [0, 2]].ravel(), minlength=len(graph.entities))
        self.chance = objective.blank_rate * FEW_FACTS / (FEW_FACTS + facts)

    def draw(self, batch: np.ndarray) -> Cast:
        """Absent entities are replaced throughout; others only in some of their own queries."""
        entities, askers = len(self.chance), self.graph.train[batch][:, [0, 2]].T.flatten()
        absent = np.flatnonzero(torch.rand(entities).numpy() < self.objective.absent_rate)
        strange = np.flatnonzero(torch.rand(len(askers)).numpy() < self.chance[askers])
        played = np.concatenate([askers[strange], absent])
        stranger, rows = run_members(self.starts[played], np.diff(self.starts)[played])
        copied = replace(self.heard[rows], target=entities + stranger)
        in_batch = np.zeros(len(self.graph.train), bool)
        in_batch[batch] = True
        asked = np.concatenate([batch[strange % len(batch)], np.full(len(absent), -1)])[stranger]
        hidden = np.where(asked < 0, in_batch[copied.triple], copied.triple == asked)
        nodes = np.arange(entities + len(strange))
        nodes[absent] = len(nodes) + np.arange(len(absent))
        askers[strange] = entities + np.arange(len(strange))
        edges = Edges.join([self.edges, copied[~hidden]])
        wiring = wire(edges, entities + len(played), len(self.graph.relations), self.rule)
        return Cast(wiring, nodes, askers)
