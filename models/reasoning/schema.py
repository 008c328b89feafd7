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

from kgc.models.graph.answers import as_queries
from kgc.models.graph.graph import Graph
from kgc.models.graph.names import essence
from kgc.models.graph.runs import among
from kgc.stored import require

Array = np.ndarray
MANY, ONE, NONE = range(3)
VALUES = "many", "one", "none"
ENDS = "subject", "object"
# Names of a relation that declares types, the surest first.
TYPE_NAMES = "type", "instanceof", "p31", "isa", "a", "kind", "class"
# A role has one value if this share of its entities, at most, have more. That takes four entities.
SEVERAL_VALUES = 0.1
# A kind departs from its role with so many values more, or entities with several fewer. An entity
# departs from its kind with as many values more.
DEPARTURE = 3
# A relation is one-way if it has this many facts, and at most this share of them hold both ways.
ONE_WAY_FACTS, BOTH_WAYS = 10, 0.01
# A kind without a declared type is named after one of its entities.
LIKE = "like "


@dataclass(frozen=True)
class Ruling:
    """The `values` that a kind has at one end of a relation. No `kind` stands for all others."""

    relation: str
    end: str
    kind: str
    values: str

    def check(self) -> None:
        require(self.end in ENDS and self.values in VALUES, "a ruling is not understood")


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


def _census(kinds: Array, counts: Array) -> Census:
    """From every entity's kind, and its number of values in a role."""
    members = np.flatnonzero(counts)
    kinds, first, kind = np.unique(kinds[members], return_index=True, return_inverse=True)
    entities, several = np.bincount(kind), np.bincount(kind, counts[members] > 1).astype(int)
    share = (several.sum() + 0.5) / (len(members) + 1)
    mostly_one = several <= SEVERAL_VALUES * entities
    if share <= SEVERAL_VALUES:
        usual, one = ONE, mostly_one | (np.bincount(kind, counts[members] - 1) < DEPARTURE)
    else:
        usual, one = MANY, mostly_one & (share * entities - several > DEPARTURE)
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

    def _kinds(self, role: int, counts: Array) -> Array:
        """Every entity's type, or a negative number for its set of roles other than `role`."""
        learned = -1 - (self._signatures ^ self._marks[role] * (counts > 0))
        return np.where((self._types < 0) | (role == self.type_relation), learned, self._types)

    def kind_name(self, kind: int, example: int) -> str:
        return self.graph.entities[kind] if kind >= 0 else LIKE + self.graph.entities[example]

    def census(self, role: int) -> Census:
        """What the facts alone say of a role."""
        counts = self._counts_in(role)
        return _census(self._kinds(role, counts), counts)

    def _rulings_on(self, role: int) -> list[Ruling]:
        end, relation = divmod(role, self._relations)
        place = self.graph.relations[relation], ENDS[end]
        return [each for each in self.rulings.ends if (each.relation, each.end) == place]

    def ruled_kinds(self, role: int) -> dict[int, str]:
        """The kinds that the user has ruled on in a role, with their names, if they still exist."""
        found = {}
        for name in filter(None, (ruling.kind for ruling in self._rulings_on(role))):
            if (declared := self.graph.entity.find(name)) >= 0:
                found[declared] = name
            elif (example := self.graph.entity.find(name.removeprefix(LIKE))) >= 0:
                found[int(self._kinds(role, self._counts_in(role))[example])] = name
        return found

    def ruled(self, role: int) -> dict[int | None, int]:
        """The values that the user has given some kinds in a role; None stands for the others."""
        said = {ruling.kind: VALUES.index(ruling.values) for ruling in self._rulings_on(role)}
        names = {None: ""} | self.ruled_kinds(role)
        return {kind: said[name] for kind, name in names.items() if name in said}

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
        counts = self._counts_in(role)
        kinds = self._kinds(role, counts)
        census, ruled = _census(kinds, counts), self.ruled(role)
        departs = among(kinds, census.kinds[census.values != census.usual])
        learned = np.where(departs, ONE + MANY - census.usual, census.usual)
        found = np.full(len(kinds), ruled.pop(None, learned), np.int8)
        for kind, values in ruled.items():
            found[kinds == kind] = values
        found[(counts > DEPARTURE) & (learned == ONE) & (found == ONE)] = MANY
        return found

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
        learned = facts >= ONE_WAY_FACTS and both_ways <= BOTH_WAYS * facts
        return self.rulings.one_way.get(self.graph.relations[relation], learned)

    def turned_round(self, triples: Array) -> Array:
        """Whether each triple is a fact of a one-way relation, turned round."""
        turned = self.known.holds(triples[:, ::-1]) & (triples[:, 0] != triples[:, 2])
        turned[turned] = [self.one_way(relation) for relation in triples[turned, 1].tolist()]
        return turned

    def conflicts(self, triples: Array) -> tuple[Array, Array]:
        """The known facts that the triples contradict, each with its triple's number."""
        anchors, roles, answers = as_queries(triples, self._relations).T
        single = np.flatnonzero(self.values(anchors, roles) == ONE)
        query, others = self.known.cells(anchors[single], roles[single])
        backwards, number = np.divmod(single[query], max(len(triples), 1))
        facts = triples[number]
        facts[np.arange(len(facts)), 2 - 2 * backwards] = others
        differs = others != answers[single[query]]
        turned = np.flatnonzero(self.turned_round(triples))
        numbers = np.concatenate([number[differs], turned])
        return numbers, np.concatenate([facts[differs], triples[turned, ::-1]])
