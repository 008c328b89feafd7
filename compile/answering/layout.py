"""The answer network's populations, projections and timetable.

    subject -> relays <-> sums        one hop takes two steps
               relays -> tally -> answer <- query (the match), bonus, subject (a direct link)

The host's `gates` give each hop its caps and gains, let the tally add up, and open the answer
neurons for one step. Once they are shut, every neuron is at rest.
"""

from dataclasses import dataclass, replace

import numpy as np

from kgc.hardware.network import Graded, Input, Network, Population, Product, Projection
from kgc.models.graph.graph import Graph
from kgc.models.graph.runs import run_starts
from kgc.models.wave.edges import wave_edges
from kgc.models.wave.scoring import neighbours
from kgc.models.wave.spec import EVIDENCE, Wave

ANSWER, MATCH = "answer", "match"
WAVE_POPULATIONS = ("sums", "relays")


@dataclass(frozen=True, eq=False)
class AnswerNetwork:
    """`network` lacks the match, whose synapses come from a run of the embedding network.

    It is placed for any such synapses. An answer neuron hears evidence with `evidence_weight`,
    which is 0 without a wave.
    """

    network: Network
    evidence_weight: int

    @property
    def matches(self) -> bool:
        return "query" in self.network.groups

    @property
    def waves(self) -> bool:
        return "subject" in self.network.groups


def answer_network(
    graph: Graph, wave: Wave | None, dimension: int, linked: bool, evidence_weight: int
) -> Network:
    """`dimension` is the match's, or 0 if the chip does not compute one."""
    nodes = len(graph.entities)
    inputs = [Input("bonus", nodes, 1, spiking=False)]
    inputs += [Input("query", 1, dimension, spiking=False)] if dimension else []
    bonus = _local("bonus", inputs[0], ANSWER, nodes, [[1]])
    if not wave:
        return Network(2, inputs, [_population(ANSWER, Graded(), nodes, 1)], [bonus], [ANSWER])

    c, weight = wave.channels, evidence_weight
    subject, gates = (
        Input("subject", nodes, 1, False),
        Input("gates", 1, 2 * c + EVIDENCE + 2, False),
    )
    sums = _population("sums", Graded(True, wave.sum_threshold), nodes, 2 * c)
    relays = _population("relays", Product(wave.relay_threshold, wave.shift), nodes, c + EVIDENCE)
    tally, answer = (_population(name, Product(), nodes, 1) for name in ("tally", ANSWER))
    mixing, evidence = np.concatenate([wave.mixing, -wave.mixing]), np.ones((EVIDENCE, 1))
    projections = [
        _edges(graph, wave),
        _local("caps", gates, "sums", nodes, np.hstack([np.zeros((c, c)), -np.eye(c)])),
        _local("start", subject, "relays", nodes, [[1] * c + [0] * EVIDENCE]),
        replace(_local("mixing", sums, "relays", nodes, mixing), quantum=wave.quantum),
        replace(_local("gains", gates, "relays", nodes, np.eye(c + EVIDENCE), c), gate=True),
        _local("evidence", relays, "tally", nodes, evidence, c),
        _local("memory", tally, "tally", nodes, [[1]]),
        replace(_local("keep", gates, "tally", nodes, [[1]], gates.width - 2), gate=True),
        _local("earlier evidence", tally, ANSWER, nodes, [[weight]]),
        _local("last evidence", relays, ANSWER, nodes, weight * evidence, c),
        replace(_local("open", gates, ANSWER, nodes, [[1]], gates.width - 1), gate=True),
        bonus,
        *([_links(graph)] if linked else []),
    ]
    populations = [sums, relays, tally, answer]
    return Network(2 * wave.hops + 3, [*inputs, subject, gates], populations, projections, [ANSWER])


def gate_timetable(wave: Wave) -> np.ndarray:
    """What `gates` sends for each relation, as relations x steps x width."""
    c, hops = wave.channels, wave.hops
    sent = np.zeros((len(wave.gates), 2 * hops + 2, 2 * c + EVIDENCE + 2), np.int64)
    sent[:, 1:-1:2, :c] = wave.caps
    sent[:, ::2, c:-2] = wave.gates
    sent[:, 3:-1, -2] = sent[:, -1, -1] = 1
    return sent


def evidence_gates(wave: Wave) -> slice:
    return slice(2 * wave.channels, 2 * wave.channels + EVIDENCE)


def with_match(network: Network, levels: np.ndarray, quantum: int) -> Network:
    """Give each answer neuron its entity's row of `levels` as synapses from the query."""
    nodes, dimension = levels.shape
    match = Projection(
        MATCH,
        "query",
        ANSWER,
        starts=np.arange(nodes + 1),
        source=np.zeros(nodes, np.int64),
        filter=np.arange(nodes),
        gain=np.ones(nodes, np.float32),
        shifts=np.broadcast_to(np.arange(dimension, dtype=np.int16), levels.shape),
        levels=levels[..., None],
        offset=0,
        span=dimension,
        quantum=quantum,
    )
    return replace(network, projections=[*network.projections, match])


def with_any_match(network: Network, dimension: int) -> Network:
    """A match with every synapse, to be placed."""
    return with_match(network, np.ones((network.population(ANSWER).nodes, dimension), np.int8), 1)


def without_match(network: Network) -> Network:
    return replace(network, projections=[p for p in network.projections if p.name != MATCH])


def _population(name: str, neuron: Graded | Product, nodes: int, width: int) -> Population:
    return Population(name, neuron, np.arange(nodes), np.ones((nodes, width), bool))


def _local(
    name: str,
    sender: Input | Population,
    receiver: str,
    nodes: int,
    weights: np.ndarray | list[list[int]],
    offset: int = 0,
) -> Projection:
    """Each node hears its own node of the sender, or its only one. `weights` are from x to."""
    span, width = np.shape(weights)
    heard = (np.arange(span)[:, None] + np.arange(width)) % span
    levels = np.take_along_axis(np.array(weights, np.int16), heard, axis=0)
    shifts = np.flatnonzero(levels.any(axis=1)) if levels.any() else np.zeros(1, np.int64)
    return Projection(
        name,
        sender.name,
        receiver,
        starts=np.arange(nodes + 1),
        source=np.arange(nodes) % sender.nodes,
        filter=np.zeros(nodes, np.int64),
        gain=np.ones(nodes, np.float32),
        shifts=shifts[None],
        levels=levels[None, shifts],
        offset=offset,
        span=span,
    )


def _edges(graph: Graph, wave: Wave) -> Projection:
    """A channel's sum and its excess both hear the channel's relay."""
    edges = wave_edges(graph.train, len(graph.entities), len(graph.relations), wave.rule)
    order = np.argsort(edges.target, kind="stable")
    return Projection(
        "edges",
        "relays",
        "sums",
        starts=run_starts(edges.target, edges.nodes),
        source=edges.source[order],
        filter=edges.filter[order],
        gain=edges.gain[order],
        shifts=np.zeros((len(wave.filters), 1), np.int64),
        levels=np.tile(wave.filters, 2)[:, None].astype(np.int16),
        offset=0,
        span=wave.channels,
        quantum=wave.quantum,
    )


def _links(graph: Graph) -> Projection:
    everyone = np.arange(len(graph.entities))
    target, source = neighbours(graph).cells(everyone, np.zeros_like(everyone))
    return Projection(
        "links",
        "subject",
        ANSWER,
        starts=run_starts(target, len(everyone)),
        source=source,
        filter=np.zeros_like(source),
        gain=np.ones(len(source), np.float32),
        shifts=np.zeros((1, 1), np.int64),
        levels=np.ones((1, 1, 1), np.int16),
        offset=0,
        span=1,
    )
