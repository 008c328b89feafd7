"""The probability of a triple, from a scorer and what the graph says. Every command asks here."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kgc.hardware.host.runs import numbered
from kgc.models.graph.answers import KnownAnswers, as_facts, in_batches
from kgc.models.graph.graph import no_triples
from kgc.models.graph.links import NOBODY
from kgc.models.model import TrainedModel
from kgc.models.scoring.query import Answers, Query
from kgc.models.scoring.scorer import Scorer
from kgc.reasoning import standing
from kgc.reasoning.calibration import Calibration, counted_facts
from kgc.reasoning.evidence import CountedRules, Evidence, listed
from kgc.reasoning.rulings import Rulings
from kgc.reasoning.schema import NO_SLOT, Schema
from kgc.reasoning.standing import Contest

Array = np.ndarray


class Estimate(NamedTuple):
    """What one end says of triples: their `chance` as seen from there, and a `bound` on it.

    The leading end's chance counts, and so is its bound. The other end only sets a bound if it has
    one value, which rivals must share.
    """

    chance: Array
    bound: Array


class Rivals(NamedTuple):
    """The answers that rules or scores speak for, as `shortlists` by query, and their scores."""

    shortlists: Array
    contest: Contest


class Reasoner:
    """Gives probabilities from the graph's rules, and from the scores of a `scorer`."""

    def __init__(
        self,
        model: TrainedModel,
        calibration: Calibration,
        scorer: Scorer,
        earlier: Evidence | None = None,
    ) -> None:
        """Reuse the counts of `earlier`, the evidence of this model before an update."""
        self._model = model
        graph = self.graph = model.graph
        self.scorer = scorer
        self.schema = Schema(graph, model.part(Rulings) or Rulings())
        self.calibration = calibration
        if earlier:
            self.evidence = earlier.on(graph.known_answers, len(graph.entities))
        else:
            rules = CountedRules(calibration.rules, calibration.traits, counted_facts(graph))
            self.evidence = Evidence(rules, graph.known_answers, len(graph.entities))
        self._rejected = KnownAnswers(graph.rejected, len(graph.relations))

    @cached_property
    def _removed(self) -> KnownAnswers:
        return KnownAnswers(self.graph.removed, len(self.graph.relations))

    @cached_property
    def before_validation(self) -> Reasoner:
        """A reasoner for the graph without its validation facts, to which those are unseen."""
        graph = replace(self.graph, valid=no_triples(), validated=None)
        model = replace(self._model, graph=graph)
        return Reasoner(model, self.calibration, self.scorer, self.evidence)

    def is_unseen(self, triples: Array) -> Array:
        """Tell whether each triple's score is evidence: not if the model has been shown it."""
        return ~(self.graph.known_answers.holds(triples) | self._removed.holds(triples))

    @property
    def left_out(self) -> list[KnownAnswers]:
        """The triples that are nobody's rivals by their scores."""
        return [*filter(len, (self.graph.known_answers, self._removed, self._rejected))]

    def rivals(self, scorer: Scorer, queries: Array, named: Array, *listings: Query) -> Rivals:
        """Ask for the scores that probabilities need: of rivals, and of `named` (row, entity)s."""
        by_rules = np.empty((len(queries), 0), np.int64)
        if self.calibration.by_score:
            by_rules = self.evidence.shortlists(queries)
        rows, asked = listed(queries, by_rules)
        named = np.concatenate([named, np.column_stack([rows, asked[:, 2]])])
        scale = self.calibration.score_scale
        contest = Contest(scorer, queries, self.left_out, named, *listings, scale=scale)
        return Rivals(np.hstack([by_rules, contest.best]), contest)

    def probabilities(self, triples: Array) -> Array:
        """Give each triple its probability: the lower of the bounds from its two ends."""
        bounds = self._bounds(self.evidence.both_ways(triples))
        return self._settled(triples, bounds.reshape(2, -1).min(axis=0))

    def with_standings(self, triples: Array) -> tuple[Array, Array]:
        """Give the probabilities and the standings of `Evidence.both_ways`, asking queries once."""
        asked = self.evidence.both_ways(triples)
        bounds = np.empty(len(asked))
        standings = np.empty((len(asked), standing.FEATURES))
        for queries, rows, query in in_batches(asked, self.scorer.batch_size):
            rivals = self.rivals(self.scorer, queries, np.column_stack([query, asked[rows, 2]]))
            standings[rows] = rivals.contest.features(query, asked[rows, 2])
            bounds[rows] = self.estimate(queries, rivals, query, asked[rows, 2]).bound
        return self._settled(triples, bounds.reshape(2, -1).min(axis=0)), standings

    def answers(self, query: Query) -> tuple[Answers, Array]:
        """Answer a query, and give each of its best answers a probability."""
        if self.calibration.by_score:
            rivals = self.rivals(self.scorer, query.asked, query.named, query)
            (answers,) = rivals.contest.listed
        else:
            rivals = None
            (answers,) = self.scorer.ask(query)
        rows, places = np.nonzero(answers.best != NOBODY)
        asked = np.column_stack([query.asked[rows], answers.best[rows, places]])
        triples = as_facts(asked, len(self.graph.relations))
        near = self.estimate(query.asked, rivals, rows, asked[:, 2])
        chances = np.where(self.is_allowed(triples), near.chance, 0)
        matters = (chances >= self.calibration.negligible) | self.graph.known_answers.holds(triples)
        if matters.any():
            far = self._bounds(self.evidence.turned(asked[matters]))
            chances[matters] = self._settled(triples[matters], np.minimum(near.bound[matters], far))
        by_place = np.zeros(answers.best.shape)
        by_place[rows, places] = chances
        return answers, by_place

    def of_facts(self, facts: Array) -> Array:
        """Give the chance that each of the graph's own facts is right. Rivals share their odds."""
        odds = self._odds_of_facts(facts)
        return odds / (1 + odds + self._odds_of_conflicts(facts))

    def _odds_of_facts(self, facts: Array) -> Array:
        odds = self.calibration.trust * np.exp(self.calibration.fact_odds(self.evidence, facts))
        return np.where(self.schema.forbids(facts), 0, odds)

    def _odds_of_conflicts(self, triples: Array) -> Array:
        numbers, facts = self.schema.conflicts(triples)
        odds = self._odds_of_facts(facts) if len(facts) else np.empty(0)
        return np.bincount(numbers, odds, len(triples))

    def _settled(self, triples: Array, chances: Array) -> Array:
        """Apply what the graph and the user have said of triples to their `chances`."""
        chances = chances / (1 + self._odds_of_conflicts(triples))
        chances[~self.is_allowed(triples)] = 0
        held = self.graph.known_answers.holds(triples)
        if held.any():
            chances[held] = self.of_facts(triples[held])
        return chances

    def is_allowed(self, triples: Array) -> Array:
        return ~(self._rejected.holds(triples) | self.schema.forbids(triples))

    def _bounds(self, asked: Array) -> Array:
        """Bound the chance of each (anchor, role, answer). An end that sets none is not asked."""
        _, roles, answers = asked.T
        single = self.schema.slots(asked) != NO_SLOT
        bounding = np.flatnonzero(self.evidence.is_leading(roles) | single)
        bounds = np.ones(len(asked))
        for queries, places, query in in_batches(asked[bounding], self.scorer.batch_size):
            rows = bounding[places]
            rivals = None
            if self.calibration.by_score:
                rivals = self.rivals(self.scorer, queries, np.column_stack([query, answers[rows]]))
            bounds[rows] = self.estimate(queries, rivals, query, answers[rows]).bound
        return bounds

    def estimate(
        self, queries: Array, rivals: Rivals | None, rows: Array, answers: Array
    ) -> Estimate:
        """Judge `answers` to some `rows` of (anchor, role) as absent triples."""
        rivals = rivals if self.calibration.by_score else None
        single = self.schema.slots(np.column_stack([queries[rows], answers])) != NO_SLOT
        contested = np.arange(len(queries)) if rivals else np.unique(rows[single])
        shortlists = rivals.shortlists if rivals else self.evidence.shortlists(queries[contested])
        row, shortlisted = listed(queries[contested], shortlists)
        allowed = self.is_allowed(as_facts(shortlisted, len(self.graph.relations)))
        # Each triple is judged once, whether as an answer, a rival or both.
        entities = len(self.graph.entities)
        rival_keys = contested[row] * entities + shortlisted[:, 2]
        distinct, (rival, own) = numbered(rival_keys[allowed], rows * entities + answers)
        every_row, every_answer = np.divmod(distinct, entities)
        asked = np.column_stack([queries[every_row], every_answer])
        odds = self._odds(asked, rivals.contest if rivals else None, every_row, rival)

        limit = np.ones(len(rows))
        if single.any():
            limit[single] = self._shares(asked, every_row, odds, len(rival))[own[single]]
        roles = queries[rows, 1]
        chance = np.minimum(self._chance(odds[own], roles, single), limit)
        return Estimate(chance, np.where(self.evidence.is_leading(roles), chance, limit))

    def _shares(self, asked: Array, rows: Array, odds: Array, shortlisted: int) -> Array:
        """Give each answer's share of its slot. The first so many answers are `shortlisted`.

        The others share what those leave, however many they are.
        """
        entities = len(self.graph.entities)
        slots, (slot,) = numbered(rows * (entities + 2) + self.schema.slots(asked))
        totals = np.bincount(slot[:shortlisted], odds[:shortlisted], len(slots))
        counted = np.append(odds[:shortlisted], odds[shortlisted:].clip(max=1 / entities))
        return counted / (1 + totals[slot])

    def _chance(self, odds: Array, roles: Array, single: Array) -> Array:
        """Turn odds into chances. None is above the share of such triples that the graph holds."""
        held_for_each = self.calibration.held_for_each[roles % len(self.graph.relations)]
        chance = np.minimum(odds / held_for_each, 1)
        local = np.minimum(odds / self.calibration.locally_held, 1)
        chance[single] += self.calibration.local_share * (local - chance)[single].clip(min=0)
        return np.minimum(chance, odds / (1 + odds))

    def _odds(self, asked: Array, contest: Contest | None, rows: Array, rivals: Array) -> Array:
        """Give the odds of each (anchor, role, answer). `rivals` are the shortlisted places."""
        triples = as_facts(asked, len(self.graph.relations))
        by_rules = self.calibration.by_rules(self.evidence.features(triples), triples[:, 1])
        if not contest:
            return np.exp(by_rules)
        by_all = self.calibration.with_score(by_rules, contest.features(rows, asked[:, 2]))
        odds = np.exp(np.where(self.is_unseen(triples), by_all, by_rules))
        # Scores tell which answer it is, and not whether there is one: they add nothing to the sum.
        allowed, claimed = (
            np.bincount(rows[rivals], x[rivals], rows.max(initial=0) + 1) + 1e-9
            for x in (np.exp(by_rules), odds)
        )
        return odds * np.minimum(allowed / claimed, 1)[rows]
