"""The host's part of inference: from a run's outputs to the entities' vectors."""

import numpy as np

from kgc.models.filters import as_sources
from kgc.models.graph.wiring import Wiring, wire_graph
from kgc.models.linear_kernels import convolve
from kgc.models.spiking.grid import TimeGrid
from kgc.models.trained import TrainedModel


def read_vectors(
    model: TrainedModel, output: np.ndarray, window: int, scale: float, wiring: Wiring | None = None
) -> np.ndarray:
    """`output` is the last layer's. A hybrid's frozen convolution runs here, over `wiring`."""
    settings = model.settings
    if not settings.spiking_input:
        return (output * scale).astype(np.float32)
    steps = np.where(output < 0, window, output).astype(np.float32)
    vectors = TimeGrid(settings, window).embed(steps, settings.spiking_layers)
    if settings.model == "hybrid":
        wiring = wiring or wire_graph(model.graph, settings)
        for depth, bank in enumerate(model.filters):
            rows, edges = as_sources(
                np.maximum(vectors, 0) if depth else vectors, wiring, settings, len(bank.shifts)
            )
            vectors = convolve(rows, *edges.by_target, bank.shifts, bank.weights)
    return vectors
