"""A network as Lava processes in this interpreter, for users' own Lava code."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from kgc.hardware.errors import InputError
from kgc.hardware.lava.planning import Planner
from kgc.hardware.lava.reading import Readings
from kgc.hardware.lava.worker.processes import Processes
from kgc.hardware.network.ir import Network, Stimulus


@dataclass(frozen=True)
class NeuronProcess:
    """A Lava process and its output port. Its k-th neuron is `neurons[k]` of its population."""

    process: Any
    port: Any
    neurons: np.ndarray


class LavaGraph:
    """Connect your own processes to `layers[-1][0].port`, then `run`.

    Within a `with` block Lava goes on after a run, so that you can read your processes' Vars.
    """

    def __init__(self, network: Network, stimulus: Stimulus, per_chip: bool, readout: bool) -> None:
        self.network = network
        self._processes = Processes(Planner(network, per_chip).plan(readout))
        self._processes.feed(stimulus)
        self._kept = False
        self._stopped = False
        pairs = [*zip(self._processes.blocks, self._processes.of_block, strict=True)]
        self.layers = [
            [NeuronProcess(x, x.s_out, block.neurons) for block, x in pairs if block.group == name]
            for name in (population.name for population in network.populations)
        ]

    def __enter__(self) -> Self:
        self._kept = True
        return self

    def __exit__(self, *error: Any) -> None:
        self._stop()

    def _stop(self) -> None:
        self._stopped = True
        self._processes.source.stop()

    def run(self) -> list[np.ndarray]:
        """Run once, and give the `outputs`."""
        if self._stopped:
            raise InputError(
                "Lava has stopped this graph. Build a new one, and keep its runs in a `with` block."
            )
        self._processes.advance(self.network.steps)
        if not self._kept:
            self._stop()
        return self.outputs()

    def outputs(self) -> list[np.ndarray]:
        """Give what the recorders hold, by population, as nodes x width."""
        readings = Readings(self.network, self._processes.blocks, self._processes.read())
        return [readings.output(population) for population in self.network.populations]
