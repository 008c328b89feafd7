"""Scores that mix the match and the wave, and the host's way of computing them."""

from typing import NamedTuple

import numpy as np

from kgc.hardware.threads import in_threads, threads_for
from kgc.models.graph.graph import Graph
from kgc.models.graph.links import NOBODY
from kgc.models.scoring.scorer import Scorer, VectorScorer, queries_per_batch
from kgc.models.scoring.updated import UpdatedScorer
from kgc.models.wave.edges import WaveEdges, wave_edges
from kgc.models.wave.kernels import Constants, Routes, Scratch, Weights, wave_scores
from kgc.models.wave.spec import Mix, Wave

# The match's part for a new entity without a trained neighbour, whose vector only says its kind.
LONE_MATCH = 0.3


class Shares(NamedTuple):
    """Each query's weights of the match and the wave, and its score for a direct link."""

    match: np.ndarray
    wave: np.ndarray
    link: np.ndarray


class HostWave(Scorer):
    """The wave's scores alone, from the kernels that trained it."""

    def __init__(self, wave: Wave, over: Graph | WaveEdges) -> None:
        self.wave, self.relations = wave, len(wave.itself) // 2
        if isinstance(over, Graph):
            over = wave_edges(over.train_answers, len(over.entities), wave.rule)
        self.edges, self._constants, self._routes = over, Constants.of(wave), Routes.of(over)
        self._nodes, self.hops = over.nodes, wave.hops
        self.batch_size = queries_per_batch(self._nodes)
        self._scratch: dict[int, Scratch] = {}

    def answers(self, anchors: np.ndarray, relations: np.ndarray) -> np.ndarray:
        # The kernels hide the fact whose answer is in the last column.
        facts = np.empty((len(anchors), 3), np.int64)
        facts[:, 0], facts[:, 1], facts[:, 2] = anchors, relations, NOBODY
        wave, threads = self.wave, threads_for(len(anchors))
        weights = Weights.of(wave.filters, wave.mixing, wave.gates[relations], wave.caps[relations])
        scores = np.empty((len(anchors), self._nodes), np.float32)
        given = self._constants, self._routes, weights, facts, scores

        def work(thread: int) -> None:
            if thread not in self._scratch:
                self._scratch[thread] = Scratch.of(self._nodes, wave.hops, wave.channels)
            wave_scores(np.arange(thread, len(anchors), threads), self._scratch[thread], *given)

        in_threads(work, threads)
        scores[np.arange(len(anchors)), anchors] += wave.itself[relations]
        return scores


class MixedScorer(Scorer):
    """What the host's and the chip's scorers share: the weights of each query's parts."""

    def __init__(self, graph: Graph, mix: Mix, match: VectorScorer | None) -> None:
        self.graph, self.mix, self._match = graph, mix, match
        self._familiarity = np.ones(len(graph.entities), np.float32)
        if isinstance(match, UpdatedScorer):
            self._familiarity[graph.trained_entities :] = match.familiarity
        self.relations = len(graph.relations)
        self.batch_size = queries_per_batch(len(graph.entities))

    def shares(self, anchors: np.ndarray, relations: np.ndarray) -> Shares:
        """The less familiar the entity that asks, the more the wave counts."""
        mix, familiar = self.mix, self._familiarity[anchors]
        match, wave = mix.match[relations], mix.wave[relations]
        if mix.wave.any():
            match = np.where(familiar == 0, LONE_MATCH * match, match)
            wave = np.maximum(wave, (1 - familiar) ** 3)
        return Shares(match, wave, mix.link[relations])

    def held(
        self, anchors: np.ndarray, relations: np.ndarray, shares: Shares
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The query, entity and bonus of each answer that the graph holds."""
        query, entity = self.graph.train_answers.cells(anchors, relations)
        linked = entity != anchors[query]
        return query, entity, self.mix.held * shares.wave[query] - shares.link[query] * linked


class HostScorer(MixedScorer):
    def __init__(self, graph: Graph, mix: Mix, wave: HostWave, match: VectorScorer | None) -> None:
        super().__init__(graph, mix, match)
        self.wave = wave

    def answers(self, anchors: np.ndarray, relations: np.ndarray) -> np.ndarray:
        shares = self.shares(anchors, relations)
        scores = self.wave.answers(anchors, relations)
        scores *= shares.wave[:, None]
        if self._match:
            scores += shares.match[:, None] * self._match.answers(anchors, relations)
        if shares.link.any():
            # An entity that is listed twice still gets this once.
            query, entity = self.graph.train_answers.neighbours(anchors)
            scores[query, entity] += shares.link[query]
        query, entity, bonus = self.held(anchors, relations, shares)
        scores[query, entity] += bonus
        return scores
