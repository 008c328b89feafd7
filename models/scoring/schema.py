"""What a graph's facts say of its relations: who stands at each end, and how many values it has.

A role is one end of a relation, numbered as in `as_queries`: r for its subject, and r + relations
for its object.
"""

from functools import cached_property

import numpy as np

from kgc.models.graph.answers import as_queries
from kgc.models.graph.difference import Difference
from kgc.models.graph.graph import Graph
from kgc.models.graph.runs import run_members, run_order, run_starts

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
    def __init__(self, graph: Graph, earlier: Schema | None = None) -> None:
        """What `earlier` has counted of the same relations is corrected, not counted again."""
        self.graph, self._relations = graph, len(graph.relations)
        self.known, self.holds = graph.known_answers, graph.known_answers.holds
        entity, self._role, counts = self.known.queries()
        self._starts = run_starts(entity, len(graph.entities))
        # Sorted, so that a search counts the entities with at least so many values.
        self._most = int(counts.max()) + 2
        order = run_order(counts, run_starts(counts, 1))
        order = order[run_order(self._role[order], run_starts(self._role, 1))]
        self._sizes = (self._role * self._most + counts)[order]
        roles = np.arange(2 * self._relations)
        self.members = self._with_at_least(roles, 1)
        several = (self._with_at_least(roles, 2) + 0.5) / (self.members + 1)
        self.one_valued = several <= SEVERAL_VALUES
        self._telling = np.sort(np.argsort(-self.members, kind="stable")[:TELLING_ROLES])
        if earlier:
            self._take_over(earlier)

    def _take_over(self, earlier: Schema) -> None:
        ends, had = Difference(earlier.graph, self.graph).known_ends, len(earlier.graph.entities)
        before = np.append(ends[ends < had], np.arange(len(self.graph.entities), had))
        counted = vars(earlier)
        if "_mutual" in counted:
            self._mutual = (
                earlier._mutual + self._count_mutual(ends) - earlier._count_mutual(before)
            )
        if "_pairs" in counted and np.array_equal(self._telling, earlier._telling):
            change = self._count_pairs(ends) - earlier._count_pairs(before)
            self._pairs = earlier._pairs + change
            if not change.any() and "_role_tables" in counted:
                self._role_tables = earlier._role_tables

    def _with_at_least(self, roles: Array, values: Array | int) -> Array:
        end = np.searchsorted(self._sizes, (roles + 1) * self._most)
        return end - np.searchsorted(self._sizes, roles * self._most + values)

    @cached_property
    def one_way(self) -> Array:
        total, mutual = self._mutual
        return (total >= ONE_WAY_FACTS) & (mutual <= BOTH_WAYS * total)

    @cached_property
    def _mutual(self) -> Array:
        return self._count_mutual(np.arange(len(self.graph.entities)))

    def _count_mutual(self, entities: Array) -> Array:
        """By relation: the facts between two of these entities, and those that hold both ways."""
        chosen = np.zeros(len(self.graph.entities), bool)
        chosen[entities] = True
        places, roles, others = self.known.rows_of(entities)
        apart = chosen[others] & (others != entities[places])
        # Rows are sorted, so the same fact turned round lies close by.
        forth = np.flatnonzero(apart & (roles < self._relations))
        turned = np.stack(
            [entities[places[forth]], roles[forth] + self._relations, others[forth]], 1
        )
        counted = np.ones(len(forth)), self.holds(turned)
        return np.stack([np.bincount(roles[forth], x, self._relations) for x in counted])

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
        if len(first):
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
    def _pairs(self) -> Array:
        return self._count_pairs(np.arange(len(self.graph.entities)))

    def _count_pairs(self, entities: Array) -> Array:
        """How many of these have each role: among those with each telling one, and in all.

        A last column is for all roles.
        """
        from scipy.sparse import csr_array

        begins, roles = self._starts[entities], len(self.members)
        place, own = run_members(begins, self._starts[entities + 1] - begins)
        everyone = np.arange(len(entities))
        cells = (
            np.append(place, everyone),
            np.append(self._role[own], np.full_like(everyone, roles)),
        )
        has = csr_array((np.ones(len(cells[0])), cells), (len(entities), roles + 1))
        return (has[:, np.append(self._telling, roles)].T @ has).toarray()

    @cached_property
    def _role_tables(self) -> tuple[Array, Array, Array]:
        """Each role's row in two tables, whose last rows are for all entities and for rare roles.

        One foretells each role from an entity's others, by a closed-form regression (Steck 2019).
        The other has the share of a role's entities that have each role.
        """
        telling, roles = self._telling, len(self.members)
        among, both = self._pairs[:, np.append(telling, roles)], self._pairs[:, :-1]
        rows = np.arange(len(telling))
        inverse = np.linalg.inv(among + RIDGE * np.eye(len(among)))
        weights = inverse @ both
        # No role may foretell itself.
        weights[:, telling] -= inverse[:, rows] * (weights[rows, telling] / inverse[rows, rows])
        row, nothing = np.full(roles, -1), np.zeros(roles)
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
