"""A term of a score, and the one sum of all terms.

    score(anchor, role, answer) = sum over terms of weight(role) * term(anchor, role, answer)

A `Term` is what a model stores, and its `TermScorer` computes it on the host. A chip computes the
terms that have a module in `compile/lowering/`. `link.py` is a short example of each.
"""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from kgc.hardware.host.records import Reals, Tagged
from kgc.models.embedding.excerpt import Embed
from kgc.models.graph.change import Change
from kgc.models.graph.graph import Graph
from kgc.models.scoring.scorer import Scorer, queries_per_batch
from kgc.models.settings.fields import Settings

Array = np.ndarray


class Context(NamedTuple):
    """What a term is computed from, beside its own values.

    `vectors` are the embedding's, if the model has one. `familiarity` is 1 for a trained entity,
    and down to 0 for a new one that has few facts with those.
    """

    graph: Graph
    vectors: Array | None
    familiarity: Array


class Bonus(NamedTuple):
    """The `score` of single answers: each an `entity`, for the `query` of that number.

    A bonus is for queries that have an answer among the training facts. Or it is the same for all
    queries, and `query` is then a column of their numbers.
    """

    query: Array
    entity: Array
    score: Array | float


@dataclass(frozen=True, eq=False)
class Term(Tagged):
    """A term as a file stores it. It has one of the `weights` for each role."""

    weights: Reals

    def scorer(self, context: Context) -> TermScorer:
        raise NotImplementedError

    def after(self, change: Change) -> Self:
        """Follow an update of the graph."""
        return self

    def check_against(self, graph: Graph) -> None:
        """Raise ValueError if a loaded term does not fit its graph."""


@dataclass(frozen=True, eq=False)
class Prior(Term):
    """A term that needs no training. Validation facts choose its weight among `trial_weights`.

    The first of those is the usual one, which another must beat by two standard errors. A prior
    whose weight comes out as 0 is left out. Each training makes it anew, through `of`.
    """

    trial_weights: ClassVar[tuple[float, ...]]

    @classmethod
    def of(cls, weights: Array, graph: Graph, settings: Settings) -> Self | None:
        """Make the term for a graph; or give None if the settings leave it out."""
        return cls(weights)


class Summand(Scorer):
    """Scores that enter the sum, each query's with a weight."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.relations = len(graph.relations)
        self.batch_size = queries_per_batch(len(graph.entities))

    def weights(self, anchors: Array, roles: Array) -> Array:
        return np.ones(len(anchors), np.float32)


class TermScorer[T: Term](Summand):
    """A term on the host, before its weight. It is the sum of three parts.

    On a chip, the term's lowering computes `scores`, and the host sends the other two as spikes.
    """

    def __init__(self, term: T, context: Context) -> None:
        super().__init__(context.graph)
        self.term = term
        self.context = context

    @abstractmethod
    def scores(self, anchors: Array, roles: Array) -> Array:
        """Compute the main part, as a new float32 array of queries x entities."""

    def own_scores(self, roles: Array) -> Array:
        """Give what each query's anchor gets as its own answer."""
        return np.zeros(len(roles), np.float32)

    def bonuses(self, anchors: Array, roles: Array) -> list[Bonus]:
        return []

    def weights(self, anchors: Array, roles: Array) -> Array:
        return self.term.weights[roles]

    def answers(self, anchors: Array, roles: Array) -> Array:
        scores = self.scores(anchors, roles)
        scores[np.arange(len(anchors)), anchors] += self.own_scores(roles)
        for query, entity, score in self.bonuses(anchors, roles):
            scores[query, entity] += score
        return scores

    @abstractmethod
    def fact_effects(self, triple: Array, found: Array, embed: Embed) -> dict[int, Any]:
        """Tell what rows of the training facts add to a triple's score, for `explain`.

        An effect is one number, or one for each direction. Earlier terms have `found` some rows.
        """

    def after(self, change: Change, term: T, context: Context) -> TermScorer:
        """Give the scorer for the updated term. It may reuse what this one has worked out."""
        return term.scorer(context)


class Sum[S: Summand](Scorer):
    """The whole score."""

    def __init__(self, summands: Sequence[S]) -> None:
        self.summands = summands
        self.relations = summands[0].relations
        self.batch_size = min(each.batch_size for each in summands)

    def answers(self, anchors: Array, roles: Array) -> Array:
        return self._total(anchors, roles, lambda each: each.answers(anchors, roles))

    def pairs(self, queries: Array) -> Array:
        anchors, roles, _ = queries.T
        return self._total(anchors, roles, lambda each: each.pairs(queries)[:, None])[:, 0]

    def _total(self, anchors: Array, roles: Array, scores_of: Callable[[S], Array]) -> Array:
        def weighted(summand: S) -> Array:
            scores, weights = scores_of(summand), summand.weights(anchors, roles)
            if (weights != 1).any():
                scores *= weights[:, None]
            return scores

        total = weighted(self.summands[0])
        for summand in self.summands[1:]:
            total += weighted(summand)
        return total
