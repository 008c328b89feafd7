"""Fitting probabilities on a graph, by hiding its facts."""

import math
from dataclasses import replace

import numpy as np

from kgc.models.graph.graph import Graph
from kgc.models.graph.links import NOBODY
from kgc.models.graph.names import places_among
from kgc.models.model import TrainedModel
from kgc.models.scoring.ranking import JUDGED_SCORES, judged_facts
from kgc.models.scoring.scorer import Scorer
from kgc.reasoning import evidence, standing
from kgc.reasoning.calibration import STATED, Calibration, counted_facts, stated, unscored_claims
from kgc.reasoning.evidence import Evidence
from kgc.reasoning.hiding import TripleSampler, capped_chances, folds
from kgc.reasoning.regression import NETWORKS, Examples, Fitter, Regression, probability

Array = np.ndarray
# The rules' part is fitted on so many facts, and on the answers to so many queries: of the whole
# graph, and of all its thinned versions together. The second sort has this share of the weight.
MOST_FACTS = 3000
WHOLE_QUERIES, THINNED_QUERIES = 8000, 5000
THINNED_SHARE = 0.3
# Of those answers, a network sees so many for each fact, up to so many.
ABSENT_EACH, MOST_ABSENT = 8, 8000
# Each fact is spoiled so many times, in a graph that lacks it and at most this share of all.
ERRORS_EACH = 3
SPOILED_AT_ONCE = 0.02
# So many regressions tell facts from errors, each without one of as many parts of the facts.
AUDITORS = 3
# Validation facts: the fewest that show what a score says, and that give p-values; and the most.
FEWEST_FOR_SCORES, FEWEST_FOR_CLAIMS, MOST_VALIDATING = 100, 500, 2000
# Rules settle a triple from these odds on. They settle a relation across these shares of its facts.
SETTLED_ODDS = 1.5
SETTLED_SHARES = 0.5, 0.9
# The facts held for each missing one: the range, and the least where rules settle too few to tell.
HELD_RANGE = 3, 200
USUALLY_HELD = 20
# The quantile of a relation's odds at which its best supported facts begin.
BEST_SUPPORTED = 0.8


def calibrate(graph: Graph, scorer: Scorer) -> Calibration:
    """Fit on a graph as it was trained. `scorer` must not have learned its validation facts."""
    rng = np.random.default_rng(0)
    facts = np.concatenate([graph.trained_facts, graph.validation_facts])
    whole = Evidence.of(facts, counted_facts(graph), graph.trained_entities, rng)
    sampler = TripleSampler(whole, rng)
    calibration = _by_rules(whole, folds(graph.trained_facts, MOST_FACTS, rng), sampler)
    if len(graph.valid) >= FEWEST_FOR_SCORES:
        by_score = _by_score(calibration, whole, graph, scorer, sampler)
        calibration = replace(calibration, by_score=by_score)
    if len(graph.valid) < FEWEST_FOR_CLAIMS:
        return calibration

    calibration = replace(calibration, scored=True)
    unseen = judged_facts(graph, MOST_VALIDATING)
    standings = standing.standings(scorer, whole.both_ways(unseen), whole.known)
    described = calibration.described(whole, unseen, standings)
    return replace(calibration, unseen=Examples(described, unseen[:, 1], np.ones(len(unseen))))


def calibrate_again(earlier: TrainedModel, graph: Graph, scorer: Scorer) -> Calibration:
    """Fit on a changed graph. Without facts to validate on, a score counts as it did before."""
    fresh = calibrate(graph, scorer)
    old = earlier.part(Calibration)
    if fresh.by_score or not old:
        return fresh
    fresh = replace(fresh, by_score=old.by_score, score_scale=old.score_scale)
    number = places_among(earlier.graph.relations, graph.relations)[old.unseen.relations]
    if not (old.scored and (number >= 0).all()):
        return fresh
    return replace(fresh, unseen=replace(old.unseen, relations=number), scored=True)


def _examples(world: Evidence, triples: Array, weights: Array | float = 1.0) -> Examples:
    return Examples(world.features(triples), triples[:, 1], np.full(len(triples), weights))


def _by_rules(whole: Evidence, parts: list[Array], sampler: TripleSampler) -> Calibration:
    """Fit all that needs no score. The facts of the `parts` are hidden, each alone.

    A graph without gaps shows no wrong answer for a gap. So some of the absent triples are drawn
    from a graph that lacks a whole part. Its facts are no examples: their evidence is thinned too,
    and they would teach that missing evidence does no harm.
    """
    facts = np.concatenate(parts)[:MOST_FACTS]
    true = _examples(whole, facts)
    share = len(facts) / len(whole.known)
    triples, stands_for = sampler.absent(whole, WHOLE_QUERIES)
    lacking = _examples(whole, triples, share * stands_for)
    absent = [replace(lacking, weights=(1 - THINNED_SHARE) * lacking.weights)]
    for world in map(whole.without, parts):
        triples, stands_for = sampler.absent(world, THINNED_QUERIES // len(parts))
        absent.append(_examples(world, triples, THINNED_SHARE * share * stands_for / len(parts)))

    fitter = Fitter(whole.relations, evidence.RISING)
    by_rules = _fit_among_many(fitter, true, Examples.joined(absent), sampler.rng)
    soundness = _soundness(whole, facts, by_rules, sampler)
    held_for_each = _held_for_each(by_rules, true, lacking)
    as_claims = unscored_claims(by_rules, soundness, whole, facts).astype(np.float32)
    unseen = replace(true, features=as_claims)
    rules = whole.rules
    return Calibration(rules.paths, rules.traits, by_rules, held_for_each, soundness, unseen)


def _fit_among_many(
    fitter: Fitter, true: Examples, absent: Examples, rng: np.random.Generator
) -> Regression:
    """Fit each network on a sample of the absent triples. A plain fit tells which ones matter."""

    def sample(importance: Array) -> Examples:
        chance = capped_chances(importance, min(MOST_ABSENT, ABSENT_EACH * len(true.weights)))
        return replace(absent, weights=absent.weights / chance)[rng.random(len(chance)) < chance]

    plain = fitter.plain(true, sample(np.ones(len(absent.weights))))
    mass = absent.weights * probability(plain(absent.features, absent.relations))
    importance = np.sqrt(mass) + 1e-3
    return Regression.mean(fitter.network(true, sample(importance), k) for k in range(NETWORKS))


def _soundness(
    whole: Evidence, facts: Array, by_rules: Regression, sampler: TripleSampler
) -> list[Regression]:
    """Fit what tells facts from errors. An error takes a fact's place, so that fact is hidden.

    The graph's own errors are among the facts. So each regression leaves a part of those out.
    """

    def examples(world: Evidence, triples: Array) -> Examples:
        return Examples(stated(by_rules, world, triples), triples[:, 1], np.ones(len(triples)))

    count = math.ceil(len(facts) / max(SPOILED_AT_ONCE * len(whole.known), 1))
    errors = [
        examples(whole.without(part), sampler.errors(part.repeat(ERRORS_EACH, axis=0)))
        for part in np.array_split(facts, count)
    ]
    true = examples(whole, facts)
    false = Examples.joined(errors).weighing(len(facts))
    fitter = Fitter(whole.relations, STATED + evidence.RISING, trusted=0)
    part = np.arange(len(facts)) % AUDITORS
    kept = [true[(part != k) | (len(facts) == 1)] for k in range(AUDITORS)]
    return [fitter.plain(each.weighing(len(facts)), false) for each in kept]


def _held_for_each(by_rules: Regression, true: Examples, absent: Examples) -> Array:
    """Estimate how many facts each relation holds for each true one that it lacks.

    Where rules settle nearly all facts, the absent triples that they settle are the missing ones.
    Elsewhere those are mostly exceptions, and only the best supported facts show the ratio.
    """
    relations = len(by_rules.biases)
    odds = np.exp(by_rules(true.features, true.relations))
    is_gap = by_rules(absent.features, absent.relations) > np.log(SETTLED_ODDS)
    gaps = np.bincount(absent.relations, absent.weights * is_gap, relations)
    held = np.bincount(true.relations, true.weights, relations)
    usual = np.clip(np.quantile(odds, BEST_SUPPORTED), USUALLY_HELD / 2, USUALLY_HELD)
    found = np.full(relations, usual)
    for relation in np.flatnonzero(held):
        own = odds[true.relations == relation]
        by_gaps = held[relation] / (gaps[relation] + 0.5)
        by_best = max(np.quantile(own, BEST_SUPPORTED), usual)
        settled = np.interp((own > SETTLED_ODDS).mean(), SETTLED_SHARES, (0, 1))
        found[relation] = by_gaps**settled * by_best ** (1 - settled)
    return found.clip(*HELD_RANGE)


def _by_score(
    calibration: Calibration, whole: Evidence, graph: Graph, scorer: Scorer, sampler: TripleSampler
) -> Regression:
    """Fit what a score adds. A model has memorised its other facts, so validation facts show it."""
    facts = judged_facts(graph, MOST_VALIDATING)
    world = whole.without(graph.valid)

    def shortlists(queries: Array) -> Array:
        best = standing.best_answers(scorer, queries, world.known)
        return np.hstack([world.shortlists(queries), np.where(best < world.entities, best, NOBODY)])

    def examples(triples: Array, weights: Array) -> Examples:
        by_rules = calibration.by_rules(world.features(triples), triples[:, 1])
        standings = standing.standings(scorer, world.as_leading(triples), world.known)
        one_relation = np.zeros(len(triples), int)
        return Examples(np.column_stack([by_rules, standings]), one_relation, weights)

    count = min(MOST_VALIDATING, JUDGED_SCORES // world.entities)
    triples, stands_for = sampler.absent(world, count, shortlists)
    absent = examples(triples, stands_for * len(facts) / len(whole.known))
    fitter = Fitter(relations=1, rising=1 + standing.FEATURES, trusted=0)
    return fitter.plain(examples(facts, np.ones(len(facts))), absent)
