"""What a graph's regularities say for and against a triple, as a row of numbers."""

import copy
from functools import partial

import numpy as np

from kgc.hardware.host.threads import Pool
from kgc.models.graph.answers import KnownAnswers
from kgc.models.graph.links import NOBODY
from kgc.reasoning import paths, trait_rules
from kgc.reasoning.path_search import find_path_rules
from kgc.reasoning.paths import PathRules
from kgc.reasoning.trait_rules import TraitRules
from kgc.reasoning.traits import Counts, Traits, View

Array = np.ndarray
# The first features never speak against a triple as they grow. The others may do either.
BEST_PATH, BEST_RULE = 0, paths.FEATURES + 2 * trait_rules.FEATURES
RISING = paths.FEATURES + 2 * trait_rules.FEATURES + 3
FEATURES = RISING + 6
# What a yes counts, beside features that are log odds.
YES = 4
# The answers that path rules and trait rules put on a query's shortlist.
BY_PATHS, BY_TRAITS = 16, 8


class Evidence:
    """The rules are those of the facts that were `counted`. They apply to the graph as it is."""

    def __init__(self, rules: PathRules, traits: Traits, counted: KnownAnswers) -> None:
        self.rules = rules
        self.known = self.counted = counted
        self.relations = counted.relations
        self.traits = traits
        self.entities = len(traits.starts) - 1
        self._view = View.of(counted.links(self.entities))
        self._counts = Pool(partial(Counts.of, traits))
        self._trait_rules = TraitRules(traits, self._counts, self._view)
        subjects, objects = np.split(self._view.members, 2)
        # Of each relation, the role whose entities have fewer values. Its queries are the sharper.
        self.leading = np.arange(self.relations) + self.relations * (objects > subjects)

    @classmethod
    def of(
        cls, facts: Array, counted: KnownAnswers, entities: int, rng: np.random.Generator
    ) -> Evidence:
        """Find and count the rules of some facts, which `counted` has too."""
        links = counted.links(entities)
        return cls(find_path_rules(links, facts, rng), Traits.of(links), counted)

    def on(self, known: KnownAnswers, entities: int) -> Evidence:
        """The same rules, applied to a changed graph."""
        if known is self.known and entities == self.entities:
            return self
        changed = copy.copy(self)
        changed.known = known
        changed.entities = entities
        changed._view = self._view.on(known.links(entities))
        changed._trait_rules = TraitRules(self.traits, self._counts, changed._view)
        return changed

    def without(self, facts: Array) -> Evidence:
        return self.on(self.known.changed(facts, facts[:0]), self.entities)

    def leads(self, roles: Array) -> Array:
        return self.leading[roles % self.relations] == roles

    def opposite(self, roles: Array) -> Array:
        return (roles + self.relations) % (2 * self.relations)

    def turned(self, asked: Array) -> Array:
        """Rows of (anchor, role, answer), as the answer would ask them."""
        return np.column_stack([asked[:, 2], self.opposite(asked[:, 1]), asked[:, 0]])

    def as_leading(self, triples: Array) -> Array:
        """Each triple as a query of its leading role, with its answer."""
        return np.where(self.leads(triples[:, 1:2]), triples, self.turned(triples))

    def both_ways(self, triples: Array) -> Array:
        """Each triple as its leading query, then each as its other one."""
        leading = self.as_leading(triples)
        return np.concatenate([leading, self.turned(leading)])

    def features(self, triples: Array) -> Array:
        """Triples x FEATURES. A triple that the graph holds is judged as if it did not.

        Where each end has a feature, that of the leading role comes first.
        """
        links, ends = self._view.links, self.both_ways(triples)
        by_paths = self.rules.features(links, triples, self.counted.holds(triples))
        by_traits = self._trait_rules.features(ends).reshape(2, -1, trait_rules.FEATURES)
        best_rule = np.maximum(
            by_paths[:, BEST_PATH], by_traits[:, :, trait_rules.BEST_VALUE].max(0)
        )
        anchors, held = ends[:, 0], self.known.holds(triples)
        values = self.known.counts(anchors, ends[:, 1]).reshape(2, -1) - held
        facts = (links.starts[anchors + 1] - links.starts[anchors]).reshape(2, -1) - held
        loop = triples[:, 0] == triples[:, 2]
        columns = [
            by_paths,
            *by_traits,
            # A small network learns the best or the worst of several features only roughly.
            2 * best_rule.clip(min=-2),
            by_traits[:, :, trait_rules.NEEDS].min(axis=(0, 2)),
            by_traits[:, :, trait_rules.LACKS].min(axis=(0, 2)),
            *np.log1p(values),
            *np.log1p(facts),
            YES * loop,
            YES * (self.known.holds(triples[:, ::-1]) & ~loop),
        ]
        return np.column_stack(columns).astype(np.float32)

    def rival_odds(self, triples: Array) -> Array:
        """The log odds of the best rule for another answer, in three columns.

        Two are by paths, from each end. The last is by traits, where the leading end has no other
        value: one of many values has rivals that do not speak against it.
        """
        ends, held = self.both_ways(triples), self.known.holds(triples)
        by_paths = self.rules.rival_odds(self._view.links, ends).reshape(2, -1)
        leading, by_traits = ends[: len(triples)], np.full(len(triples), np.log(paths.WEAK_RIVAL))
        alone = self.known.counts(leading[:, 0], leading[:, 1]) == held
        by_traits[alone] = self._trait_rules.rival_odds(leading[alone]).clip(min=by_traits[alone])
        return np.column_stack([*by_paths, by_traits])

    def room(self, entities: Array, roles: Array) -> Array:
        """Entities x roles: the chance of one more value, by the best rule."""
        odds = self._trait_rules.role_odds(entities, roles)
        return odds / (1 + odds)

    def shortlists(self, queries: Array) -> Array:
        """For each (anchor, role), unknown answers that rules speak for; or NOBODY, or repeats."""
        by_paths = self.rules.answers(self._view.links, queries, BY_PATHS)
        return np.hstack([by_paths, self._trait_rules.answers(queries, BY_TRAITS)])


def listed(queries: Array, answers: Array) -> tuple[Array, Array]:
    """The distinct answers of each query's row: that row's number, and (anchor, role, answer)."""
    answers = np.sort(answers, axis=1)
    row, column = np.nonzero((answers != NOBODY) & (np.diff(answers, axis=1, prepend=NOBODY) != 0))
    return row, np.column_stack([queries[row], answers[row, column]])
