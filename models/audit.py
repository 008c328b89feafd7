"""Judging a graph's own facts, each as if it were absent.

The wave is sent with the fact's edges hidden. The match knows a learned fact by heart, so it counts
only as much as it did while the wave learned, and the fact loses the lead that learning gave it.
On a small graph the wave remembers facts too, so fresh waves that were never taught a fact give a
second opinion.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from kgc.models.defaults import choose_settings
from kgc.models.graph.answers import as_queries
from kgc.models.graph.graph import Graph
from kgc.models.scoring.clues import NO_RIVAL, log_total
from kgc.models.scoring.ranking import evenly, leads
from kgc.models.scoring.schema import Schema
from kgc.models.scoring.scorer import VectorScorer
from kgc.models.trained import TrainedModel
from kgc.models.wave.scoring import HostWave
from kgc.models.wave.spec import Wave
from kgc.progress import progress_bar

Array = np.ndarray
# Does some work on shares of the rows, perhaps in other processes, and lists the results.
type InShares = Callable[[Callable[[Array], Array], Array], list[Array]]
SMALL_GRAPH, FOLDS = 10_000, 3
LEAD_SAMPLE = 500
# Weights of margin, surprise and room, and an intercept; fitted on graphs with planted errors.
WEIGHTS = 5.8, -1.7, 2.4, 2.3


def audit(
    model: TrainedModel,
    match: VectorScorer | None,
    schema: Schema,
    in_shares: InShares,
    progress: bool,
) -> tuple[Array, Array]:
    """Each known fact's score, and its log odds if true and wrong facts were equally common."""
    graph, opinions = model.graph, []
    if wave := model.wave:
        # What an update adds to the match, it adds because the fact is there.
        plain = VectorScorer(match.vectors - match.weights.offset, match.weights) if match else None
        plain = plain if wave.match_share else None
        by_heart = _learned_leads(model, plain, schema) if plain else np.zeros(len(graph.known))
        judging = partial(_judge, wave, plain, schema, by_heart, progress)
        opinions.append(np.hstack(in_shares(judging, np.arange(len(graph.known)))))
    if len(graph.known) < SMALL_GRAPH or not opinions:
        opinions.append(_fresh_opinion(graph, schema, in_shares, progress))
    _, margin, surprise = np.mean(opinions, axis=0)
    anchors, roles, _ = as_queries(graph.known, len(graph.relations)).T
    room = np.log(schema.room(anchors, roles, held=1)[0]).reshape(2, -1).mean(axis=0)
    return opinions[0][0], np.stack([margin, surprise, room, np.ones(len(room))], axis=1) @ WEIGHTS


def _fresh_opinion(graph: Graph, schema: Schema, in_shares: InShares, progress: bool) -> Array:
    from kgc.models.training.waves import train_wave

    graph = replace(graph, train=graph.known, valid=graph.valid[:0])
    settings, count = choose_settings(graph, "default", {}).wave, len(graph.train)
    folds, opinion = min(FOLDS, count) if count < SMALL_GRAPH else 1, np.empty((3, count))
    for fold in range(folds):
        judged = np.arange(count) % folds == fold
        taught = ~judged | (folds == 1)
        wave = train_wave(graph, settings, None, seed=fold, taught=taught, progress=progress)
        judging = partial(_judge, wave, None, schema, np.zeros(count), progress)
        opinion[:, judged] = np.hstack(in_shares(judging, np.flatnonzero(judged)))
    return opinion


def _judge(
    wave: Wave,
    match: VectorScorer | None,
    schema: Schema,
    by_heart: Array,
    progress: bool,
    judged: Array,
) -> Array:
    """For the known facts with these numbers: three rows, each a mean of both directions.

    score      with the fact hidden
    margin     its share of the query's odds, less the share of its best rival
    surprise   grows as that share falls below an even one among the entities in the answer's role
    """
    host, found = HostWave(wave, schema.graph), []
    queries = as_queries(schema.graph.known[judged], host.relations)
    by_heart = np.tile(by_heart[judged], 2)
    for begin in progress_bar("auditing", progress, range(0, len(queries), host.batch_size)):
        anchors, relations, answers = queries[begin : begin + host.batch_size].T
        scores, rows = host.answers(anchors, relations, hidden=answers), np.arange(len(anchors))
        if match:
            scores += np.float32(wave.match_share) * match.answers(anchors, relations)
        own = scores[rows, answers] - wave.match_share * by_heart[begin + rows]
        scores[schema.known.cells(anchors, relations)] = NO_RIVAL
        total = np.logaddexp(log_total(scores), own)
        margin = np.exp(own - total) - np.exp(scores.max(axis=1) - total)
        choice = np.log1p(np.roll(schema.members, host.relations)[relations])
        found.append([own, margin, np.log1p(np.maximum(total - own - choice, 0))])
    return np.concatenate(found, axis=1).reshape(3, 2, -1).mean(axis=1)


def _learned_leads(model: TrainedModel, match: VectorScorer, schema: Schema) -> Array:
    """For each learned fact, how much further ahead of rivals such facts are than unseen ones."""
    graph = model.graph
    learned = leads(match, evenly(graph.train[graph.added :], LEAD_SAMPLE), schema.known)
    unseen = leads(match, evenly(graph.valid, LEAD_SAMPLE), schema.known)
    unseen = model.set_aside.leads if model.set_aside else unseen
    gained = learned.mean() - unseen.mean() if learned.size and unseen.size else 0.0
    return gained * graph.contains(graph.trained_facts, graph.known)
