"""Cross-entropy over many candidates: exactly, or with a gradient through a few of them."""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from kgc.hardware.host.jit import parallel_kernel

Array = np.ndarray
# From this many scores on, products run in bfloat16 where the processor has it.
LOW_PRECISION_FROM = 2**19
# Chances that are summed at once while a pick is sought.
BLOCK = 32


def has_bfloat16() -> bool:
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def product_precision(vectors: Tensor, scores: int) -> torch.autocast:
    low = vectors.is_cpu and scores >= LOW_PRECISION_FROM and has_bfloat16()
    return torch.autocast("cpu", torch.bfloat16, enabled=low)


def _chances(scores: Tensor, own: Tensor, bonus: Tensor, answers: Tensor) -> tuple[Tensor, Tensor]:
    """Turn `scores` into the summed loss's gradient, and give that with the loss."""
    query = torch.arange(len(scores), device=scores.device)
    scores[query, own] += bonus.to(scores.dtype)
    gradient = torch.softmax(scores, 1, out=scores)
    chance = gradient[query, answers].float()
    gradient[query, answers] -= 1
    return gradient, -chance.clamp(min=1e-30).log().sum()


class CrossEntropy(torch.autograd.Function):
    """Summed, with `bonus` added to each query's `own` candidate. Overwrites `scores`."""

    @staticmethod
    def forward(ctx: Any, scores: Tensor, own: Tensor, bonus: Tensor, answers: Tensor) -> Tensor:
        gradient, loss = _chances(scores.detach(), own, bonus, answers)
        ctx.gradients = gradient, gradient.gather(1, own[:, None])[:, 0].float()
        return loss

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None, Tensor, None]:
        for_scores, for_bonus = ctx.gradients
        return for_scores.mul_(upstream), None, for_bonus * upstream, None


@torch.no_grad()
def picked_gradient(
    scores: Tensor, own: Tensor, bonus: Tensor, answers: Tensor, rivals: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Compute the loss, and for each query a few candidates with the gradients of their scores.

    The answer comes first. Its `rivals` are drawn by their chances and share its gradient equally,
    so on average these gradients are the whole one.
    """
    gradient, loss = _chances(scores, own, bonus, answers)
    offsets = torch.rand(len(scores)).numpy()
    picks, slopes = _pick(gradient.float().numpy(), answers.numpy(), offsets, rivals)
    return loss, torch.from_numpy(picks), torch.from_numpy(slopes)


@parallel_kernel(fastmath={"reassoc"})
def _pick(gradient: Array, answers: Array, offsets: Array, rivals: int) -> tuple[Array, Array]:
    """Pick rivals by systematic sampling: evenly spaced marks along their summed chances."""
    queries, candidates = gradient.shape
    picks = np.empty((queries, rivals + 1), np.int64)
    slopes = np.zeros((queries, rivals + 1), np.float32)
    for query in prange(queries):
        chances, answer = gradient[query], answers[query]
        chances[answer] = 0
        sums = np.empty((candidates + BLOCK - 1) // BLOCK, np.float32)
        for block in range(candidates // BLOCK):
            part, total = chances[block * BLOCK :], np.float32(0)
            for i in range(BLOCK):
                total += part[i]
            sums[block] = total
        if candidates % BLOCK:
            sums[-1] = chances[candidates // BLOCK * BLOCK :].sum()
        share = sums.sum() / rivals
        picks[query] = answer
        mark, made, place = offsets[query] * share, 0, 0
        for block in range(len(sums)):
            if sums[block] <= mark:
                mark -= sums[block]
                continue
            for candidate in range(block * BLOCK, min((block + 1) * BLOCK, candidates)):
                mark -= chances[candidate]
                if mark < 0 and made < rivals:
                    place += 1
                    picks[query, place] = candidate
                while mark < 0 and made < rivals:
                    slopes[query, place] += share
                    mark += share
                    made += 1
        slopes[query, 0] = -made * share
    return picks, slopes
