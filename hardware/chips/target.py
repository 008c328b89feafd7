"""A chip as the compiler and the report see it: limits, number formats, neuron kinds and prices."""

import math
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

from kgc.hardware.chips.link import Board, Link
from kgc.hardware.errors import ChipError
from kgc.hardware.host.records import Count, Span, require, restore
from kgc.hardware.network.formats import LOIHI, Formats

BUILT_IN = ("loihi2", "loihi1")
RESOURCES = ("neurons", "synapse_entries", "input_axons", "output_axons", "thresholds")
# For a description that names none. Loihi 1 has no graded spikes.
NEURON_KINDS = {1: ["lif"], 2: ["lif", "graded"]}
type Price = Annotated[float, Span(0, 1e3)]


@dataclass(frozen=True)
class Prices:
    """Loihi 1's. None are public for Loihi 2, nor for the links between chips.

    A neuron is charged its access and its update in every step. Hops go east-west or north-south.
    `static_watts` is a core's, from lava-dl's PilotNet benchmark on Loihi 2.
    """

    basis: str = "estimate from Loihi 1 figures in SANA-FE's loihi.yaml; not measured on a chip"
    synapse_joules: Price = 33.6e-12
    synapse_seconds: Price = 4.7e-9
    neuron_joules: Price = 51.2e-12 + 21.6e-12
    neuron_seconds: Price = 6.0e-9 + 3.7e-9
    spike_joules: Price = 69.3e-12
    spike_seconds: Price = 30.0e-9
    send_joules: Price = 111e-12
    send_seconds: Price = 5.1e-9
    receive_seconds: Price = 16.0e-9
    hop_joules: tuple[Price, Price] = (3.0e-12, 4.2e-12)
    barrier_seconds: Price = 1.8e-6
    static_watts: Price = 0.23 / 74


@dataclass(frozen=True)
class Target:
    """Limits are per core, and 0 where none is known.

    An input axon with n synapses takes ceil(n / synapses_per_entry) entries of synapse memory.
    Placement leaves the share `headroom` of each limit free, as Intel's compiler has the last word.
    """

    name: str
    cores: Count
    neurons: int
    synapse_entries: int
    synapses_per_entry: float
    input_axons: int
    output_axons: int
    thresholds: int
    neuron_kinds: list[str]
    generation: int = 2
    headroom: float = 0.1
    formats: Formats = LOIHI
    prices: Prices = Prices()
    sources: dict[str, str] = field(default_factory=dict)
    link: Link | None = None

    @property
    def board(self) -> Board:
        """The board with this chip. Loihi 1 has no direct route to the host."""
        return Board(self.generation, self.cores, self.link or Link.usual(self.generation == 1))

    def budget(self, resource: str) -> int:
        """Tell how much of a core's resource a placement may use."""
        limit = getattr(self, resource)
        usable = max(1, math.floor(limit * (1 - self.headroom))) if limit else 2**62
        # The host must be able to read a whole core.
        return min(usable, self.board.link.outputs) if resource == "neurons" else usable

    def check(self) -> None:
        require(min(getattr(self, name) for name in RESOURCES) >= 0, "a limit is negative")
        require(min(self.cores, self.synapses_per_entry) > 0, "a chip needs cores and synapses")
        require(0 <= self.headroom < 1, "headroom must be at least 0 and below 1")


def load_target(name: str | Path) -> Target:
    """Load a built-in chip by name, or a user's description by path."""
    path = Path(__file__).with_name(f"{name}.toml") if name in BUILT_IN else Path(name)
    if not path.is_file():
        raise ChipError(f"--chip {name}: give {' or '.join(BUILT_IN)}, or a TOML description.")
    try:
        values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        generation = values.get("generation", 2)
        require(generation in NEURON_KINDS, f"generation must be 1 or 2, not {generation}")
        link = values.get("link", {})
        values["link"] = vars(Link.usual(link.get("adapters", generation == 1))) | link
        return restore(Target, {"neuron_kinds": NEURON_KINDS[generation], **values}, {})
    except (ValueError, TypeError, AttributeError) as error:
        raise ChipError(f"{path} is not a chip description: {error}.") from error
