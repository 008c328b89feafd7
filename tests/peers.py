"""Our models rebuilt in peer libraries, for the tests and the benchmarks."""

from importlib import import_module
from pathlib import Path
from unittest import mock

import numpy as np
import torch

from kgc.models.nn.plain_wave import PlainWave

# `.ci/peers` makes these, on Python 3.10.
STOCK_LAVA_PYTHON = Path(__file__).parents[1] / ".peers/lava/bin/python"
NEST_PYTHON = Path(__file__).parents[1] / ".peers/nest/bin/python"


def import_unscripted(name):
    """Import a peer that asks for TorchScript, which torch has dropped. Its code runs as it is."""
    with mock.patch.object(torch.jit, "script", lambda code, **_: code, create=True):
        return import_module(name)


def rgcn_conv_like(layer, edges):
    """PyTorch Geometric's RGCNConv with the frozen weights of a dense convolution.

    Given `wanted` nodes, it gets their edges and neighbours alone.
    """
    geometric = import_unscripted("torch_geometric.nn")
    count, width, _ = layer.matrices.shape
    peer = geometric.RGCNConv(width, width, count - 1, bias=False).requires_grad_(False)
    peer.weight.copy_(layer.matrices.detach()[:-1])
    peer.root.copy_(layer.matrices.detach()[-1])
    index, kinds = torch.tensor(np.stack([edges.source, edges.target])), torch.tensor(edges.filter)

    def convolve(vectors, wanted=None):
        if wanted is None:
            return peer(vectors, index, kinds)
        place = torch.full((len(vectors),), -1).index_put_((wanted,), torch.arange(len(wanted)))
        kept = place[index[1]] >= 0
        heard, source = index[0, kept].unique(return_inverse=True)
        part = torch.stack([source, place[index[1, kept]]])
        return peer((vectors[heard], vectors[wanted]), part, kinds[kept])

    return convolve


def pykeen_ranker(scorer):
    """A function of test and known triples that gives PyKEEN's filtered, realistic ranks."""
    import_unscripted("pykeen.models")
    from pykeen.evaluation import RankBasedEvaluator
    from pykeen.models import ComplEx
    from pykeen.nn.init import PretrainedInitializer
    from pykeen.triples import KGInfo

    def preset(rows):
        pairs = torch.tensor(rows).view(len(rows), 2, -1).transpose(1, 2)
        return PretrainedInitializer(pairs.contiguous())

    relations, reflexive = scorer.relations, torch.tensor(scorer.weights.reflexive)

    class Reciprocal(ComplEx):
        """PyKEEN's ComplEx, with our inverse relations and our term for an entity with itself."""

        def score_t(self, hr_batch, **options):
            scores = super().score_t(hr_batch, **options)
            scores[torch.arange(len(scores)), hr_batch[:, 0]] += reflexive[hr_batch[:, 1]]
            return scores

        def score_h(self, rt_batch, **options):
            return self.score_t(rt_batch.flip(1) + torch.tensor([0, relations]))

    model = Reciprocal(
        triples_factory=KGInfo(len(scorer.vectors), 2 * relations, False),
        embedding_dim=scorer.vectors.shape[1] // 2,
        entity_initializer=preset(scorer.vectors),
        relation_initializer=preset(scorer.weights.table),
        regularizer=None,
        random_seed=0,
    )

    def ranks(test, known):
        evaluator = RankBasedEvaluator(clear_on_finalize=False)
        evaluator.evaluate(
            model,
            torch.tensor(test),
            batch_size=256,
            additional_filter_triples=[torch.tensor(known)],
            use_tqdm=False,
        )
        return np.concatenate(
            [part for side in ("tail", "head") for part in evaluator.ranks[side, "realistic"]]
        )

    return ranks


def geometric_wave(edges, constants):
    """The wave with PyTorch Geometric passing its messages, over every edge of the graph."""
    geometric = import_unscripted("torch_geometric.nn")

    class Passing(geometric.MessagePassing):
        def forward(self, index, sent, weights, shown):
            return self.propagate(index, sent=sent, weights=weights, shown=shown)

        def message(self, sent_j, weights, shown):
            return sent_j * weights[:, None] * shown[..., None]

    class Wave(PlainWave):
        def deliver(self, sent, weights, shown):
            return passing(index, sent, weights, shown)

    passing, index = (
        Passing("sum", node_dim=0),
        torch.tensor(np.stack([edges.source, edges.target])),
    )
    return Wave(edges, constants, "cpu")
