"""The match on the chip: each answer neuron has its entity's vector as synapses from the query.

That serves the decoders whose score is a dot product with a vector that the host makes from the
anchor and the role. A program stores no vectors, so it is placed with every synapse present.
"""

from dataclasses import dataclass, replace
from typing import Annotated, ClassVar

import numpy as np

from kgc.compile.lowering.term import (
    ANSWER,
    Encoder,
    HostSpikes,
    Lowering,
    Message,
    Part,
    Tables,
    Unsuited,
    local,
)
from kgc.hardware.host.jit import kernel
from kgc.hardware.host.records import Span
from kgc.hardware.network.formats import Formats
from kgc.hardware.network.ir import Input, Network
from kgc.models.graph.change import Change
from kgc.models.scoring.decoders import Bilinear
from kgc.models.terms.match import Match, MatchScorer

Array = np.ndarray
QUERY = "query"


@dataclass(frozen=True)
class MatchLowering(Lowering):
    """Synapses hold each vector's distance from the median of about `sampled` vectors."""

    tag: ClassVar[str] = Match.tag
    sampled: Annotated[int, Span(1, 2**31)] = 256

    @classmethod
    def of(cls, term: Match, formats: Formats) -> MatchLowering:
        if not isinstance(term.decoder.formula, Bilinear):
            raise Unsuited(f"{term.decoder.name} is no dot product")
        return cls()

    def changed_nodes(self, change: Change) -> Array:
        return np.empty(0, np.int64)

    def part(self, term: Match, entities: int, edges: None) -> Part:
        return dot_product(entities, len(term.decoder.offset))

    def encoder(
        self, scorer: MatchScorer, answering: Network, formats: Formats, grid: float
    ) -> Encoder:
        return _MatchEncoder(scorer, formats, grid, self.sampled)


def dot_product(entities: int, dimension: int) -> Part:
    query = Input(QUERY, 1, dimension, spiking=False)
    return Part([query], [local(Match.tag, query, ANSWER, entities, np.ones((dimension, 1)))])


class _MatchEncoder(Encoder):
    """Vectors are `centre` + `step` * `levels`, with a step for each dimension.

    Spike times lie on a `grid`, and stay exact unless they span more than a synapse's levels.
    """

    def __init__(self, scorer: MatchScorer, formats: Formats, grid: float, sampled: int) -> None:
        self._scorer = scorer
        self._quantum = formats.quantum
        vectors = scorer.decoder.vectors
        sample = vectors[:: len(vectors) // sampled + 1]
        self._centre = np.sort(sample, axis=0)[len(sample) // 2]
        spread = _spread(vectors, self._centre)
        most = formats.mixed_sign_weight[1] // formats.quantum
        if grid:
            self._step = np.maximum(np.ceil(np.rint(spread / grid) / most), 1) * np.float32(grid)
        else:
            self._step = np.maximum(spread / most, 1e-20)
        self._levels, square = _levels(vectors, self._centre, self._step)
        self._longest = max(square, 1) ** 0.5

    def loaded(self, network: Network) -> Network:
        placed = network.projection(Match.tag)
        (entities, dimension) = self._levels.shape
        synapses = replace(
            placed,
            edges=replace(placed.edges, filter=np.arange(entities)),
            shifts=np.broadcast_to(np.arange(dimension, dtype=np.int16), self._levels.shape),
            levels=self._levels[..., None],
            quantum=self._quantum,
        )
        return replace(
            network, projections=[synapses if p is placed else p for p in network.projections]
        )

    def message(self, anchors: Array, roles: Array, weights: Array, last: int) -> Message:
        decoder = self._scorer.term.decoder
        assert isinstance(decoder.formula, Bilinear)
        query = decoder.formula.project(self._scorer.decoder.vectors[anchors], decoder.table[roles])
        query = query * weights[:, None].astype(float)
        offset = (query * self._centre).sum(axis=1)
        query *= self._step
        reach = np.linalg.norm(query, axis=1) * self._longest + weights * self._scorer.largest_bonus
        queries, neurons = np.indices(query.shape, sparse=True)
        return Message(
            reach, [HostSpikes(queries, last, QUERY, neurons, query / self._quantum)], (), offset
        )

    def tables(self, weights: Array, last: int) -> Tables:
        """Give the decoder as one matrix for each role, so that a reader needs no formula."""
        from scipy import sparse

        decoder = self._scorer.term.decoder
        assert isinstance(decoder.formula, Bilinear)
        basis = np.eye(len(self._step), dtype=np.float32)
        matrices = []
        for row in decoder.table:
            images = decoder.formula.project(basis, np.broadcast_to(row, (len(basis), *row.shape)))
            matrices.append(sparse.csr_array(images.T))
        arrays = {
            "vectors": self._scorer.decoder.vectors,
            "match_weights": weights.astype(float),
            "role_matrices": sparse.vstack(matrices, "csr"),
            "centre": self._centre,
            "spacing": self._step,
            "longest": self._longest,
            "quantum": self._quantum,
        }
        return Tables((weights * self._scorer.largest_bonus).astype(float), [], arrays)


@kernel(fastmath=True)
def _spread(vectors: Array, centre: Array) -> Array:
    """Find each dimension's largest distance from the centre."""
    spread = np.zeros_like(centre)
    for row in range(len(vectors)):
        for i in range(len(spread)):
            spread[i] = max(spread[i], abs(vectors[row, i] - centre[i]))
    return spread


@kernel(error_model="numpy")
def _levels(vectors: Array, centre: Array, step: Array) -> tuple[Array, int]:
    """Round vectors to whole steps from the centre, and find the largest squared length."""
    levels, most = np.empty(vectors.shape, np.int8), 0
    for row in range(len(vectors)):
        square = np.int32(0)
        for i in range(len(step)):
            level = np.int32(np.rint((vectors[row, i] - centre[i]) / step[i]))
            levels[row, i] = level
            square = np.int32(square + level * level)
        most = max(most, int(square))
    return levels, most
