"""Which facts and chains carry a wave: send it again without one, or along one alone."""

import numpy as np

from kgc.models.graph.answers import as_queries
from kgc.models.graph.graph import Graph
from kgc.models.graph.runs import run_starts
from kgc.models.graph.wiring import self_filter
from kgc.models.wave.edges import WaveEdges
from kgc.models.wave.scoring import HostScorer, HostWave

# Facts tried, of those on walks between the two entities.
MOST_FACTS = 200


def wave_effects(scorer: HostScorer, triple: np.ndarray, also: np.ndarray) -> dict[int, float]:
    """What training rows add to the score beside the match: those `also` asked for, and others.

    A row's edges fall silent, and all others keep their gains.
    """
    graph, wave, edges = scorer.graph, scorer.wave, scorer.wave.edges
    anchors, relations, answers = as_queries(triple[None], len(graph.relations)).T
    shares = scorer.shares(anchors, relations)

    def score() -> float:
        return float((shares.wave * wave.answers(anchors, relations)[[0, 1], answers]).mean())

    strength = _walk_strength(edges, triple[0], triple[2], wave.hops)
    walked = np.zeros(edges.nodes, bool)
    walked[edges.source[strength > 0]] = walked[edges.target[strength > 0]] = True
    near = np.flatnonzero(walked[graph.train[:, 0]] & walked[graph.train[:, 2]])
    own = _edges_of(graph, edges, near)
    by_row = np.append(strength, 0)[own].sum(axis=0)
    best = np.argsort(-by_row, kind="stable")[:MOST_FACTS]
    tried = np.append(best, np.flatnonzero(np.isin(near, also)))
    tried = tried[by_row[tried] > 0].tolist()
    whole, effects = score(), dict.fromkeys([*near[tried].tolist(), *also.tolist()], 0.0)
    for k in dict.fromkeys(tried):
        silenced = own[:, k][own[:, k] >= 0]
        gains, edges.gain[silenced] = edges.gain[silenced], 0
        effects[int(near[k])] = whole - score()
        edges.gain[silenced] = gains
    links = np.flatnonzero((np.sort(graph.train[:, ::2]) == np.sort(triple[::2])).all(axis=1))
    link = float(shares.link.mean()) * (triple[0] != triple[2])
    if (held := links[(graph.train[links] == triple).all(axis=1)]).size:
        bonus = scorer.mix.held * float(shares.wave.mean()) - link * (len(links) > 1)
        effects[held[0]] = effects.get(held[0], 0.0) + bonus
    elif len(links) == 1:
        effects[links[0]] = effects.get(links[0], 0.0) + link
    return effects


def chain_scores(scorer: HostScorer, triple: np.ndarray, chains: list[np.ndarray]) -> np.ndarray:
    """What the wave would add to the score if each chain's facts were the only ones.

    The chains are laid side by side as one graph, and their edges keep their gains.
    """
    graph, edges = scorer.graph, scorer.wave.edges
    steps, lengths = np.concatenate(chains), np.array([len(chain) for chain in chains])
    last = (lengths + 1).cumsum() - 1
    before = np.arange(len(steps)) + np.arange(len(chains)).repeat(lengths)
    entity = np.full(last[-1] + 1, triple[2])
    against, rows = np.divmod(steps, len(graph.train))
    entity[before] = graph.train[rows, 2 * against]
    own, nodes = _edges_of(graph, edges, rows), np.arange(len(entity))
    ahead, back = np.where(against, own[::-1], own)
    loops = np.full(edges.nodes, -1)
    looped = np.flatnonzero(edges.filter == self_filter(scorer.relations))
    loops[edges.source[looped]] = looped
    copied = np.concatenate([ahead, back, loops[entity]])
    source = np.concatenate([before, before + 1, nodes])
    target = np.concatenate([before + 1, before, nodes])
    order = np.argsort(source, kind="stable")
    gain = edges.gain[copied] * (copied >= 0)
    columns = (column[order] for column in (source, target, edges.filter[copied], gain))
    apart = HostWave(scorer.wave.wave, WaveEdges(run_starts(source, len(nodes)), *columns))
    triples = np.stack([last - lengths, np.full(len(last), triple[1]), last], axis=1)
    scores = apart.pairs(as_queries(triples, scorer.relations)).reshape(2, -1)
    anchors, relations, _ = as_queries(triple[None], scorer.relations).T
    return scorer.shares(anchors, relations).wave @ scores / 2


def _walk_strength(edges: WaveEdges, subject: int, answer: int, hops: int) -> np.ndarray:
    """For each edge, the summed gains of the walks through it, from either entity to the other."""
    strength = np.zeros(len(edges.gain))
    for start, end in ((subject, answer), (answer, subject)):
        ahead, behind = ([np.arange(edges.nodes) == node] for node in (start, end))
        for _ in range(hops - 1):
            ahead.append(
                np.bincount(edges.target, ahead[-1][edges.source] * edges.gain, edges.nodes)
            )
            behind.append(
                np.bincount(edges.source, behind[-1][edges.target] * edges.gain, edges.nodes)
            )
        for before, after in zip(ahead, reversed(behind), strict=True):
            strength += before[edges.source] * edges.gain * after[edges.target]
    return strength


def _edges_of(graph: Graph, edges: WaveEdges, rows: np.ndarray) -> np.ndarray:
    """These training rows' edges forth, then back; -1 for one that a hub does not hear."""
    sizes = edges.nodes, 2 * len(graph.relations) + 1, edges.nodes
    keys = np.ravel_multi_index((edges.source, edges.filter, edges.target), sizes)
    wanted = np.ravel_multi_index(
        tuple(as_queries(graph.train[rows], len(graph.relations)).T), sizes
    )
    found = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
    return np.where(keys[found] == wanted, found, -1).reshape(2, -1)
