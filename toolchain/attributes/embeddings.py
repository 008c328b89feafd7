"""The thesis's seven embeddings, each after its own paper, on the common training loop."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from kgc.models.graph.graph import Graph
from kgc.models.scoring.arrays import rows
from kgc.models.settings.defaults import choose_settings
from kgc.models.settings.fields import Settings
from kgc.models.training import losses
from kgc.models.training.control import Control
from kgc.models.training.loop import fit
from kgc.models.training.predictor import LinkPredictor
from kgc.progress import stage_bars

DIMENSION = 64
# Sampled rivals, for the models that are too slow to rank every entity while training.
RIVALS = 100


class Attributive(LinkPredictor):
    """An embedding that also learns `literals`: entities x attributes, in (0, 1) or NaN."""

    def __init__(self, graph: Graph, settings: Settings, literals: np.ndarray) -> None:
        super().__init__(graph, settings)
        table = torch.from_numpy(literals)
        self.features = table.nan_to_num(0)
        self.cells = (~table.isnan()).nonzero()
        self.attributes = table.shape[1]
        self.triples = torch.tensor(graph.train)
        self.add_layers(settings.architecture.dimension)

    @property
    def table(self) -> Tensor:
        return self.encoder.tables[0].latent

    def add_layers(self, width: int) -> None:
        raise NotImplementedError

    def link_loss(self, vectors: Tensor, batch: np.ndarray) -> Tensor:
        sample = self.sampler.draw(batch, vectors.device)
        sampled = rows(vectors, torch.from_numpy(sample.entities))
        return losses.link_loss(self.decoder, self.settings.objective, sampled, sample)

    def attribute_loss(
        self, size: int, error: Callable[[Tensor, Tensor, Tensor], Tensor]
    ) -> Tensor | float:
        """Average `error(vectors, attributes, values)` over a sample of the known values."""
        if not len(self.cells):
            return 0.0
        entities, attributes = self.cells[torch.randint(len(self.cells), (size,))].T
        values = self.features[entities, attributes]
        return error(rows(self.table, entities), attributes, values).mean()


class TransEA(Attributive):
    """Wu and Wang 2018: TransE, and a linear regression from each vector to each attribute."""

    SHARE = 0.5

    def add_layers(self, width: int) -> None:
        self.lines = nn.Parameter(torch.zeros(self.attributes, width + 1))

    def loss(self, batch: np.ndarray) -> Tensor:
        def error(vectors: Tensor, attributes: Tensor, values: Tensor) -> Tensor:
            lines = rows(self.lines, attributes)
            return ((vectors * lines[:, :-1]).sum(1) + lines[:, -1] - values).abs()

        structure = self.link_loss(self.table, batch)
        return (1 - self.SHARE) * structure + self.SHARE * self.attribute_loss(len(batch), error)


class LiteralE(Attributive):
    """Kristiadi et al. 2019: a gate mixes each vector with its entity's literals before scoring."""

    def add_layers(self, width: int) -> None:
        self.gate = nn.Linear(width + self.attributes, 2 * width)

    def _gated(self) -> Tensor:
        vectors = self.table
        opening, proposal = self.gate(torch.cat([vectors, self.features], 1)).chunk(2, 1)
        return torch.lerp(vectors, proposal.tanh(), opening.sigmoid())

    @torch.no_grad()
    def vectors(self) -> np.ndarray:
        return self._gated().numpy()

    def loss(self, batch: np.ndarray) -> Tensor:
        return self.link_loss(self._gated(), batch)


class Neural(Attributive):
    """A model with a scoring network of its own in place of a decoder."""

    def against_sample(self, triples: Tensor, rivals: int) -> Tensor:
        """Score each query's true answer, and then some random entities."""
        raise NotImplementedError

    @torch.no_grad()
    def reciprocal_ranks(self, triples: np.ndarray) -> np.ndarray:
        scores = self.against_sample(torch.from_numpy(triples), RIVALS)
        return (1 / (scores >= scores[:, :1]).sum(1)).numpy()


class MTKGNN(Neural):
    """Tay et al. 2017: RelNet judges triples, AttrNet regresses attributes, on shared vectors."""

    def add_layers(self, width: int) -> None:
        # One layer on the concatenation of subject, relation and object, kept in three parts.
        self.as_subject, self.as_relation, self.as_object = (
            nn.Linear(width, width) for _ in range(3)
        )
        self.verdict = nn.Linear(width, 1)
        self.attribute_vectors = nn.Parameter(torch.randn(self.attributes, width) * 0.1)
        self.attribute_net = nn.Sequential(
            nn.Linear(2 * width, width), nn.Tanh(), nn.Linear(width, 1), nn.Sigmoid()
        )

    def against_sample(self, triples: Tensor, rivals: int) -> Tensor:
        vectors = self.table
        subjects, relations, objects = triples.T
        first, second = self.as_subject(vectors), self.as_object(vectors)
        link = rows(self.as_relation(self.decoder.rows), relations)[:, None]
        hidden = []
        for asking, answering, anchors, answers in (
            (first, second, subjects, objects),
            (second, first, objects, subjects),
        ):
            others = torch.randint(len(vectors), (len(answers), rivals))
            candidates = torch.cat([answers[:, None], others], 1)
            hidden.append(rows(asking, anchors[:, None]) + link + rows(answering, candidates))
        return self.verdict(torch.cat(hidden).tanh())[..., 0]

    def loss(self, batch: np.ndarray) -> Tensor:
        def error(vectors: Tensor, attributes: Tensor, values: Tensor) -> Tensor:
            joined = torch.cat([rows(self.attribute_vectors, attributes), vectors], 1)
            return (self.attribute_net(joined)[:, 0] - values).square()

        scores = self.against_sample(self.triples[batch], 2)
        true, false = functional.softplus(-scores[:, 0]), functional.softplus(scores[:, 1:])
        relational = true.mean() + false.mean()
        return relational + self.attribute_loss(len(batch), error)


class ASNE(Neural):
    """Liao et al. 2018: a tower on identity and attributes predicts a node's neighbours."""

    def add_layers(self, width: int) -> None:
        self.attribute_layer = nn.Linear(self.attributes, width, bias=False)
        self.tower = nn.Sequential(nn.Linear(2 * width, width), nn.Softsign())
        self.as_neighbour = nn.Parameter(torch.randn(len(self.features), width) * 0.1)

    def _top(self) -> Tensor:
        return self.tower(torch.cat([self.table, self.attribute_layer(self.features)], 1))

    @torch.no_grad()
    def vectors(self) -> np.ndarray:
        return (self._top() + self.as_neighbour).numpy()

    def against_sample(self, triples: Tensor, rivals: int) -> Tensor:
        ends = triples[:, [0, 2]]
        asking = rows(self._top(), ends.flatten())
        truth = rows(self.as_neighbour, ends.flip(1).flatten())
        others = rows(self.as_neighbour, torch.randint(len(self.features), (rivals,)))
        return torch.cat([(asking * truth).sum(1, keepdim=True), asking @ others.T], 1)

    def loss(self, batch: np.ndarray) -> Tensor:
        return -self.against_sample(self.triples[batch], RIVALS).log_softmax(1)[:, 0].mean()


_TRANSLATION = {"loss": "hinge", "negatives": 4, "n3": 0.001, "learning_rate": 0.02}
_TRANSLATION |= {"inverse_relations": False}
_LITERAL_E = {"candidates": 1024, "learning_rate": 0.02}
KINDS: dict[str, tuple[type[Attributive] | None, dict[str, Any]]] = {
    "transe": (None, {**_TRANSLATION, "decoder": "transe", "margin": 4.0}),
    "transr": (None, {**_TRANSLATION, "decoder": "transr", "margin": 2.0, "dimension": 32}),
    "transea": (TransEA, {**_TRANSLATION, "decoder": "transe", "margin": 4.0}),
    "literale-distmult": (LiteralE, {**_LITERAL_E, "decoder": "distmult"}),
    "literale-complex": (LiteralE, {**_LITERAL_E, "decoder": "complex"}),
    "mtkgnn": (MTKGNN, {"inverse_relations": False, "learning_rate": 0.01}),
    "asne": (ASNE, {"learning_rate": 0.01}),
}


def uses_literals(kind: str) -> bool:
    return KINDS[kind][0] is not None


def embedding_settings(kind: str, graph: Graph, seed: int) -> Settings:
    epochs = min(60, math.ceil(5000 / math.sqrt(len(graph.train))))
    common = {"model": "shallow", "dimension": DIMENSION, "decoder_terms": False}
    common |= {"epochs": epochs, "validations": 2, "seed": seed}
    return choose_settings(graph, "default", common | KINDS[kind][1])


def train_embedding(
    kind: str, graph: Graph, literals: np.ndarray, seed: int, progress: bool = False
) -> np.ndarray:
    predictor, _ = KINDS[kind]
    settings = embedding_settings(kind, graph, seed)
    build = partial(predictor, literals=literals) if predictor else LinkPredictor
    with stage_bars(progress) as report:
        return fit(graph, settings, Control(report=report), build=build).predictor.vectors()
