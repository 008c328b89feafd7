"""How many values each kind of entity has in a role, by the facts alone."""

from typing import NamedTuple

import numpy as np

from kgc.reasoning.rulings import MANY, ONE

Array = np.ndarray
# Entities with several values may be errors if they are at most this share; and at most a few and
# a smaller share. More are a custom, such as marrying again.
SEVERAL_VALUES = 0.1
FEW_ERRORS, ERROR_SHARE = 8, 0.02
# A kind departs from its role with so many values more, or entities with several fewer. An entity
# departs from its kind with as many values more.
DEPARTURE = 3
# A rate stands out from another if it is under this share of that.
RARER = 0.25
# A kind has one value of another kind if this share of its entities, and so many, have one at all.
USUAL_SHARE, USUAL_ENTITIES = 0.5, 10


class Census(NamedTuple):
    """The sorted `kinds` in one role, with the counts and the verdict for each, and for others."""

    kinds: Array
    examples: Array
    entities: Array
    several: Array
    values: Array
    usual: int


def _are_few(several: Array, entities: Array | int) -> Array:
    return several <= np.minimum(SEVERAL_VALUES * entities, FEW_ERRORS + ERROR_SHARE * entities)


def take_census(kinds: Array, counts: Array) -> Census:
    """Count a role, from every entity's kind, and its number of values."""
    members = np.flatnonzero(counts)
    kinds, first, kind = np.unique(kinds[members], return_index=True, return_inverse=True)
    entities, several = np.bincount(kind), np.bincount(kind, counts[members] > 1).astype(int)
    share = (several.sum() + 0.5) / (len(members) + 1)
    mostly_one = _are_few(several, entities)
    # The half makes it take four entities.
    if _are_few(several.sum() + 0.5, len(members) + 1):
        usual = ONE
        one = mostly_one | (np.bincount(kind, counts[members] - 1) < DEPARTURE)
    else:
        expected = share * entities
        stands_out = (several < expected - DEPARTURE) & (several < RARER * expected)
        usual = MANY
        one = mostly_one & stands_out
    return Census(kinds, members[first], entities, several, np.where(one, ONE, MANY), usual)


def one_of_a_kind(here: Array, there: Array, holders: Array, values: Array) -> tuple[Array, Array]:
    """Find the kinds that have many values, but one of some kind, as a box has one valve.

    `here` and `there` number every entity's kind at the two ends, and `holders` have the `values`.
    Gives those pairs of kinds as here * entities + there, and the holders that have more anyway.
    """
    size = len(here)
    members, totals = np.unique(holders, return_counts=True)
    sizes = np.bincount(here[members])
    has_many = np.bincount(here[members], totals > 1) > RARER * sizes

    held, counts = np.unique(holders * size + there[values], return_counts=True)
    holder, kind_held = np.divmod(held, size)
    pairs, pair = np.unique(here[holder] * size + kind_held, return_inverse=True)
    own, other = np.divmod(pairs, size)
    entities, several = np.bincount(pair), np.bincount(pair, counts > 1)
    is_usual = entities >= np.maximum(USUAL_SHARE * sizes[own], USUAL_ENTITIES)
    # A kind of one entity is no choice.
    is_choice = np.bincount(there)[other] > 1
    one = has_many[own] & is_usual & is_choice & _are_few(several, entities)
    return pairs[one], holder[one[pair] & (counts > DEPARTURE)]
