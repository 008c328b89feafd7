"""A built graph of Lava processes: feeding it, running it, and reading it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from lava.magma.core.process.ports.ports import OutPort
from lava.magma.core.process.process import AbstractProcess
from lava.magma.core.run_conditions import RunSteps
from lava.magma.core.run_configs import Loihi2SimCfg, RunConfig
from typing_extensions import Self

from kgc.hardware import readers
from kgc.hardware.lava.host import Recorder
from kgc.hardware.network import SILENT, Network, Outputs, Population, Stimulus


@dataclass
class Block:
    """One process of neurons; its k-th is neuron `neurons[k]` of its input or population."""

    process: AbstractProcess
    port: OutPort
    neurons: np.ndarray
    recorder: Recorder | None = None


class LavaGraph:
    """Connect your own processes to `layers[-1][0].port`, then `run`.

    Within a `with` block Lava goes on after a run, so that you can read your processes' Vars.
    """

    def __init__(self, network: Network) -> None:
        self.network = network
        self.blocks: dict[str, list[Block]] = {name: [] for name in network.groups}
        self.layers = [self.blocks[population.name] for population in network.populations]
        # Each process of synapses, and the block that it feeds.
        self.synapses: list[tuple[AbstractProcess, Block]] = []
        self.config: RunConfig = Loihi2SimCfg(select_tag="fixed_pt")
        self.executable: Any = None
        self._kept = False

    @property
    def feeders(self) -> list[Block]:
        return [block for each in self.network.inputs for block in self.blocks[each.name]]

    @property
    def source(self) -> AbstractProcess:
        return self.feeders[0].process

    def __enter__(self) -> Self:
        self._kept = True
        return self

    def __exit__(self, *error: Any) -> None:
        self.source.stop()

    def feed(self, stimulus: Stimulus) -> None:
        for name, raster in stimulus.items():
            sent = raster.reshape(len(raster), -1)[: self.network.steps]
            for block in self.blocks[name]:
                block.process.rows[:] = 0
                block.process.rows[: len(sent)] = sent[:, block.neurons]

    def start(self) -> None:
        self.source.create_runtime(self.config, self.executable)

    def run(self) -> list[np.ndarray]:
        """Run once on the stimulus fed."""
        self.source.run(RunSteps(self.network.steps), self.config)
        if not self._kept:
            self.source.stop()
        return self.outputs()

    def run_on(self, stimulus: Stimulus) -> Outputs:
        """One of many runs of a started graph, which its `config` or its gates have set at rest."""
        for recorder in (x.recorder for layer in self.layers for x in layer if x.recorder):
            recorder.values[:] = recorder.blank
        self.feed(stimulus)
        self.source.run(RunSteps(self.network.steps))
        return {name: self._read(self.network.population(name)) for name in self.network.outputs}

    def membranes(self, stimulus: Stimulus) -> np.ndarray:
        """The last population's currents and potentials, as 2 x steps x nodes x width."""
        self.feed(stimulus)
        last, states = self.network.populations[-1], []
        for _ in range(self.network.steps):
            self.source.run(RunSteps(1))
            states.append([self._state(last, "u"), self._state(last, "v")])
        return np.array(states).swapaxes(0, 1)

    def outputs(self) -> list[np.ndarray]:
        """What the recorders hold, by population, as nodes x width."""
        return [self._read(population) for population in self.network.populations]

    def _read(self, population: Population) -> np.ndarray:
        if population is not readers.read_population(self.network):
            return self._recorded(population, population.blank, 1)[..., 0]
        reader = self.network.populations[-1]
        if reader.name == readers.LATCHES:
            return readers.from_latches(self._state(reader, "u"), self.network.steps)
        by_bit = self._recorded(reader, np.int16(SILENT), readers.BITS)
        return readers.from_collectors(by_bit, population.width)

    def _recorded(self, population: Population, blank: np.generic, columns: int) -> np.ndarray:
        values = np.full((population.used.size, columns), blank)
        for block in self.blocks[population.name]:
            if block.recorder:
                values[block.neurons] = block.recorder.values.reshape(-1, columns)
        return values.reshape(*population.used.shape, columns)

    def _state(self, population: Population, name: str) -> np.ndarray:
        values = np.zeros(population.used.size, np.int32)
        for block in self.blocks[population.name]:
            values[block.neurons] = getattr(block.process, name).get()
        return values.reshape(population.used.shape)
