"""Which triples contradict each other: by a graph's facts, unless the user has ruled otherwise."""

from typing import NamedTuple

import numpy as np

from kgc.hardware.host.runs import among, numbered
from kgc.models.graph.answers import as_facts, as_queries, opposite
from kgc.models.graph.graph import Graph
from kgc.reasoning.census import DEPARTURE, Census, one_of_a_kind, take_census
from kgc.reasoning.kinds import Kinds
from kgc.reasoning.rulings import ENDS, MANY, NONE, ONE, VALUES, Ruling, Rulings

Array = np.ndarray
# A relation is one-way if it has this many facts, and at most this share of them hold both ways.
ONE_WAY_FACTS = 10
BOTH_WAYS = 0.01
# From so many facts on, one pair that holds both ways is taken for an error.
ONE_SLIP_FACTS = 30
# Answers in one slot are rivals. Slots for the values of one kind are numbered from ANY_KIND + 1.
NO_SLOT, ANY_KIND = 0, 1


class Slots(NamedTuple):
    """For one role: the number of every entity's kind `here` and `there`, at the other end.

    `pairs` are the sorted here * entities + there that have one value. `exempt` entities have more.
    """

    here: Array
    there: Array
    pairs: Array
    exempt: Array


class Schema:
    """How many values each entity may have in each role, and which relations are one-way.

    A role is counted when it is first needed. Its entry in a cache never changes afterwards, so
    threads that count the same role only repeat work.
    """

    def __init__(self, graph: Graph, rulings: Rulings) -> None:
        self.graph = graph
        self.rulings = rulings
        self.known = graph.known_answers
        self._relations = len(graph.relations)
        self.kinds = Kinds(graph, rulings.types)
        self._verdicts: dict[int, Array] = {}
        self._slots: dict[int, Slots] = {}
        self._mutual: dict[int, tuple[int, int]] = {}

    def census(self, role: int) -> Census:
        return take_census(self.kinds.in_role(role), self.kinds.counts_in(role))

    def _rulings_on(self, role: int) -> list[Ruling]:
        end, relation = divmod(role, self._relations)
        place = self.graph.relations[relation], ENDS[end]
        return [each for each in self.rulings.ends if (each.relation, each.end) == place]

    def ruled_kinds(self, role: int) -> dict[int, Ruling]:
        """Give what the user has said of kinds in a role, if those still exist."""
        named = ((self.kinds.named(x.kind, role), x) for x in self._rulings_on(role) if x.kind)
        return {kind: ruling for kind, ruling in named if kind is not None}

    def ruled(self, role: int) -> dict[int | None, int]:
        """Give the values that the user has set for kinds in a role; None stands for the others."""
        general = [(None, ruling) for ruling in self._rulings_on(role) if not ruling.kind]
        rulings = [*general, *self.ruled_kinds(role).items()]
        return {kind: VALUES.index(ruling.values) for kind, ruling in rulings if ruling.values}

    def values(self, entities: Array, roles: Array) -> Array:
        """Tell the values that each entity may have in its role: ONE, MANY or NONE."""
        found = np.empty(len(entities), int)
        for role in set(roles.tolist()):
            if role not in self._verdicts:
                self._verdicts[role] = self._verdicts_in(role)
            own = roles == role
            found[own] = self._verdicts[role][entities[own]]
        return found

    def _verdicts_in(self, role: int) -> Array:
        kinds = self.kinds.in_role(role)
        counts = self.kinds.counts_in(role)
        census = take_census(kinds, counts)
        departs = among(kinds, census.kinds[census.values != census.usual])
        learned = np.where(departs, MANY if census.usual == ONE else ONE, census.usual)
        ruled = self.ruled(role)
        found = np.full(len(kinds), ruled.pop(None, learned), np.int8)
        for kind, values in ruled.items():
            found[kinds == kind] = values
        found[(counts > DEPARTURE) & (learned == ONE) & (found == ONE)] = MANY
        return found

    def slots(self, asked: Array) -> Array:
        """Find the slot of each (anchor, role, answer). An anchor has one value at most in each."""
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
        """Find which kinds have one value of which kinds, as a box has one thermometer."""
        if role not in self._slots:
            self._slots[role] = self._count_slots(role)
        return self._slots[role]

    def _count_slots(self, role: int) -> Slots:
        size = len(self.graph.entities)
        other_role = opposite(role, self._relations)
        own_kinds, (here,) = numbered(self.kinds.in_role(role))
        other_kinds, (there,) = numbered(self.kinds.in_role(other_role))
        pairs, exempt = one_of_a_kind(here, there, *self.kinds.facts_in(role))
        for kind, ruling in self.ruled_kinds(role).items():
            if ruling.one_of is not None and kind in own_kinds:
                number = np.flatnonzero(own_kinds == kind)[0]
                named = [self.kinds.named(name, other_role) for name in ruling.one_of]
                ruled = number * size + np.flatnonzero([x in named for x in other_kinds.tolist()])
                pairs = np.union1d(pairs[pairs // size != number], ruled)
        # Most roles have no such pair, and then need no array as long as the graph.
        kept = size if len(pairs) else 0
        return Slots(here[:kept].astype(np.int32), there[:kept].astype(np.int32), pairs, exempt)

    def forbids(self, triples: Array) -> Array:
        """Tell whether the user has ruled that one of a triple's ends cannot stand there."""
        if not self.rulings.ends:
            return np.zeros(len(triples), bool)
        anchors, roles, _ = as_queries(triples, self._relations).T
        return (self.values(anchors, roles) == NONE).reshape(2, -1).any(axis=0)

    def mutual(self, relation: int) -> tuple[int, int]:
        """Count a relation's facts between two entities, and those that hold both ways."""
        if relation not in self._mutual:
            subjects, objects = self.kinds.facts_in(relation)
            turned = np.column_stack([objects, np.full(len(objects), relation), subjects])
            turned = turned[turned[:, 0] != turned[:, 2]]
            self._mutual[relation] = len(turned), int(self.known.holds(turned).sum())
        return self._mutual[relation]

    def one_way(self, relation: int) -> bool:
        facts, both_ways = self.mutual(relation)
        slips = BOTH_WAYS * facts + (2 if facts >= ONE_SLIP_FACTS else 0)
        learned = facts >= ONE_WAY_FACTS and both_ways <= slips
        return self.rulings.one_way.get(self.graph.relations[relation], learned)

    def turned_round(self, triples: Array) -> Array:
        """Tell whether each triple is a fact of a one-way relation, turned round."""
        turned = self.known.holds(triples[:, ::-1]) & (triples[:, 0] != triples[:, 2])
        turned[turned] = [self.one_way(relation) for relation in triples[turned, 1].tolist()]
        return turned

    def conflicts(self, triples: Array) -> tuple[Array, Array]:
        """List the known facts that the triples contradict, each with its triple's number."""
        asked = as_queries(triples, self._relations)
        slots = self.slots(asked)
        limited = np.flatnonzero(slots)
        query, others = self.known.cells(asked[limited, 0], asked[limited, 1])
        rows = limited[query]
        held = np.column_stack([asked[rows, :2], others])
        rival = (others != asked[rows, 2]) & (self.slots(held) == slots[rows])
        numbers = rows[rival] % max(len(triples), 1)
        facts = as_facts(held[rival], self._relations)
        turned = np.flatnonzero(self.turned_round(triples))
        return np.append(numbers, turned), np.concatenate([facts, triples[turned, ::-1]])
