"""Which facts and chains carry a wave: send it again without one, or along one alone.

The edges here are outgoing ones, so an edge's `target` sends and its `source` hears.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from kgc.hardware.network.edges import Edges
from kgc.models.graph.answers import as_queries, opposite
from kgc.models.graph.graph import Graph
from kgc.models.graph.wiring import self_filter
from kgc.models.wave.host import HostWave

Array = np.ndarray
# Facts tried, of those on walks between the two entities.
MOST_FACTS = 200


def fact_effects(host: HostWave, graph: Graph, triple: Array, also: Array) -> dict[int, Any]:
    """Tell what training rows add to a triple's two scores: the strongest, and `also` these.

    A row's edges fall silent, and all others keep their gains.
    """
    edges = replace(host.outgoing, gain=host.outgoing.gain.copy())
    trial = HostWave(host.wave, edges)
    queries = as_queries(triple[None], host.relations)
    strength = _walk_strength(edges, triple[0], triple[2], host.wave.hops)
    walked = np.zeros(edges.nodes, bool)
    walked[edges.source[strength > 0]] = True
    walked[edges.target[strength > 0]] = True
    near = np.flatnonzero(walked[graph.train[:, 0]] & walked[graph.train[:, 2]])
    own = _edges_of(graph, edges, near)
    by_row = np.append(strength, 0)[own].sum(axis=0)
    best = np.argsort(-by_row, kind="stable")[:MOST_FACTS]
    tried = np.union1d(best, np.flatnonzero(np.isin(near, also)))
    whole, effects = trial.pairs(queries), {}
    for k in tried[by_row[tried] > 0]:
        silenced = own[:, k][own[:, k] >= 0]
        edges.gain[silenced] = 0
        effects[int(near[k])] = whole - trial.pairs(queries)
        edges.gain[silenced] = host.outgoing.gain[silenced]
    return effects


def chain_scores(host: HostWave, graph: Graph, triple: Array, chains: list[Array]) -> Array:
    """Score a triple as if each chain's facts were the only ones, as directions x chains.

    The chains are laid side by side as one graph, and their edges keep their gains.
    """
    edges, steps = host.outgoing, np.concatenate(chains)
    lengths = np.array([len(chain) for chain in chains])
    last = (lengths + 1).cumsum() - 1
    before = np.arange(len(steps)) + np.arange(len(chains)).repeat(lengths)
    against, rows = np.divmod(steps, len(graph.train))
    entity = np.full(last[-1] + 1, triple[2])
    entity[before] = graph.train[rows, 2 * against]
    own = _edges_of(graph, edges, rows)
    ahead, back = np.where(against, own[::-1], own)
    loops = np.full(edges.nodes, -1)
    looped = np.flatnonzero(edges.filter == self_filter(host.relations))
    loops[edges.source[looped]] = looped
    copied = np.concatenate([ahead, back, loops[entity]])
    nodes = np.arange(len(entity))
    sender = np.concatenate([before, before + 1, nodes])
    hearer = np.concatenate([before + 1, before, nodes])
    gain = edges.gain[copied] * (copied >= 0)
    apart = HostWave(host.wave, Edges.of(len(nodes), sender, hearer, edges.filter[copied], gain))
    triples = np.stack([last - lengths, np.full(len(last), triple[1]), last], axis=1)
    return apart.pairs(as_queries(triples, host.relations)).reshape(2, -1)


def _walk_strength(edges: Edges, subject: int, answer: int, hops: int) -> Array:
    """Sum, for each edge, the gains of the walks through it, from either entity to the other."""
    sender, hearer = edges.target, edges.source
    strength = np.zeros(len(edges.gain))
    for start, end in ((subject, answer), (answer, subject)):
        ahead = [np.arange(edges.nodes) == start]
        behind = [np.arange(edges.nodes) == end]
        for _ in range(hops - 1):
            ahead.append(np.bincount(hearer, ahead[-1][sender] * edges.gain, edges.nodes))
            behind.append(np.bincount(sender, behind[-1][hearer] * edges.gain, edges.nodes))
        for before, after in zip(ahead, reversed(behind), strict=True):
            strength += before[sender] * edges.gain * after[hearer]
    return strength


def _edges_of(graph: Graph, edges: Edges, rows: Array) -> Array:
    """Find these training rows' edges forth, then back; -1 for one that a hub does not hear."""
    relations = len(graph.relations)
    sizes = edges.nodes, 2 * relations + 1, edges.nodes
    keys = np.ravel_multi_index((edges.target, edges.filter, edges.source), sizes)
    sender, role, hearer = as_queries(graph.train[rows], relations).T
    wanted = np.ravel_multi_index((sender, opposite(role, relations), hearer), sizes)
    found = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
    return np.where(keys[found] == wanted, found, -1).reshape(2, -1)
