"""An engine loads a network once, and runs it on any number of stimuli, each from rest."""

import math
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Protocol

import numpy as np

from kgc.hardware.chips.link import Board
from kgc.hardware.engines.event import membranes, simulate
from kgc.hardware.engines.pushing import Pushing
from kgc.hardware.errors import NO_EXTENSION, ChipError
from kgc.hardware.host.locks import Once
from kgc.hardware.lava.installation import lava_available
from kgc.hardware.network.ir import Network, Outputs, Stimuli, Stimulus

# `loihi` is the chip itself, reached through Lava. `lava-board` is its graph on Lava's CPU models.
BOARDS = ("loihi", "lava-board")
ENGINES = ("event", "lava", *BOARDS)


class Loaded(Protocol):
    @property
    def seconds(self) -> float:
        """All work so far, starting and stopping too, but no imports."""

    def run(self, stimulus: Stimulus) -> Outputs: ...

    def run_many(self, stimuli: Stimuli) -> Outputs:
        """Run a graded network many times. Each output has a first axis for the runs."""

    def membranes(self, stimulus: Stimulus) -> np.ndarray:
        """Trace the last population's currents and potentials: 2 x steps x nodes x width."""


@dataclass(frozen=True)
class Engine:
    """`deadline` is the seconds that Lava may take for a run; by default it follows the size."""

    name: str
    board: Board = field(default_factory=Board)
    deadline: float | None = None

    def __post_init__(self) -> None:
        if self.name not in ENGINES:
            raise ChipError(f"unknown --engine {self.name!r}. Use one of {', '.join(ENGINES)}.")
        if self.deadline is not None and not 0 < self.deadline < math.inf:
            raise ChipError(f"--deadline must be a positive number, not {self.deadline}.")

    @property
    def on_board(self) -> bool:
        return self.name in BOARDS

    @contextmanager
    def load(self, network: Network) -> Iterator[Loaded]:
        network.check()
        if self.name == "event":
            yield _Simulation(network)
            return
        from kgc.hardware.engines.batches import InBatches
        from kgc.hardware.engines.supervisor import supervised

        if self.name == "loihi" and not lava_available():
            raise ChipError(NO_EXTENSION)
        load = partial(supervised, network, self.name, self.board, self.deadline)
        with ExitStack() as kept:
            if self.on_board:
                yield InBatches(network, self.board.link.batches(network), load, kept)
            else:
                yield kept.enter_context(load())


class _Simulation:
    def __init__(self, network: Network) -> None:
        self.seconds = 0.0
        self._network = network
        self._pushing: Once[Pushing] = Once()

    def run(self, stimulus: Stimulus) -> Outputs:
        if not self.seconds:
            ones = {x.name: np.ones((1, 1, x.width), np.int32) for x in self._network.inputs}
            simulate(self._network.miniature(), ones)
        start = time.perf_counter()
        traces = simulate(self._network, stimulus)
        self.seconds += time.perf_counter() - start
        return {name: traces[name].output for name in self._network.outputs}

    def run_many(self, stimuli: Stimuli) -> Outputs:
        start = time.perf_counter()
        self._network.check_stimuli(stimuli)
        outputs = self._pushing.get(partial(Pushing, self._network)).run_many(stimuli)
        self.seconds += time.perf_counter() - start
        return outputs

    def membranes(self, stimulus: Stimulus) -> np.ndarray:
        return membranes(self._network, stimulus)
