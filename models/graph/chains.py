"""Chains of facts between two entities."""

import numpy as np

from kgc.hardware.host.runs import position_in_run, run_members, run_starts
from kgc.models.graph.graph import Graph

Array = np.ndarray
# Of each length: chains that are finished, chains that go on, and their next steps.
MOST_FINISHED, MOST_GOING, MOST_STEPS = 200, 2000, 400_000
# Entities that are further apart than this count as not linked.
FARTHEST = 16


def shortest_chains(graph: Graph, triple: Array) -> list[Array]:
    """Find those of `chains_between` that have the fewest facts."""
    subjects, _, objects = graph.train[(graph.train != triple).any(axis=1)].T
    reached = np.arange(len(graph.entities)) == triple[0]
    for length in range(1, FARTHEST + 1):
        crossing = reached[subjects] != reached[objects]
        reached[subjects[crossing]] = True
        reached[objects[crossing]] = True
        if reached[triple[2]]:
            return chains_between(graph, triple, length)
    return []


def chains_between(graph: Graph, triple: Array, longest: int) -> list[Array]:
    """Find chains of other facts from a triple's subject to its object, through no entity twice.

    A chain is its steps: step k follows training row k, and step k + rows goes against it.
    """
    start, goal, entities = triple[0], triple[2], len(graph.entities)
    source = graph.train[:, ::2].T.ravel()
    target = graph.train[:, ::-2].T.ravel()
    kind = np.concatenate([graph.train[:, 1], graph.train[:, 1] + len(graph.relations)])
    usable = np.flatnonzero(np.tile((graph.train != triple).any(axis=1), 2))
    steps = usable[np.argsort(source[usable], kind="stable")]
    facts = np.bincount(source, minlength=entities)
    distance = np.where(np.arange(entities) == goal, 0, longest)
    for k in range(1, longest):
        distance[target[(distance[source] == k - 1) & (distance[target] > k)]] = k
    chains = np.empty((1, 0), np.int64)
    visited = np.array([[start]])
    found = []
    for left in range(longest - 1, -1, -1):
        near = steps[distance[target[steps]] <= left]
        starts, here = run_starts(source[near], entities), visited[:, -1]
        counts = np.diff(starts)[here].clip(max=MOST_STEPS // max(len(chains), 1))
        chain, position = run_members(starts[here], counts)
        chains = np.column_stack([chains[chain], near[position]])
        visited = np.column_stack([visited[chain], target[near[position]]])
        order = _varied_first(kind[chains], np.log(facts[visited]).sum(axis=1))
        arrived = visited[:, -1] == goal
        fresh = (visited[:, :-1] != visited[:, -1:]).all(axis=1)
        found += list(chains[order[(arrived & fresh)[order]][:MOST_FINISHED]])
        going = order[(fresh & ~arrived)[order]][:MOST_GOING]
        chains, visited = chains[going], visited[going]
    return found


def _varied_first(kinds: Array, crowding: Array) -> Array:
    """Order chains so that sequences of relations take turns, the least crowded chain first."""
    pattern = np.zeros(len(kinds), np.int64)
    for column in kinds.T:
        pattern = np.unique(pattern * (kinds.max(initial=0) + 1) + column, return_inverse=True)[1]
    order = np.lexsort((crowding, pattern))
    return order[np.lexsort((crowding[order], position_in_run(pattern[order])))]
