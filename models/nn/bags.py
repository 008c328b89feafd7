"""Weighted sums of a table's rows. Their gradient is another such sum; torch's own sorts."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from kgc.hardware.host.runs import run_starts
from kgc.hardware.network.edges import Edges


class BagSums(torch.autograd.Function):
    """Sums each node's sources' rows times their gains. `turned` are the same edges, if at hand."""

    @staticmethod
    def forward(ctx: Any, table: Tensor, bags: Edges, turned: Edges | None) -> Tensor:
        ctx.turned = lambda: turned or bags.turned(len(table))
        return _sums(table, bags)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return _sums(gradient, ctx.turned()), None, None


def _sums(table: Tensor, bags: Edges) -> Tensor:
    arrays = bags.starts[:-1], bags.source, bags.gain
    offsets, index, gains = (torch.as_tensor(array, device=table.device) for array in arrays)
    table, gains = table.detach().contiguous(), gains.to(table.dtype)
    return nn.functional.embedding_bag(index, table, offsets, mode="sum", per_sample_weights=gains)


def weighted_rows(table: Tensor, chosen: Tensor, weights: Tensor) -> Tensor:
    """Sum, for each line of `chosen`, those rows times their `weights`."""
    used = np.flatnonzero(weights.numpy())
    line = used // chosen.shape[1]
    source, gain = chosen.numpy().ravel()[used], weights.numpy().ravel()[used]
    bags = Edges(run_starts(line, len(chosen)), source, line, gain)
    return BagSums.apply(table, bags, None)
