"""The kernels as a torch function, with a batch's queries shared among threads."""

from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from kgc.hardware.host import lanes
from kgc.hardware.host.lanes import as_rows
from kgc.hardware.host.threads import Pool, in_threads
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
    wave_scores,
)

NO_ROWS = torch.empty(0, 0)


class KernelWave:
    """Computes what `PlainWave` does."""

    def __init__(self, edges: Edges, constants: Constants) -> None:
        self.k = constants
        self.nodes = edges.nodes
        self.routes = outgoing(edges).arrays(np.uint32)
        self.scratch = Pool(
            partial(WaveScratch.of, edges.nodes, constants.hops, constants.channels)
        )

    def scores(self, p: Parameters, facts: Tensor) -> Tensor:
        return _Scores.apply(self, p, facts, *self._learning(p))

    def loss(
        self, p: Parameters, facts: Tensor, odds: Tensor, price: float
    ) -> tuple[Tensor, float]:
        loss, events, gradients = self.gradients(p, facts, odds, NO_ROWS, price)
        return _WithGradients.apply(loss, gradients, *self._learning(p)), events

    def _readout(self, p: Parameters) -> Tensor:
        c = self.k.channels
        return p.gates[:, 1:, c:] @ p.mixing[:, c:].T * float(self.k.scale * self.k.unit)

    def _learning(self, p: Parameters) -> tuple[Tensor, ...]:
        """List the tensors that the kernels give gradients for."""
        c = self.k.channels
        return p.filters, p.mixing[:, :c], p.gates[:, :-1, :c], p.caps, self._readout(p), p.itself

    def spread(self, p: Parameters, facts: Tensor) -> Tensor:
        """Score queries x nodes, without a gradient."""
        *arrays, itself = (part.detach().numpy() for part in p)
        scores = np.empty((len(facts), self.nodes), np.float32)
        given = self.k, self.routes, Weights.of(*arrays), facts.numpy(), scores
        threads = torch.get_num_threads()

        def work(thread: int) -> None:
            with self.scratch.borrowed() as scratch:
                wave_scores(np.arange(thread, len(facts), threads), scratch, *given)

        in_threads(work, threads)
        scores[np.arange(len(facts)), facts.numpy()[:, 0]] += itself
        return torch.from_numpy(scores)

    @torch.no_grad()
    def gradients(
        self, p: Parameters, facts: Tensor, odds: Tensor, for_scores: Tensor, price: float
    ) -> tuple[float, float, list[Tensor]]:
        """Give the cross-entropy, the events, and the gradients. `Batch` explains the arguments."""
        filters, mixing, gates, caps, itself = (part.detach().numpy() for part in p)
        c, threads = len(mixing), torch.get_num_threads()
        width = lanes.whole_rows(c)
        backward = self._readout(p).numpy(), mixing[:, :c].T
        padded = (as_rows(lanes.padded(x, width)) for x in backward)
        given = facts.numpy(), odds.numpy(), for_scores.contiguous().numpy()
        batch = Batch(*given, itself, np.float32(price), *padded)
        by_thread = [lanes.zeros((threads, len(x), width)) for x in (filters, mixing)]
        by_query = [lanes.zeros((*caps.shape[:2], width)) for _ in range(3)]
        for_itself = np.zeros_like(itself)
        weights = Weights.of(filters, mixing, gates, caps)

        def work(thread: int) -> tuple[float, float]:
            rows = map(as_rows, [*(part[thread] for part in by_thread), *by_query])
            own = Gradients(*rows, itself=for_itself)  # type: ignore[misc]
            queries = np.arange(thread, len(facts), threads)
            with self.scratch.borrowed() as scratch:
                return wave_gradients(queries, scratch, own, self.k, self.routes, weights, batch)

        loss, events = np.sum(in_threads(work, threads), axis=0).tolist()
        arrays = [part[..., :c] for part in (*(x.sum(axis=0) for x in by_thread), *by_query)]
        return loss, events, list(map(torch.from_numpy, [*arrays, for_itself]))


class _Scores(torch.autograd.Function):
    """A wave's scores. Going backwards spreads each query again, so nothing large is kept."""

    @staticmethod
    def forward(ctx: Any, wave: KernelWave, p: Parameters, facts: Tensor, *_: Tensor) -> Tensor:
        ctx.wave, ctx.p, ctx.facts = wave, p, facts
        return wave.spread(p, facts)

    @staticmethod
    def backward(ctx: Any, for_scores: Tensor) -> tuple[Tensor | None, ...]:
        *_, gradients = ctx.wave.gradients(ctx.p, ctx.facts, NO_ROWS, for_scores, 0.0)
        return None, None, None, *gradients


class _WithGradients(torch.autograd.Function):
    """A value whose gradients by some tensors are known already."""

    @staticmethod
    def forward(ctx: Any, value: float, gradients: list[Tensor], *tensors: Tensor) -> Tensor:
        ctx.gradients = gradients
        return torch.tensor(value)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        return None, None, *(gradient * upstream for gradient in ctx.gradients)
