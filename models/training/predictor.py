"""An encoder and a decoder as one trainable torch module."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from kgc.models.embedding.spec import Embedding
from kgc.models.graph.graph import Graph
from kgc.models.graph.wiring import select_edges, with_gains, with_loops
from kgc.models.nn import design
from kgc.models.nn.decoder import DecoderModule
from kgc.models.nn.sources import EVERY_COLUMN, EntityWeights, InputWeights, VectorTable
from kgc.models.nn.stack import LayerStack
from kgc.models.scoring.arrays import rows
from kgc.models.scoring.ranking import filtered_ranks
from kgc.models.scoring.scorer import VectorScorer
from kgc.models.settings.fields import Settings
from kgc.models.terms.match import Match
from kgc.models.training import losses, penalties
from kgc.models.training.entity_dropout import EntityDropout
from kgc.models.training.neighbourhood import Encoding, Neighbourhood, NeighbourSampler
from kgc.models.training.sampling import Sampler

# Entities encoded at a time, where all are wanted.
BLOCK = 8192


class LinkPredictor(nn.Module):
    """The training loop asks for `loss` and `reciprocal_ranks`; subclasses may change both."""

    def __init__(
        self, graph: Graph, settings: Settings, adapt: Callable[[list], list] = list
    ) -> None:
        """`adapt` may change the layers that the settings give."""
        super().__init__()
        self.graph = graph
        self.settings = settings
        architecture, schedule = settings.architecture, settings.schedule
        objective = settings.objective
        entities, relations = len(graph.entities), len(graph.relations)
        self.known = graph.known_answers
        self.rule = design.neighbour_rule(architecture)
        edges = with_gains(select_edges(graph, self.rule), relations, self.rule)
        depth, messages = architecture.convolutions, bool(architecture.message_neurons)
        self.neighbours = NeighbourSampler(edges, relations, self.rule, depth, messages)
        self.sampler = Sampler(graph, objective)
        stand_ins = depth and objective.blank_rate
        self.entity_dropout = EntityDropout(graph, self.rule, objective) if stand_ins else None
        source = InputWeights if architecture.kind.spiking_input else VectorTable
        spread = schedule.initial_spread
        self.source: EntityWeights = source(entities, architecture, spread)
        wiring = with_loops(edges, relations, self.rule)
        layers = design.design_layers(architecture, relations, wiring, schedule.seed)
        self.stack = LayerStack(adapt(layers))
        self.decoder = DecoderModule(graph, architecture, spread)
        width = architecture.dimension
        self.columns = slice(0, width), slice(width, architecture.first_width)

    def encode(self, entities: np.ndarray) -> tuple[Tensor, list[Tensor]]:
        """Compute these entities' vectors, and each spiking layer's steps."""
        encoding = self._encode(self.neighbours.around(entities))
        return encoding.vectors, encoding.spikes

    def _encode(self, part: Neighbourhood, driven: bool = True) -> Encoding:
        first: list[Tensor] = []
        for entities, columns in zip((part.entities, part.heard), self.columns, strict=True):
            if columns.start < columns.stop:
                weights = self.source.weights(self.source.look_up(entities, columns), columns)
                first.append(self.stack.first_layer(weights, own=not first))
        own = first[0] if driven else torch.zeros_like(first[0])
        if part.stand_ins:
            blank = self.stack.first_layer(self.source.blank()[..., self.columns[0]], own=True)
            own = torch.cat([blank.expand(part.stand_ins, -1), own])
        messages = first[1] if first[1:] else own[:, :0]
        vectors, spikes = self.stack(own, messages, part.wirings)
        if self.settings.architecture.drive:
            spikes[0] = messages
        return Encoding(part.stand_ins, vectors, spikes, first)

    def loss(self, batch: np.ndarray) -> Tensor:
        """Compute the loss of a step on these rows of the training triples."""
        objective, device = self.settings.objective, self.source.latent.device
        sample = self.sampler.draw(batch, device)
        dropped = self.entity_dropout.draw(batch, sample) if self.entity_dropout else None
        encoding = self._encode(self.neighbours.around(sample.entities, dropped))
        vectors, asking = encoding.vectors, None
        if dropped:
            asking = rows(vectors, torch.as_tensor(dropped.askers, device=device))
            vectors = vectors[encoding.stand_ins :]
        total = losses.link_loss(self.decoder, objective, vectors, sample, asking)
        if objective.l2:
            size = vectors.square().mean() + self.decoder.rows.square().mean()
            total = total + objective.l2 * size
        return total + penalties.timing(self.settings, encoding)

    def _blocks(self) -> Iterator[np.ndarray]:
        entities = len(self.graph.entities)
        return (np.arange(k, min(k + BLOCK, entities)) for k in range(0, entities, BLOCK))

    @torch.no_grad()
    def vectors(self) -> np.ndarray:
        shape = len(self.graph.entities), self.settings.architecture.dimension
        vectors = np.empty(shape, np.float32)
        for block in self._blocks():
            vectors[block] = self.encode(block)[0].cpu()
        return vectors

    def scorer(self) -> VectorScorer:
        return VectorScorer(self.vectors(), self.decoder.weights())

    def reciprocal_ranks(self, triples: np.ndarray) -> np.ndarray:
        """Give each triple the mean reciprocal rank of its two directions."""
        return (1 / filtered_ranks(self.scorer(), triples, self.known)).reshape(2, -1).mean(axis=0)

    @torch.no_grad()
    def match(self) -> Match:
        """Give the embedding and the decoder as a term, with weights of 1."""
        layers: list[Any] = [module.spec() for module in self.stack.layers]
        kind = np.int16 if layers[0].spiking else np.float32
        weights = np.empty(self.source.latent.shape, kind)
        for block in self._blocks():
            weights[block] = self._weights(block).cpu()
        blank = self.source.blank().cpu().numpy().astype(kind)
        layers[0] = replace(layers[0], weights=weights, blank=blank)
        ones = np.ones(2 * len(self.graph.relations), np.float32)
        return Match(ones, Embedding(layers, self.rule), self.decoder.weights())

    def _weights(self, entities: np.ndarray) -> Tensor:
        """Give the weights to store. Silence stands for zero, so such a neuron loses its drive."""
        weights = self.source.weights(self.source.look_up(entities, EVERY_COLUMN), EVERY_COLUMN)
        if self.settings.architecture.drive:
            part = self.neighbours.around(entities)
            vectors, stray = (self._encode(part, driven).vectors for driven in (True, False))
            silent = (vectors.abs() <= 1e-4) & (stray == 0)
            weights[:, 0, self.columns[0]] *= 1 - 2 * silent
        return weights
