"""The host's part of a query: its spikes, and the scores that the answer spikes stand for."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from kgc.compile.answering.network import AnswerNetwork
from kgc.compile.lowering.term import ANSWER, BONUS, HostSpikes
from kgc.hardware.network.formats import LOIHI, Formats
from kgc.hardware.network.ir import Outputs, Stimuli
from kgc.models.terms.term import Sum, Summand, TermScorer

Array = np.ndarray
# Runs the loaded answer network, once for each query.
type Run = Callable[[Stimuli], Outputs]


class Encoded(NamedTuple):
    """An answer spike of size n stands for the score `offset` + n · `unit` of its query."""

    stimuli: Stimuli
    unit: Array
    offset: Array


class QueryEncoder:
    """Turns queries into spikes for `network`, the answer network with all its synapses loaded.

    `terms` has the scorer and the encoder of each term on the chip, and `on_host` the others. What
    the host sends may add up to `host_range`, and no unit is below `finest`.
    """

    def __init__(
        self, answering: AnswerNetwork, host: Sum[TermScorer], formats: Formats, grid: float
    ) -> None:
        scorers = {scorer.term.tag: scorer for scorer in host.summands}
        self.graph = host.summands[0].graph
        self.network = answering.network
        self.on_host = [each for each in host.summands if not answering.computes(each.term)]
        self.terms = []
        for lowering in answering.lowerings:
            encoder = lowering.encoder(scorers[lowering.tag], answering.network, formats, grid)
            self.network = encoder.loaded(self.network)
            self.terms.append((scorers[lowering.tag], encoder))
        self.finest = max(encoder.finest for _, encoder in self.terms)
        self.host_range = answering.host_share * min(formats.state[1], LOIHI.state[1])
        self._inputs = {each.name: number for number, each in enumerate(self.network.inputs)}

    def scorer(self, run: Run) -> Sum:
        """Give the whole score: what the chip computes, and any terms that stay on the host."""
        return Sum([_ChipScorer(self, run), *self.on_host])

    def encode(self, anchors: Array, roles: Array) -> Encoded:
        """Scale each query so that what the host sends cannot leave its share of the range."""
        last, queries = self.network.steps - 2, np.arange(len(anchors))
        own, offset = np.zeros((2, len(anchors)))
        reaches = []
        scaled: list[HostSpikes] = []
        fixed: list[HostSpikes] = []
        for scorer, encoder in self.terms:
            weights = scorer.weights(anchors, roles)
            message = encoder.message(anchors, roles, weights, last)
            reaches.append(message.reach)
            offset += message.offset
            own += weights * scorer.own_scores(roles)
            fixed += message.fixed
            scaled += message.scaled
            for query, entity, score in scorer.bonuses(anchors, roles):
                scaled.append(HostSpikes(query, last, BONUS, entity, weights[query] * score))
        scaled.append(HostSpikes(queries, last, BONUS, anchors, own))
        # Summed from the last term on, as the rounding of every stored program's unit has it.
        reach = sum(reversed(reaches)) + np.abs(own)
        unit = np.maximum(reach / self.host_range, self.finest)
        in_units = [x._replace(value=np.rint(x.value / unit[x.query])) for x in scaled]
        parts = [
            (x.query, x.step, self._inputs[x.input], x.neuron, x.value) for x in fixed + in_units
        ]
        return Encoded(Stimuli.of(len(anchors), parts), unit, offset)


class _ChipScorer(Summand):
    def __init__(self, encoder: QueryEncoder, run: Run) -> None:
        super().__init__(encoder.graph)
        self._encoder = encoder
        self._run = run

    def answers(self, anchors: Array, roles: Array) -> Array:
        stimuli, unit, offset = self._encoder.encode(anchors, roles)
        scores = self._run(stimuli)[ANSWER][..., 0].astype(np.float32)
        scores *= unit[:, None].astype(np.float32)
        scores += offset[:, None].astype(np.float32)
        return scores
