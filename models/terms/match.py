"""The match: a decoder's score on the entities' vectors."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from kgc.hardware.host.records import Real, Share, require
from kgc.models.embedding.excerpt import Embed, Excerpt
from kgc.models.embedding.spec import Embedding
from kgc.models.graph.answers import KnownAnswers, as_queries
from kgc.models.graph.change import Change
from kgc.models.graph.graph import Graph
from kgc.models.scoring.scorer import DecoderWeights, VectorScorer
from kgc.models.terms.term import Bonus, Context, Term, TermScorer

Array = np.ndarray
# Variants of a neighbourhood are computed together, as one graph of about this many nodes.
NODES_PER_RUN = 20_000


@dataclass(frozen=True, eq=False)
class Match(Term):
    """The last four fields are for facts and entities that came with an update.

    The embedding has memorised its training facts, and an added fact gets `added_bonus` instead. A
    new entity without a trained neighbour has a vector that only says its kind, and asks with
    `lone_share` of the weight. A new entity's vector is vague, and half fits every query. So as an
    answer, it gets `handicap` times the logarithm of its familiarity. Where a lone entity asks, its
    answers are other new ones, so that holds only with `handicap_for_lone`.
    """

    tag: ClassVar[str] = "match"
    embedding: Embedding
    decoder: DecoderWeights
    added_bonus: Real = 10.0
    handicap: Real = 2.0
    lone_share: Share = 1.0
    handicap_for_lone: bool = False

    def for_scale(self, scale: float) -> Match:
        """Fit the bonuses, which are log odds, to scores that `scale` turns into log odds."""
        return replace(self, added_bonus=self.added_bonus / scale, handicap=self.handicap / scale)

    def scorer(self, context: Context) -> MatchScorer:
        return MatchScorer(self, context)

    def after(self, change: Change) -> Match:
        return replace(self, embedding=self.embedding.after(change))

    def check_against(self, graph: Graph) -> None:
        self.embedding.check_against(graph)
        shape = len(self.decoder.table), len(self.decoder.offset)
        require(shape == (len(self.weights), self.embedding.width), "the decoder does not fit")


class MatchScorer(TermScorer[Match]):
    """No answer's bonuses add up to more than `largest_bonus` in size."""

    def __init__(self, term: Match, context: Context) -> None:
        super().__init__(term, context)
        assert context.vectors is not None
        graph, usual = context.graph, term.embedding.rule.usual
        self.decoder = VectorScorer(context.vectors, term.decoder)
        self.batch_size = self.decoder.batch_size
        self._added = KnownAnswers(graph.train[: graph.added if usual else 0], self.relations)
        self._vague = np.flatnonzero((context.familiarity < 1) & bool(term.handicap))
        familiarity = context.familiarity[self._vague].clip(min=0.5 / max(usual, 1))
        self._handicaps = term.handicap * np.log(familiarity)
        self.largest_bonus = term.added_bonus * bool(self._added) - self._handicaps.min(initial=0)

    def scores(self, anchors: Array, roles: Array) -> Array:
        return self.decoder.decoded(anchors, roles)

    def own_scores(self, roles: Array) -> Array:
        return self.term.decoder.reflexive[roles]

    def bonuses(self, anchors: Array, roles: Array) -> list[Bonus]:
        if not self._added:
            return []
        has_handicap = (self.context.familiarity[anchors] > 0) | self.term.handicap_for_lone
        return [
            Bonus(*self._added.cells(anchors, roles), self.term.added_bonus),
            Bonus(np.flatnonzero(has_handicap)[:, None], self._vague, self._handicaps),
        ]

    def weights(self, anchors: Array, roles: Array) -> Array:
        weights = self.term.weights[roles]
        lone = self.context.familiarity[anchors] == 0
        return np.where(lone, self.term.lone_share * weights, weights)

    def pairs(self, queries: Array) -> Array:
        return super().pairs(queries) if self._added else self.decoder.pairs(queries)

    def fact_effects(self, triple: Array, found: Array, embed: Embed) -> dict[int, Any]:
        effects = self._through_vectors(triple, embed) if self.term.embedding.convolutions else {}
        added = self.graph.train[: len(self._added)]
        for row in np.flatnonzero((added == triple).all(axis=1)).tolist():
            effects[row] = effects.get(row, 0.0) + self.term.added_bonus
        return effects

    def _through_vectors(self, triple: Array, embed: Embed) -> dict[int, Any]:
        """Take each fact away that the two entities hear, and compute their vectors again.

        That is exactly what removing it by an update does: the next neighbour moves up.
        """
        excerpt = Excerpt(self.term.embedding, self.graph, triple[[0, 2]])
        rows = np.unique(np.asarray(excerpt.variant()[1].fact)).tolist()
        vectors, batch = [], []
        for row in (*rows, -1):
            batch.append(excerpt.variant(without=row))
            if row < 0 or sum(len(members) for members, _ in batch) >= NODES_PER_RUN:
                vectors.append(excerpt.vectors(batch, embed))
                batch = []
        *without, whole = self._scores_of_variants(triple[1], np.concatenate(vectors))
        return {row: whole - scores for row, scores in zip(rows, without, strict=True)}

    def _scores_of_variants(self, relation: int, vectors: Array) -> Array:
        """Score a triple in both directions, from each variant's vectors of its two entities."""
        subjects = 2 * np.arange(len(vectors))
        triples = np.stack([subjects, np.full(len(vectors), relation), subjects + 1], axis=1)
        scorer = VectorScorer(np.concatenate(vectors), self.term.decoder)
        return scorer.pairs(as_queries(triples, self.relations)).reshape(2, -1).T
