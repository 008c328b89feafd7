"""The host's part of a query: its spikes, and the scores that the answer spikes stand for."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from kgc.compile.answering import layout
from kgc.compile.answering.layout import ANSWER, AnswerNetwork
from kgc.hardware.fixed_point import LOIHI, Formats
from kgc.hardware.network import Outputs, Stimuli
from kgc.jit import kernel
from kgc.models.scoring.decoders import DECODERS, Bilinear
from kgc.models.scoring.scorer import VectorScorer
from kgc.models.trained import TrainedModel
from kgc.models.wave.scoring import MixedScorer
from kgc.models.wave.spec import Mix
from kgc.stored import require

# Of an answer neuron's range, the wave may fill this share and the host's inputs this. What is
# left takes the rounding of the query.
WAVE_SHARE, HOST_SHARE = 1 / 2, 3 / 8


class Synapses(NamedTuple):
    """Vectors as whole numbers: `centre` + `step` · `levels`, with a step for each dimension."""

    levels: np.ndarray
    centre: np.ndarray
    step: np.ndarray
    longest: float

    @classmethod
    def of(cls, vectors: np.ndarray, grid: float, most: int) -> Synapses:
        """Spike times lie on a `grid`, and are exact unless they span more than the levels."""
        sample = vectors[:: len(vectors) // 256 + 1]
        centre = np.sort(sample, axis=0)[len(sample) // 2]
        reach = _reach(vectors, centre)
        step = np.maximum(reach / most, 1e-20)
        if grid:
            step = np.maximum(np.ceil(np.rint(reach / grid) / most), 1) * np.float32(grid)
        levels, square = _levels(vectors, centre, step)
        return cls(levels, centre, step, max(square, 1) ** 0.5)


@kernel(fastmath=True)
def _reach(vectors: np.ndarray, centre: np.ndarray) -> np.ndarray:
    reach = np.zeros_like(centre)
    for row in range(len(vectors)):
        for i in range(len(reach)):
            reach[i] = max(reach[i], abs(vectors[row, i] - centre[i]))
    return reach


@kernel(error_model="numpy")
def _levels(vectors: np.ndarray, centre: np.ndarray, step: np.ndarray) -> tuple[np.ndarray, int]:
    """And the largest squared length of a row."""
    levels, most = np.empty(vectors.shape, np.int8), 0
    for row in range(len(vectors)):
        square = np.int32(0)
        for i in range(len(step)):
            level = np.int32(np.rint((vectors[row, i] - centre[i]) / step[i]))
            levels[row, i], square = level, np.int32(square + level * level)
        most = max(most, int(square))
    return levels, most


class Encoded(NamedTuple):
    """An answer spike of size n stands for the score `offset` + n · `unit` of its query."""

    stimuli: Stimuli
    unit: np.ndarray
    offset: np.ndarray


class ChipScorer(MixedScorer):
    """`network` is the answer network with the match loaded; set `run` to an engine that has it.

    Each query is scaled so that the match cannot leave its share of the range.
    """

    run: Callable[[Stimuli], Outputs]

    def __init__(
        self,
        answering: AnswerNetwork,
        model: TrainedModel,
        match: VectorScorer | None,
        grid: float,
        formats: Formats,
    ) -> None:
        mix = model.mix or Mix.of_match(2 * len(model.graph.relations))
        super().__init__(model.graph, mix, match)
        self.network, self._answering = answering.network, answering
        self._formats, self._unlinked = formats, answering.unlinked
        self._wave = model.wave if answering.waves else None
        self._timetable = layout.gate_timetable(self._wave) if self._wave else np.empty(0)
        self._inputs = {each.name: number for number, each in enumerate(self.network.inputs)}
        if match and answering.matches:
            most = formats.mixed_sign_weight[1] // formats.quantum
            self._synapses = Synapses.of(match.vectors, grid, most)
            self.network = layout.with_match(self.network, self._synapses.levels, formats.quantum)

    def answers(self, anchors: np.ndarray, relations: np.ndarray) -> np.ndarray:
        stimuli, unit, offset = self.encode(anchors, relations)
        scores = self.run(stimuli)[ANSWER][..., 0].astype(np.float32)
        scores *= unit[:, None].astype(np.float32)
        scores += offset[:, None].astype(np.float32)
        if self._match and not self._answering.matches:
            scores += self.shares(anchors, relations).match[:, None] * self._match.answers(
                anchors, relations
            )
        return scores

    def encode(self, anchors: np.ndarray, relations: np.ndarray) -> Encoded:
        shares, runs, last = (
            self.shares(anchors, relations),
            np.arange(len(anchors)),
            self.network.steps - 2,
        )
        query, offset, itself = np.zeros((len(runs), 0)), np.zeros(len(runs)), np.zeros(len(runs))
        reach = np.abs(shares.link) * 2 + self.mix.held
        if self._match and self._answering.matches:
            weights, formula = self._match.weights, DECODERS[self._match.weights.name]
            assert isinstance(formula, Bilinear)
            query = formula.project(self._match.vectors[anchors], weights.table[relations])
            query = query * shares.match[:, None].astype(float)
            query, offset = query * self._synapses.step, (query * self._synapses.centre).sum(axis=1)
            itself += shares.match * weights.reflexive[relations]
            reach = reach + np.sqrt((query * query).sum(axis=1)) * self._synapses.longest
            reach += shares.match * self._match.most_extra
        if self._wave:
            itself += shares.wave * self._wave.itself[relations]
        finest = self._wave.unit / self._answering.evidence_weight if self._wave else 1e-20
        room = HOST_SHARE * min(self._formats.state[1], LOIHI.state[1])
        unit = np.maximum((reach + np.abs(itself)) / room, finest)

        parts: list[tuple[Any, ...]] = []

        def send(run: Any, step: Any, name: str, neuron: Any, values: Any) -> None:
            parts.append((run, step, self._inputs[name], neuron, np.rint(values)))

        send(runs, last, "bonus", anchors, itself / unit)
        if self._wave:
            run, entity, bonus = self.held(anchors, relations, shares)
            send(run, last, "bonus", entity, bonus / unit[run])
        if len(self._unlinked):
            pairs = np.stack(self.graph.train_answers.neighbours(anchors))
            run, entity = np.unique(pairs[:, np.isin(pairs[1], self._unlinked)], axis=1)
            send(run, last, "bonus", entity, shares.link[run] / unit[run])
        if self._match and query.size:
            for run, entity, extra in self._match.extras(anchors, relations):
                send(run, last, "bonus", entity, shares.match[run] * extra / unit[run])
            quantum = unit[:, None] * self._formats.quantum
            send(runs[:, None], last, "query", np.arange(query.shape[1]), query / quantum)
        if self._wave:
            gates = self._timetable[relations].astype(float)
            gates[..., layout.evidence_gates(self._wave)] *= (shares.wave * finest / unit)[
                :, None, None
            ]
            run, step, neuron = np.nonzero(gates)
            send(run, step, "gates", neuron, gates[run, step, neuron])
            send(runs, 0, "subject", anchors, self._wave.start)
            send(runs, last, "subject", anchors, shares.link / unit)
        return Encoded(Stimuli.of(len(runs), parts), unit, offset)


def check_answering(answering: AnswerNetwork, model: TrainedModel) -> None:
    """That the queries of this model fit the network's inputs, and its answers the entities."""
    entities, network = len(model.graph.entities), answering.network
    shapes = {"bonus": (entities, 1)}
    if answering.matches and model.decoder:
        require(isinstance(DECODERS[model.decoder.name], Bilinear), "the match has no such decoder")
        shapes["query"] = 1, len(model.decoder.offset)
    if model.wave:
        _, steps, gates = layout.gate_timetable(model.wave).shape
        require(network.steps == steps + 1 and answering.evidence_weight > 0, "the wave differs")
        shapes |= {"subject": (entities, 1), "gates": (1, gates)}
    require({x.name: (x.nodes, x.width) for x in network.inputs} == shapes, "the inputs differ")
    answers = network.outputs == [ANSWER] and network.population(ANSWER).width == 1
    require(answers and {p.nodes for p in network.populations} == {entities}, "the answers differ")
