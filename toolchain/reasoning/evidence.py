"""What a graph's regularities say for and against a triple, as a row of numbers."""

from functools import partial

import numpy as np

from kgc.hardware.host.threads import Pool
from kgc.models.graph.answers import KnownAnswers, opposite
from kgc.models.graph.links import NOBODY
from kgc.reasoning import paths, trait_rules
from kgc.reasoning.path_search import find_path_rules
from kgc.reasoning.paths import PathRules
from kgc.reasoning.trait_rules import TraitRules
from kgc.reasoning.traits import TraitCounts, Traits, View

Array = np.ndarray
# The first features never speak against a triple as they grow. The others may do either.
BEST_PATH = 0
BEST_RULE = paths.FEATURES + 2 * trait_rules.FEATURES
RISING = BEST_RULE + 3
FEATURES = RISING + 6
# What a yes counts, beside features that are log odds.
YES = 4
# The answers that path rules and trait rules put on a query's shortlist.
BY_PATHS, BY_TRAITS = 16, 8


class CountedRules:
    """Path rules and traits, with the facts that they were `counted` on. They outlast updates."""

    def __init__(self, paths: PathRules, traits: Traits, counted: KnownAnswers) -> None:
        self.paths = paths
        self.traits = traits
        self.counted = counted
        self.view = View.of(counted, traits.entities)
        self.trait_counts = Pool(partial(TraitCounts.of, traits))


class Evidence:
    """Counted rules, applied to the facts that are now `known`."""

    def __init__(self, rules: CountedRules, known: KnownAnswers, entities: int) -> None:
        self.rules = rules
        self.known = known
        self.entities = entities
        self.relations = known.relations
        unchanged = known is rules.counted and entities == rules.traits.entities
        self._links = rules.view.links if unchanged else known.links(entities)
        self._trait_rules = TraitRules(rules.traits, rules.trait_counts, rules.view, self._links)
        subjects, objects = np.split(rules.view.members, 2)
        # Of each relation, the role whose entities have fewer values. Its queries are the sharper.
        self._leading = np.arange(self.relations) + np.where(objects > subjects, self.relations, 0)

    @classmethod
    def of(
        cls, facts: Array, counted: KnownAnswers, entities: int, rng: np.random.Generator
    ) -> Evidence:
        """Find and count the rules of some facts, which `counted` has too."""
        path_rules = find_path_rules(counted, entities, facts, rng)
        traits = Traits.of(counted, entities)
        return cls(CountedRules(path_rules, traits, counted), counted, entities)

    def on(self, known: KnownAnswers, entities: int) -> Evidence:
        """Apply the same rules to a graph that may have changed."""
        if known is self.known and entities == self.entities:
            return self
        return Evidence(self.rules, known, entities)

    def without(self, facts: Array) -> Evidence:
        return self.on(self.known.changed(facts, facts[:0]), self.entities)

    def is_leading(self, roles: Array) -> Array:
        return self._leading[roles % self.relations] == roles

    def turned(self, asked: Array) -> Array:
        """Turn rows of (anchor, role, answer) round, as the answer would ask them."""
        return np.column_stack([asked[:, 2], opposite(asked[:, 1], self.relations), asked[:, 0]])

    def as_leading(self, triples: Array) -> Array:
        """Give each triple as a query of its leading role, with its answer."""
        return np.where(self.is_leading(triples[:, 1:2]), triples, self.turned(triples))

    def both_ways(self, triples: Array) -> Array:
        """Give each triple as its leading query, then each as its other one."""
        leading = self.as_leading(triples)
        return np.concatenate([leading, self.turned(leading)])

    def features(self, triples: Array) -> Array:
        """Give triples x FEATURES. A triple that the graph holds is judged as if it did not.

        Where each end has a feature, that of the leading role comes first.
        """
        ends = self.both_ways(triples)
        by_paths = self.rules.paths.features(
            self._links, triples, self.rules.counted.holds(triples)
        )
        by_traits = self._trait_rules.features(ends).reshape(2, -1, trait_rules.FEATURES)
        best_rule = np.maximum(
            by_paths[:, BEST_PATH], by_traits[:, :, trait_rules.BEST_VALUE].max(0)
        )
        anchors, roles, _ = ends.T
        held = self.known.holds(triples)
        values = self.known.counts(anchors, roles).reshape(2, -1) - held
        degrees = self._links.starts[anchors + 1] - self._links.starts[anchors]
        loop = triples[:, 0] == triples[:, 2]
        columns = [
            by_paths,
            *by_traits,
            # A small network learns the best or the worst of several features only roughly.
            2 * best_rule.clip(min=-2),
            by_traits[:, :, trait_rules.NEEDS].min(axis=(0, 2)),
            by_traits[:, :, trait_rules.LACKS].min(axis=(0, 2)),
            *np.log1p(values),
            *np.log1p(degrees.reshape(2, -1) - held),
            YES * loop,
            YES * (self.known.holds(triples[:, ::-1]) & ~loop),
        ]
        return np.column_stack(columns).astype(np.float32)

    def rival_odds(self, triples: Array) -> Array:
        """Give the log odds of the best rule for another answer, in three columns.

        Two are by paths, from each end. The last is by traits, where the leading end has no other
        value: one of many values has rivals that do not speak against it.
        """
        ends = self.both_ways(triples)
        by_paths = self.rules.paths.rival_odds(self._links, ends).reshape(2, -1)
        leading = ends[: len(triples)]
        alone = self.known.counts(leading[:, 0], leading[:, 1]) == self.known.holds(triples)
        by_traits = np.full(len(triples), np.log(paths.WEAK_RIVAL))
        by_traits[alone] = self._trait_rules.rival_odds(leading[alone]).clip(min=by_traits[alone])
        return np.column_stack([*by_paths, by_traits])

    def cardinality_prior(self, entities: Array, roles: Array) -> Array:
        """Give entities x roles: the chance of one more value, by the best rule."""
        odds = self._trait_rules.role_odds(entities, roles)
        return odds / (1 + odds)

    def shortlists(self, queries: Array) -> Array:
        """List the unknown answers that rules give each query. Rows may hold NOBODY and repeats."""
        by_paths = self.rules.paths.answers(self._links, queries, BY_PATHS)
        return np.hstack([by_paths, self._trait_rules.answers(queries, BY_TRAITS)])


def listed(queries: Array, answers: Array) -> tuple[Array, Array]:
    """Flatten each query's distinct answers to its row's number, and (anchor, role, answer)."""
    answers = np.sort(answers, axis=1)
    row, column = np.nonzero((answers != NOBODY) & (np.diff(answers, axis=1, prepend=NOBODY) != 0))
    return row, np.column_stack([queries[row], answers[row, column]])
