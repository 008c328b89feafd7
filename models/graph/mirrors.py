"""Mirrored facts: the same pair turned round, so that one of them gives the other away."""

import numpy as np

from kgc.hardware.host.runs import run_members
from kgc.models.graph.graph import Graph

Array = np.ndarray


def pair_groups(facts: Array, entities: int) -> Array:
    """Number the facts' groups from 0. The facts of a pair that is linked both ways share one."""
    subjects, _, objects = facts.astype(np.int64, copy=False).T
    pairs = np.minimum(subjects, objects) * entities + np.maximum(subjects, objects)
    _, first, pair = np.unique(pairs, return_index=True, return_inverse=True)
    both_ways = np.bincount(pair, subjects < objects) * np.bincount(pair, subjects > objects) > 0
    leaders = np.where(both_ways[pair], first[pair], np.arange(len(facts)))
    return np.unique(leaders, return_inverse=True)[1]


def has_mirror(graph: Graph, facts: Array, among: Array) -> Array:
    """Tell whether each fact is turned round `among` others, under its relation or an inverse.

    Two relations are inverses if more than half of the facts of one are turned round in the other.
    """
    every = graph.distinct(np.concatenate([facts, among]))
    fact, turned = _turned_round(graph, every, every)
    relations = len(graph.relations)
    cells, counts = np.unique(every[fact, 1] * relations + turned, return_counts=True)
    sizes = np.bincount(every[:, 1], minlength=relations)
    one, other = np.divmod(cells, relations)
    inverses = cells[(one == other) | (2 * counts > np.minimum(sizes[one], sizes[other]))]
    fact, turned = _turned_round(graph, facts, among)
    mirrored = fact[np.isin(facts[fact, 1] * relations + turned, inverses)]
    return np.bincount(mirrored, minlength=len(facts)) > 0


def _turned_round(graph: Graph, facts: Array, among: Array) -> tuple[Array, Array]:
    """Give the fact's place and the relation, wherever one `among` others turns a fact round."""
    keys = among[:, 2] * len(graph.entities) + among[:, 0]
    order = np.argsort(keys)
    wanted = np.where(
        facts[:, 0] == facts[:, 2], -1, facts[:, 0] * len(graph.entities) + facts[:, 2]
    )
    begins, ends = (np.searchsorted(keys[order], wanted, side) for side in ("left", "right"))
    fact, positions = run_members(begins, ends - begins)
    return fact, among[order[positions], 1]
