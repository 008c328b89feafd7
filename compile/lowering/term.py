"""How a term of the score comes onto the chip.

Each entity has an `ANSWER` neuron, which adds up the score. A `Lowering` gives the neurons and
synapses that bring it one term, and its `Encoder` the spikes that the host sends for a query. A
term without a lowering is computed by the host. `link.py` is a short example.
"""

from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, NamedTuple, Self

import numpy as np

from kgc.hardware.host.records import Tagged
from kgc.hardware.network.edges import Edges
from kgc.hardware.network.formats import Formats
from kgc.hardware.network.ir import Input, Network, Population, Projection
from kgc.hardware.network.neurons import Graded, Product
from kgc.models.graph.change import Change
from kgc.models.graph.graph import Graph

Array = np.ndarray
ANSWER = "answer"
# The input that has a neuron for each entity, of which the query's anchor sends.
ANCHOR = "subject"
# The input through which the host adds to single answer neurons.
BONUS = "bonus"
# In a `Rule`, this stands for every anchor, or for every role.
ANY = -1


class Unsuited(Exception):
    """No chip can compute this term, for the reason given. The host does."""


@dataclass(frozen=True)
class Part:
    """A term's part of the answer network. Parts share the inputs that have the same name.

    The answer neurons fire in the last of the `steps`, and a part may put a gate on them.
    """

    inputs: list[Input]
    projections: list[Projection]
    populations: list[Population] = field(default_factory=list)
    steps: int = 2


@dataclass(frozen=True)
class Lowering(Tagged):
    """Its `tag` is that of its term. A program stores its fields, and updates keep them."""

    @classmethod
    def of(cls, term: Any, formats: Formats) -> Self:
        """Choose the fields for a term, or raise `Unsuited`."""
        return cls()

    def edges(self, term: Any, graph: Graph, nodes: Array) -> Edges | None:
        """Give the edges into these nodes that follow the graph's facts, if the part has any.

        They must be those of the part's projection that is named by the `tag`.
        """
        return None

    def changed_nodes(self, change: Change) -> Array:
        """List, in order, the nodes whose `edges` an update may alter. Fewer make it faster."""
        return np.arange(len(change.new.entities))

    def part(self, term: Any, entities: int, edges: Any) -> Part:
        """Build the part. `Projection` says how a bank of filters gives synapses their weights."""
        raise NotImplementedError

    def check_ranges(self, term: Any, network: Network, formats: Formats) -> None:
        """Raise ChipError if some query could take one of the part's neurons out of its range."""

    def encoder(self, scorer: Any, answering: Network, formats: Formats, grid: float) -> Encoder:
        """Make the encoder. `grid` is the step between a vector's possible values, or 0."""
        raise NotImplementedError


class HostSpikes(NamedTuple):
    """Spikes from the host. All but the `input`'s name are numbers, or arrays that broadcast."""

    query: Any
    step: Any
    input: str
    neuron: Any
    value: Any


class Message(NamedTuple):
    """What the host sends for one term of some queries, with the term's weights applied.

    The values of the `scaled` spikes are scores, which the host divides by the query's unit. It
    chooses that so that `reach` fits, the most that those spikes and the term's bonuses can bring
    an answer neuron. `fixed` spikes are sent as they are. The host adds `offset` to every score.
    """

    reach: Array
    scaled: list[HostSpikes]
    fixed: tuple[HostSpikes, ...] = ()
    offset: Array | float = 0.0


class Rule(NamedTuple):
    """Spikes that the host sends for each query with this `anchor` and this `role`, or with ANY.

    The fields up to `value` broadcast, as in `HostSpikes`. A spike is its `value` times the query's
    entry in `weights`, and if it is `scaled`, the host divides that by the query's unit.
    """

    anchor: Any
    role: Any
    step: Any
    input: str
    neuron: Any
    value: Any
    weights: Array | float = 1.0
    scaled: bool = True


class Tables(NamedTuple):
    """A term's `Message` for all queries at once, as plain data for an export.

    `reach` has the shape of the term's weights. `arrays` go into the file under their names, for
    what no rule can say; the script in docs/exporting-answers.md must then know them.
    """

    reach: Array
    rules: list[Rule]
    arrays: dict[str, Any]


class Encoder:
    """The host's side of a term on the chip. No query's unit may be below `finest`."""

    finest = 1e-20

    def loaded(self, network: Network) -> Network:
        """Put in the synapses that are only known once the embedding has run."""
        return network

    def message(self, anchors: Array, roles: Array, weights: Array, last: int) -> Message:
        """Encode some queries. What is sent in step `last` arrives as the answer neurons fire."""
        raise NotImplementedError

    def tables(self, weights: Array, last: int) -> Tables | None:
        """Tabulate `message`, for weights by familiarity and role. Without it, `export` refuses."""
        return None


def population(name: str, neuron: Graded | Product, entities: int, width: int) -> Population:
    return Population(name, neuron, np.arange(entities), np.ones((entities, width), bool))


def local(
    name: str,
    sender: Input | Population,
    receiver: str,
    entities: int,
    weights: Any,
    offset: int = 0,
) -> Projection:
    """Let each entity hear its own node of the sender, or the sender's only one.

    All entities have the same `weights`, as heard x hearing neurons, from neuron `offset` on.
    """
    edges = _one_each(entities, sender.nodes)
    dense = Projection.of_matrices(name, sender.name, receiver, edges, [weights], offset)
    used = dense.levels[0].any(axis=1)
    used[0] |= not used.any()
    return replace(dense, shifts=dense.shifts[:, used], levels=dense.levels[:, used])


@lru_cache(maxsize=2)
def _one_each(entities: int, senders: int) -> Edges:
    """Make the edges once, so that a dozen projections share them in memory and in files."""
    return Edges.one_each(np.arange(entities) % senders)
