"""Samples to fit probabilities on: facts to hide, and triples that a graph lacks."""

import math
from collections.abc import Callable

import numpy as np

from kgc.hardware.host.runs import run_starts
from kgc.models.graph.answers import as_facts, opposite
from kgc.reasoning.evidence import Evidence, listed

Array = np.ndarray
FOLDS = 10
# Queries are drawn among so many, and at least so many whatever their cardinality prior.
MOST_QUERIES, FEWEST_QUERIES = 2**18, 100
# From this prior on a query is surely drawn, unless that gives too many.
SURE_PRIOR = 0.2
# Beside its shortlist, a query gets answers from the entities in their role, and from all.
ALIKE, ANYONE = 3, 1
# Made-up errors: a wrong entity that does stand in that role, any entity, and two slips of the pen.
ALIKE_END, ANY_END, TURNED, LOOPED = range(4)
ERROR_SHARES = 0.7, 0.2, 0.05, 0.05


def folds(facts: Array, most: int, rng: np.random.Generator) -> list[Array]:
    """Split off tenths of the facts to hide in turn, until they make `most` facts."""
    parts = np.array_split(facts[rng.permutation(len(facts))], min(FOLDS, len(facts)))
    return parts[: math.ceil(most / len(parts[0]))]


def capped_chances(importance: Array, count: int) -> Array:
    """Give chances that draw about `count` items, in proportion to their importance up to 1."""
    if len(importance) <= count:
        return np.ones(len(importance))
    for _ in range(4):
        importance = np.minimum(1, importance * count / importance.sum())
    return importance


class TripleSampler:
    """Draws triples for the graph that some evidence was counted on, or for a part of it."""

    def __init__(self, evidence: Evidence, rng: np.random.Generator) -> None:
        self.rng = rng
        self._entities = evidence.entities
        self._counted = evidence.rules.counted
        entity, role, _ = evidence.rules.counted.queries()
        self._members = entity[np.argsort(role, kind="stable")]
        self._starts = run_starts(role, 2 * evidence.relations)
        self._sizes = np.diff(self._starts).clip(min=1)

    def absent(
        self, world: Evidence, count: int, shortlists: Callable[[Array], Array] | None = None
    ) -> tuple[Array, Array]:
        """Draw triples for up to `count` queries, and tell how many of all each stands for.

        Most triples are far from probable, so each query gives its whole shortlist, and only a few
        other answers with large weights.
        """
        queries, weights = self._queries(world, count)
        answers = (shortlists or world.shortlists)(queries)
        short_rows, short = listed(queries, answers)

        rows = np.arange(len(queries)).repeat(ALIKE + ANYONE)
        roles = opposite(queries[rows, 1], world.relations)
        others = self._drawn(roles, alike=np.tile(np.arange(ALIKE + ANYONE) < ALIKE, len(queries)))
        in_role = self._counted.counts(others, roles) > 0
        as_alike = np.where(in_role, ALIKE / self._sizes[roles], 0)
        expected = as_alike + ANYONE / self._entities
        unlisted = (answers[rows] != others[:, None]).all(axis=1)

        drawn = np.concatenate([short, np.column_stack([queries[rows], others])[unlisted]])
        stands_for = np.concatenate([weights[short_rows], (weights[rows] / expected)[unlisted]])
        triples = as_facts(drawn, world.relations)
        kept = _is_sharper(world, drawn) & ~self._counted.holds(triples)
        return triples[kept], stands_for[kept]

    def errors(self, facts: Array) -> Array:
        """Spoil each fact, and keep the triples that the graph lacks.

        Its subject or object is replaced; or it is turned round, or names one entity twice.
        """
        rows = np.arange(len(facts))
        end = self.rng.integers(2, size=len(facts))
        how = self.rng.choice(len(ERROR_SHARES), len(facts), p=ERROR_SHARES)
        roles = facts[:, 1] + end * self._counted.relations
        wrong = np.where(
            how == LOOPED, facts[rows, 2 - 2 * end], self._drawn(roles, how == ALIKE_END)
        )
        changed = facts.copy()
        changed[rows, 2 * end] = wrong
        changed[how == TURNED] = facts[how == TURNED, ::-1]
        return changed[~self._counted.holds(changed)]

    def _drawn(self, roles: Array, alike: Array) -> Array:
        """Draw an entity for each role: one that stands in it where `alike`, and else any."""
        places = self._starts[roles] + self.rng.integers(self._sizes[roles])
        members = self._members[places.clip(max=len(self._members) - 1)]
        return np.where(alike, members, self.rng.integers(self._entities, size=len(roles)))

    def _queries(self, world: Evidence, count: int) -> tuple[Array, Array]:
        """Draw queries by their cardinality prior, and tell how many each stands for."""
        roles = np.arange(2 * world.relations)
        most_anchors = math.ceil(MOST_QUERIES / len(roles))
        anchors = np.sort(self.rng.permutation(world.entities)[:most_anchors])
        values = world.known.counts(anchors.repeat(len(roles)), np.tile(roles, len(anchors)))
        # A query with many answers is seldom the sharper one.
        prior = world.cardinality_prior(anchors, roles).ravel() / np.sqrt(1 + values)
        least = max(SURE_PRIOR / len(roles), FEWEST_QUERIES / len(prior))
        affordable = capped_chances(prior + SURE_PRIOR * least, count)
        chance = np.minimum(prior / SURE_PRIOR + least, affordable)
        drawn = np.flatnonzero(self.rng.random(len(chance)) < chance)
        row, role = np.divmod(drawn, len(roles))
        return np.column_stack([anchors[row], role]), world.entities / len(anchors) / chance[drawn]


def _is_sharper(world: Evidence, asked: Array) -> Array:
    """Tell whether each is its triple's query with fewer answers. Only that one may draw it."""
    own, other = (world.known.counts(*x[:, :2].T) for x in (asked, world.turned(asked)))
    return (own < other) | ((own == other) & world.is_leading(asked[:, 1]))
