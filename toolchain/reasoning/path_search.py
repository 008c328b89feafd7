"""Finding path rules, and counting how often they hold.

As in AnyBURL (Meilicke et al. 2019), they are found among the paths between the ends of some facts,
and counted on a sample of their paths.
"""

import numpy as np

from kgc.hardware.host.jit import kernel
from kgc.hardware.host.runs import numbered, position_in_run, run_starts
from kgc.models.graph.answers import KnownAnswers
from kgc.models.graph.links import NOBODY, Links, linked, opposite, other_at, role_at
from kgc.reasoning.paths import FEWEST_HELD, PathRules, rule_odds
from kgc.reasoning.walks import BRANCHES, NO_STEP, STEPS, backwards, follow

Array = np.ndarray
# Of a relation: the facts searched for paths; and of each length, the rules counted and kept.
SEARCHED = 64
COUNTED, KEPT = 96, 24
# A rule is counted on paths from so many entities; or from the fewer, if they give so many pairs.
MOST_STARTS, FEWEST_STARTS = 400, 24
ENOUGH_PAIRS = 300


def find_path_rules(
    counted: KnownAnswers, entities: int, facts: Array, rng: np.random.Generator
) -> PathRules:
    links = counted.links(entities)
    facts = facts[rng.permutation(len(facts))]
    facts = facts[np.argsort(facts[:, 1], kind="stable")]
    rules = _common_paths(links, facts[position_in_run(facts[:, 1]) < SEARCHED])
    members, roles, _ = counted.queries()
    order = np.lexsort((rng.random(len(roles)), roles))
    held, pairs = _count(links, rules, members[order], run_starts(roles, links.roles))
    strength = rule_odds(held, pairs)
    kept = _best_of_each_length(rules, np.where(held >= FEWEST_HELD, strength, 0), KEPT)
    kept = kept[np.lexsort((-strength[kept], rules[kept, 0]))]
    starts = run_starts(rules[kept, 0], counted.relations)
    return PathRules(starts, rules[kept, 1:], held[kept], pairs[kept])


def _common_paths(links: Links, facts: Array) -> Array:
    """Find the paths that link the most `facts` of each relation, as (relation, *steps)."""
    found = []
    latest = np.full(len(links.starts) - 1, NOBODY)
    for own in np.split(facts, np.flatnonzero(np.diff(facts[:, 1])) + 1):
        paths = [numbered(_paths_between(links, s, r, o, latest))[0] for s, r, o in own.tolist()]
        codes, counts = np.unique(np.concatenate(paths), return_counts=True)
        steps = np.stack(np.unravel_index(codes, [links.roles + 1] * STEPS), axis=1) - 1
        rules = np.column_stack([np.full(len(steps), own[0, 1]), steps])
        kept = _best_of_each_length(rules, np.where(counts >= FEWEST_HELD, counts, 0), COUNTED)
        found.append(rules[kept])
    return np.concatenate(found)


def _best_of_each_length(rules: Array, merit: Array, count: int) -> Array:
    group = rules[:, 0] * (STEPS + 1) + (rules[:, 1:] != NO_STEP).sum(axis=1)
    order = np.lexsort((-merit, group))
    return order[(position_in_run(group[order]) < count) & (merit[order] > 0)]


@kernel()
def _paths_between(links: Links, subject: int, relation: int, target: int, latest: Array) -> Array:
    """List the paths between a fact's ends, each as a number whose digits are its steps plus one.

    `latest` is scratch, with NOBODY for every entity.
    """
    base = links.roles + 1
    most = BRANCHES**2
    found = np.empty(4 * most, np.int64)
    size = 0
    if subject == target:
        return found[:0]
    # The target's links, chained by the entity that they lead to.
    first = links.starts[target]
    before = np.empty(min(links.starts[target + 1] - first, most), np.int64)
    for k in range(len(before)):
        before[k] = latest[other_at(links, first + k)]
        latest[other_at(links, first + k)] = k
    # A queue of (entity, the number of the path so far, the unit of its next digit).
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
        if unit == 1:
            continue
        begin, end = links.starts[here], links.starts[here + 1]
        stride = (end - begin) // (most if here == subject else BRANCHES) + 1
        for place in range(begin, end, stride):
            other = other_at(links, place)
            if other != subject and other != target and other != here and count < len(reached):
                reached[count, 0] = other
                reached[count, 1] = code + (role_at(links, here, place) + 1) * unit
                reached[count, 2] = unit // base
                # After two steps, only a neighbour of the target can complete a path.
                if unit > base or latest[other] != NOBODY:
                    count += 1
    for k in range(len(before)):
        latest[other_at(links, first + k)] = NOBODY
    return found[:size]


@kernel()
def _count(links: Links, rules: Array, members: Array, starts: Array) -> tuple[Array, Array]:
    """Count each rule's `held` and `pairs`. `members` are each role's entities, shuffled."""
    held, pairs = np.zeros(len(rules), np.int64), np.zeros(len(rules), np.int64)
    ends = np.empty(4 * BRANCHES, np.int64)
    last_walk = np.zeros(len(links.starts), np.int64)
    walk = 0
    for rule in range(len(rules)):
        role, first, second, third = rules[rule, 0], rules[rule, 1], rules[rule, 2], rules[rule, 3]
        back = backwards(links, first, second, third)
        # From the end with more entities, paths branch less.
        if starts[back[0] + 1] - starts[back[0]] > starts[first + 1] - starts[first]:
            role = opposite(links, role)
            first, second, third = back
        for k in range(min(starts[first + 1] - starts[first], MOST_STARTS)):
            if k >= FEWEST_STARTS and pairs[rule] >= ENOUGH_PAIRS:
                break
            start = members[starts[first] + k]
            walk += 1
            for i in range(follow(links, start, first, second, third, ends)):
                if last_walk[ends[i]] != walk:
                    last_walk[ends[i]] = walk
                    pairs[rule] += 1
                    held[rule] += linked(links, start, role, ends[i])
    return held, pairs
