"""The host's part of inference: from a run's output to the entities' vectors."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated

import numpy as np

from kgc.hardware.host.records import Span
from kgc.hardware.network.edges import Edges
from kgc.hardware.network.ir import SILENT
from kgc.models.embedding.layers import Convolution, SpikeTimes
from kgc.models.embedding.linear_kernels import convolve


@dataclass(frozen=True)
class Readout:
    """First spikes are read by `times`; graded values are whole numbers of `unit`.

    The host then computes `convolutions`, such as a hybrid's.
    """

    population: str
    times: SpikeTimes | None = None
    unit: Annotated[float, Span(1e-30, 1e9)] = 1.0
    convolutions: list[Convolution] = field(default_factory=list)

    @property
    def grid(self) -> float:
        """The step between the values that a vector's component can take; 0 if there is none."""
        return self.times.scale / self.times.steps if self.times and not self.convolutions else 0.0

    def vectors(self, output: np.ndarray, wiring: Callable[[], Edges]) -> np.ndarray:
        if not self.times:
            return (output * self.unit).astype(np.float32)
        steps = np.where(output == SILENT, self.times.steps, output)
        vectors = self.times.vectors(steps.astype(np.float32))
        for layer in self.convolutions:
            rows, edges = layer.sources(vectors, wiring())
            vectors = convolve(rows, edges.arrays(), layer.filters.shifts, layer.filters.weights)
            vectors = np.maximum(vectors, 0) if layer.rectified else vectors
        return vectors
