"""A wave on the host, computed by the kernels that trained it."""

from functools import partial

import numpy as np

from kgc.hardware.host.threads import Pool, in_threads, threads_for
from kgc.hardware.network.edges import Edges
from kgc.models.graph.links import NOBODY
from kgc.models.scoring.scorer import Scorer, queries_per_batch
from kgc.models.wave.kernels import Constants, WaveScratch, Weights, wave_scores
from kgc.models.wave.spec import Wave


class HostWave(Scorer):
    """Scores by the evidence that a wave leaves as it travels along the `outgoing` edges."""

    def __init__(self, wave: Wave, outgoing: Edges) -> None:
        self.wave = wave
        self.outgoing = outgoing
        self.relations = len(wave.itself) // 2
        self.batch_size = queries_per_batch(outgoing.nodes)
        self._routes = outgoing.arrays(np.uint32)
        self._scratch = Pool(partial(WaveScratch.of, outgoing.nodes, wave.hops, wave.channels))

    def answers(self, anchors: np.ndarray, roles: np.ndarray) -> np.ndarray:
        # The kernels hide the fact whose answer is in the last column.
        facts = np.column_stack([anchors, roles, np.full(len(anchors), NOBODY)])
        wave, threads = self.wave, threads_for(len(anchors))
        weights = Weights.of(wave.filters, wave.mixing, wave.gates[roles], wave.caps[roles])
        scores = np.empty((len(anchors), self.outgoing.nodes), np.float32)
        given = Constants.of(wave), self._routes, weights, facts, scores

        def work(thread: int) -> None:
            with self._scratch.borrowed() as scratch:
                wave_scores(np.arange(thread, len(anchors), threads), scratch, *given)

        in_threads(work, threads)
        return scores
