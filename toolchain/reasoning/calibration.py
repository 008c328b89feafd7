"""The stored model of probabilities.

A triple's *odds* are the facts that look like it when they are hidden, for each absent triple that
looks so. If a graph has lost true facts at random, one for every n that it holds, then an absent
triple is true with the chance odds / n (Elkan and Noto 2008).
"""

from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np

from kgc.hardware.host.records import Share, Span, Unit, require, within
from kgc.models.graph.answers import KnownAnswers
from kgc.models.graph.graph import Graph
from kgc.models.model import Attachment
from kgc.reasoning import standing
from kgc.reasoning.evidence import BEST_PATH, BEST_RULE, FEATURES, RISING, Evidence
from kgc.reasoning.paths import PathRules
from kgc.reasoning.regression import Examples, Regression
from kgc.reasoning.traits import Traits

Array = np.ndarray
# A stated triple has four features before its evidence: its log odds by the rules, and those
# against `Evidence.rival_odds`.
STATED = 4
LEADING_RIVALS = [1, 3]
# A claim has two log odds and the standings of both its queries before those.
BY_ALL, SOUNDNESS, BY_RULES = 0, 1, 2 + 2 * standing.FEATURES
CLAIM_RISING = BY_RULES + STATED + RISING
CLAIM_FEATURES = BY_RULES + STATED + FEATURES


@dataclass(frozen=True)
class Calibration(Attachment):
    """The rules and regressions that were fitted on a graph.

    `by_rules` gives a triple's log odds from its evidence, and `by_score` corrects them.

    `held_for_each` is each relation's n. `soundness` tells facts from errors. `unseen` describes
    true facts as claims: with their standings if it is `scored`, and else with zeros for those.

    Gaps of one kind, such as boxes without their type, need not show in a whole relation. So a
    missing only value has `local_share` of its chance from a graph whose n is `locally_held`.
    `trust` is the odds that a stated fact is right, before any evidence. An answer whose chance is
    `negligible` from its query's end is not judged from the other. Scores are multiplied by
    `score_scale` before their standings are taken; imported ones may be far from log odds.
    """

    tag: ClassVar[str] = "calibration"
    rules: PathRules
    traits: Traits
    by_rules: Regression
    held_for_each: Annotated[Array, Span(1, 1e9)]
    soundness: list[Regression]
    unseen: Examples
    by_score: Regression | None = None
    scored: bool = False
    local_share: Share = 0.75
    locally_held: Unit = 8.0
    trust: Unit = 10.0
    negligible: Share = 0.005
    score_scale: Unit = 1.0

    def check(self) -> None:
        relations = len(self.rules.starts) - 1
        require(self.held_for_each.shape == (relations,), "the rules are of other relations")
        misfit = "a regression has other sizes"
        require(self.by_rules.shape == (FEATURES, relations), misfit)
        require({x.shape for x in self.soundness} == {(STATED + FEATURES, relations)}, misfit)
        if self.by_score or self.scored:
            require(self.by_score and self.by_score.shape == (1 + standing.FEATURES, 1), misfit)
        require(self.unseen.features.shape[1:] == (CLAIM_FEATURES,), "an example has another size")
        require(within(self.unseen.relations, 0, relations), "an example has no relation")

    def check_against(self, graph: Graph) -> None:
        shape = graph.trained_entities, len(graph.relations)
        own = self.traits.entities, len(self.held_for_each)
        require(own == shape, "the rules are of another graph")

    def with_score(self, by_rules: Array, standings: Array) -> Array:
        """Correct log odds by the triples' standings, if validation facts have shown how."""
        return self.by_score(np.column_stack([by_rules, standings])) if self.by_score else by_rules

    def fact_odds(self, evidence: Evidence, facts: Array) -> Array:
        """Give the log odds of each fact against an error, if those were equally common."""
        features = stated(self.by_rules, evidence, facts)
        # BEST_RULE is stored doubled.
        own = features[:, STATED + BEST_PATH], features[:, STATED + BEST_RULE] / 2
        margins = np.logaddexp(0, -features[:, LEADING_RIVALS]).T - np.logaddexp(0, own)
        # Of two facts that disagree, suspect the one whose correction the graph can name.
        rival_margin = margins.max(axis=0).clip(min=0)
        return _least_odds(self.soundness, features, facts[:, 1]) - rival_margin

    def described(self, evidence: Evidence, triples: Array, standings: Array | None) -> Array:
        """Describe claims by their evidence, and by the standings of `Evidence.both_ways`."""
        features = unscored_claims(self.by_rules, self.soundness, evidence, triples)
        if self.scored and standings is not None:
            leading, following = np.split(standings, 2)
            features[:, BY_ALL] = self.with_score(features[:, BY_ALL], leading)
            features[:, SOUNDNESS + 1 : BY_RULES] = np.hstack([leading, following])
        return features.astype(np.float32)


def unscored_claims(
    by_rules: Regression, soundness: list[Regression], evidence: Evidence, triples: Array
) -> Array:
    """Describe claims by their evidence, with zeros for their standings."""
    features = stated(by_rules, evidence, triples)
    sound = _least_odds(soundness, features, triples[:, 1])
    standings = np.zeros((len(triples), 2 * standing.FEATURES))
    return np.column_stack([features[:, 0], sound, standings, features])


def _least_odds(soundness: list[Regression], features: Array, relations: Array) -> Array:
    """Ask the least trusting regression: for an error, that is the one not fitted on it."""
    return np.min([each(features, relations) for each in soundness], axis=0)


def stated(by_rules: Regression, evidence: Evidence, triples: Array) -> Array:
    """Give the features of triples that somebody has stated, and that may be errors."""
    features = evidence.features(triples)
    columns = by_rules(features, triples[:, 1]), -evidence.rival_odds(triples), features
    return np.column_stack(columns)


def counted_facts(graph: Graph) -> KnownAnswers:
    """Index the facts that rules are counted on: those that the graph held when it was trained."""
    if graph.learned is None and not graph.added:
        return graph.known_answers
    facts = np.concatenate([graph.trained_facts, graph.validation_facts])
    return KnownAnswers(facts, len(graph.relations))
