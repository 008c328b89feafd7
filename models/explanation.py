"""Which facts carry a prediction: take each away, and compute the two entities again."""

from dataclasses import dataclass
from itertools import zip_longest

import numpy as np

from kgc.models.excerpt import Embed, Excerpt
from kgc.models.graph.answers import as_queries
from kgc.models.graph.chains import chains_between, shortest_chains
from kgc.models.scoring.scorer import Scorer, VectorScorer
from kgc.models.scoring.updated import ADDED_BONUS
from kgc.models.trained import TrainedModel
from kgc.models.wave.explanation import chain_scores, wave_effects
from kgc.models.wave.scoring import HostScorer

# Variants of the neighbourhood are simulated together, as one graph of about this many nodes.
NODES_PER_RUN = 20_000
# Of the strongest chains, and again of the shortest, unless the user says how many.
SHOWN_CHAINS = 10


@dataclass(frozen=True)
class Chain:
    """Training rows that lead from a triple's subject to its object, and their effect per fact."""

    rows: tuple[int, ...]
    effect: float
    shortest: bool
    helps: bool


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
) -> list[Chain]:
    """Weigh the chains within the model's reach, or else the shortest ones; strongest first.

    Removing one chain says little where others tell the same. So a wave is sent along each alone.
    """
    graph = model.graph
    reach = model.wave.hops if model.wave else 2 * model.convolutions
    chains = shortest_chains(graph, triple)
    if not chains:
        return []
    fewest = len(chains[0])
    if fewest < reach:
        chains += [chain for chain in chains_between(graph, triple, reach) if len(chain) > fewest]
    rows = [tuple((chain % len(graph.train)).tolist()) for chain in chains]
    if fewest > reach:
        totals = [0.0] * len(chains)
    elif isinstance(scorer, HostScorer):
        totals = chain_scores(scorer, triple, chains).tolist()
    else:
        totals = [sum(effects.get(row, 0.0) for row in chain) for chain in rows]
    found = []
    for chain, total in zip(rows, totals, strict=True):
        # A single fact also raises the score as a direct link, which is no part of the wave.
        helps = total > 0 or (len(chain) == 1 and effects.get(chain[0], 0.0) > 0)
        found.append(Chain(chain, total / len(chain), len(chain) == fewest, helps))
    return sorted(found, key=lambda chain: -chain.effect)


def chains_to_show(chains: list[Chain], top: int) -> list[Chain]:
    """Pick the strongest that help, and the shortest. For `top` places, the two take turns."""
    strongest = [chain for chain in chains if chain.helps][: top or SHOWN_CHAINS]
    shortest = [chain for chain in chains if chain.shortest][: top or SHOWN_CHAINS]
    in_turn = (chain for pair in zip_longest(strongest, shortest) for chain in pair if chain)
    shown = list(dict.fromkeys(in_turn))[: top or None]
    return [chain for chain in chains if chain in shown]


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
