"""What a graph's facts say of its relations: who stands at each end, and how many values it has.

A role is one end of a relation, numbered as in `as_queries`: r for its subject, and r + relations
for its object.
"""

from functools import cached_property

import numpy as np

from kgc.models.graph.graph import Graph
from kgc.models.graph.runs import run_members, run_starts
from kgc.models.scoring.ranking import KnownAnswers
from kgc.models.scoring.scorer import as_queries

Array = np.ndarray
# A role has one value if this share of its entities, at most, have more. That takes four entities.
SEVERAL_VALUES = 0.1
# A relation is one-way if it has this many facts, and at most this share of them hold both ways.
ONE_WAY_FACTS, BOTH_WAYS = 10, 0.01
LEAST_ROOM = 0.002
# A new entity has at least the room that the least telling of its roles gives; others, this share.
LITTLE_KNOWN = 0.3
# The commonest roles, which foretell the others, and the ridge of that regression.
TELLING_ROLES, RIDGE = 1024, 1.0


class Schema:
    def __init__(self, graph: Graph) -> None:
        self.graph, self._relations = graph, len(graph.relations)
        self.known = KnownAnswers(graph.known, self._relations)
        self._facts = np.sort(graph.keys(graph.known))
        entity, self._role, counts = self.known.queries()
        self._starts = run_starts(entity, len(graph.entities))
        # Sorted, so that a search counts the entities with at least so many values.
        self._most = int(counts.max()) + 2
        self._sizes = np.sort(self._role * self._most + counts)
        roles = np.arange(2 * self._relations)
        self.members = self._with_at_least(roles, 1)
        several = (self._with_at_least(roles, 2) + 0.5) / (self.members + 1)
        self.one_valued = several <= SEVERAL_VALUES

    def _with_at_least(self, roles: Array, values: Array | int) -> Array:
        end = np.searchsorted(self._sizes, (roles + 1) * self._most)
        return end - np.searchsorted(self._sizes, roles * self._most + values)

    def holds(self, triples: Array) -> Array:
        keys = self.graph.keys(triples)
        return self._facts[np.searchsorted(self._facts[:-1], keys)] == keys

    @cached_property
    def one_way(self) -> Array:
        facts = self.graph.known[self.graph.known[:, 0] != self.graph.known[:, 2]]
        total = np.bincount(facts[:, 1], minlength=self._relations)
        mutual = np.bincount(facts[:, 1], self.holds(facts[:, ::-1]), self._relations)
        return (total >= ONE_WAY_FACTS) & (mutual <= BOTH_WAYS * total)

    def room(self, entities: Array, roles: Array, held: Array | int = 0) -> tuple[Array, Array]:
        """The chance that an entity has one more value in a role; and how many it has.

        A first value is as likely as among entities with the same other roles. A further one is as
        likely as among those with as many. Where `held`, one of the values is taken as absent.
        """
        values = self.known.counts(entities, roles) - held
        guess = (values / (values + 2)) ** 2
        more = self._with_at_least(roles, values + 1) - held
        chance = (more + guess) / (self._with_at_least(roles, values) + 1)
        first = np.flatnonzero(values == 0)
        chance[first] = self._fit(entities[first], roles[first])
        return chance.clip(LEAST_ROOM, 1), values

    def _fit(self, entities: Array, roles: Array) -> Array:
        """The regression reads what an entity lacks too, and so wrongs a little-known one."""
        row, weights, together = self._role_tables
        begins = self._starts[entities]
        asked, own = run_members(begins, self._starts[entities + 1] - begins)
        cells = row[self._role[own]], roles[asked]
        least = np.full(len(roles), np.inf)
        np.minimum.at(
            least, asked, np.where(self._role[own] == roles[asked], np.inf, together[cells])
        )
        regressed = weights[-2, roles] + np.bincount(asked, weights[cells], len(roles))
        trust = np.where(entities < self.graph.trained_entities, LITTLE_KNOWN, 1)
        return np.maximum(regressed, trust * np.nan_to_num(least, posinf=0))

    @cached_property
    def _role_tables(self) -> tuple[Array, Array, Array]:
        """Each role's row in two tables, whose last rows are for all entities and for rare roles.

        One foretells each role from an entity's others, by a closed-form regression (Steck 2019).
        The other has the share of a role's entities that have each role.
        """
        from scipy.sparse import csr_array, hstack

        shape = len(self.graph.entities), len(self.members)
        has = csr_array((np.ones(len(self._role)), self._role, self._starts), shape)
        telling = np.argsort(-self.members, kind="stable")[:TELLING_ROLES]
        given, rows = hstack([has[:, telling], np.ones((shape[0], 1))]), np.arange(len(telling))
        among, both = (given.T @ given).toarray(), (given.T @ has).toarray()
        inverse = np.linalg.inv(among + RIDGE * np.eye(len(among)))
        weights = inverse @ both
        # No role may foretell itself.
        weights[:, telling] -= inverse[:, rows] * (weights[rows, telling] / inverse[rows, rows])
        row, nothing = np.full(shape[1], -1), np.zeros(shape[1])
        row[telling] = rows
        together = both / (among.diagonal()[:, None] + 1)
        return row, np.vstack([weights, nothing]), np.vstack([together, nothing])

    def conflicts(self, triples: Array) -> tuple[Array, Array]:
        """The known facts that the triples contradict, each with its triple's number."""
        anchors, roles, answers = as_queries(triples, self._relations).T
        single = np.flatnonzero(self.one_valued[roles])
        query, others = self.known.cells(anchors[single], roles[single])
        backwards, number = np.divmod(single[query], max(len(triples), 1))
        facts = triples[number]
        facts[np.arange(len(facts)), 2 - 2 * backwards] = others
        differs = others != answers[single[query]]
        turned = self.holds(triples[:, ::-1]) & self.one_way[triples[:, 1]]
        turned = np.flatnonzero(turned & (triples[:, 0] != triples[:, 2]))
        numbers = np.concatenate([number[differs], turned])
        return numbers, np.concatenate([facts[differs], triples[turned, ::-1]])
