"""The direct link: a score for each entity that already shares a fact with the anchor."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from kgc.models.embedding.excerpt import Embed
from kgc.models.graph.graph import Graph
from kgc.models.settings.fields import Settings
from kgc.models.terms.term import Bonus, Context, Prior, TermScorer

Array = np.ndarray


@dataclass(frozen=True, eq=False)
class DirectLink(Prior):
    """Some graphs never link a pair twice, and a weight below zero then rules such answers out."""

    tag: ClassVar[str] = "link"
    trial_weights: ClassVar[tuple[float, ...]] = (0.0, -2.0, -20.0)

    @classmethod
    def of(cls, weights: Array, graph: Graph, settings: Settings) -> DirectLink | None:
        return cls(weights) if settings.wave.direct_link else None

    def scorer(self, context: Context) -> LinkScorer:
        return LinkScorer(self, context)


class LinkScorer(TermScorer[DirectLink]):
    def scores(self, anchors: Array, roles: Array) -> Array:
        scores = np.zeros((len(anchors), len(self.graph.entities)), np.float32)
        scores[self.graph.train_answers.neighbours(anchors)] = 1
        return scores

    def bonuses(self, anchors: Array, roles: Array) -> list[Bonus]:
        """Take the link's score back from the answers that the graph holds."""
        query, entity = self.graph.train_answers.cells(anchors, roles)
        linked = entity != anchors[query]
        return [Bonus(query[linked], entity[linked], -1.0)]

    def fact_effects(self, triple: Array, found: Array, embed: Embed) -> dict[int, Any]:
        facts = self.graph.train
        links = np.flatnonzero((np.sort(facts[:, ::2]) == np.sort(triple[::2])).all(axis=1))
        held = links[(facts[links] == triple).all(axis=1)]
        if triple[0] == triple[2]:
            return {}
        if len(held):
            # Without the fact itself, any other link would count.
            return {int(held[0]): -float(len(links) > 1)}
        return {int(links[0]): 1.0} if len(links) == 1 else {}
