"""Which facts carry a prediction: each term of the score tells its share."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np

from kgc.models.embedding.excerpt import Embed
from kgc.models.graph.answers import as_queries
from kgc.models.graph.chains import chains_between, shortest_chains
from kgc.models.model import TrainedModel
from kgc.models.terms.term import Sum, TermScorer
from kgc.models.terms.wave import WaveScorer
from kgc.models.wave.effects import chain_scores

# Of the strongest chains, and again of the shortest, unless the user says how many.
SHOWN_CHAINS = 10


@dataclass(frozen=True)
class WeighedChain:
    """Training rows that lead from a triple's subject to its object, and their effect per fact."""

    rows: tuple[int, ...]
    effect: float
    shortest: bool
    helps: bool


def fact_effects(scorer: Sum[TermScorer], triple: np.ndarray, embed: Embed) -> dict[int, float]:
    """Find the training rows that a triple's score depends on, and what each adds to it."""
    anchors, roles, _ = as_queries(triple[None], scorer.relations).T
    total: dict[int, float] = defaultdict(float)
    for term in scorer.summands:
        weights = term.weights(anchors, roles)
        for row, effect in term.fact_effects(triple, np.array([*total], int), embed).items():
            total[row] += float((weights * effect).mean())
    return dict(total)


def chain_effects(
    model: TrainedModel, scorer: Sum[TermScorer], triple: np.ndarray, effects: dict[int, float]
) -> list[WeighedChain]:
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
    wave = next((each for each in scorer.summands if isinstance(each, WaveScorer)), None)
    if fewest > reach:
        totals = [0.0] * len(chains)
    elif wave:
        anchors, roles, _ = as_queries(triple[None], scorer.relations).T
        scores = chain_scores(wave.host, graph, triple, chains)
        totals = (wave.weights(anchors, roles) @ scores / 2).tolist()
    else:
        totals = [sum(effects.get(row, 0.0) for row in chain) for chain in rows]
    found = []
    for chain, total in zip(rows, totals, strict=True):
        # A single fact also raises the score as a direct link, which is no part of the wave.
        helps = total > 0 or (len(chain) == 1 and effects.get(chain[0], 0.0) > 0)
        found.append(WeighedChain(chain, total / len(chain), len(chain) == fewest, helps))
    return sorted(found, key=lambda chain: -chain.effect)


def chains_to_show(chains: list[WeighedChain], top: int) -> list[WeighedChain]:
    """Pick the strongest that help, and the shortest. For `top` places, the two take turns."""
    strongest = [chain for chain in chains if chain.helps][: top or SHOWN_CHAINS]
    shortest = [chain for chain in chains if chain.shortest][: top or SHOWN_CHAINS]
    in_turn = (chain for pair in zip_longest(strongest, shortest) for chain in pair if chain)
    shown = list(dict.fromkeys(in_turn))[: top or None]
    return [chain for chain in chains if chain in shown]
