"""The wave on the chip: its populations, its timetable and its ranges.

    anchor -> relays <-> sums        one hop takes two steps
              relays -> tally -> answer

The host's gates give each hop its caps and gains, let the tally add up, and open the answer neurons
for one step. Once they are shut, every neuron is at rest.

A capped sum lies between zero and its cap whatever the anchor is. So each hop's values have bounds
that follow from the role alone, and the range check needs to run no query.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, ClassVar

import numpy as np

from kgc.compile.lowering.term import (
    ANCHOR,
    ANSWER,
    ANY,
    Encoder,
    HostSpikes,
    Lowering,
    Message,
    Part,
    Rule,
    Tables,
    local,
    population,
)
from kgc.compile.passes.ranges import require_range
from kgc.hardware.host.records import Span
from kgc.hardware.network.edges import Edges
from kgc.hardware.network.formats import Formats
from kgc.hardware.network.ir import Input, Network, Projection
from kgc.hardware.network.neurons import Graded, Product
from kgc.hardware.synapses import expand
from kgc.models.graph.change import Change
from kgc.models.graph.graph import Graph
from kgc.models.terms.wave import WaveScorer, WaveTerm
from kgc.models.wave.edges import edges_into
from kgc.models.wave.spec import EVIDENCE, Wave

Array = np.ndarray
SUMS, RELAYS, TALLY, GATES = "sums", "relays", "tally", "gates"
# The share of an answer neuron's range that the wave may fill.
WAVE_SHARE = 1 / 2
# Lava multiplies a neuron's input and its gate in 32 bits.
PRODUCT_RANGE = (-(2**31), 2**31 - 1)


@dataclass(frozen=True)
class WaveLowering(Lowering):
    """An answer neuron hears evidence with `evidence_weight`."""

    tag: ClassVar[str] = WaveTerm.tag
    evidence_weight: Annotated[int, Span(1, 2**15 - 1)]

    @classmethod
    def of(cls, term: WaveTerm, formats: Formats) -> WaveLowering:
        """Take the largest weight that fits the wave's share, which allows the finest unit."""
        fitting = int(WAVE_SHARE * formats.state[1]) // max(_most_evidence(term.wave), 1)
        return cls(max(1, min(fitting, formats.single_sign_weight[1])))

    def edges(self, term: WaveTerm, graph: Graph, nodes: Array) -> Edges:
        return edges_into(graph.train_answers, nodes, term.wave.rule)

    def changed_nodes(self, change: Change) -> Array:
        return change.reached_anew

    def part(self, term: WaveTerm, entities: int, edges: Edges) -> Part:
        wave, channels, weight = term.wave, term.wave.channels, self.evidence_weight
        anchor = Input(ANCHOR, entities, 1, spiking=False)
        gates = Input(GATES, 1, 2 * channels + EVIDENCE + 2, spiking=False)
        sums = population(SUMS, Graded(True, wave.sum_threshold), entities, 2 * channels)
        relays = population(
            RELAYS, Product(wave.relay_threshold, wave.shift), entities, channels + EVIDENCE
        )
        tally = population(TALLY, Product(), entities, 1)
        join = partial(local, entities=entities)
        caps = np.hstack([np.zeros((channels, channels)), -np.eye(channels)])
        mixing = join("mixing", sums, RELAYS, weights=np.concatenate([wave.mixing, -wave.mixing]))
        evidence = np.ones((EVIDENCE, 1))
        gating = [
            join("gains", gates, RELAYS, weights=np.eye(relays.width), offset=channels),
            join("keep", gates, TALLY, weights=[[1]], offset=gates.width - 2),
            join("open", gates, ANSWER, weights=[[1]], offset=gates.width - 1),
        ]
        projections = [
            _along(edges, wave),
            join("caps", gates, SUMS, weights=caps),
            join("start", anchor, RELAYS, weights=[[1] * channels + [0] * EVIDENCE]),
            replace(mixing, quantum=wave.quantum),
            join("evidence", relays, TALLY, weights=evidence, offset=channels),
            join("memory", tally, TALLY, weights=[[1]]),
            join("earlier evidence", tally, ANSWER, weights=[[weight]]),
            join("last evidence", relays, ANSWER, weights=weight * evidence, offset=channels),
            *(replace(each, gate=True) for each in gating),
        ]
        return Part([anchor, gates], projections, [sums, relays, tally], steps=2 * wave.hops + 3)

    def check_ranges(self, term: WaveTerm, network: Network, formats: Formats) -> None:
        wave = term.wave
        heard, products = _relay_bounds(wave)
        synapses = expand(network, network.projection(self.tag)).matrix()
        loudest = (
            np.asarray(abs(synapses).sum(axis=1), np.int64).reshape(-1, wave.channels).max(axis=0)
        )
        sums = _most_sent(wave)[:, :-1, : wave.channels] * loudest + wave.caps
        share = 0, int(WAVE_SHARE * formats.state[1])
        for what, most, allowed in (
            ("cap", wave.caps.min(), (0, formats.state[1])),
            ("gate", np.abs(wave.gates).max(), formats.state),
            ("sum", sums.max(), formats.state),
            ("relay's input", heard.max(), formats.state),
            ("relay's product", products.max(), PRODUCT_RANGE),
            ("score", _most_evidence(wave) * self.evidence_weight, share),
        ):
            where = f"the wave, on some query: a {what}"
            require_range(where, [int(most)], allowed, "Train the model again.")

    def encoder(
        self, scorer: WaveScorer, answering: Network, formats: Formats, grid: float
    ) -> Encoder:
        return _WaveEncoder(scorer.term, self.evidence_weight, len(scorer.graph.entities))


def _along(edges: Edges, wave: Wave) -> Projection:
    """Let a channel's sum and its excess both hear the neighbours' relays of that channel."""
    shifts = np.zeros((len(wave.filters), 1), np.int64)
    levels = np.tile(wave.filters, 2)[:, None].astype(np.int16)
    return Projection(
        WaveTerm.tag, RELAYS, SUMS, edges, shifts, levels, 0, wave.channels, wave.quantum
    )


class _WaveEncoder(Encoder):
    """The gates of the evidence carry the wave's weight and the query's unit."""

    def __init__(self, term: WaveTerm, evidence_weight: int, entities: int) -> None:
        self._term = term
        self._entities = entities
        wave, channels = term.wave, term.wave.channels
        self.finest = wave.unit / evidence_weight
        # The gates' neurons are the caps, the relays' gates, "keep" and "open". Relays fire in the
        # even steps, and sums in the odd ones between.
        keep, opening = 2 * channels + EVIDENCE, 2 * channels + EVIDENCE + 1
        sent = np.zeros((len(wave.gates), 2 * wave.hops + 2, opening + 1), np.int64)
        sent[:, 1:-1:2, :channels] = wave.caps
        sent[:, ::2, channels:keep] = wave.gates
        sent[:, 3:-1, keep] = 1  # The tally adds up from the first hop's evidence on.
        sent[:, -1, opening] = 1
        for_evidence = np.isin(np.arange(opening + 1), range(2 * channels, keep))
        # Each is what the gates send, as roles x steps x neurons.
        self._fixed = sent * ~for_evidence
        self._scaled = sent * for_evidence

    def message(self, anchors: Array, roles: Array, weights: Array, last: int) -> Message:
        start = HostSpikes(np.arange(len(anchors)), 0, ANCHOR, anchors, self._term.wave.start)
        evidence = self._scaled[roles] * (weights * self.finest)[:, None, None]
        fixed = start, _gates(self._fixed[roles])
        return Message(self._reach(weights), [_gates(evidence)], fixed)

    def tables(self, weights: Array, last: int) -> Tables:
        everyone = np.arange(self._entities)
        rules = [
            Rule(everyone, ANY, 0, ANCHOR, everyone, self._term.wave.start, scaled=False),
            Rule(ANY, *_gates(self._fixed), scaled=False),
            Rule(ANY, *_gates(self._scaled), weights=weights * self.finest),
        ]
        return Tables(self._reach(weights), rules, {})

    def _reach(self, weights: Array) -> Array:
        return np.full(weights.shape, abs(self._term.held), np.float32)


def _gates(sent: Array) -> HostSpikes:
    query, step, neuron = np.nonzero(sent)
    return HostSpikes(query, step, GATES, neuron, sent[query, step, neuron])


def _relay_bounds(wave: Wave) -> tuple[Array, Array]:
    """Bound what a relay can hear, and that times its gate, as roles x hops + 1 x relays."""
    capped = wave.caps.astype(np.int64) + wave.sum_threshold
    mixing = wave.mixing * wave.quantum
    heard = np.maximum(capped @ mixing.clip(min=0), capped @ -mixing.clip(max=0))
    heard = np.concatenate([np.full_like(heard[:, :1], wave.start), heard], axis=1)
    return heard, heard * np.abs(wave.gates)


def _most_sent(wave: Wave) -> Array:
    _, products = _relay_bounds(wave)
    return -(-products >> wave.shift)


def _most_evidence(wave: Wave) -> int:
    return int(_most_sent(wave)[..., wave.channels :].sum(axis=(1, 2)).max())
