"""Choosing on validation facts how much each term of the score counts.

The choice leaves the usual weights only by as much as the facts support: a candidate's gain in
reciprocal rank counts less a multiple of its standard error.
"""

import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numba import prange

from kgc.hardware.host.jit import parallel_kernel
from kgc.models.graph.answers import as_queries
from kgc.models.graph.graph import Graph
from kgc.models.model import TrainedModel
from kgc.models.scoring.ranking import evenly, judged_facts
from kgc.models.settings.fields import Settings
from kgc.models.terms.term import Prior, Term, TermScorer
from kgc.models.terms.wave import WaveTerm
from kgc.models.wave.spec import Wave

Array = np.ndarray
MOST_FACTS = 10_000
# The wave's weight over the match's. Neither is ever left out, so that new facts always count.
RATIOS = 0.05, 0.1, 0.2, 0.35, 0.6, 1.0, 1.6, 2.5, 4.0, 8.0
# The usual ratio falls across this range of facts: from a few, the match learns mostly by heart.
FEW_FACTS, USUAL_RATIOS = (500, 1000), (0.6, 0.1)
# Beside a wave, the match's share of its weight for a new entity without a trained neighbour.
LONE_SHARE = 0.3
# Standard errors that a gain must pass; more for a prior, or for an optional wave.
DOUBT, MORE_DOUBT = 1.25, 2.0
LEAST_QUERIES = 20
# Fewer validation facts cannot show that a wave gains nothing.
FEWEST_TO_TELL = 500
# Learned facts whose waves set the bonus for a fact that the graph holds, and the least bonus.
HELD_SAMPLE, LEAST_HELD = 500, 5.0


def weighed(
    model: TrainedModel, wave: WaveTerm, settings: Settings, weights: dict[str, Array]
) -> TrainedModel:
    """Give a model this wave, the priors, and each term's `weights` by its tag.

    A term without any weight is left out.
    """
    terms: list[Term | None] = [replace(model.match, lone_share=LONE_SHARE)] if model.match else []
    terms.append(wave)
    for tag, prior in Prior.by_tag().items():
        if np.any(weights.get(tag, 0)):
            terms.append(prior.of(weights[tag], model.graph, settings))
    return replace(
        model, terms=[replace(term, weights=weights[term.tag]) for term in terms if term]
    )


def fit_mix(
    model: TrainedModel,
    wave: Wave,
    settings: Settings,
    vectors: Array | None,
    match_scale: float = 1.0,
) -> tuple[TrainedModel, float]:
    """Add a wave and weigh all terms. Also gives the validation MRR, or 0 if that is not at hand.

    An optional wave that shows no gain on enough facts is not added. `match_scale` turns the
    match's scores into log odds, and becomes part of its weight.
    """
    graph, ones = model.graph, np.ones(2 * len(model.graph.relations), np.float32)
    trial = weighed(model, WaveTerm(ones, wave), settings, dict.fromkeys(Term.by_tag(), ones))
    scorers = trial.scorer(vectors).summands
    candidates, doubts, usual = _candidates(trial)
    candidates[:, 0] *= match_scale
    facts = as_queries(judged_facts(graph, MOST_FACTS)[: len(graph.valid)], len(graph.relations))
    ranks = _reciprocal_ranks(graph, scorers, facts, candidates)
    chosen = _supported(ranks, usual, doubts)
    optional = settings.wave.optional_wave and model.match and not model.wave
    if optional and len(graph.valid) >= FEWEST_TO_TELL:
        alone = _reciprocal_ranks(graph, scorers[:1], facts, np.ones((1, 1), np.float32))
        if not _supported(np.column_stack([alone, ranks[:, chosen]]), 0, np.array(MORE_DOUBT)):
            return model, 0.0
    weights = {
        x.tag: weight * ones for x, weight in zip(trial.terms, candidates[chosen], strict=True)
    }
    held = _held(graph, next(each for each in scorers if isinstance(each.term, WaveTerm)))
    mrr = float(ranks[:, chosen].sum()) / max(len(facts), 1)
    return weighed(model, WaveTerm(ones, wave, held), settings, weights), mrr


def plain_sum(
    model: TrainedModel, wave: Wave, settings: Settings, vectors: Array | None
) -> TrainedModel:
    """Add a wave with the weight 1, beside any match with the same."""
    term = WaveTerm(np.ones(2 * len(model.graph.relations), np.float32), wave)
    held = _held(model.graph, term.scorer(model.context(vectors)))
    weights = dict.fromkeys(["match", "wave"], term.weights)
    return weighed(model, replace(term, held=held), settings, weights)


def _candidates(model: TrainedModel) -> tuple[Array, Array, int]:
    """List the weights to try, as candidates x terms; the doubt of each; and the usual one.

    The terms are any match, the wave and the priors. Every combination is tried.
    """
    shares: list[tuple] = [(1,)]
    usual = 0
    if model.match:
        shares = [(min(1 / ratio, 1), min(ratio, 1)) for ratio in RATIOS]
        ratio = np.interp(len(model.graph.train), FEW_FACTS, USUAL_RATIOS)
        usual = int(np.abs(np.subtract(RATIOS, ratio)).argmin())
    priors = [*itertools.product(*(x.trial_weights for x in model.terms if isinstance(x, Prior)))]
    candidates = np.array([share + prior for prior in priors for share in shares], np.float32)
    has_usual_priors = np.arange(len(candidates)) < len(shares)
    return candidates, np.where(has_usual_priors, DOUBT, MORE_DOUBT), usual


def _held(graph: Graph, wave: TermScorer) -> float:
    """Find a bonus that lifts nearly every learned fact to the score of a usual unseen one."""
    learned, unseen = (wave.facts(evenly(x, HELD_SAMPLE)) for x in (graph.train, graph.held_out))
    return max(float(np.median(unseen) - np.quantile(learned, 0.002)), LEAST_HELD)


def _supported(ranks: Array, usual: int, doubts: Array) -> int:
    if len(ranks) < LEAST_QUERIES:
        return usual
    gains = ranks - ranks[:, [usual]]
    # One query's worth is added, as a few facts may all agree by chance.
    errors = np.sqrt(((gains - gains.mean(axis=0)) ** 2).sum(axis=0) + 0.25)
    support = gains.sum(axis=0) - doubts * errors
    return int(support.argmax()) if support.max() > 0 else usual


def _reciprocal_ranks(
    graph: Graph, scorers: Sequence[TermScorer], queries: Array, candidates: Array
) -> Array:
    """Sum the reciprocal ranks of each distinct query's answers, under each candidate's weights.

    The answers to one query share their rivals, so together they are one piece of evidence.
    """
    ranks = np.empty((len(queries), len(candidates)))
    size = min(scorer.batch_size for scorer in scorers)
    for begin in range(0, len(queries), size):
        anchors, roles, answers = queries[begin : begin + size].T
        scores = np.stack([scorer.answers(anchors, roles) for scorer in scorers], axis=1)
        is_rival = np.ones((len(anchors), len(graph.entities)), np.int32)
        is_rival[graph.known_answers.cells(anchors, roles)] = 0
        _rank(scores, is_rival, answers.copy(), candidates, ranks[begin : begin + size])
    distinct, query = np.unique(queries[:, :2], axis=0, return_inverse=True)
    sums = np.zeros((len(distinct), len(candidates)))
    np.add.at(sums, query.ravel(), ranks)
    return sums


@parallel_kernel()
def _rank(scores: Array, is_rival: Array, answers: Array, candidates: Array, ranks: Array) -> None:
    for query in prange(len(answers)):
        total, counts = np.empty(scores.shape[2], np.float32), is_rival[query]
        for k in range(len(candidates)):
            total[:] = 0
            for term in range(scores.shape[1]):
                weight, line = candidates[k, term], scores[query, term]
                for i in range(len(total) if weight else 0):
                    total[i] += weight * line[i]
            own, halves = total[answers[query]], np.int32(0)
            for i in range(len(total)):
                halves = np.int32(halves + counts[i] * ((total[i] > own) + (total[i] >= own)))
            ranks[query, k] = 1 / (1 + halves / 2)
