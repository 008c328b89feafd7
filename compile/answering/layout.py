"""The answer network's populations, projections and timetable.

    subject -> relays <-> sums        one hop takes two steps
               relays -> tally -> answer <- query (the match), bonus, subject (a direct link)

The host's `gates` give each hop its caps and gains, let the tally add up, and open the answer
neurons for one step. Once they are shut, every neuron is at rest.
"""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from kgc.hardware.network import Graded, Input, Network, Population, Product, Projection
from kgc.models.graph.difference import Difference
from kgc.models.graph.graph import Graph
from kgc.models.wave.edges import Incoming, edges_into, links_into
from kgc.models.wave.spec import EVIDENCE, Wave
from kgc.stored import Span

ANSWER, MATCH, EDGES, LINKS = "answer", "match", "edges", "links"
WAVE_POPULATIONS = ("sums", "relays")


@dataclass(frozen=True, eq=False)
class AnswerNetwork:
    """`network` lacks the match, whose synapses come from a run of the embedding network.

    It is placed for any such synapses. An answer neuron hears evidence with `evidence_weight`,
    which is 0 without a wave.
    """

    network: Network
    evidence_weight: Annotated[int, Span(0, 2**15 - 1)]

    @property
    def matches(self) -> bool:
        return "query" in self.network.groups

    @property
    def waves(self) -> bool:
        return "subject" in self.network.groups

    @property
    def unlinked(self) -> np.ndarray:
        """The entities that need the host's bonus for a direct link: no core holds a hub's."""
        found = [np.diff(p.starts) == 0 for p in self.network.projections if p.name == LINKS]
        return np.flatnonzero(found)


def answer_network(
    graph: Graph, wave: Wave | None, dimension: int, linked: bool, evidence_weight: int
) -> Network:
    """`dimension` is the match's, or 0 if the chip does not compute one."""
    edges = _edges_into(graph, np.arange(len(graph.entities)), wave, linked)
    return _network(len(graph.entities), wave, dimension, edges, evidence_weight)


def after_change(answering: AnswerNetwork, wave: Wave | None, change: Difference) -> AnswerNetwork:
    """The network for the changed graph, unplaced. Only the edges that differ are worked out."""
    network, weight, total = answering.network, answering.evidence_weight, len(change.new.entities)
    had = {p.name: Incoming(p.starts, p.source, p.filter, p.gain) for p in network.projections}
    nodes, wave = change.reached_anew, wave if answering.waves else None
    theirs = _edges_into(change.new, nodes, wave, LINKS in had)
    edges = {name: had[name].replaced(nodes, part, total) for name, part in theirs.items()}
    dimension = network.groups["query"].width if answering.matches else 0
    changed = _network(total, wave, dimension, edges, weight)
    return AnswerNetwork(replace(changed, storage=network.storage), weight)


def _edges_into(
    graph: Graph, nodes: np.ndarray, wave: Wave | None, linked: bool
) -> dict[str, Incoming]:
    if not wave:
        return {}
    edges = {EDGES: edges_into(graph.train_answers, nodes, wave.rule)}
    return edges | ({LINKS: links_into(graph.train_answers, nodes, wave.rule)} if linked else {})


def _network(
    nodes: int, wave: Wave | None, dimension: int, edges: dict[str, Incoming], evidence_weight: int
) -> Network:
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
        _edges(edges[EDGES], wave),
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
        *([_links(edges[LINKS])] if LINKS in edges else []),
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
    nodes, query = network.population(ANSWER).nodes, network.groups["query"]
    match = _local(MATCH, query, ANSWER, nodes, np.ones((dimension, 1)))
    return replace(network, projections=[*network.projections, match])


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


def _edges(edges: Incoming, wave: Wave) -> Projection:
    """A channel's sum and its excess both hear the channel's relay."""
    shifts = np.zeros((len(wave.filters), 1), np.int64)
    levels = np.tile(wave.filters, 2)[:, None].astype(np.int16)
    return Projection(
        EDGES, "relays", "sums", *edges, shifts, levels, 0, wave.channels, wave.quantum
    )


def _links(links: Incoming) -> Projection:
    shifts, levels = np.zeros((1, 1), np.int64), np.ones((1, 1, 1), np.int16)
    return Projection(LINKS, "subject", ANSWER, *links, shifts, levels, 0, 1)
