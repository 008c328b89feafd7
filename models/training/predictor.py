"""An encoder and a decoder as one trainable torch module."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from kgc.models import design
from kgc.models.encoders.sources import InputWeights, VectorTable
from kgc.models.encoders.stack import LayerStack
from kgc.models.graph.graph import Graph
from kgc.models.graph.wiring import select_edges, wire
from kgc.models.scoring.arrays import rows
from kgc.models.scoring.ranking import KnownAnswers, filtered_ranks
from kgc.models.scoring.scorer import VectorScorer
from kgc.models.settings import Settings
from kgc.models.trained import TrainedModel
from kgc.models.training import losses
from kgc.models.training.decoder import DecoderModule
from kgc.models.training.strangers import Casting

# The part of `own_penalty` that falls on message neurons.
MESSAGE_PENALTY = 0.1


class LinkPredictor(nn.Module):
    """The training loop asks for `loss` and `reciprocal_ranks`; subclasses may change both."""

    def __init__(self, graph: Graph, settings: Settings) -> None:
        super().__init__()
        self.graph, self.settings = graph, settings
        architecture, schedule = settings.architecture, settings.schedule
        objective = settings.objective
        entities, relations = len(graph.entities), len(graph.relations)
        self.known = KnownAnswers(graph.known, relations)
        self.rule = design.neighbour_rule(architecture)
        edges = select_edges(graph, self.rule)
        strangers = architecture.convolutions and (objective.blank_rate or objective.absent_rate)
        self.casting = Casting(graph, self.rule, objective, edges) if strangers else None
        self.wiring = wire(edges, entities, relations, self.rule)
        source = InputWeights if architecture.kind.spiking_input else VectorTable
        spread = schedule.initial_spread
        self.source: InputWeights | VectorTable = source(entities, architecture, spread)
        layers = design.design_layers(architecture, relations, self.wiring, schedule.seed)
        self.stack = LayerStack(layers)
        self.decoder = DecoderModule(graph, architecture, spread)
        self.triples: Tensor
        self.register_buffer("triples", torch.tensor(graph.train), persistent=False)

    def encode(self) -> tuple[Tensor, list[Tensor]]:
        """Every entity's vector, and each spiking layer's steps."""
        vectors, spikes = self.stack(self.stack.first_layer(self.source()), self.wiring)
        return self._banded(vectors), spikes

    def _banded(self, vectors: Tensor) -> Tensor:
        """Values within the silent band become zero, and gradients pass straight through."""
        shape = self.settings.architecture
        if not (shape.drive and shape.silent_band):
            return vectors
        within = vectors.detach().abs() < (shape.silent_band + 0.5) * shape.time_scale / shape.steps
        within[self.wiring.nodes :] = False
        return vectors - vectors.detach() * within

    def loss(self, batch: Tensor) -> Tensor:
        """The loss of a step on these rows of the training triples."""
        triples, entities = self.triples[batch], self.wiring.nodes
        objective = self.settings.objective
        cast = self.casting.draw(batch.numpy()) if self.casting else None
        first = self.stack.first_layer(self.source())
        if cast:
            blank = self.stack.first_layer(self.source.blank())
            blanks = blank.expand(cast.wiring.nodes - entities, -1)
            vectors, spikes = self.stack(torch.cat([first, blanks]), cast.wiring)
            vectors = self._banded(vectors)
            nodes, askers = (torch.as_tensor(x).to(triples) for x in (cast.nodes, cast.askers))
            total = losses.link_loss(self.decoder, objective, rows(vectors, nodes), triples, askers)
        else:
            vectors, spikes = self.stack(first, self.wiring)
            vectors = self._banded(vectors)
            total = losses.link_loss(self.decoder, objective, vectors, triples)
        if objective.own_penalty:
            total = total + objective.own_penalty * self._from_blank(first) / len(self.triples)
        if objective.l2:
            size = vectors.square().mean() + self.decoder.rows.square().mean()
            total = total + objective.l2 * size
        return total + self._timing_loss([layer[:entities] for layer in spikes])

    def _from_blank(self, first: Tensor) -> Tensor:
        """The first layer's squared distance from that of blank entities."""
        architecture = self.settings.architecture
        if isinstance(self.source, InputWeights) and architecture.drive:
            first = self.source.latent[:, 0]
        elif architecture.kind.spiking_input:
            first = design.spike_times(architecture, 1).vectors(first)
        squares, width = first.square().sum(0), architecture.dimension
        return squares[:width].sum() + MESSAGE_PENALTY * squares[width:].sum()

    def _timing_loss(self, spikes: list[Tensor]) -> Tensor | float:
        if not spikes:
            return 0.0
        architecture, objective = self.settings.architecture, self.settings.objective
        deadline = min(2.2 * design.resting_time(architecture, 1), 0.95) * architecture.steps
        if architecture.input_law == "normal":
            deadline = architecture.steps - 1
        watched = spikes[0]
        if architecture.drive:
            # Silence reads as rest, so an output must keep clear of the window's end.
            watched, deadline = spikes[-1], architecture.steps - 2
        loss = objective.silence_penalty * torch.relu(watched - deadline).mean()
        if objective.spike_penalty:
            resting = design.resting_time(architecture, len(spikes))
            late = torch.relu(spikes[-1] / architecture.steps - resting)
            loss = loss + objective.spike_penalty * late.sum(1).mean()
        return loss

    @torch.no_grad()
    def scorer(self) -> VectorScorer:
        return VectorScorer(self.encode()[0].cpu().numpy(), self.decoder.weights())

    def reciprocal_ranks(self, triples: np.ndarray) -> np.ndarray:
        """For each triple, the mean of its two directions'."""
        return (1 / filtered_ranks(self.scorer(), triples, self.known)).reshape(2, -1).mean(axis=0)

    @torch.no_grad()
    def trained(self) -> TrainedModel:
        weights, blank = (x.cpu().numpy().copy() for x in (self.source(), self.source.blank()))
        layers: list[Any] = [module.spec() for module in self.stack.layers]
        if layers[0].spiking:
            weights, blank = (np.rint(x).astype(np.int16) for x in (weights, blank))
        if self.settings.architecture.drive:
            firing = self._firing(weights).cpu().numpy()
            weights[:, 0, : layers[0].drives][~firing] *= -1
        layers[0] = replace(layers[0], weights=weights, blank=blank)
        decoder = self.decoder.weights()
        return TrainedModel(self.graph, self.rule, layers, decoder, self.settings.flat())

    def _firing(self, weights: np.ndarray) -> Tensor:
        """Which output neurons keep their drive: silence stands for zero, the commonest value."""
        vectors = self.encode()[0]
        undriven = torch.tensor(weights).to(vectors)
        undriven[:, 0, : vectors.shape[1]] = 0
        stray = self.stack(self.stack.first_layer(undriven), self.wiring)[0]
        return (vectors.abs() > 1e-4) | (stray != 0)
