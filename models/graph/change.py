"""How a graph differs from an earlier one, by its numbers, and which entities that reaches."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from kgc.models.graph.answers import as_queries
from kgc.models.graph.graph import Graph

Array = np.ndarray


@dataclass(frozen=True)
class Change:
    """The change between two states of one trained model's graph."""

    old: Graph
    new: Graph

    @cached_property
    def train(self) -> tuple[Array, Array]:
        """The training facts that are gone, and those that are fresh."""
        old, new = self.old, self.new
        added = self._between(old.train[: old.added], new.train[: new.added])
        learned = self._between(old.train[old.added :], new.train[new.added :])
        gone, fresh = map(np.concatenate, zip(added, learned, strict=True))
        return gone, fresh

    def _between(self, old: Array, new: Array) -> tuple[Array, Array]:
        for _ in ("start", "end"):
            shared = min(len(old), len(new))
            differing = (old[:shared] != new[:shared]).ravel()
            same = differing.argmax() // 3 if differing.any() else shared
            old, new = old[same:][::-1], new[same:][::-1]
        larger = max(self.old, self.new, key=lambda graph: len(graph.entities))
        return old[~larger.contains(new, old)], new[~larger.contains(old, new)]

    def lookups(self) -> dict[str, Any]:
        """Derive the new graph's indexes from the old one's, which is faster than building them."""
        old, new = self.old, self.new
        gone, fresh = map(np.concatenate, zip(self.train, self._valid, strict=True))
        found: dict[str, Any] = {
            "train_answers": old.train_answers.changed(*self.train),
            "known_answers": old.known_answers.changed(gone, fresh),
        }
        if old.labels == new.labels:
            found["relation"] = old.relation
            if not len(self._renamed) and len(old.entities) == len(new.entities):
                found["entity"] = old.entity
        return found

    @cached_property
    def _renamed(self) -> Array:
        """New entities go by their names, so one that comes or goes renumbers others."""
        first, old, new = self.new.trained_entities, self.old.entities, self.new.entities
        numbers = range(first, len(new))
        return np.array([k for k in numbers if k >= len(old) or old[k] != new[k]], np.int64)

    @cached_property
    def ends(self) -> Array:
        """The entities whose own facts differ, sorted."""
        ends = np.union1d(np.concatenate(self.train)[:, ::2], self._renamed)
        return ends[ends < len(self.new.entities)]

    @cached_property
    def _valid(self) -> tuple[Array, Array]:
        return self._between(self.old.valid, self.new.valid)

    def embedded_anew(self, convolutions: int) -> Array:
        """List the entities whose vectors may differ. A new one's first layer follows its facts."""
        changed = self.ends[self.ends >= self.new.trained_entities]
        for _ in range(convolutions):
            listeners = self.new.train_answers.neighbours(changed)[1]
            changed = np.union1d(np.union1d(changed, listeners), self.ends)
        return changed

    @cached_property
    def reached_anew(self) -> Array:
        """The entities whose incoming edges of the wave may differ, as gains follow the fan-out."""
        relations = len(self.new.relations)
        anchors, roles, _ = as_queries(np.concatenate(self.train), relations).T
        asked = np.unique(anchors * 2 * relations + roles)
        peers = self.new.train_answers.cells(*np.divmod(asked, 2 * relations))[1]
        return np.union1d(self.ends, peers)
