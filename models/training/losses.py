"""Link-prediction losses and their penalties."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from kgc.models.scoring.arrays import rows
from kgc.models.settings import Objective
from kgc.models.training.decoder import DecoderModule

# Triples scored against one set of candidates: their scores stay in the cache.
CHUNK = 512
# From this many scores on, products run in bfloat16 where the processor has it.
LOW_PRECISION_FROM = 2**19


def link_loss(
    decoder: DecoderModule,
    objective: Objective,
    vectors: Tensor,
    triples: Tensor,
    askers: Tensor | None = None,
) -> Tensor:
    """`askers` are the rows of `vectors` that stand for the subjects, then for the objects.

    Rows past the graph's entities only ask; they are never candidates.
    """
    askers = triples[:, [0, 2]].T if askers is None else askers.view(2, -1)
    ranking = _hinge if objective.loss == "hinge" else _cross_entropy
    loss = ranking(decoder, objective, vectors, triples, askers)
    if objective.n3:
        loss = loss + objective.n3 * _cubic_penalty(decoder, vectors, triples)
    return loss


def _queries(decoder: DecoderModule, triples: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    subjects, relations, objects = triples.T
    asked = torch.cat([relations, relations + decoder.relations])
    return torch.cat([subjects, objects]), asked, torch.cat([objects, subjects])


def dropout(vectors: Tensor, rate: float) -> Tensor:
    if not rate:
        return vectors
    return vectors * torch.rand_like(vectors).ge_(rate).div_(1 - rate)


def _cross_entropy(
    decoder: DecoderModule, objective: Objective, vectors: Tensor, triples: Tensor, askers: Tensor
) -> Tensor:
    table, reflexive = decoder.table(), decoder.reflexive()
    vectors = vectors + decoder.offset
    chunks = [_queries(decoder, chunk) for chunk in triples.split(CHUNK)]
    entities = len(decoder.mention_share)
    sampled = entities > objective.candidates + CHUNK
    pools = [_sample_pool(decoder, objective.candidates, chunk[2]) for chunk in chunks if sampled]
    # One lookup for all chunks: each lookup costs a gradient as large as `vectors`.
    wanted = [part.flatten() for part in askers.split(CHUNK, 1)] + pools
    found = rows(vectors, torch.cat(wanted)).split([len(part) for part in wanted])
    total = vectors.new_zeros(())
    for index, (anchors, relations, answers) in enumerate(chunks):
        candidates = found[len(chunks) + index] if sampled else vectors[:entities]
        asking = dropout(found[index], objective.dropout)
        with product_precision(vectors, len(anchors) * len(candidates)):
            scores = decoder.formula.against_all(asking, relations, table, candidates)
        if sampled:
            pool = pools[index]
            inclusion = _log_inclusion(decoder, objective.candidates, pool, len(answers))
            scores -= inclusion.to(scores.dtype)
            anchors, answers = torch.searchsorted(pool, anchors), torch.searchsorted(pool, answers)
        total = total + _SoftmaxLoss.apply(scores, rows(reflexive, relations), anchors, answers)
        if objective.relation_loss:
            on_relation = _relation_loss(decoder, asking, relations, table)
            total = total + objective.relation_loss * on_relation
    return total / (2 * len(triples))


class _SoftmaxLoss(torch.autograd.Function):
    """Summed cross-entropy, with `bonus` added to each anchor's own score. Overwrites `scores`."""

    @staticmethod
    def forward(
        ctx: Any, scores: Tensor, bonus: Tensor, anchors: Tensor, answers: Tensor
    ) -> Tensor:
        query = torch.arange(len(scores), device=scores.device)
        scores = scores.detach()
        scores[query, anchors] += bonus.to(scores.dtype)
        gradient = torch.softmax(scores, 1, out=scores)
        chance = gradient[query, answers].float()
        gradient[query, answers] -= 1
        ctx.gradients = gradient, gradient[query, anchors].float()
        return -chance.clamp(min=1e-30).log().sum()

    @staticmethod
    def backward(ctx: Any, pull: Tensor) -> tuple[Tensor, Tensor, None, None]:
        for_scores, for_bonus = ctx.gradients
        return for_scores.mul_(pull), for_bonus * pull, None, None


def product_precision(vectors: Tensor, scores: int) -> torch.autocast:
    native = vectors.is_cpu and torch.cpu._is_avx512_bf16_supported()
    return torch.autocast("cpu", torch.bfloat16, enabled=native and scores >= LOW_PRECISION_FROM)


def _sample_pool(decoder: DecoderModule, candidates: int, answers: Tensor) -> Tensor:
    """The answers and random others, sorted. Its size is fixed, so torch can reuse its kernels."""
    priority = torch.rand(len(decoder.mention_share), device=answers.device)
    priority[answers] = 2
    size = max(candidates + CHUNK, int((priority == 2).sum()))
    return priority.topk(size, sorted=False).indices.sort().values


def _log_inclusion(decoder: DecoderModule, candidates: int, pool: Tensor, answers: int) -> Tensor:
    """How likely each candidate was to be in the pool; frequent ones must not pay for it."""
    by_chance = candidates / len(decoder.mention_share)
    return torch.log1p(-(1 - by_chance) * torch.exp(-answers * decoder.mention_share[pool]))


def _relation_loss(
    decoder: DecoderModule, anchors: Tensor, relations: Tensor, table: Tensor
) -> Tensor:
    answers = anchors.roll(len(anchors) // 2, 0)
    with product_precision(anchors, len(anchors) * len(table) * 2):
        scores = decoder.formula.against_relations(anchors, table, answers)
    if scores is None:
        return anchors.new_zeros(())
    return functional.cross_entropy(scores.float(), relations, reduction="sum")


def _hinge(
    decoder: DecoderModule, objective: Objective, vectors: Tensor, triples: Tensor, askers: Tensor
) -> Tensor:
    """Half of a triple's negatives replace its object, and half its subject."""
    vectors = dropout(vectors, objective.dropout) + decoder.offset
    anchors, relations, answers = _queries(decoder, triples)
    shape = len(answers), (objective.negatives + 1) // 2
    negatives = torch.randint(len(decoder.mention_share), shape, device=vectors.device)
    chosen = torch.cat([askers.reshape(-1, 1), answers[:, None], negatives], 1)
    found = rows(vectors, chosen)
    scores = decoder.formula.against_each(found[:, 0], relations, decoder.table(), found[:, 1:])
    itself = chosen[:, 1:] == anchors[:, None]
    scores = scores + itself * rows(decoder.reflexive(), relations)[:, None]
    return torch.relu(objective.margin - scores[:, :1] + scores[:, 1:]).mean()


def _cubic_penalty(decoder: DecoderModule, vectors: Tensor, triples: Tensor) -> Tensor:
    """N3 (Lacroix et al. 2018): each vector is charged as often as the batch uses it."""
    anchors, relations, _ = _queries(decoder, triples)
    total = vectors.new_zeros(())
    for table, used, weight in ((vectors, anchors, 2), (decoder.table(), relations, 1)):
        index, uses = used.unique(return_counts=True)
        squares = rows(table, index).flatten(1).square()
        if decoder.architecture.decoder == "complex":
            squares = squares.view(len(index), 2, -1).sum(1)
        total = total + weight * ((squares * (squares + 1e-12).sqrt()).sum(1) * uses).sum()
    return total / len(anchors)
