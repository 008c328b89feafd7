"""The traits of entities, and how many entities have each two.

Each link gives its entity traits of three sorts:

    role     it has a point
    value    its type is Box
    label    it has a point whose type is Valve

A label is one of the commonest values or rarest roles of the entity at the other end. A second and
a third link with the same trait are traits too, which is how rules tell the number of values.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kgc.hardware.host.jit import helper, inner
from kgc.hardware.host.records import require, within
from kgc.hardware.host.runs import numbered, position_in_run, run_starts
from kgc.models.graph.answers import KnownAnswers
from kgc.models.graph.links import NOBODY, Links, opposite, other_at, role_at, span

Array = np.ndarray
ROLE, VALUE, LABEL = range(3)
# An entity has two values and two roles as its labels. They are chosen when first needed.
LABELS = 4
UNLABELLED = -2
# Each trait of a link is an aspect: its ROLE, its VALUE, and from LABEL on its labels.
ASPECTS = LABEL + LABELS
# An entity's traits come from its first links of each role, and are counted up to so many times.
LINKS_READ = 32
LEVELS = 3
# TraitCounts are of so many entities, and of the commonest traits that a few of them share.
MOST_ENTITIES, MOST_TRAITS = 20_000, 4096
FEWEST_HOLDERS = 3
TABLE_BITS = 14
UNCOUNTED = -1


class View(NamedTuple):
    """A graph as it now is, with the `labels` that have been needed so far.

    Labels are ranked in the graph that was `counted`, whose roles have so many `members`.
    """

    links: Links
    labels: Array
    counted: Links
    members: Array
    unchanged: bool

    @classmethod
    def of(cls, counted: KnownAnswers, entities: int) -> View:
        links = counted.links(entities)
        members = np.bincount(counted.queries()[1], minlength=links.roles)
        return cls(links, np.full((entities, LABELS), UNLABELLED), links, members, unchanged=True)

    def on(self, links: Links) -> View:
        """View these links, with fresh labels for one call at a time to fill."""
        labels = np.full((len(links.starts) - 1, LABELS), UNLABELLED)
        return self._replace(links=links, labels=labels, unchanged=links is self.counted)


@dataclass(frozen=True)
class Traits:
    """Traits, numbered by their sorted `keys`. `starts` and `held` list each entity's."""

    keys: Array
    starts: Array
    held: Array

    @classmethod
    def of(cls, counted: KnownAnswers, entities: int) -> Traits:
        chosen = np.sort(np.random.default_rng(0).permutation(entities)[:MOST_ENTITIES])
        entity, keys = _all_keys(View.of(counted, entities), chosen)
        distinct, (number,) = numbered(keys)
        holders = np.bincount(number)
        order = np.argsort(distinct)
        # A stable order keeps a trait's lower levels wherever it keeps a higher one.
        kept = order[np.sort(np.argsort(-holders[order], kind="stable")[:MOST_TRAITS])]
        kept = kept[holders[kept] >= FEWEST_HOLDERS]
        place = np.full(len(distinct), UNCOUNTED, np.int16)
        place[kept] = np.arange(len(kept))
        held = place[number]
        return cls(distinct[kept], run_starts(entity[held >= 0], entities), held[held >= 0])

    @property
    def entities(self) -> int:
        return len(self.starts) - 1

    def check(self) -> None:
        require(len(self.keys) <= MOST_TRAITS and within(self.keys, 0, 2**63), "no such traits")
        require(within(self.held, 0, len(self.keys)), "an entity has no such trait")
        require(within(self.starts, 0, len(self.held) + 1), "the traits do not fit their entities")
        require(self.starts[0] == 0 and self.starts[-1] == len(self.held), "a trait has no entity")
        require((np.diff(self.starts) >= 0).all(), "the traits are out of order")


class TraitCounts(NamedTuple):
    """`Traits` for kernels, with a hash `table` of their numbers, and the `members` of each.

    `together` has the holders of each two traits, in the rows that are `ready`.
    """

    keys: Array
    starts: Array
    held: Array
    table: Array
    holders: Array
    first_members: Array
    members: Array
    together: Array
    ready: Array

    @classmethod
    def of(cls, traits: Traits) -> TraitCounts:
        count = len(traits.keys)
        first_members = run_starts(traits.held, count)
        counts = cls(
            keys=traits.keys,
            starts=traits.starts,
            held=traits.held,
            table=np.full(2**TABLE_BITS, UNCOUNTED, np.int16),
            holders=np.diff(first_members),
            first_members=first_members,
            members=np.empty(len(traits.held), np.int32),
            together=np.zeros((count, count), np.int16),
            ready=np.zeros(count, bool),
        )
        _index(counts, first_members.copy())
        return counts


@helper(inline=True)
def trait_key(view: View, role: int, sort: int, what: int) -> int:
    """Give a trait's key at its first level. Each higher level adds one."""
    whats = len(view.counted.starts) * view.counted.roles
    return ((role * 3 + sort) * whats + what) * (LEVELS + 1)


@helper(inline=True)
def _table_place(keys: Array, table: Array, key: int) -> int:
    place = (key * 0x2545F4914F6CDD1D >> (64 - TABLE_BITS)) & (len(table) - 1)
    while table[place] != UNCOUNTED and keys[table[place]] != key:
        place = (place + 1) & (len(table) - 1)
    return place


@helper(inline=True)
def trait_number(counts: TraitCounts, key: int) -> int:
    return counts.table[_table_place(counts.keys, counts.table, key)]


@helper()
def label(view: View, entity: int, hidden_role: int, hidden: int) -> None:
    """Choose an entity's labels, without its link of `hidden_role` to `hidden`."""
    links, counted = view.links, view.counted
    labels = view.labels[entity]
    labels[:] = NOBODY
    most = second = FEWEST_HOLDERS - 1
    end = links.starts[entity]
    while end < links.starts[entity + 1]:
        role = role_at(links, entity, end)
        begin, end = span(links, entity, role)
        read = 0
        for place in range(begin, end):
            other = other_at(links, place)
            if role == hidden_role and other == hidden:
                continue
            read += 1
            if read > LINKS_READ or other >= len(counted.starts) - 1:
                break
            first, last = span(counted, other, opposite(links, role))
            value = (other + 1) * links.roles + role
            if last - first > most:
                labels[1], second = labels[0], most
                labels[0], most = value, last - first
            elif last - first > second:
                labels[1], second = value, last - first
        if not read:
            continue
        if labels[2] == NOBODY or view.members[role] < view.members[labels[2]]:
            labels[3], labels[2] = labels[2], role
        elif labels[3] == NOBODY or view.members[role] < view.members[labels[3]]:
            labels[3] = role


@helper(inline=True)
def link_key(view: View, role: int, other: int, aspect: int) -> int:
    """Give the key of one aspect of a link, or NOBODY if it has no such trait."""
    if aspect == ROLE:
        return trait_key(view, role, ROLE, 0)
    if aspect == VALUE:
        is_new = other >= len(view.counted.starts) - 1
        return NOBODY if is_new else trait_key(view, role, VALUE, other)
    what = view.labels[other, aspect - LABEL]
    return NOBODY if what == NOBODY else trait_key(view, role, LABEL, what)


@helper()
def write_keys(view: View, entity: int, hidden_role: int, hidden: int, keys: Array) -> int:
    """Write the keys that an entity's links give, but for one link, and count them."""
    links = view.links
    size = 0
    end = links.starts[entity]
    while end < links.starts[entity + 1]:
        role = role_at(links, entity, end)
        begin, end = span(links, entity, role)
        read = 0
        for place in range(begin, end):
            other = other_at(links, place)
            if role == hidden_role and other == hidden:
                continue
            read += 1
            if read > LINKS_READ:
                break
            if view.labels[other, 0] == UNLABELLED:
                label(view, other, NOBODY, NOBODY)
            for aspect in range(ASPECTS):
                keys[size] = link_key(view, role, other, aspect)
                if keys[size] != NOBODY:
                    size += 1
    return size


def key_space(view: View) -> Array:
    """Allocate the array that `write_keys` fills."""
    return np.empty(view.links.roles * LINKS_READ * ASPECTS + 1, np.int64)


def _all_keys(view: View, entities: Array) -> tuple[Array, Array]:
    """List every trait of these entities, as its entity and its key."""
    space = key_space(view)
    most = (np.diff(view.links.starts)[entities] * ASPECTS).clip(max=len(space)).sum()
    holders, keys = np.empty((2, most), np.int64)
    size = _write_all_keys(view, entities, space, holders, keys)
    # Within its entity, each key gets a number; one sort then brings the repeats together.
    distinct, (number,) = numbered(keys[:size])
    pairs = np.sort(holders[:size] * len(distinct) + number)
    level = position_in_run(pairs)
    holders, number = np.divmod(pairs[level < LEVELS], len(distinct))
    return holders, distinct[number] + level[level < LEVELS]


@inner()
def _write_all_keys(view: View, entities: Array, space: Array, holders: Array, keys: Array) -> int:
    size = 0
    for entity in entities:
        for k in range(write_keys(view, entity, NOBODY, NOBODY, space)):
            holders[size], keys[size] = entity, space[k]
            size += 1
    return size


@inner()
def _index(counts: TraitCounts, following: Array) -> None:
    """Fill the hash table and the members. `following` has each trait's next free place."""
    for trait in range(len(counts.keys)):
        counts.table[_table_place(counts.keys, counts.table, counts.keys[trait])] = trait
    for entity in range(len(counts.starts) - 1):
        for trait in counts.held[counts.starts[entity] : counts.starts[entity + 1]]:
            counts.members[following[trait]] = entity
            following[trait] += 1


@helper()
def count_row(counts: TraitCounts, trait: int) -> None:
    """Make a trait's row of `together` ready. A query needs few of them."""
    row = counts.together[trait]
    row[:] = 0
    for entity in counts.members[counts.first_members[trait] : counts.first_members[trait + 1]]:
        for other in counts.held[counts.starts[entity] : counts.starts[entity + 1]]:
            row[np.uint16(other)] += 1
    counts.ready[trait] = True
