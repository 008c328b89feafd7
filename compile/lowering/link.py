"""The direct link on the chip: a synapse from the anchor to each neighbour's answer neuron."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from kgc.compile.lowering.term import (
    ANCHOR,
    ANSWER,
    ANY,
    BONUS,
    Encoder,
    HostSpikes,
    Lowering,
    Message,
    Part,
    Rule,
    Tables,
)
from kgc.hardware.host.records import Count
from kgc.hardware.host.runs import run_starts
from kgc.hardware.network.edges import Edges
from kgc.hardware.network.formats import Formats
from kgc.hardware.network.ir import Input, Network, Projection
from kgc.models.graph.change import Change
from kgc.models.graph.graph import Graph
from kgc.models.terms.link import DirectLink, LinkScorer

Array = np.ndarray


@dataclass(frozen=True)
class LinkLowering(Lowering):
    """No core holds a hub with over `most_edges` neighbours, so the host sends its term."""

    tag: ClassVar[str] = DirectLink.tag
    most_edges: Count = 8000

    def edges(self, term: DirectLink, graph: Graph, nodes: Array) -> Edges:
        places, others = graph.train_answers.neighbours(nodes)
        # Two facts between one pair give one edge.
        pairs = np.unique(places * len(graph.entities) + others)
        target, source = np.divmod(pairs, len(graph.entities))
        fits = (np.bincount(target) <= self.most_edges)[target]
        return Edges.plain(run_starts(target[fits], len(nodes)), source[fits])

    def changed_nodes(self, change: Change) -> Array:
        return change.ends

    def part(self, term: DirectLink, entities: int, edges: Edges) -> Part:
        synapses = Projection.of_matrices(self.tag, ANCHOR, ANSWER, edges, [[[1]]])
        return Part([Input(ANCHOR, entities, 1, spiking=False)], [synapses])

    def encoder(
        self, scorer: LinkScorer, answering: Network, formats: Formats, grid: float
    ) -> Encoder:
        without_edges = answering.projection(self.tag).edges.counts == 0
        return _LinkEncoder(scorer.graph, np.flatnonzero(without_edges))


class _LinkEncoder(Encoder):
    def __init__(self, graph: Graph, hubs: Array) -> None:
        self._facts = graph.train_answers
        self._entities = len(graph.entities)
        self._hubs = hubs

    def message(self, anchors: Array, roles: Array, weights: Array, last: int) -> Message:
        spikes = [HostSpikes(np.arange(len(anchors)), last, ANCHOR, anchors, weights)]
        if len(self._hubs):
            pairs = np.stack(self._facts.neighbours(anchors))
            query, hub = np.unique(pairs[:, np.isin(pairs[1], self._hubs)], axis=1)
            spikes.append(HostSpikes(query, last, BONUS, hub, weights[query]))
        return Message(_reach(weights), spikes)

    def tables(self, weights: Array, last: int) -> Tables:
        everyone = np.arange(self._entities)
        place, neighbour = np.unique(np.stack(self._facts.neighbours(self._hubs)), axis=1)
        rules = [
            Rule(everyone, ANY, last, ANCHOR, everyone, 1, weights),
            Rule(neighbour, ANY, last, BONUS, self._hubs[place], 1, weights),
        ]
        return Tables(_reach(weights), rules, {})


def _reach(weights: Array) -> Array:
    """Count the weight for the link, and again for the bonus that may take it back."""
    return 2 * np.abs(weights)
