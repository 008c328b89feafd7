"""Path rules: where these roles lead from one entity to another, that relation holds.

A path has up to three steps and passes no entity twice. So the fact in question is never a step of
a path between its own ends, and needs no hiding. Rules are found and counted as in AnyBURL
(Meilicke et al. 2019): among the paths between the ends of some facts, and on a sample of paths.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any

import numpy as np

from kgc.jit import inner, kernel
from kgc.models.graph.links import NOBODY, Links, linked, opposite, other_at, role_at, span
from kgc.models.graph.runs import numbered, position_in_run, run_starts
from kgc.stored import Span, require, within

Array = np.ndarray
STEPS = 3
NO_STEP = -1
# Of a relation: the facts searched for paths; and of each length, the rules counted and kept.
SEARCHED, COUNTED, KEPT = 64, 96, 24
# A walk takes at most so many of an entity's links at a step.
BRANCHES = 48
# A rule is counted on paths from so many entities; or from the fewer, if they give so many pairs.
MOST_STARTS, FEWEST_STARTS, ENOUGH_PAIRS = 400, 24, 300
# The rules that are searched for a rival answer, and the odds below which rivals are all alike.
RIVAL_RULES, WEAK_RIVAL = 6, 0.1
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

    @classmethod
    def of(cls, links: Links, facts: Array, rng: np.random.Generator) -> PathRules:
        relations = links.roles // 2
        facts = facts[rng.permutation(len(facts))]
        facts = facts[np.argsort(facts[:, 1], kind="stable")]
        rules = _common_paths(links, facts[position_in_run(facts[:, 1]) < SEARCHED])
        entity = np.arange(len(links.starts) - 1).repeat(np.diff(links.starts))
        keys, first = np.unique(links.codes >> links.bits, return_index=True)
        roles = keys % links.roles
        order = np.lexsort((rng.random(len(roles)), roles))
        held, pairs = _count(links, rules, entity[first[order]], run_starts(roles, links.roles))
        strength = rule_odds(held, pairs)
        kept = _best_of_each_length(rules, np.where(held >= 2, strength, 0), KEPT)
        kept = kept[np.lexsort((-strength[kept], rules[kept, 0]))]
        return cls(run_starts(rules[kept, 0], relations), rules[kept, 1:], held[kept], pairs[kept])

    def check(self) -> None:
        count, roles = len(self.steps), 2 * (len(self.starts) - 1)
        require(self.steps.shape == (count, STEPS) and within(self.steps, NO_STEP, roles), "steps")
        require(within(self.steps[:, 0], 0, roles), "a rule has no step")
        require(self.held.shape == self.pairs.shape == (count,), "the rules' counts do not fit")
        require((self.held <= self.pairs).all(), "a rule holds more often than it applies")
        require(within(self.starts, 0, count + 1), "the rules do not fit their relations")

    def features(self, links: Links, triples: Array, counted: Array) -> Array:
        """What speaks for each triple. One that was `counted` is taken out of the rules' counts."""
        return np.log(
            _features(links, self.starts, self.steps, self.held, self.pairs, triples, counted)
        )

    def rival_odds(self, links: Links, asked: Array) -> Array:
        """For each (anchor, role, answer), the log odds of the best rule for another answer."""
        rules = _rival_rules(links, self.starts, self.steps, asked)
        return self._rival_odds[rules]

    @cached_property
    def _rival_odds(self) -> Array:
        """By rule, and last for no rule."""
        return np.log(np.append(rule_odds(self.held, self.pairs), 0).clip(min=WEAK_RIVAL))

    def answers(self, links: Links, queries: Array, most: int) -> Array:
        """For each (anchor, role), the first unknown entities that its rules lead to, or NOBODY."""
        return _answers(links, self.starts, self.steps, queries, most)


@kernel(inline="always")
def rule_odds(held: Any, cases: Any) -> Any:
    """The odds that a rule holds in a further case. A few cases give weak odds either way."""
    return (held + np.float32(0.05)) / (cases - held + np.float32(1.5))


def _common_paths(links: Links, facts: Array) -> Array:
    """Rows of a relation and three steps, for the paths that link the most of its `facts`."""
    base, found = links.roles + 1, []
    latest = np.full(len(links.starts) - 1, NOBODY)
    for own in np.split(facts, np.flatnonzero(np.diff(facts[:, 1])) + 1):
        paths = [numbered(_paths_between(links, s, r, o, latest))[0] for s, r, o in own.tolist()]
        codes, counts = np.unique(np.concatenate(paths), return_counts=True)
        steps = np.stack(np.unravel_index(codes, [base] * STEPS), axis=1) - 1
        rules = np.column_stack([np.full(len(steps), own[0, 1]), steps])
        kept = _best_of_each_length(rules, counts * (counts >= 2), COUNTED)
        found.append(rules[kept])
    return np.concatenate(found)


def _best_of_each_length(rules: Array, merit: Array, count: int) -> Array:
    group = rules[:, 0] * (STEPS + 1) + (rules[:, 1:] != NO_STEP).sum(axis=1)
    order = np.lexsort((-merit, group))
    return order[(position_in_run(group[order]) < count) & (merit[order] > 0)]


@kernel()
def _paths_between(links: Links, subject: int, relation: int, target: int, latest: Array) -> Array:
    """Each path's steps as one number. `latest` is scratch, with NOBODY for every entity."""
    base, most = links.roles + 1, BRANCHES**2
    found, size = np.empty(4 * most, np.int64), 0
    if subject == target:
        return found[:0]
    # The target's links, chained by the entity that they lead to.
    first = links.starts[target]
    before = np.empty(min(links.starts[target + 1] - first, most), np.int64)
    for k in range(len(before)):
        before[k] = latest[other_at(links, first + k)]
        latest[other_at(links, first + k)] = k
    reached = np.empty((2 * most + 1, 3), np.int64)
    reached[0, 0], reached[0, 1], reached[0, 2] = subject, 0, base * base
    done, count = 0, 1
    while done < count:
        here, code, unit = reached[done, 0], reached[done, 1], reached[done, 2]
        done += 1
        k = latest[here]
        while k != NOBODY and size < len(found):
            role = opposite(links, role_at(links, target, first + k))
            if here != subject or role != relation:
                found[size] = code + (role + 1) * unit
                size += 1
            k = before[k]
        begin, end = links.starts[here], links.starts[here + 1]
        stride = (end - begin) // (most if here == subject else BRANCHES) + 1
        for place in range(begin, end if unit > 1 else begin, stride):
            other = other_at(links, place)
            if other != subject and other != target and other != here and count < len(reached):
                reached[count, 0] = other
                reached[count, 1] = code + (role_at(links, here, place) + 1) * unit
                reached[count, 2] = unit // base
                count += unit > base or latest[other] != NOBODY
    for k in range(len(before)):
        latest[other_at(links, first + k)] = NOBODY
    return found[:size]


@inner()
def _follow(links: Links, start: int, first: int, second: int, third: int, ends: Array) -> int:
    """Write the ends of a path from `start`, as many as fit. Gives their number, with repeats."""
    size = 0
    begin, end = span(links, start, first)
    for i in range(begin, min(end, begin + BRANCHES)):
        x = other_at(links, i)
        if x == start:
            continue
        if second == NO_STEP:
            if size < len(ends):
                ends[size] = x
                size += 1
            continue
        begin2, end2 = span(links, x, second)
        for j in range(begin2, min(end2, begin2 + BRANCHES)):
            y = other_at(links, j)
            if y in (start, x):
                continue
            begin3, end3 = (j, j + 1) if third == NO_STEP else span(links, y, third)
            for k in range(begin3, min(end3, begin3 + BRANCHES)):
                z = other_at(links, k)
                if third == NO_STEP or (z != start and z != x and z != y):
                    if size == len(ends):
                        return size
                    ends[size] = z
                    size += 1
    return size


@inner(inline=True)
def _backwards(links: Links, first: int, second: int, third: int) -> tuple[int, int, int]:
    if second == NO_STEP:
        return opposite(links, first), NO_STEP, NO_STEP
    if third == NO_STEP:
        return opposite(links, second), opposite(links, first), NO_STEP
    return opposite(links, third), opposite(links, second), opposite(links, first)


@kernel()
def _count(links: Links, rules: Array, members: Array, starts: Array) -> tuple[Array, Array]:
    """Each rule's `held` and `pairs`. `members` are each role's entities in a random order."""
    held, pairs = np.zeros(len(rules), np.int64), np.zeros(len(rules), np.int64)
    seen, ends, walk = np.zeros(len(links.starts), np.int64), np.empty(4 * BRANCHES, np.int64), 0
    for rule in range(len(rules)):
        role, first, second, third = rules[rule, 0], rules[rule, 1], rules[rule, 2], rules[rule, 3]
        back = _backwards(links, first, second, third)
        # From the end with more entities, paths branch less.
        if starts[back[0] + 1] - starts[back[0]] > starts[first + 1] - starts[first]:
            role = opposite(links, role)
            first, second, third = back
        for k in range(min(starts[first + 1] - starts[first], MOST_STARTS)):
            if k >= FEWEST_STARTS and pairs[rule] >= ENOUGH_PAIRS:
                break
            start = members[starts[first] + k]
            walk += 1
            for i in range(_follow(links, start, first, second, third, ends)):
                if seen[ends[i]] != walk:
                    seen[ends[i]] = walk
                    pairs[rule] += 1
                    held[rule] += linked(links, start, role, ends[i])
    return held, pairs


@inner()
def _meet(links: Links, start: int, first: int, second: int, goal: int, avoided: int) -> bool:
    """Whether two steps lead from `start` to `goal`. The shorter list of links is searched."""
    begin, end = span(links, start, first)
    if begin == end:
        return False
    far, role = goal, opposite(links, second)
    back_begin, back_end = span(links, goal, role)
    if back_end - back_begin < end - begin:
        begin, end, far, role = back_begin, back_end, start, first
    for place in range(begin, min(end, begin + BRANCHES)):
        x = other_at(links, place)
        if x != start and x != goal and x != avoided and linked(links, far, role, x):
            return True
    return False


@inner()
def _leads(links: Links, start: int, first: int, second: int, third: int, goal: int) -> bool:
    if second == NO_STEP:
        return linked(links, start, first, goal)
    if third == NO_STEP:
        return _meet(links, start, first, second, goal, NOBODY)
    begin, end = span(links, start, first)
    if begin == end:
        return False
    back_begin, back_end = span(links, goal, opposite(links, third))
    if back_end - back_begin < end - begin:
        begin, end, start, goal = back_begin, back_end, goal, start
        first, second, third = _backwards(links, first, second, third)
    for place in range(begin, min(end, begin + BRANCHES // 4)):
        x = other_at(links, place)
        if x != start and x != goal and _meet(links, x, second, third, goal, start):
            return True
    return False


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
    found = np.full((len(triples), FEATURES), 1e-3, np.float32)
    for row in range(len(triples)):
        subject, relation, target = triples[row, 0], triples[row, 1], triples[row, 2]
        speaking = 0
        for rule in range(starts[relation], starts[relation + 1] if subject != target else 0):
            others = held[rule] - counted[row]
            first, second, third = steps[rule, 0], steps[rule, 1], steps[rule, 2]
            if others >= 2 and _leads(links, subject, first, second, third, target):
                if speaking < BEST:
                    found[row, speaking] = max(rule_odds(others, pairs[rule] - 1), 1e-3)
                speaking += 1
        found[row, BEST] = 1 + speaking
    return found


@inner(inline=True)
def _follow_rule(links: Links, anchor: int, role: int, steps: Array, ends: Array) -> int:
    """Follow a rule of the role's relation from either of its ends."""
    first, second, third = steps[0], steps[1], steps[2]
    if role >= links.roles // 2:
        first, second, third = _backwards(links, first, second, third)
    return _follow(links, anchor, first, second, third, ends)


@kernel()
def _rival_rules(links: Links, starts: Array, steps: Array, asked: Array) -> Array:
    found, ends = np.full(len(asked), NOBODY), np.empty(BRANCHES, np.int64)
    for row in range(len(asked)):
        anchor, role, answer = asked[row, 0], asked[row, 1], asked[row, 2]
        relation = role % (links.roles // 2)
        for rule in range(
            starts[relation], min(starts[relation + 1], starts[relation] + RIVAL_RULES)
        ):
            for i in range(_follow_rule(links, anchor, role, steps[rule], ends)):
                if ends[i] != answer and not linked(links, anchor, role, ends[i]):
                    found[row] = rule
                    break
            if found[row] != NOBODY:
                break
    return found


@kernel()
def _answers(links: Links, starts: Array, steps: Array, queries: Array, most: int) -> Array:
    found, ends = np.full((len(queries), most), NOBODY), np.empty(4 * BRANCHES, np.int64)
    for row in range(len(queries)):
        anchor, role, size = queries[row, 0], queries[row, 1], 0
        relation = role % (links.roles // 2)
        for rule in range(starts[relation], starts[relation + 1]):
            if size == most:
                break
            for i in range(_follow_rule(links, anchor, role, steps[rule], ends)):
                fresh = size < most and not linked(links, anchor, role, ends[i])
                for k in range(size if fresh else 0):
                    fresh &= found[row, k] != ends[i]
                if fresh:
                    found[row, size] = ends[i]
                    size += 1
    return found
