"""Weighted sums of a table's rows. Their gradient is another such sum; torch's own sorts."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from kgc.models.graph.runs import run_starts
from kgc.models.graph.wiring import Wiring


class BagSums(torch.autograd.Function):
    """For each node, its sources' rows times their gains."""

    @staticmethod
    def forward(ctx: Any, table: Tensor, bags: Wiring) -> Tensor:
        ctx.bags = bags
        return _sums(table, bags.starts, bags.source, bags.gain)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        starts, target, _, gain = ctx.bags.by_source
        return _sums(gradient, starts, target, gain), None


def _sums(table: Tensor, starts: np.ndarray, chosen: np.ndarray, gain: np.ndarray) -> Tensor:
    arrays = starts[:-1], chosen, gain
    offsets, index, gains = (torch.as_tensor(array, device=table.device) for array in arrays)
    table = table.detach().contiguous()
    return nn.functional.embedding_bag(index, table, offsets, mode="sum", per_sample_weights=gains)


def weighted_rows(table: Tensor, chosen: Tensor, weights: Tensor) -> Tensor:
    """For each line of `chosen`, the sum of those rows times their `weights`."""
    used = np.flatnonzero(weights.numpy())
    line = used // chosen.shape[1]
    source, gain = chosen.numpy().ravel()[used], weights.numpy().ravel()[used]
    bags = Wiring(run_starts(line, len(chosen)), line, source, line, gain, len(table))
    return BagSums.apply(table, bags)
