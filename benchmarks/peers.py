"""Training and ranking speed beside PyTorch Geometric, plain torch and PyKEEN."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch

import kgc
from benchmarks.common import Row, Workspace, main, seconds
from kgc.models.graph.answers import KnownAnswers
from kgc.models.graph.wiring import select_edges
from kgc.models.nn import plain_spiking as reference
from kgc.models.nn import spiking as functions
from kgc.models.scoring.ranking import filtered_ranks
from kgc.models.settings.defaults import choose_settings
from kgc.models.training import losses
from kgc.models.training.loop import Trainer
from kgc.models.training.predictor import LinkPredictor
from kgc.readers.triples import read_graph, read_triples
from tests.peers import pykeen_ranker, rgcn_conv_like


def frozen_step(space: Workspace) -> Iterator[Row]:
    """Forward, loss, backward and Adam, with the same frozen dense filters and subgraph."""
    graph = read_graph(space.data / "codex-s")
    predictor = LinkPredictor(graph, choose_settings(graph, "paper", {"model": "frozen-rgcn"}))
    encoder = predictor.encoder
    peer = rgcn_conv_like(encoder.stack.layers[1].convolve, select_edges(graph, encoder.rule))
    optimiser = torch.optim.Adam(predictor.parameters(), fused=True)

    def peer_step(batch: np.ndarray) -> None:
        optimiser.zero_grad()
        sample = predictor.sampler.draw(batch, torch.device("cpu"))
        vectors = peer(encoder.tables[0].latent, torch.from_numpy(sample.entities))
        losses.link_loss(
            predictor.decoder, predictor.settings.objective, vectors, sample
        ).backward()
        optimiser.step()

    trainer = Trainer(predictor)

    def our_step(batch: np.ndarray) -> None:
        predictor.loss(batch).backward()
        trainer.optimiser.step(1, trainer.rates)

    for size in (predictor.settings.schedule.batch_size, 1024):
        ours, theirs = (seconds(partial(x, np.arange(size)), 25) for x in (our_step, peer_step))
        yield {"batch": size, "kgc s": ours, "RGCNConv s": theirs, "ratio": theirs / ours}


def spiking_kernels(space: Workspace) -> Iterator[Row]:
    """Both layers of a model with relays, forward and backward."""
    model = kgc.load(space.model("codex-s", drive=False, wave=False))
    inputs, layer, _ = model.layers
    weights = torch.tensor(inputs.weights, dtype=torch.float32, requires_grad=True)

    def both_ways(backend: object) -> None:
        sent, wiring = layer.sources(backend.input_spikes(weights, inputs), model.wiring)
        backend.convolution_spikes(sent, sent[:0], wiring, layer).square().sum().backward()

    ours, plain = (seconds(partial(both_ways, backend)) for backend in (functions, reference))
    yield {"job": "SR-GCN layers", "kgc s": ours, "plain torch s": plain, "ratio": plain / ours}


def evaluation(space: Workspace) -> Iterator[Row]:
    for name in space.chosen("codex-s"):
        session = kgc.Session(space.program(name))
        graph, scorer = session.model.graph, session.snapshot.host().summands[0].decoder
        test = graph.encode(read_triples(space.data / name / "test.txt").facts)
        test = test[(test >= 0).all(axis=1)]
        peer = partial(pykeen_ranker(scorer), test, graph.known)

        def rank(
            test: np.ndarray = test, graph: object = graph, scorer: object = scorer
        ) -> np.ndarray:
            return filtered_ranks(
                scorer,
                test,
                KnownAnswers(np.concatenate([graph.known, test]), len(graph.relations)),
            )

        ours, theirs = seconds(rank), seconds(peer, 1)
        yield {
            "graph": name,
            "kgc s": ours,
            "PyKEEN s": theirs,
            "ratio": theirs / ours,
            "equal ranks": float((rank() == peer()).mean()),
        }


if __name__ == "__main__":
    main(frozen_step, spiking_kernels, evaluation)
