"""What a graph's facts say of its relations: which kinds of entity stand at each end, and with how
many values. A user's rulings overrule that.

A role is one end of a relation, numbered as in `as_queries`. An entity's kind is its declared type,
or else the set of its roles.
"""

import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kgc.models.graph.answers import as_facts, as_queries
from kgc.models.graph.graph import Graph
from kgc.models.graph.names import essence
from kgc.models.graph.runs import among, numbered
from kgc.stored import require

Array = np.ndarray
MANY, ONE, NONE = range(3)
VALUES = "many", "one", "none"
ENDS = "subject", "object"
# Names of a relation that declares types, the surest first.
TYPE_NAMES = "type", "instanceof", "p31", "isa", "a", "kind", "class"
# Entities with several values may be errors if they are at most this share; and at most a few and
# a smaller share. More are a custom, such as marrying again.
SEVERAL_VALUES, FEW_ERRORS, ERROR_SHARE = 0.1, 8, 0.02
# A kind departs from its role with so many values more, or entities with several fewer. An entity
# departs from its kind with as many values more.
DEPARTURE = 3
# A rate stands out from another if it is under this share of that.
RARER = 0.25
# A relation is one-way if it has this many facts, and at most this share of them hold both ways.
ONE_WAY_FACTS, BOTH_WAYS = 10, 0.01
# From so many facts on, one pair that holds both ways is taken for an error.
ONE_SLIP_FACTS = 30
# A kind has one value of another kind if this share of its entities, and so many, have one at all.
USUAL_SHARE, USUAL_ENTITIES = 0.5, 10
# Answers in one slot are rivals. Slots for the values of one kind are numbered from ANY_KIND + 1.
NO_SLOT, ANY_KIND = 0, 1
# A kind without a declared type is named after one of its entities.
LIKE = "like "


@dataclass(frozen=True)
class Ruling:
    """The `values` that a kind has at one end of a relation. No `kind` stands for all others.

    Where a kind has many, it may still have only `one_of` some kinds at the other end.
    """

    relation: str
    end: str
    kind: str
    values: str | None
    one_of: list[str] | None = None

    def check(self) -> None:
        require(self.end in ENDS and self.values in (None, *VALUES), "a ruling is not understood")


@dataclass(frozen=True)
class Rulings:
    """What the user has said of a schema. It goes by names, and so outlasts a changed graph.

    `types` is the relation that declares types, "" for none, and None if its name is to tell.
    """

    types: str | None = None
    one_way: dict[str, bool] = field(default_factory=dict)
    ends: list[Ruling] = field(default_factory=list)


class Census(NamedTuple):
    """The sorted `kinds` in one role, with the counts and the verdict for each, and for others."""

    kinds: Array
    examples: Array
    entities: Array
    several: Array
    values: Array
    usual: int


class Slots(NamedTuple):
    """For one role: the number of every entity's kind `here` and `there`, at the other end.

    `pairs` are the sorted here * entities + there that have one value. `exempt` entities have more.
    """

    here: Array
    there: Array
    pairs: Array
    exempt: Array


def _are_few(several: Array, entities: Array | int) -> Array:
    return several <= np.minimum(SEVERAL_VALUES * entities, FEW_ERRORS + ERROR_SHARE * entities)


def _census(kinds: Array, counts: Array) -> Census:
    """From every entity's kind, and its number of values in a role."""
    members = np.flatnonzero(counts)
    kinds, first, kind = np.unique(kinds[members], return_index=True, return_inverse=True)
    entities, several = np.bincount(kind), np.bincount(kind, counts[members] > 1).astype(int)
    share = (several.sum() + 0.5) / (len(members) + 1)
    mostly_one = _are_few(several, entities)
    # The half makes it take four entities.
    if _are_few(several.sum() + 0.5, len(members) + 1):
        usual, one = ONE, mostly_one | (np.bincount(kind, counts[members] - 1) < DEPARTURE)
    else:
        expected = share * entities
        stands_out = (several < expected - DEPARTURE) & (several < RARER * expected)
        usual, one = MANY, mostly_one & stands_out
    return Census(kinds, members[first], entities, several, np.where(one, ONE, MANY), usual)


class Schema:
    """Each role is counted when it is first needed, on the facts as they are now."""

    def __init__(self, graph: Graph, rulings: Rulings) -> None:
        self.graph = graph
        self.rulings = rulings
        self.known = graph.known_answers
        self._relations = len(graph.relations)
        self._entity, self._role, self._counts = self.known.queries()
        self._marks = np.random.default_rng(0).integers(1, 2**62, 2 * self._relations)
        self._verdicts: dict[int, Array] = {}
        self._slots: dict[int, Slots] = {}
        self._mutual: dict[int, tuple[int, int]] = {}

    @cached_property
    def type_relation(self) -> int | None:
        """The number of the relation that declares types, if there is one."""
        if self.rulings.types is not None:
            found = self.graph.relation.find(self.rulings.types)
            return None if found < 0 else found
        names = [essence(re.split("[/#:]", name)[-1]) for name in self.graph.relations]
        return next((names.index(name) for name in TYPE_NAMES if name in names), None)

    @cached_property
    def _types(self) -> Array:
        """Each entity's rarest type, or -1."""
        types = np.full(len(self.graph.entities), -1)
        if self.type_relation is not None:
            typed = self._entity[self._role == self.type_relation]
            row, declared = self.known.cells(typed, np.full(len(typed), self.type_relation))
            order = np.lexsort((np.bincount(declared)[declared], row))
            rows, first = np.unique(row[order], return_index=True)
            types[typed[rows]] = declared[order[first]]
        return types

    @cached_property
    def _signatures(self) -> Array:
        """Each entity's set of roles, as one number."""
        signatures = np.zeros(len(self.graph.entities), np.int64)
        first = np.flatnonzero(np.diff(self._entity, prepend=-1))
        signatures[self._entity[first]] = np.bitwise_xor.reduceat(self._marks[self._role], first)
        return signatures

    def _counts_in(self, role: int) -> Array:
        """Every entity's number of values."""
        counts, rows = np.zeros(len(self.graph.entities), int), self._role == role
        counts[self._entity[rows]] = self._counts[rows]
        return counts

    def kinds(self, role: int) -> Array:
        """Every entity's type, or a negative number for its set of roles other than `role`."""
        signatures = self._signatures.copy()
        signatures[self._entity[self._role == role]] ^= self._marks[role]
        return np.where(
            (self._types < 0) | (role == self.type_relation), -1 - signatures, self._types
        )

    def roles_of(self, entity: int) -> Array:
        return self._role[slice(*np.searchsorted(self._entity, [entity, entity + 1]))]

    def opposite(self, role: int) -> int:
        return (role + self._relations) % (2 * self._relations)

    def kind_name(self, kind: int, example: int) -> str:
        return self.graph.entities[kind] if kind >= 0 else LIKE + self.graph.entities[example]

    def census(self, role: int) -> Census:
        """What the facts alone say of a role."""
        return _census(self.kinds(role), self._counts_in(role))

    def _rulings_on(self, role: int) -> list[Ruling]:
        end, relation = divmod(role, self._relations)
        place = self.graph.relations[relation], ENDS[end]
        return [each for each in self.rulings.ends if (each.relation, each.end) == place]

    def _kind_named(self, name: str, role: int) -> int | None:
        if (declared := self.graph.entity.find(name)) >= 0:
            return declared
        example = self.graph.entity.find(name.removeprefix(LIKE))
        return None if example < 0 else int(self.kinds(role)[example])

    def ruled_kinds(self, role: int) -> dict[int, Ruling]:
        """What the user has said of kinds in a role, if those still exist."""
        named = ((self._kind_named(x.kind, role), x) for x in self._rulings_on(role) if x.kind)
        return {kind: ruling for kind, ruling in named if kind is not None}

    def ruled(self, role: int) -> dict[int | None, int]:
        """The values that the user has given some kinds in a role; None stands for the others."""
        general = [(None, ruling) for ruling in self._rulings_on(role) if not ruling.kind]
        rulings = [*general, *self.ruled_kinds(role).items()]
        return {kind: VALUES.index(ruling.values) for kind, ruling in rulings if ruling.values}

    def values(self, entities: Array, roles: Array) -> Array:
        """ONE, MANY or NONE: the values that each entity may have in its role."""
        found = np.empty(len(entities), int)
        for role in set(roles.tolist()):
            if role not in self._verdicts:
                self._verdicts[role] = self._verdicts_in(role)
            own = roles == role
            found[own] = self._verdicts[role][entities[own]]
        return found

    def _verdicts_in(self, role: int) -> Array:
        kinds, counts = self.kinds(role), self._counts_in(role)
        census, ruled = _census(kinds, counts), self.ruled(role)
        departs = among(kinds, census.kinds[census.values != census.usual])
        learned = np.where(departs, ONE + MANY - census.usual, census.usual)
        found = np.full(len(kinds), ruled.pop(None, learned), np.int8)
        for kind, values in ruled.items():
            found[kinds == kind] = values
        found[(counts > DEPARTURE) & (learned == ONE) & (found == ONE)] = MANY
        return found

    def slots(self, asked: Array) -> Array:
        """The slot of each (anchor, role, answer). An anchor has one value at most in a slot."""
        anchors, roles, answers = asked.T
        found = np.where(self.values(anchors, roles) == ONE, ANY_KIND, NO_SLOT)
        for role in set(roles[found == NO_SLOT].tolist()):
            slots = self.slots_in(role)
            if len(slots.pairs):
                rows = np.flatnonzero((roles == role) & (found == NO_SLOT))
                there = slots.there[answers[rows]]
                pairs = slots.here[anchors[rows]].astype(np.int64) * len(slots.here) + there
                limited = among(pairs, slots.pairs) & ~among(anchors[rows], slots.exempt)
                found[rows[limited]] = ANY_KIND + 1 + there[limited]
        return found

    def slots_in(self, role: int) -> Slots:
        """Which kinds have one value of which kinds, as a room has one floor and one zone."""
        if role not in self._slots:
            self._slots[role] = self._count_slots(role)
        return self._slots[role]

    def _count_slots(self, role: int) -> Slots:
        size, members = len(self.graph.entities), self._entity[self._role == role]
        own_kinds, (here,) = numbered(self.kinds(role))
        other_kinds, (there,) = numbered(self.kinds(self.opposite(role)))
        row, values = self.known.cells(members, np.full(len(members), role))
        held, counts = np.unique(members[row] * size + there[values], return_counts=True)
        holders, kind_held = np.divmod(held, size)
        pairs, pair = np.unique(here[holders] * size + kind_held, return_inverse=True)
        entities, several = np.bincount(pair), np.bincount(pair, counts > 1)
        sizes = np.bincount(here[members])
        usual = np.maximum(USUAL_SHARE * sizes[pairs // size], USUAL_ENTITIES)
        # A kind of one entity is no choice.
        is_choice = np.bincount(there)[pairs % size] > 1
        has_several = np.bincount(here[members], np.bincount(row) > 1) > RARER * sizes
        one = (
            (entities >= usual)
            & _are_few(several, entities)
            & is_choice
            & has_several[pairs // size]
        )
        exempt, pairs = holders[one[pair] & (counts > DEPARTURE)], pairs[one]

        for kind, ruling in self.ruled_kinds(role).items():
            if ruling.one_of is not None and kind in own_kinds:
                number = np.flatnonzero(own_kinds == kind)[0]
                named = [self._kind_named(name, self.opposite(role)) for name in ruling.one_of]
                ruled = number * size + np.flatnonzero([x in named for x in other_kinds.tolist()])
                pairs = np.union1d(pairs[pairs // size != number], ruled)
        # Most roles have no such pair, and then need no array as long as the graph.
        kept = size if len(pairs) else 0
        return Slots(here[:kept].astype(np.int32), there[:kept].astype(np.int32), pairs, exempt)

    def forbids(self, triples: Array) -> Array:
        """Whether the user has ruled that one of a triple's ends cannot stand there."""
        if not self.rulings.ends:
            return np.zeros(len(triples), bool)
        anchors, roles, _ = as_queries(triples, self._relations).T
        return (self.values(anchors, roles) == NONE).reshape(2, -1).any(axis=0)

    def mutual(self, relation: int) -> tuple[int, int]:
        """A relation's facts between two entities, and those of them that hold both ways."""
        if relation not in self._mutual:
            subjects = self._entity[self._role == relation]
            row, objects = self.known.cells(subjects, np.full(len(subjects), relation))
            turned = np.column_stack([objects, np.full(len(row), relation), subjects[row]])
            turned = turned[turned[:, 0] != turned[:, 2]]
            self._mutual[relation] = len(turned), int(self.known.holds(turned).sum())
        return self._mutual[relation]

    def one_way(self, relation: int) -> bool:
        facts, both_ways = self.mutual(relation)
        learned = facts >= ONE_WAY_FACTS and both_ways <= BOTH_WAYS * facts + 2 * (
            facts >= ONE_SLIP_FACTS
        )
        return self.rulings.one_way.get(self.graph.relations[relation], learned)

    def turned_round(self, triples: Array) -> Array:
        """Whether each triple is a fact of a one-way relation, turned round."""
        turned = self.known.holds(triples[:, ::-1]) & (triples[:, 0] != triples[:, 2])
        turned[turned] = [self.one_way(relation) for relation in triples[turned, 1].tolist()]
        return turned

    def conflicts(self, triples: Array) -> tuple[Array, Array]:
        """The known facts that the triples contradict, each with its triple's number."""
        asked = as_queries(triples, self._relations)
        slots = self.slots(asked)
        limited = np.flatnonzero(slots)
        query, others = self.known.cells(asked[limited, 0], asked[limited, 1])
        rows = limited[query]
        held = np.column_stack([asked[rows, :2], others])
        rival = (others != asked[rows, 2]) & (self.slots(held) == slots[rows])
        numbers, facts = rows[rival] % max(len(triples), 1), as_facts(held[rival], self._relations)
        turned = np.flatnonzero(self.turned_round(triples))
        return np.append(numbers, turned), np.concatenate([facts, triples[turned, ::-1]])
