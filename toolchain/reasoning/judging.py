"""Judging claims, and the graph's own facts: their scores, probabilities and p-values."""

from typing import NamedTuple

import numpy as np

from kgc.reasoning import standing
from kgc.reasoning.calibration import BY_ALL, BY_RULES, CLAIM_RISING, SOUNDNESS
from kgc.reasoning.reasoner import Reasoner
from kgc.reasoning.regression import Examples, Fitter, Regression, probability

Array = np.ndarray


class Verdicts(NamedTuple):
    scores: Array
    probabilities: Array
    p_values: Array


class Judge:
    """Gives claims their verdicts.

    With `negatives`, a probability is that of a claim among as many of those as true ones.
    """

    def __init__(self, reasoner: Reasoner, negatives: Array | None = None) -> None:
        self.reasoner = reasoner
        self._unseen = reasoner.calibration.unseen
        self._by_negatives = None if negatives is None else self._fitted_against(negatives)

    def __call__(self, triples: Array) -> Verdicts:
        """Judge claims. A validation fact is there to test the model, and so counts as unseen."""
        reasoner = self.reasoner
        validates = reasoner.graph.contains(reasoner.graph.valid, triples)
        found = np.empty((3, len(triples)))
        found[:, ~validates] = self._verdicts(reasoner, triples[~validates])
        if validates.any():
            found[:, validates] = self._verdicts(reasoner.before_validation, triples[validates])
        return Verdicts(*found)

    def _verdicts(self, reasoner: Reasoner, triples: Array) -> Verdicts:
        chances, standings = reasoner.with_standings(triples)
        described = reasoner.calibration.described(reasoner.evidence, triples, standings)
        relations = triples[:, 1]
        unseen = reasoner.is_unseen(triples)
        allowed = reasoner.is_allowed(triples)
        if self._by_negatives:
            told = probability(self._by_negatives(described, relations))
            chances = np.where(unseen & allowed, told, chances)
        by_all, by_rules = (self._p_values(described, relations, k) for k in (BY_ALL, BY_RULES))
        p_values = np.where(unseen, by_all, by_rules)
        p_values[~allowed] = 0
        scores = standing.scores_of(standings) / reasoner.calibration.score_scale
        return Verdicts(scores, chances, p_values)

    def p_values_of_facts(self, facts: Array) -> Array:
        reasoner = self.reasoner
        described = reasoner.calibration.described(reasoner.evidence, facts, None)
        p_values = self._p_values(described, facts[:, 1], BY_RULES)
        return np.where(reasoner.is_allowed(facts), p_values, 0)

    def _p_values(self, described: Array, relations: Array, column: int) -> Array:
        """Give the share of a relation's unseen facts that look no better than each claim.

        The share among all relations counts as one more fact. It fills the gaps between the few
        facts of a rare relation, as a random number does in a smoothed conformal p-value.
        """
        true, claimed = self._unseen.features[:, column], described[:, column]
        among_all = (_worse(true, claimed) + 0.5) / (len(true) + 1)
        found = np.empty(len(claimed))
        for relation in set(relations.tolist()):
            rows = relations == relation
            own = true[self._unseen.relations == relation]
            found[rows] = (_worse(own, claimed[rows]) + among_all[rows]) / (len(own) + 1)
        return found

    def _fitted_against(self, negatives: Array) -> Regression:
        reasoner = self.reasoner
        asked = reasoner.evidence.both_ways(negatives)
        scale = reasoner.calibration.score_scale
        standings = standing.standings(reasoner.scorer, asked, *reasoner.left_out, scale=scale)
        described = reasoner.calibration.described(reasoner.evidence, negatives, standings)
        false = Examples(described, negatives[:, 1], np.ones(len(negatives)))
        # The two sides weigh the same, and no more than the smaller one can show.
        weight = min(len(self._unseen.weights), len(negatives))
        fitter = Fitter(len(reasoner.graph.relations), CLAIM_RISING, trusted=SOUNDNESS)
        return fitter.networks(self._unseen.weighing(weight), false.weighing(weight))


def _worse(true: Array, claimed: Array) -> Array:
    """Count the `true` numbers below each of the `claimed`. A tie counts a half."""
    true = np.sort(true)
    below, not_above = np.searchsorted(true, claimed - 1e-4), np.searchsorted(true, claimed + 1e-4)
    return (below + not_above) / 2
