"""Path rules: where these roles lead from one entity to another, that relation holds.

A path passes no entity twice. So the fact in question is never a step of a path between its own
ends, and needs no hiding.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any

import numpy as np

from kgc.hardware.host.jit import kernel
from kgc.hardware.host.records import Span, require, within
from kgc.models.graph.links import NOBODY, Links, linked
from kgc.reasoning.walks import BRANCHES, NO_STEP, STEPS, connects, follow_rule

Array = np.ndarray
# A rule speaks if it has held for so many other pairs.
FEWEST_HELD = 2
LEAST_ODDS = 1e-3
# The rules that are searched for a rival answer, and the odds below which rivals are all alike.
RIVAL_RULES = 6
WEAK_RIVAL = 0.1
# The best rules that speak for a triple, each a feature; then how many do.
BEST = 3
FEATURES = BEST + 1


@dataclass(frozen=True)
class PathRules:
    """Rules by relation, best first. `steps` are roles, from the subject on.

    A rule's path led between so many `pairs` of entities, and the relation `held` between so many.
    """

    starts: Array
    steps: Array
    held: Annotated[Array, Span(0, 2**31)]
    pairs: Annotated[Array, Span(0, 2**31)]

    def check(self) -> None:
        count = len(self.steps)
        roles = 2 * (len(self.starts) - 1)
        require(self.steps.shape == (count, STEPS) and within(self.steps, NO_STEP, roles), "steps")
        require(within(self.steps[:, 0], 0, roles), "a rule has no step")
        require(self.held.shape == self.pairs.shape == (count,), "the rules' counts do not fit")
        require((self.held <= self.pairs).all(), "a rule holds more often than it applies")
        require(within(self.starts, 0, count + 1), "the rules do not fit their relations")

    def features(self, links: Links, triples: Array, counted: Array) -> Array:
        """Give what speaks for each triple. One that was `counted` is taken out of the counts."""
        return np.log(
            _features(links, self.starts, self.steps, self.held, self.pairs, triples, counted)
        )

    def rival_odds(self, links: Links, asked: Array) -> Array:
        """Give each (anchor, role, answer) the log odds of the best rule for another answer."""
        return self._log_odds[_rival_rules(links, self.starts, self.steps, asked)]

    @cached_property
    def _log_odds(self) -> Array:
        """Each rule's log odds as a rival's, and last those of no rule."""
        return np.log(np.append(rule_odds(self.held, self.pairs), 0).clip(min=WEAK_RIVAL))

    def answers(self, links: Links, queries: Array, most: int) -> Array:
        """List the first unknown entities that rules lead to from each query, or NOBODY."""
        return _answers(links, self.starts, self.steps, queries, most)


@kernel(inline="always")
def rule_odds(held: Any, cases: Any) -> Any:
    """Give the odds that a rule holds in a further case. A few cases give weak odds either way."""
    return (held + np.float32(0.05)) / (cases - held + np.float32(1.5))


@kernel()
def _features(
    links: Links,
    starts: Array,
    steps: Array,
    held: Array,
    pairs: Array,
    triples: Array,
    counted: Array,
) -> Array:
    found = np.full((len(triples), FEATURES), LEAST_ODDS, np.float32)
    for row in range(len(triples)):
        subject, relation, target = triples[row, 0], triples[row, 1], triples[row, 2]
        found[row, BEST] = 1
        if subject == target:
            continue
        speaking = 0
        for rule in range(starts[relation], starts[relation + 1]):
            others = held[rule] - counted[row]
            first, second, third = steps[rule, 0], steps[rule, 1], steps[rule, 2]
            if others >= FEWEST_HELD and connects(links, subject, first, second, third, target):
                if speaking < BEST:
                    found[row, speaking] = max(rule_odds(others, pairs[rule] - 1), LEAST_ODDS)
                speaking += 1
        found[row, BEST] += speaking
    return found


@kernel()
def _rival_rules(links: Links, starts: Array, steps: Array, asked: Array) -> Array:
    found = np.full(len(asked), NOBODY)
    ends = np.empty(BRANCHES, np.int64)
    for row in range(len(asked)):
        anchor, role, answer = asked[row, 0], asked[row, 1], asked[row, 2]
        relation = role % (links.roles // 2)
        first = starts[relation]
        for rule in range(first, min(starts[relation + 1], first + RIVAL_RULES)):
            for i in range(follow_rule(links, anchor, role, steps[rule], ends)):
                if ends[i] != answer and not linked(links, anchor, role, ends[i]):
                    found[row] = rule
                    break
            if found[row] != NOBODY:
                break
    return found


@kernel()
def _answers(links: Links, starts: Array, steps: Array, queries: Array, most: int) -> Array:
    found = np.full((len(queries), most), NOBODY)
    ends = np.empty(4 * BRANCHES, np.int64)
    for row in range(len(queries)):
        anchor, role = queries[row, 0], queries[row, 1]
        relation = role % (links.roles // 2)
        size = 0
        for rule in range(starts[relation], starts[relation + 1]):
            if size == most:
                break
            for i in range(follow_rule(links, anchor, role, steps[rule], ends)):
                if size == most or linked(links, anchor, role, ends[i]):
                    continue
                for k in range(size):
                    if found[row, k] == ends[i]:
                        break
                else:
                    found[row, size] = ends[i]
                    size += 1
    return found
