"""The kernels as a torch function, with a batch's queries shared among threads."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from kgc.hardware.host import lanes
from kgc.hardware.host.lanes import as_rows
from kgc.hardware.host.threads import in_threads
from kgc.hardware.network.edges import Edges
from kgc.models.nn.plain_wave import Parameters
from kgc.models.wave.edges import outgoing
from kgc.models.wave.kernels import (
    Batch,
    Constants,
    Gradients,
    WaveScratch,
    Weights,
    wave_gradients,
)


class KernelWave:
    def __init__(self, edges: Edges, constants: Constants) -> None:
        self.k = constants
        self.routes = outgoing(edges).arrays(np.uint32)
        sizes = edges.nodes, constants.hops, constants.channels
        self.scratch = [WaveScratch.of(*sizes) for _ in range(torch.get_num_threads())]

    def loss(
        self, p: Parameters, facts: Tensor, odds: Tensor, price: float
    ) -> tuple[Tensor, float]:
        """Compute what `PlainWave.loss` does."""
        c = self.k.channels
        readout = p.gates[:, 1:, c:] @ p.mixing[:, c:].T * float(self.k.scale * self.k.unit)
        with torch.no_grad():
            loss, events, gradients = self._run(p, readout, facts, odds, price)
        learning = p.filters, p.mixing[:, :c], p.gates[:, :-1, :c], p.caps, readout, p.itself
        return _WithGradients.apply(loss, gradients, *learning), events

    def _run(
        self, p: Parameters, readout: Tensor, facts: Tensor, odds: Tensor, price: float
    ) -> tuple[float, float, list[Tensor]]:
        filters, mixing, gates, caps, itself = (part.detach().numpy() for part in p)
        c = len(mixing)
        threads = len(self.scratch)
        width = lanes.whole_rows(len(mixing))
        backward = (as_rows(lanes.padded(x, width)) for x in (readout.numpy(), mixing[:, :c].T))
        batch = Batch(facts.numpy(), odds.numpy(), itself, np.float32(price), *backward)
        by_thread = [lanes.zeros((threads, len(x), width)) for x in (filters, mixing)]
        by_query = [lanes.zeros((*caps.shape[:2], width)) for _ in range(3)]
        for_itself = np.zeros_like(itself)
        weights = Weights.of(filters, mixing, gates, caps)

        def work(thread: int) -> tuple[float, float]:
            rows = map(as_rows, [*(part[thread] for part in by_thread), *by_query])
            own = self.scratch[thread], Gradients(*rows, itself=for_itself)  # type: ignore[misc]
            queries = np.arange(thread, len(facts), threads)
            return wave_gradients(queries, *own, self.k, self.routes, weights, batch)

        loss, events = np.sum(in_threads(work, threads), axis=0).tolist()
        arrays = [part[..., :c] for part in (*(x.sum(axis=0) for x in by_thread), *by_query)]
        return loss, events, list(map(torch.from_numpy, [*arrays, for_itself]))


class _WithGradients(torch.autograd.Function):
    """A value whose gradients by some tensors are known already."""

    @staticmethod
    def forward(ctx: Any, value: float, gradients: list[Tensor], *tensors: Tensor) -> Tensor:
        ctx.gradients = gradients
        return torch.tensor(value)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        return None, None, *(gradient * upstream for gradient in ctx.gradients)
