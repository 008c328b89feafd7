"""What passes between kgc and the worker: plain values, which any Python and NumPy can read."""

import io
import pickle
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

# The first spike of a neuron that has none, as in `kgc.hardware.network`.
SILENT = -1
GRADED_BITS = 24


@dataclass(frozen=True)
class Block:
    """One process, whose k-th neuron is neuron `neurons[k]` of the input or population `group`.

    `process` names its class, and `settings` are that class's keywords. The host reads it through
    a `Recorder` with the keywords `recording`; or, if it is `latched`, by its currents.
    """

    group: str
    neurons: np.ndarray
    spiking: bool
    process: str = "Feeder"
    settings: dict[str, int] = field(default_factory=dict)
    first_core: int = -1
    recording: dict[str, int] | None = None
    latched: bool = False

    @property
    def on_host(self) -> bool:
        return self.process == "Feeder"


@dataclass
class Matrix:
    """The synapses from one block to another, by their numbers. `weights` are a CSR's arrays."""

    sender: int
    receiver: int
    weights: tuple[np.ndarray, np.ndarray, np.ndarray]
    exponent: int
    gate: bool = False


@dataclass
class Route:
    """How the host reaches a board of this `generation`, as in `kgc.hardware.chips.link.Link`."""

    generation: int
    adapters: bool
    connection: dict[str, str]


@dataclass
class Plan:
    """A graph of Lava processes. One for a board has a `route`."""

    steps: int
    blocks: list[Block]
    matrices: list[Matrix]
    route: Route | None = None


class Refusal(Exception):
    """The worker's Lava cannot do what the plan asks."""


def send(line: Connection, message: object) -> None:
    """Send as `line.send` does, but so that NumPy 1 can read what NumPy 2 sent."""
    buffer = io.BytesIO()
    _Pickler(buffer, protocol=5).dump(message)
    line.send_bytes(buffer.getbuffer())


class _Pickler(pickle.Pickler):
    def reducer_override(self, item: Any) -> Any:
        if isinstance(item, np.generic):
            return type(item.item()), (item.item(),)
        if isinstance(item, np.ndarray):
            content = pickle.PickleBuffer(np.ascontiguousarray(item))  # type: ignore[arg-type]
            return np.ndarray, (item.shape, item.dtype.str, content)
        return NotImplemented
