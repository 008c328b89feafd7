"""The kinds of a graph's entities: an entity's declared type, or else the set of its roles.

A role is one end of a relation, numbered as in `as_queries`.
"""

import re
from functools import cached_property

import numpy as np

from kgc.models.graph.graph import Graph
from kgc.models.graph.names import essence

Array = np.ndarray
# Names of a relation that declares types, the surest first.
TYPE_NAMES = "type", "instanceof", "p31", "isa", "a", "kind", "class"
# A kind without a declared type is named after one of its entities.
LIKE = "like "


class Kinds:
    """Every entity's kind. `types` names the relation that declares types, as in `Rulings`."""

    def __init__(self, graph: Graph, types: str | None) -> None:
        self.graph = graph
        self._types_name = types
        self._entity, self._role, self._counts = graph.known_answers.queries()
        self._marks = np.random.default_rng(0).integers(1, 2**62, 2 * len(graph.relations))

    @cached_property
    def type_relation(self) -> int | None:
        """The number of the relation that declares types, if there is one."""
        if self._types_name is not None:
            found = self.graph.relation.find(self._types_name)
            return None if found < 0 else found
        names = [essence(re.split("[/#:]", name)[-1]) for name in self.graph.relations]
        return next((names.index(name) for name in TYPE_NAMES if name in names), None)

    @cached_property
    def _types(self) -> Array:
        """Each entity's rarest type, or -1."""
        types = np.full(len(self.graph.entities), -1)
        if self.type_relation is not None:
            holders, declared = self.facts_in(self.type_relation)
            order = np.lexsort((np.bincount(declared)[declared], holders))
            typed, first = np.unique(holders[order], return_index=True)
            types[typed] = declared[order[first]]
        return types

    @cached_property
    def _signatures(self) -> Array:
        """Each entity's set of roles, as one number."""
        signatures = np.zeros(len(self.graph.entities), np.int64)
        first = np.flatnonzero(np.diff(self._entity, prepend=-1))
        signatures[self._entity[first]] = np.bitwise_xor.reduceat(self._marks[self._role], first)
        return signatures

    def members(self, role: int) -> Array:
        return self._entity[self._role == role]

    def facts_in(self, role: int) -> tuple[Array, Array]:
        """Give the two ends of each of a role's facts, the role's own first."""
        members = self.members(role)
        row, values = self.graph.known_answers.cells(members, np.full(len(members), role))
        return members[row], values

    def counts_in(self, role: int) -> Array:
        """Count every entity's values in a role."""
        counts = np.zeros(len(self.graph.entities), int)
        counts[self.members(role)] = self._counts[self._role == role]
        return counts

    def roles_of(self, entity: int) -> Array:
        begin, end = np.searchsorted(self._entity, [entity, entity + 1])
        return self._role[begin:end]

    def in_role(self, role: int) -> Array:
        """Give every entity's type, or a negative number for its set of roles other than `role`."""
        signatures = self._signatures.copy()
        signatures[self.members(role)] ^= self._marks[role]
        is_typed = (self._types >= 0) & (role != self.type_relation)
        return np.where(is_typed, self._types, -1 - signatures)

    def name(self, kind: int, example: int) -> str:
        return self.graph.entities[kind] if kind >= 0 else LIKE + self.graph.entities[example]

    def named(self, name: str, role: int) -> int | None:
        """Find the kind that has this name in a role, if it still exists."""
        if (declared := self.graph.entity.find(name)) >= 0:
            return declared
        example = self.graph.entity.find(name.removeprefix(LIKE))
        return None if example < 0 else int(self.in_role(role)[example])
