"""Which facts carry a prediction: take each away, and compute the two entities again."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from kgc.models.graph.chains import chains_between
from kgc.models.graph.wiring import Edges, Wiring, select_edges, wire
from kgc.models.scoring.scorer import Scorer, VectorScorer, as_queries
from kgc.models.scoring.updated import ADDED_BONUS
from kgc.models.trained import TrainedModel
from kgc.models.wave.explanation import chain_scores, wave_effects
from kgc.models.wave.scoring import HostScorer

# Computes the vectors of a model whose nodes are joined by a wiring: in torch, or on a chip.
Embed = Callable[[TrainedModel, Wiring], np.ndarray]
# Variants of the neighbourhood are simulated together, as one graph of about this many nodes.
NODES_PER_RUN = 20_000


def fact_effects(
    model: TrainedModel, scorer: Scorer, triple: np.ndarray, embed: Embed
) -> dict[int, float]:
    """The training rows that the triple's score depends on, and what each adds to it."""
    rows, effects = np.empty(0, np.int64), np.empty((0, 2))
    if model.convolutions:
        rows, effects = _match_effects(model, triple, embed)
        added = (rows < model.graph.added) & (model.graph.train[rows] == triple).all(axis=1)
        effects[added] += ADDED_BONUS * bool(model.rule.usual)
    if not isinstance(scorer, HostScorer):
        return dict(zip(rows.tolist(), effects.mean(axis=1).tolist(), strict=True))
    anchors, relations, _ = as_queries(triple[None], scorer.relations).T
    weighted = (effects * scorer.shares(anchors, relations).match).mean(axis=1)
    total = wave_effects(scorer, triple, also=rows)
    for row, effect in zip(rows.tolist(), weighted.tolist(), strict=True):
        total[row] += effect
    return total


def chain_effects(
    model: TrainedModel, scorer: Scorer, triple: np.ndarray, effects: dict[int, float]
) -> list[tuple[np.ndarray, float]]:
    """The chains that raise the score, as training rows, with their effect per fact; best first.

    Removing one chain says little where others tell the same. So a wave is sent along each alone.
    """
    longest = model.wave.hops if model.wave else 2 * model.convolutions
    chains = chains_between(model.graph, triple, longest)
    rows = [chain % len(model.graph.train) for chain in chains]
    totals: Any = [sum(effects.get(row, 0.0) for row in chain.tolist()) for chain in rows]
    if chains and isinstance(scorer, HostScorer):
        totals = chain_scores(scorer, triple, chains).tolist()
    found = [(chain, total / len(chain)) for chain, total in zip(rows, totals, strict=True)]
    return sorted((each for each in found if each[1] > 0), key=lambda each: -each[1])


def _match_effects(
    model: TrainedModel, triple: np.ndarray, embed: Embed
) -> tuple[np.ndarray, np.ndarray]:
    """Rows, and their effects in both directions.

    Taking a fact away is exactly what removing it by an update does: under the cap, the next
    neighbour moves up.
    """
    ends = triple[[0, 2]]
    whole = _Neighbourhood(model, ends)
    rows = np.unique(whole.edges(-1).triple)
    scores: list[np.ndarray] = []
    batch, nodes = [], 0
    for row in (-1, *rows):
        batch.append(whole.edges(row))
        nodes += len(batch[-1].source) + 2
        if nodes >= NODES_PER_RUN or len(scores) + len(batch) > len(rows):
            scores += _score_variants(model, triple, batch, embed)
            batch, nodes = [], 0
    return rows, scores[0] - np.array(scores)[1:]


class _Neighbourhood:
    def __init__(self, model: TrainedModel, ends: np.ndarray) -> None:
        self.model, self.ends = model, ends
        self._touching: dict[bytes, np.ndarray] = {}

    def edges(self, without: int) -> Edges:
        """The edges that reach `ends` through the convolutions, were row `without` not there."""
        graph, rule, listeners = self.model.graph, self.model.rule, np.unique(self.ends)
        edges = select_edges(graph, rule, np.empty(0, np.int64))
        for _ in range(self.model.convolutions):
            key = listeners.tobytes()
            if key not in self._touching:
                touching = np.isin(graph.train[:, [0, 2]], listeners).any(axis=1)
                self._touching[key] = np.flatnonzero(touching)
            rows = self._touching[key]
            edges = select_edges(graph, rule, rows[rows != without])
            edges = edges[np.isin(edges.target, listeners)]
            listeners = np.union1d(listeners, edges.source)
        return edges


def _score_variants(
    model: TrainedModel, triple: np.ndarray, variants: list[Edges], embed: Embed
) -> list[np.ndarray]:
    """Lay the variants side by side as one graph, embed it, and score the triple in each."""
    entities, triples, parts, start = [], [], [], 0
    for edges in variants:
        members = np.union1d(triple[[0, 2]], np.concatenate([edges.target, edges.source]))
        target, source = (start + np.searchsorted(members, x) for x in (edges.target, edges.source))
        subject, answer = start + np.searchsorted(members, triple[[0, 2]])
        parts.append(replace(edges, target=target, source=source))
        triples.append((subject, triple[1], answer))
        entities.append(members)
        start += len(members)
    wiring = wire(Edges.join(parts), start, len(model.graph.relations), model.rule)
    vectors = embed(model.with_weights(model.first.weights[np.concatenate(entities)]), wiring)
    queries = as_queries(np.array(triples), len(model.graph.relations))
    assert model.decoder
    return list(VectorScorer(vectors, model.decoder).pairs(queries).reshape(2, -1).T)
