"""Which facts carry a prediction: take each away, and compute the two entities again."""

from typing import Any

import numpy as np

from kgc.models.excerpt import Embed, Excerpt
from kgc.models.graph.answers import as_queries
from kgc.models.graph.chains import chains_between
from kgc.models.scoring.scorer import Scorer, VectorScorer
from kgc.models.scoring.updated import ADDED_BONUS
from kgc.models.trained import TrainedModel
from kgc.models.wave.explanation import chain_scores, wave_effects
from kgc.models.wave.scoring import HostScorer

# Variants of the neighbourhood are simulated together, as one graph of about this many nodes.
NODES_PER_RUN = 20_000


def fact_effects(
    model: TrainedModel, scorer: Scorer, triple: np.ndarray, embed: Embed
) -> dict[int, float]:
    """The training rows that the triple's score depends on, and what each adds to it."""
    rows, effects = np.empty(0, np.int64), np.empty((0, 2))
    if model.convolutions:
        rows, effects = _match_effects(model, triple, embed)
    added = np.flatnonzero((model.graph.train[: model.graph.added] == triple).all(axis=1))
    if len(added) and model.decoder and model.rule.usual:
        # The bonus of an added fact counts also where no convolution hears that fact.
        if added[0] not in rows:
            rows, effects = np.append(rows, added), np.vstack([effects, [0, 0]])
        effects[rows == added[0]] += ADDED_BONUS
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
    whole = Excerpt(model, ends)
    rows = np.unique(whole.edges().triple)
    scores: list[np.ndarray] = []
    batch, nodes = [], 0
    for row in (-1, *rows):
        batch.append(whole.edges(row))
        nodes += len(batch[-1].source) + 2
        if nodes >= NODES_PER_RUN or len(scores) + len(batch) > len(rows):
            scores += _score_variants(model, triple[1], whole.vectors(batch, embed))
            batch, nodes = [], 0
    return rows, scores[0] - np.array(scores)[1:]


def _score_variants(model: TrainedModel, relation: int, vectors: np.ndarray) -> list[np.ndarray]:
    """The triple's scores, from each variant's vectors of its subject and its object."""
    assert model.decoder
    subjects = 2 * np.arange(len(vectors))
    triples = np.stack([subjects, np.full(len(vectors), relation), subjects + 1], axis=1)
    queries = as_queries(triples, len(model.graph.relations))
    return list(
        VectorScorer(np.concatenate(vectors), model.decoder).pairs(queries).reshape(2, -1).T
    )
