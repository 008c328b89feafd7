"""From scores to probabilities at even odds."""

import math
from dataclasses import dataclass, replace

import numpy as np

from kgc.models.graph.graph import Graph
from kgc.models.scoring.ranking import KnownAnswers, evenly, leads
from kgc.models.scoring.scorer import Scorer
from kgc.stored import require

NEGATIVES_PER_FACT = 4
# Facts are corrupted more often where there are few, to give at least this many false ones.
LEAST_NEGATIVES = 2000
# With fewer unseen facts than these, all relations keep the default line, or one fitted line.
FACTS_TO_FIT = 10
FACTS_TO_FIT_RELATIONS = 200
# The default line gives an average learned fact these log odds, and a false one their opposite.
DEFAULT_LOG_ODDS = 3.0
# How firmly a fitted line is held to the one that it starts from.
SHARED_RIDGE, RELATION_RIDGE = 0.1, 1.0
NEWTON_STEPS = 30


@dataclass(frozen=True)
class SetAside:
    """Facts that a model has since learned, and how it judged them while they were unseen.

    Further training moves all scores, so a fact's `standing` is its score on a scale where false
    facts average 0 and learned ones 1. `leads` has two rows, for the object's query and the
    subject's: the answer's score less its best rival's.
    """

    facts: np.ndarray
    standing: np.ndarray
    leads: np.ndarray

    @classmethod
    def of(cls, match: Scorer, scorer: Scorer, graph: Graph) -> "SetAside":
        """The leads are the match's, and the standing is that in the whole score."""
        known = KnownAnswers(graph.known, len(graph.relations))
        ahead = leads(match, graph.valid, known).reshape(2, -1)
        false, gap = _scale(scorer, graph)
        return cls(graph.valid, (scorer.facts(graph.valid) - false) / gap, ahead)

    def unseen_scores(self, scorer: Scorer, graph: Graph) -> np.ndarray:
        false, gap = _scale(scorer, graph)
        return false + gap * self.standing

    def check(self) -> None:
        require(self.leads.shape == (2, len(self.facts)) == (2, len(self.standing)), "sizes differ")

    def __getitem__(self, rows: np.ndarray) -> "SetAside":
        return SetAside(self.facts[rows], self.standing[rows], self.leads[:, rows])


def corrupt(graph: Graph, triples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each triple with its subject or object replaced at random, less the known facts."""
    changed = triples.copy()
    strangers = rng.integers(len(graph.entities), size=len(triples))
    changed[np.arange(len(triples)), 2 * rng.integers(2, size=len(triples))] = strangers
    return changed[~graph.contains(graph.known, changed)]


def _scale(scorer: Scorer, graph: Graph) -> tuple[float, float]:
    """The mean score of false facts, and how far that of learned ones lies above it."""
    learned = graph.train[:: math.ceil(len(graph.train) / LEAST_NEGATIVES)]
    false = scorer.facts(corrupt(graph, learned, np.random.default_rng(0)))
    low = float(false.mean()) if len(false) else 0.0
    return low, max(float(scorer.facts(learned).mean()) - low, 1e-6)


@dataclass(frozen=True)
class Examples:
    """Scores of true and of false facts, with their relations. The true ones were `unseen`."""

    true: np.ndarray
    true_relations: np.ndarray
    false: np.ndarray
    false_relations: np.ndarray
    unseen: bool

    @classmethod
    def of(
        cls,
        scorer: Scorer,
        graph: Graph,
        set_aside: SetAside | None = None,
        most: int | None = None,
    ) -> "Examples":
        """The false facts are corrupted true ones. `most` limits how many there are of each."""
        positives = set_aside.facts if set_aside else evenly(graph.valid, most)
        unseen = len(positives) >= FACTS_TO_FIT
        if not unseen:
            positives = graph.train[:LEAST_NEGATIVES]
        copies = max(1 if most else NEGATIVES_PER_FACT, LEAST_NEGATIVES // len(positives))
        negatives = corrupt(graph, positives.repeat(copies, 0), np.random.default_rng(0))
        true, false = np.split(
            scorer.facts(np.concatenate([positives, negatives])), [len(positives)]
        )
        if set_aside and unseen:
            true = set_aside.unseen_scores(scorer, graph)
        return cls(true, positives[:, 1].copy(), false, negatives[:, 1].copy(), unseen)

    def against(self, scorer: Scorer, negatives: np.ndarray) -> "Examples":
        return replace(self, false=scorer.facts(negatives), false_relations=negatives[:, 1])

    def check(self) -> None:
        shapes = self.true_relations.shape, self.false_relations.shape
        require(shapes == (self.true.shape, self.false.shape) and len(self.true), "sizes differ")


class Calibration:
    """Logistic regression on the score, with a correction for each relation. Every line rises.

    True and false examples weigh the same in all.
    """

    def __init__(self, examples: Examples, relations: int) -> None:
        true, false = examples.true, examples.false
        scores = np.concatenate([true, false])
        self._centre, self._spread = scores.mean(), scores.std() or 1.0

        features, truth = self._features(scores), np.arange(len(scores)) < len(true)
        weight = np.where(truth, 1.0, len(true) / max(len(false), 1))
        shared = _default_line(features[truth, 0], features[~truth, 0])
        if examples.unseen:
            shared = _fit(features, truth, weight, shared, SHARED_RIDGE)
        self._lines = np.tile(shared, (relations, 1))
        if examples.unseen and len(true) >= FACTS_TO_FIT_RELATIONS:
            relation_of = np.concatenate([examples.true_relations, examples.false_relations])
            for relation in np.unique(relation_of):
                rows = relation_of == relation
                own = features[rows], truth[rows], weight[rows]
                self._lines[relation] = _fit(*own, shared, RELATION_RIDGE)

    def _features(self, scores: np.ndarray) -> np.ndarray:
        return np.stack([(scores - self._centre) / self._spread, np.ones(len(scores))], axis=1)

    def probability(self, scores: np.ndarray, relations: np.ndarray) -> np.ndarray:
        return _sigmoid((self._features(scores) * self._lines[relations]).sum(axis=1))


def _sigmoid(logits: np.ndarray) -> np.ndarray:
    return (1 + np.tanh(logits / 2)) / 2


def _default_line(true: np.ndarray, false: np.ndarray) -> np.ndarray:
    """Even odds midway between the two means; flatter where they lie within a deviation."""
    low = false.mean() if len(false) else true.mean() - 2
    gap = max(true.mean() - low, 1e-3)
    slope = 2 * DEFAULT_LOG_ODDS * min(1 / gap, gap)
    return np.array([slope, -slope * (low + gap / 2)])


def _fit(
    features: np.ndarray, truth: np.ndarray, weight: np.ndarray, prior: np.ndarray, ridge: float
) -> np.ndarray:
    """A slope and an intercept near `prior`; or `prior` itself, if the best line would fall."""
    line = prior.copy()
    for _ in range(NEWTON_STEPS):
        chance = _sigmoid(features @ line)
        gradient = features.T @ (weight * (chance - truth)) + ridge * (line - prior)
        curvature = (features.T * (weight * chance * (1 - chance))) @ features + ridge * np.eye(2)
        step = np.linalg.solve(curvature, gradient)
        line -= step / max(1, np.abs(step).max())
    return line if line[0] > 0 else prior
