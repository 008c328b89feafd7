"""The relational graph convolution on real-valued vectors, frozen or trained."""

from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor, nn

from kgc.hardware.network.edges import Edges
from kgc.models.embedding.layers import Filters
from kgc.models.embedding.linear_kernels import convolve, filter_gradient, transposed
from kgc.models.nn.bags import BagSums
from kgc.models.nn.threads import suits_kernels

# Each wiring's groups, for as long as it lives. Steps on a small graph all have the same wiring.
_GROUPS: WeakKeyDictionary[Edges, tuple] = WeakKeyDictionary()


class _Convolve(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, vectors: Tensor, weights: Tensor, shifts: np.ndarray, wiring: Edges
    ) -> Tensor:
        values = vectors.detach().contiguous().numpy()
        diagonals = weights.detach().numpy()
        ctx.state, ctx.wiring = (values, diagonals, shifts), wiring
        return torch.from_numpy(convolve(values, wiring.arrays(), shifts, diagonals))

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor | None, None, None]:
        values, diagonals, shifts = ctx.state
        wiring: Edges = ctx.wiring
        upstream = gradient.contiguous().numpy()
        backwards = transposed(shifts, diagonals)
        for_vectors = torch.from_numpy(
            convolve(upstream, wiring.turned(len(values)).arrays(), *backwards)
        )
        if not ctx.needs_input_grad[1]:
            return for_vectors, None, None, None
        for_weights = filter_gradient(upstream, values, wiring.arrays(), shifts)
        return for_vectors, torch.from_numpy(for_weights), None, None


class SparseConvolution(nn.Module):
    """Filters of a few diagonals: one multiply-add per synapse."""

    shifts: Tensor

    def __init__(self, filters: Filters, trained: bool) -> None:
        super().__init__()
        self.register_buffer("shifts", torch.tensor(filters.shifts))
        self.weights = nn.Parameter(torch.tensor(filters.weights), requires_grad=trained)

    def forward(self, vectors: Tensor, wiring: Edges) -> Tensor:
        if suits_kernels(vectors):
            return _Convolve.apply(vectors, self.weights, self.shifts.numpy(), wiring)
        return self.plain(vectors, wiring)

    def plain(self, vectors: Tensor, wiring: Edges) -> Tensor:
        """Convolve in plain torch."""
        arrays = wiring.target, wiring.source, wiring.filter, wiring.gain
        target, source, chosen, gain = (torch.tensor(a).to(vectors.device) for a in arrays)
        width = vectors.shape[1]
        neurons = torch.arange(width, device=vectors.device)
        columns = (neurons + self.shifts[chosen][..., None]) % width
        heard = (vectors[source[:, None, None], columns] * self.weights[chosen]).sum(1)
        weighted = heard * gain[:, None].to(heard.dtype)
        return vectors.new_zeros(wiring.nodes, width).index_add(0, target, weighted)

    def filters(self) -> Filters:
        weights = self.weights.detach().float().cpu().numpy().copy()
        shifts = self.shifts.cpu().numpy().copy()
        return Filters(shifts, weights, np.ones(len(weights), np.float32))


class DenseConvolution(nn.Module):
    """Full matrices: neighbours are summed per (relation, node) first, and only then multiplied."""

    def __init__(self, filters: Filters, trained: bool) -> None:
        super().__init__()
        self.shifts = filters.shifts
        width = filters.weights.shape[2]
        # Entry [j, i] of a matrix lies on diagonal (j - i) % width.
        diagonal = (np.arange(width)[:, None] - np.arange(width)) % width
        matrices = np.take_along_axis(filters.weights, diagonal[None], axis=1)
        self.matrices = nn.Parameter(torch.tensor(matrices), requires_grad=trained)

    def forward(self, vectors: Tensor, wiring: Edges) -> Tensor:
        if wiring not in _GROUPS:
            _GROUPS[wiring] = _group(wiring, len(self.matrices), len(vectors))
        groups, turned, owners, sizes = _GROUPS[wiring]
        sums = BagSums.apply(vectors, groups, turned)
        heard = _GroupProducts.apply(sums, self.matrices, sizes)
        total = vectors.new_zeros(wiring.nodes, vectors.shape[1])
        return total.index_add_(0, owners.to(vectors.device), heard)

    def filters(self) -> Filters:
        matrices = self.matrices.detach().float().cpu().numpy()
        width = matrices.shape[2]
        rows = (np.arange(width)[:, None] + np.arange(width)) % width
        weights = np.take_along_axis(matrices, rows[None], axis=1)
        return Filters(self.shifts, weights, np.ones(len(weights), np.float32))


def _group(wiring: Edges, filters: int, senders: int) -> tuple[Edges, Edges, Tensor, list[int]]:
    """Group edges by filter and node.

    Gives the edges into the groups, the same turned, each group's node, and the groups per filter.
    """
    keys, group = np.unique(wiring.filter * wiring.nodes + wiring.target, return_inverse=True)
    sizes = np.bincount(keys // wiring.nodes, minlength=filters).tolist()
    groups = Edges.of(len(keys), group, wiring.source, wiring.filter, wiring.gain)
    return groups, groups.turned(senders), torch.tensor(keys % wiring.nodes), sizes


class _GroupProducts(torch.autograd.Function):
    """Each run of rows times its own matrix, written in place of being cut up and joined again."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, matrices: Tensor, sizes: list[int]) -> Tensor:
        ctx.save_for_backward(rows, matrices)
        ctx.sizes, result = sizes, torch.empty_like(rows)
        _multiply(rows.split(sizes), matrices.unbind(), result.split(sizes))
        return result

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor | None, None]:
        rows, matrices = ctx.saved_tensors
        upstreams = gradient.split(ctx.sizes)
        for_rows = torch.empty_like(rows)
        _multiply(upstreams, matrices.mT.unbind(), for_rows.split(ctx.sizes))
        if not ctx.needs_input_grad[1]:
            return for_rows, None, None
        for_matrices = torch.empty_like(matrices)
        _multiply(rows.T.split(ctx.sizes, 1), upstreams, for_matrices.unbind())
        return for_rows, for_matrices, None


def _multiply(*factors_and_results: Sequence[Tensor]) -> None:
    for left, right, result in zip(*factors_and_results, strict=True):
        torch.mm(left, right, out=result)
