"""Trait rules: entities with this trait have that one too.

A triple would give each of its ends some traits. The evidence for it is how often the other
entities with an end's present traits had those, in the graph that the model was trained on.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from kgc.hardware.host.jit import helper, inner
from kgc.hardware.host.threads import Pool
from kgc.models.graph.links import NOBODY, Links, first_from, linked, opposite
from kgc.reasoning.paths import LEAST_ODDS, rule_odds
from kgc.reasoning.traits import (
    ASPECTS,
    FEWEST_HOLDERS,
    LABEL,
    LEVELS,
    ROLE,
    UNCOUNTED,
    UNLABELLED,
    VALUE,
    TraitCounts,
    Traits,
    View,
    count_row,
    key_space,
    label,
    link_key,
    trait_key,
    trait_number,
    write_keys,
)

Array = np.ndarray
# In place of a trait's number: the entity has all its levels.
FULL = -2
# Features: for the role, the value and the least expected label, the odds by the best rule, by the
# worst, and by what the entity lacks. Then the best rule's for the most expected label.
FEATURES = 10
BEST_ROLE, WORST_ROLE, LACK_ROLE = 0, 1, 2
BEST_VALUE, WORST_VALUE, LACK_VALUE = 3, 4, 5
BEST_LABEL, WORST_LABEL, LACK_LABEL, LIKELIEST_LABEL = 6, 7, 8, 9
NEEDS = [BEST_ROLE, BEST_LABEL]
LACKS = [LACK_ROLE, LACK_VALUE, LACK_LABEL]


class Profile(NamedTuple):
    """The traits of the entity in hand, as scratch memory of one call.

    By trait: whether it `has` it, whether it `had` it when it was counted, and its best and worst
    `odds` once they are worked out. Its first `size` traits are `listed`, each with `cases`, its
    other holders, and `own`, its `had`.
    """

    has: Array
    had: Array
    odds: Array
    size: Array
    listed: Array
    cases: Array
    own: Array
    keys: Array
    given: Array

    @classmethod
    def of(cls, traits: int, view: View) -> Profile:
        return cls(
            has=np.zeros(traits, np.int16),
            had=np.zeros(traits, np.int16),
            odds=np.zeros((2, traits), np.float32),
            size=np.zeros(1, np.int64),
            listed=np.empty(traits, np.uint32),
            cases=np.empty(traits, np.float32),
            own=np.empty(traits, np.float32),
            keys=key_space(view),
            given=np.empty(ASPECTS, np.int64),
        )


class TraitRules:
    """Traits' counts, applied to `links`. Counts and labels fill up, so calls borrow them."""

    def __init__(self, traits: Traits, counts: Pool[TraitCounts], view: View, links: Links) -> None:
        self._counted = traits.entities
        self._counts = counts
        self._views = Pool(lambda: (view.on(links), Profile.of(len(traits.keys), view)))

    def _run(self, kernel: Callable[..., None], *arguments: Array) -> None:
        with self._counts.borrowed() as counts, self._views.borrowed() as (view, entity):
            kernel(counts, view, entity, *arguments)

    def features(self, asked: Array) -> Array:
        """Describe the anchor of each (anchor, role, answer). If that link exists, it is hidden."""
        found = np.empty((len(asked), FEATURES), np.float32)
        self._run(_features, asked, asked[:, 0].argsort(kind="stable"), found)
        # A new entity may have come with few of its facts, so what it lacks says nothing.
        is_new = asked[:, :1] >= self._counted
        found[:, LACKS] = np.where(is_new, np.maximum(found[:, LACKS], 1), found[:, LACKS])
        return np.log(found)

    def role_odds(self, entities: Array, roles: Array) -> Array:
        """Give entities x roles: the odds of one more value, by the best rule."""
        found = np.empty((len(entities), len(roles)), np.float32)
        self._run(_role_odds, entities, roles, found)
        return found

    def answers(self, queries: Array, most: int) -> Array:
        """List the values with the best rules that each (anchor, role) lacks, or NOBODY."""
        return self._best_values(np.insert(queries, 2, NOBODY, axis=1), most)[0]

    def rival_odds(self, asked: Array) -> Array:
        """Give each (anchor, role, answer) the log odds of the best rule for another value."""
        return np.log(self._best_values(asked, 1)[1][:, 0])

    def _best_values(self, asked: Array, most: int) -> tuple[Array, Array]:
        found = np.full((len(asked), most), NOBODY)
        odds = np.full(found.shape, 2 * LEAST_ODDS)
        self._run(_best_values, asked, found, odds)
        return found, odds


@helper(inline=True)
def _next_trait(counts: TraitCounts, has: Array, key: int) -> int:
    """Find the trait that one more link with this key gives; or UNCOUNTED, or FULL."""
    first = trait_number(counts, key)
    if first == UNCOUNTED:
        return UNCOUNTED
    for trait in range(first, first + LEVELS):
        if trait == len(counts.keys) or counts.keys[trait] - key != trait - first:
            return UNCOUNTED
        if not has[trait]:
            return trait
    return FULL


@helper()
def _load(
    counts: TraitCounts, view: View, entity: Profile, number: int, role: int, hidden: int
) -> None:
    """Fill the scratch for an entity, without its link of `role` to `hidden`."""
    for trait in range(len(entity.has)):
        entity.has[trait] = entity.had[trait] = 0
        entity.odds[0, trait] = 0
    begin = end = 0
    if number < len(counts.starts) - 1:
        begin, end = counts.starts[number], counts.starts[number + 1]
    for k in range(begin, end):
        entity.had[counts.held[k]] = 1
    entity.size[0] = 0
    if view.unchanged and hidden == NOBODY and begin < end:
        for k in range(begin, end):
            _add_trait(counts, entity, counts.held[k])
    else:
        for k in range(write_keys(view, number, role, hidden, entity.keys)):
            _add_trait(counts, entity, _next_trait(counts, entity.has, entity.keys[k]))


@helper(inline=True)
def _add_trait(counts: TraitCounts, entity: Profile, trait: int) -> None:
    if trait >= 0 and not entity.has[trait]:
        place = entity.size[0]
        entity.has[trait] = 1
        entity.listed[place] = trait
        entity.own[place] = entity.had[trait]
        entity.cases[place] = counts.holders[trait] - entity.had[trait]
        entity.size[0] += 1


@helper(inline=True)
def _is_rare(counts: TraitCounts, entity: Profile, trait: int) -> bool:
    """Tell whether too few others have a trait. Counting this entity would betray a hidden fact."""
    return trait == UNCOUNTED or counts.holders[trait] - entity.had[trait] < FEWEST_HOLDERS


@helper()
def _odds(counts: TraitCounts, entity: Profile, trait: int) -> tuple[float, float]:
    """Give the odds of a trait by the best and by the worst rule, among the other entities."""
    if trait == FULL:
        return 1.0, 1.0
    if _is_rare(counts, entity, trait):
        return LEAST_ODDS, LEAST_ODDS
    if not entity.odds[0, trait]:
        _apply_rules(counts, entity, trait)
    return entity.odds[0, trait], entity.odds[1, trait]


@helper(fastmath=True)
def _apply_rules(counts: TraitCounts, entity: Profile, trait: int) -> None:
    if not counts.ready[trait]:
        count_row(counts, trait)
    row = counts.together[trait]
    had = np.float32(entity.had[trait])
    half = np.float32(0.5)
    best, worst = np.float32(LEAST_ODDS), np.float32(1 / LEAST_ODDS)
    for k in range(entity.size[0]):
        held = np.float32(row[entity.listed[k]]) - had * entity.own[k]
        best = max(best, rule_odds(held, entity.cases[k]))
        worst = min(worst, (held + half) / (entity.cases[k] - held + half))
    entity.odds[0, trait] = best
    entity.odds[1, trait] = max(float(min(worst, best)), LEAST_ODDS)


@helper()
def _lack(counts: TraitCounts, entity: Profile, trait: int) -> float:
    """Give the odds against the trait that the entity lacks, and most holders of this one have."""
    if trait == FULL or _is_rare(counts, entity, trait):
        return 1.0
    if not counts.ready[trait]:
        count_row(counts, trait)
    row = counts.together[trait]
    had = entity.had[trait]
    most = np.int16(0)
    for other in range(len(row)):
        holders = np.int16(row[other] - (had & entity.had[other]))
        most = max(most, np.int16(0) if entity.has[other] else holders)
    return min(1 / rule_odds(np.float32(most), np.float32(counts.holders[trait] - had)), 10.0)


@helper()
def _write_features(counts: TraitCounts, entity: Profile, found: Array) -> None:
    """Write the features of the traits that a link would give."""
    given = entity.given
    # The entity does not lack what the link itself would give it.
    for trait in given:
        if trait >= 0:
            entity.has[trait] = 1
    found[BEST_LABEL] = found[WORST_LABEL] = found[LACK_LABEL] = 1 / LEAST_ODDS
    found[LIKELIEST_LABEL] = 0
    for aspect in range(ASPECTS):
        best, worst = _odds(counts, entity, given[aspect])
        lack = _lack(counts, entity, given[aspect])
        if aspect == ROLE:
            found[BEST_ROLE], found[WORST_ROLE], found[LACK_ROLE] = best, worst, lack
        elif aspect == VALUE:
            found[BEST_VALUE], found[WORST_VALUE], found[LACK_VALUE] = best, worst, lack
        elif given[aspect] != FULL:
            found[BEST_LABEL] = min(found[BEST_LABEL], best)
            found[WORST_LABEL] = min(found[WORST_LABEL], worst)
            found[LACK_LABEL] = min(found[LACK_LABEL], lack)
            found[LIKELIEST_LABEL] = max(found[LIKELIEST_LABEL], best)
    if not found[LIKELIEST_LABEL]:  # Without a label, the odds are even.
        found[BEST_LABEL] = found[WORST_LABEL] = found[LACK_LABEL] = found[LIKELIEST_LABEL] = 1
    for trait in given:
        if trait >= 0:
            entity.has[trait] = 0


@inner()
def _features(
    counts: TraitCounts, view: View, entity: Profile, asked: Array, order: Array, found: Array
) -> None:
    loaded = NOBODY
    for row in order:
        anchor, role, answer = asked[row, 0], asked[row, 1], asked[row, 2]
        hidden = linked(view.links, anchor, role, answer)
        if hidden or view.labels[answer, 0] == UNLABELLED:
            label(view, answer, opposite(view.links, role), anchor)
        if hidden or loaded != anchor:
            _load(counts, view, entity, anchor, role, answer if hidden else NOBODY)
            loaded = NOBODY if hidden else anchor
        for aspect in range(ASPECTS):
            key = link_key(view, role, answer, aspect)
            no_label = key == NOBODY and aspect >= LABEL
            entity.given[aspect] = FULL if no_label else _next_trait(counts, entity.has, key)
        _write_features(counts, entity, found[row])
        if hidden:
            view.labels[answer, 0] = UNLABELLED


@inner()
def _role_odds(
    counts: TraitCounts, view: View, entity: Profile, entities: Array, roles: Array, found: Array
) -> None:
    for row in range(len(entities)):
        _load(counts, view, entity, entities[row], NOBODY, NOBODY)
        for column in range(len(roles)):
            trait = _next_trait(counts, entity.has, trait_key(view, roles[column], ROLE, 0))
            found[row, column] = _odds(counts, entity, trait)[0]


@inner()
def _best_values(
    counts: TraitCounts, view: View, entity: Profile, asked: Array, found: Array, strength: Array
) -> None:
    """Write the best other values for each (anchor, role, answer). The answer's link is hidden."""
    loaded = NOBODY
    for row in range(len(asked)):
        anchor, role, answer = asked[row, 0], asked[row, 1], asked[row, 2]
        hidden = answer != NOBODY and linked(view.links, anchor, role, answer)
        if hidden or loaded != anchor:
            _load(counts, view, entity, anchor, role, answer if hidden else NOBODY)
            loaded = NOBODY if hidden else anchor
        first = trait_key(view, role, VALUE, 0)
        begin = first_from(counts.keys, 0, len(counts.keys), first)
        end = first_from(counts.keys, 0, len(counts.keys), trait_key(view, role, LABEL, 0))
        for trait in range(begin, end):
            value = (counts.keys[trait] - first) // (LEVELS + 1)
            weakest = 0
            for k in range(found.shape[1]):
                if strength[row, k] < strength[row, weakest]:
                    weakest = k
            odds = _odds(counts, entity, trait)[0]
            is_better = odds > strength[row, weakest] and value != answer
            if (
                is_better
                and value < len(view.labels)
                and not linked(view.links, anchor, role, value)
            ):
                found[row, weakest], strength[row, weakest] = value, odds
