"""Choosing an engine and timing its run."""

import importlib.util
import math
import time
from dataclasses import dataclass

import numpy as np

from kgc.hardware.engines import event
from kgc.hardware.errors import NO_EXTENSION, ChipError
from kgc.hardware.network import Network

# `loihi` is the chip itself, reached through Lava.
ENGINES = ("event", "lava", "loihi")


@dataclass(frozen=True)
class Run:
    """Each layer's first-spike steps (nodes x width, -1 if silent), or a graded layer's values."""

    engine: str
    outputs: list[np.ndarray]
    seconds: float


def lava_installed() -> bool:
    return (
        importlib.util.find_spec("lava") is not None
        and importlib.util.find_spec("lava.magma") is not None
    )


def require_lava() -> None:
    if not lava_installed():
        raise ChipError(
            "Lava is not installed, and runs on Python 3.10 alone. Install kgc there "
            "(in its checkout: uv run --python 3.10 kgc ...), or use --engine event, "
            "which gives the same spikes."
        )


def run_network(
    network: Network, engine: str, deadline: float | None = None, generation: int = 2
) -> Run:
    """`deadline` is the seconds that Lava may take; by default it follows the network's size."""
    if engine not in ENGINES:
        raise ChipError(f"unknown --engine {engine!r}. Use one of {', '.join(ENGINES)}.")
    if deadline is not None and not 0 < deadline < math.inf:
        raise ChipError(f"--deadline must be a positive number of seconds, not {deadline}.")
    if engine == "event":
        event.simulate(network.miniature())
        start = time.perf_counter()
        outputs = [trace.output for trace in event.simulate(network)]
        return Run(engine, outputs, time.perf_counter() - start)
    from kgc.hardware.engines.supervisor import run_in_worker

    if engine == "lava":
        require_lava()
    elif not lava_installed():
        raise ChipError(NO_EXTENSION)
    network.check_shapes()
    return Run(engine, *run_in_worker(network, engine, generation, deadline))
