"""From scores to probabilities at even odds."""

import numpy as np

from kgc.models.graph.graph import Graph
from kgc.models.scoring.scorer import Scorer

NEGATIVES_PER_FACT = 4
# How firmly a relation's own slope and intercept are held to those that all relations share.
RIDGE = 1.0
NEWTON_STEPS = 30


def corrupt(graph: Graph, triples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each triple with its subject or object replaced at random, less the known facts."""
    changed = triples.copy()
    changed[np.arange(len(triples)), 2 * rng.integers(2, size=len(triples))] = rng.integers(
        len(graph.entities), size=len(triples)
    )
    return changed[~graph.contains(graph.known, changed)]


class Calibration:
    """Logistic regression on the score, with a correction for each relation.

    True and false examples weigh the same in all. The default `negatives` are corrupted facts.
    """

    def __init__(self, scorer: Scorer, graph: Graph, negatives: np.ndarray | None = None) -> None:
        positives = graph.held_out
        if negatives is None:
            negatives = corrupt(
                graph, positives.repeat(NEGATIVES_PER_FACT, 0), np.random.default_rng(0)
            )
        examples = np.concatenate([positives, negatives])
        scores, truth = scorer.facts(examples), np.arange(len(examples)) < len(positives)
        self._centre, self._spread = scores.mean(), scores.std() or 1.0
        weight = np.where(truth, 1.0, len(positives) / max(len(negatives), 1))
        features = self._features(scores)
        shared = _fit(features, truth, weight, np.zeros(2), 0.1)
        self._lines = np.tile(shared, (len(graph.relations), 1))
        for relation in np.unique(examples[:, 1]):
            own = examples[:, 1] == relation
            line = _fit(features[own], truth[own], weight[own], shared, RIDGE)
            # A higher score must never be less probable.
            self._lines[relation] = line if line[0] > 0 else shared

    def _features(self, scores: np.ndarray) -> np.ndarray:
        return np.stack([(scores - self._centre) / self._spread, np.ones(len(scores))], axis=1)

    def probability(self, scores: np.ndarray, relations: np.ndarray) -> np.ndarray:
        return _sigmoid((self._features(scores) * self._lines[relations]).sum(axis=1))


def _sigmoid(logits: np.ndarray) -> np.ndarray:
    return (1 + np.tanh(logits / 2)) / 2


def _fit(
    features: np.ndarray, truth: np.ndarray, weight: np.ndarray, prior: np.ndarray, ridge: float
) -> np.ndarray:
    line = prior.copy()
    for _ in range(NEWTON_STEPS):
        chance = _sigmoid(features @ line)
        gradient = features.T @ (weight * (chance - truth)) + ridge * (line - prior)
        curvature = (features.T * (weight * chance * (1 - chance))) @ features + ridge * np.eye(2)
        step = np.linalg.solve(curvature, gradient)
        line -= step / max(1, np.abs(step).max())
    return line
