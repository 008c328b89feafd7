"""The entities that a training step scores: those of its batch, and rivals drawn at random."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from kgc.hardware.host.runs import numbered
from kgc.models.graph.graph import Graph
from kgc.models.settings.fields import Objective

# Triples that share a pool of candidates: their scores stay in the cache.
CHUNK = 512


@dataclass(frozen=True)
class CandidatePool:
    """The candidates of a chunk's queries, sorted, and the logarithm of each one's chance to be.

    Frequent entities are in more pools, and must not pay for it.
    """

    members: Tensor
    log_chance: Tensor


@dataclass(frozen=True)
class Sample:
    """The `entities` that take part in a step.

    The other fields name an entity by its place among them. Each query has `negatives` under the
    hinge loss. Otherwise each chunk has a pool, unless all the entities are candidates.
    """

    entities: np.ndarray
    triples: Tensor
    negatives: Tensor
    pools: list[CandidatePool]


class Sampler:
    def __init__(self, graph: Graph, objective: Objective) -> None:
        self.triples = graph.train
        self.objective = objective
        self.facts = np.bincount(graph.train[:, ::2].ravel(), minlength=len(graph.entities))
        self._everyone = np.arange(len(self.facts)), np.ones(len(self.facts), np.float32)

    def draw(self, batch: np.ndarray, device: torch.device) -> Sample:
        """Draw a step's entities. All take part, in order, once as many are wanted as there are."""
        triples, everyone = self.triples[batch], len(self.facts)
        ends, hinge = triples[:, ::2], self.objective.loss == "hinge"
        # Half of a triple's negatives replace its object, and half its subject.
        shape = 2 * len(batch), (self.objective.negatives + 1) // 2
        drawn = torch.randint(everyone, shape if hinge else (self.objective.candidates,)).numpy()
        entities, chance = self._everyone
        if ends.size + drawn.size < everyone:
            draws = len(batch) if hinge else drawn.size
            if hinge:
                # The triples share their negatives, each of which is still any entity alike.
                drawn = drawn.ravel()[torch.randint(draws, shape).numpy()]
            entities, (triples[:, ::2], drawn) = numbered(ends, drawn)
            chance = 1 - self._missed(entities, len(batch)) * math.exp(-draws / everyone)
        pools = []
        if not hinge and min(len(entities), self.objective.candidates + CHUNK) < everyone:
            chunks = np.split(triples[:, ::2], range(CHUNK, len(batch), CHUNK))
            pools = [self._pool(entities, chance, chunk, device) for chunk in chunks]
        placed, negatives = (torch.as_tensor(x, device=device) for x in (triples, drawn))
        return Sample(entities, placed, negatives, pools)

    def _missed(self, entities: np.ndarray, triples: int) -> np.ndarray:
        """Tell how likely each entity is to have no fact among so many random triples."""
        left_out = np.float32(1 - triples / len(self.triples))
        return left_out ** self.facts[entities].astype(np.float32)

    def _pool(
        self, entities: np.ndarray, chance: np.ndarray, ends: np.ndarray, device: torch.device
    ) -> CandidatePool:
        """Pool a chunk's own entities with random others. A fixed size lets torch reuse kernels."""
        priority = torch.rand(len(entities)).numpy()
        priority[ends] = -1
        own = int((priority < 0).sum())
        size = min(max(self.objective.candidates + CHUNK, own), len(entities))
        members = np.sort(np.argpartition(priority, size - 1)[:size])
        as_own = 1 - self._missed(entities[members], len(ends))
        picked = (size - own) / max(len(entities) - own, 1)
        included = as_own + (chance[members] - as_own) * np.float32(picked)
        return CandidatePool(
            *(torch.as_tensor(x, device=device) for x in (members, np.log(included)))
        )
