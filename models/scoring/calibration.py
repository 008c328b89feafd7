"""From clues to probabilities: logistic regressions, from weights that suit most graphs."""

from functools import cached_property

import numpy as np

from kgc.models.graph.graph import Graph
from kgc.models.scoring.examples import MOST_EXAMPLES, Examples, Sample, corrupt
from kgc.models.scoring.ranking import evenly
from kgc.models.scoring.schema import Schema
from kgc.models.scoring.scorer import Scorer

Array = np.ndarray
# Weights of lead, room, values and choice, and an intercept.
CLAIM_WEIGHTS = np.array([1.3, 1.6, 0.0, 0.7, 1.0])
SUGGESTION_WEIGHTS = np.array([1.2, 2.0, 1.0, 0.0, 0.0])
# How firmly fitted weights are held to those that they start from.
RIDGE = 2.0
# With this many unseen facts, each relation gets weights of its own for claims.
FACTS_TO_FIT_RELATIONS = 200
NEWTON_STEPS = 30
# The most that a claim can get which contradicts a known fact.
CONFLICT_LOG_ODDS = -2.0
# Fewer facts than these say too little of their relations, and the score alone judges a claim.
FEWEST_FACTS = 50
# An average fact of such a graph gets these log odds, and an average false one their opposite.
LINE_LOG_ODDS = 3.0


class Calibration:
    """Gives log odds. Each regression is fitted when it is first needed, if there are examples."""

    def __init__(self, examples: Examples | None, relations: int) -> None:
        self._examples, self._relations = examples, relations

    def of_claims(self, clues: Array, relations: Array) -> Array:
        """As if true and false claims were equally common."""
        return (_with_one(clues.mean(axis=0)) * self._for_claims[relations]).sum(axis=1)

    def of_suggestions(self, clues: Array) -> Array:
        """Among all possible facts, of which few are true."""
        return _with_one(clues.mean(axis=0)) @ self._for_suggestions

    def of_answers(self, clues: Array) -> Array:
        """The same from the clues of one direction."""
        return _with_one(clues) @ self._for_answers

    @cached_property
    def _for_claims(self) -> Array:
        if not (examples := self._examples):
            return np.tile(CLAIM_WEIGHTS, (self._relations, 1))
        clues, truth, weight = _pooled(examples.true, examples.false)
        lesson = clues.mean(axis=0), truth, weight
        shared = _fit(*lesson, CLAIM_WEIGHTS)
        weights = np.tile(shared, (self._relations, 1))
        relation_of = np.concatenate([examples.true.relations, examples.false.relations])
        for relation in np.unique(relation_of) if truth.sum() >= FACTS_TO_FIT_RELATIONS else ():
            own, true, counted = (x[relation_of == relation] for x in lesson)
            weights[relation] = _fit(own, true, counted, shared)
        return weights

    @cached_property
    def _for_suggestions(self) -> Array:
        if not self._examples:
            return SUGGESTION_WEIGHTS
        clues, truth, weight = _pooled(self._examples.true, self._examples.absent)
        return _fit(clues.mean(axis=0), truth, weight, SUGGESTION_WEIGHTS)

    @cached_property
    def _for_answers(self) -> Array:
        if not self._examples:
            return SUGGESTION_WEIGHTS
        clues, truth, weight = _pooled(self._examples.true, self._examples.absent)
        lesson = np.concatenate(clues), np.tile(truth, 2), np.tile(weight / 2, 2)
        return _fit(*lesson, SUGGESTION_WEIGHTS)


def probability(log_odds: Array) -> Array:
    return np.exp(-np.logaddexp(0, -log_odds))


def ceilings(schema: Schema, triples: Array) -> Array:
    """The highest log odds for each triple: low if it is new, and contradicts a known fact."""
    highest = np.full(len(triples), np.inf)
    highest[schema.conflicts(triples)[0]] = CONFLICT_LOG_ODDS
    return np.where(schema.holds(triples), np.inf, highest)


def score_line(scorer: Scorer, graph: Graph, negatives: Array | None) -> tuple[float, float]:
    """The slope of log odds in the score, and the score of even odds: midway from false to true."""
    if negatives is None:
        negatives = corrupt(graph, graph.known.repeat(10, axis=0), np.random.default_rng(0))
    true, false = scorer.facts(evenly(graph.train, MOST_EXAMPLES)), scorer.facts(negatives)
    spread = np.concatenate([true, false]).std() or 1.0
    low = false.mean() if len(false) else true.mean() - 2 * spread
    gap = max((true.mean() - low) / spread, 1e-3)
    # Flatter where the two means lie within a deviation.
    return 2 * LINE_LOG_ODDS * min(1 / gap, gap) / spread, low + gap * spread / 2


def _with_one(clues: Array) -> Array:
    return np.column_stack([clues, np.ones(len(clues))])


def _pooled(true: Sample, false: Sample) -> tuple[Array, Array, Array]:
    weight = np.concatenate([true.weights, false.weights])
    truth = np.arange(len(weight)) < len(true.weights)
    return np.concatenate([true.clues, false.clues], axis=1), truth, weight


def _fit(clues: Array, truth: Array, weight: Array, prior: Array) -> Array:
    """Weights near `prior`. More lead or room never makes a fact less probable."""
    # Centred clues let the intercept move alone.
    centre = np.append(np.average(clues, axis=0, weights=np.where(truth, 1, 1e-3)), 0)
    features, start = _with_one(clues) - centre, np.append(prior[:-1], prior @ centre + prior[-1])
    line, ridge = start.copy(), RIDGE * np.eye(len(prior))
    for _ in range(NEWTON_STEPS):
        chance = probability(features @ line)
        gradient = features.T @ (weight * (chance - truth)) + ridge @ (line - start)
        curvature = (features.T * (weight * chance * (1 - chance))) @ features + ridge
        step = np.linalg.solve(curvature, gradient)
        line -= step / max(1, np.abs(step).max())
        line[:2] = line[:2].clip(min=0.01)
        if np.abs(step).max() < 1e-6:
            break
    return np.append(line[:-1], line[-1] - line @ centre)
