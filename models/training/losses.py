"""Link-prediction losses and their penalties."""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn import functional

from kgc.models.graph.answers import as_queries
from kgc.models.nn.bags import weighted_rows
from kgc.models.nn.decoder import DecoderModule
from kgc.models.scoring.arrays import rows
from kgc.models.scoring.decoders import Bilinear
from kgc.models.settings.fields import Objective
from kgc.models.training.penalties import weighted_cubes
from kgc.models.training.sampling import CHUNK, CandidatePool, Sample
from kgc.models.training.softmax import CrossEntropy, picked_gradient, product_precision

# Among this many candidates, a dot product's gradient goes to a query's answer and a few rivals.
MANY_CANDIDATES, RIVALS = 400, 32


def link_loss(
    decoder: DecoderModule,
    objective: Objective,
    vectors: Tensor,
    sample: Sample,
    asking: Tensor | None = None,
) -> Tensor:
    """Compute a sample's loss from its entities' `vectors`. `asking` may stand in for anchors'."""
    ranking = _hinge if objective.loss == "hinge" else _cross_entropy
    loss = ranking(decoder, objective, vectors, sample, asking)
    if objective.n3:
        loss = loss + objective.n3 * _cubic_penalty(decoder, vectors, sample.triples)
    return loss


def _queries(decoder: DecoderModule, triples: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Give anchors, roles and answers. Each triple asks for its object, and then its subject."""
    by_direction = as_queries(triples.cpu().numpy(), decoder.relations).reshape(2, -1, 3)
    columns = by_direction.T.reshape(3, -1)
    anchors, asked, answers = (torch.from_numpy(x.copy()).to(triples.device) for x in columns)
    return anchors, asked, answers


def dropout(vectors: Tensor, rate: float) -> Tensor:
    if not rate:
        return vectors
    return vectors * torch.rand_like(vectors).ge_(rate).div_(1 - rate)


def _cross_entropy(
    decoder: DecoderModule,
    objective: Objective,
    vectors: Tensor,
    sample: Sample,
    asking: Tensor | None,
) -> Tensor:
    anchors, relations, answers = _queries(decoder, sample.triples)
    formula, table = decoder.formula, decoder.table()
    asking = (rows(vectors, anchors) if asking is None else asking) + decoder.offset
    asking = dropout(asking, objective.dropout)
    vectors = vectors + decoder.offset
    bonus = rows(decoder.reflexive(), relations)
    if isinstance(formula, Bilinear):
        queries = formula.project(asking, rows(table, relations))
        total = _dot_loss(queries, vectors, sample.pools, anchors, bonus, answers)
    else:
        total = vectors.new_zeros(())
        for part, pool in _chunks(len(answers), sample.pools):
            candidates = rows(vectors, pool.members) if pool else vectors
            scores = formula.against_all(asking[part], relations[part], table, candidates)
            contest = _within(pool, scores, anchors[part], bonus[part], answers[part])
            total = total + CrossEntropy.apply(*contest)
    if objective.relation_loss and formula.predicts_relations:
        others = asking.view(-1, 2, asking.shape[1]).flip(1).flatten(0, 1)
        pairs = formula.relation_query(asking, others)
        none = torch.zeros_like(bonus)
        on_relation = _dot_loss(pairs, table, [], relations, none, relations)
        total = total + objective.relation_loss * on_relation
    return total / len(answers)


def _chunks(
    queries: int, pools: list[CandidatePool]
) -> Iterator[tuple[slice, CandidatePool | None]]:
    for index, begin in enumerate(range(0, queries, 2 * CHUNK)):
        yield slice(begin, begin + 2 * CHUNK), pools[index] if pools else None


def _within(
    pool: CandidatePool | None, scores: Tensor, own: Tensor, bonus: Tensor, answers: Tensor
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Renumber a loss's arguments for a pool, and correct its scores for the sampling."""
    if not pool:
        return scores, own, bonus, answers
    own, answers = torch.searchsorted(pool.members, own), torch.searchsorted(pool.members, answers)
    scores -= pool.log_chance.to(scores.dtype)
    return scores, own, bonus + pool.log_chance[own], answers


def _dot_loss(
    queries: Tensor,
    vectors: Tensor,
    pools: list[CandidatePool],
    own: Tensor,
    bonus: Tensor,
    answers: Tensor,
) -> Tensor:
    """Summed cross-entropy of the dot products, with `bonus` on each query's `own` candidate."""
    sparse = vectors.is_cpu and len(vectors) >= MANY_CANDIDATES
    total, picks, slopes = vectors.new_zeros(()), [], []
    for part, pool in _chunks(len(answers), pools):
        with torch.set_grad_enabled(not sparse):
            candidates = rows(vectors, pool.members) if pool else vectors
            with product_precision(vectors, len(answers[part]) * len(candidates)):
                scores = queries[part] @ candidates.T
            contest = _within(pool, scores, own[part], bonus[part], answers[part])
        if sparse:
            loss, picked, slope = picked_gradient(*contest, RIVALS)
            picks.append(pool.members[picked] if pool else picked)
            slopes.append(slope)
        else:
            loss = CrossEntropy.apply(*contest)
        total = total + loss
    if not sparse:
        return total
    picked, slope = torch.cat(picks), torch.cat(slopes)
    on_own = (slope * (picked == own[:, None])).sum(1)
    # This has the loss's gradient, and `total` its value.
    surrogate = queries.flatten() @ weighted_rows(vectors, picked, slope).flatten() + bonus @ on_own
    return total + (surrogate - surrogate.detach())


def _hinge(
    decoder: DecoderModule,
    objective: Objective,
    vectors: Tensor,
    sample: Sample,
    asking: Tensor | None,
) -> Tensor:
    anchors, relations, answers = _queries(decoder, sample.triples)
    terms = decoder.architecture.decoder_terms
    vectors = dropout(vectors, objective.dropout)
    asking = rows(vectors, anchors) if asking is None else dropout(asking, objective.dropout)
    chosen = torch.cat([answers[:, None], sample.negatives], 1)
    candidates = rows(vectors, chosen)
    if terms:
        asking, candidates = asking + decoder.offset, candidates + decoder.offset
    scores = decoder.formula.against_each(asking, relations, decoder.table(), candidates)
    if terms:
        itself = chosen == anchors[:, None]
        scores = scores + itself * rows(decoder.reflexive(), relations)[:, None]
    # torch's mean counts the answer among the negatives.
    loss = functional.multi_margin_loss(scores, torch.zeros_like(answers), margin=objective.margin)
    return loss * (chosen.shape[1] / sample.negatives.shape[1])


def _cubic_penalty(decoder: DecoderModule, vectors: Tensor, triples: Tensor) -> Tensor:
    """Compute N3 (Lacroix et al. 2018). Each vector is charged as often as the batch uses it."""
    anchors, relations, _ = _queries(decoder, triples)
    total = vectors.new_zeros(())
    for table, used, weight in ((vectors, anchors, 2), (decoder.table(), relations, 1)):
        total = total + weight * weighted_cubes(
            table, decoder.formula.parts, used.bincount(minlength=len(table))
        )
    return total / len(anchors)
