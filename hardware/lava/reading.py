"""From what the worker read of each block, to each population's output."""

from dataclasses import dataclass

import numpy as np

from kgc.hardware.lava.worker.plan import Block
from kgc.hardware.network import readers
from kgc.hardware.network.ir import SILENT, Network, Population


@dataclass(frozen=True)
class Readings:
    """`values` are by the number of their block, with a part for each of its neurons in turn."""

    network: Network
    blocks: list[Block]
    values: dict[int, np.ndarray]

    def output(self, population: Population) -> np.ndarray:
        """Give first spikes, or sums of graded spikes, as nodes x width."""
        if population is not readers.read_population(self.network):
            return self._gathered(population, population.blank)
        reader = self.network.populations[-1]
        if reader.name == readers.LATCHES:
            return readers.from_latches(self._gathered(reader, np.int32(0)), self.network.steps)
        by_bit = self._gathered(reader, np.int16(SILENT), readers.BITS)
        return readers.from_collectors(by_bit, population.width)

    def membranes(self, population: Population) -> np.ndarray:
        """Give currents and potentials, as 2 x steps x nodes x width."""
        return self._gathered(population, np.int32(0), self.network.steps, 2).transpose(3, 2, 0, 1)

    def _gathered(self, population: Population, blank: np.generic, *shape: int) -> np.ndarray:
        gathered = np.full((population.used.size, *shape), blank)
        for number, values in self.values.items():
            if self.blocks[number].group == population.name:
                gathered[self.blocks[number].neurons] = values.reshape(-1, *shape)
        return gathered.reshape(*population.used.shape, *shape)
