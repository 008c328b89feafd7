"""An encoder and a decoder as one trainable torch module."""

import numpy as np
import torch
from torch import Tensor, nn

from kgc.models.encoders.sources import InputWeights, VectorTable
from kgc.models.encoders.stack import LayerStack
from kgc.models.filters import draw_filters, rounded
from kgc.models.graph.graph import Graph
from kgc.models.graph.wiring import select_edges, wire
from kgc.models.scoring.arrays import rows
from kgc.models.scoring.ranking import KnownAnswers, filtered_ranks
from kgc.models.scoring.scorer import Scorer
from kgc.models.settings import Settings
from kgc.models.spiking.grid import resting_time
from kgc.models.trained import TrainedModel
from kgc.models.training import losses
from kgc.models.training.head import DecoderHead
from kgc.models.training.strangers import Casting

# The part of `own_penalty` that falls on message neurons.
MESSAGE_PENALTY = 0.1


class LinkPredictor(nn.Module):
    """The training loop asks for `loss` and `reciprocal_ranks`; subclasses may change both."""

    def __init__(self, graph: Graph, settings: Settings) -> None:
        super().__init__()
        self.graph, self.settings = graph, settings
        entities, relations = len(graph.entities), len(graph.relations)
        self.known = KnownAnswers(graph.known, relations)
        edges = select_edges(graph, settings)
        self.casting = (
            Casting(graph, settings, edges)
            if settings.convolutions and (settings.blank_rate or settings.absent_rate)
            else None
        )
        self.wiring = wire(edges, entities, relations, settings)
        filters = [
            draw_filters(settings, relations, depth) for depth in range(settings.convolutions)
        ]
        if settings.model == "sr-gcn":
            filters = [rounded(bank, self.wiring) for bank in filters]
        source = InputWeights if settings.spiking_input else VectorTable
        self.source: InputWeights | VectorTable = source(entities, settings)
        self.stack = LayerStack(settings, filters)
        self.head = DecoderHead(graph, settings)
        self.triples: Tensor
        self.register_buffer("triples", torch.tensor(graph.train), persistent=False)

    def encode(self) -> tuple[Tensor, list[Tensor]]:
        """Every entity's vector, and each spiking layer's steps."""
        return self.stack(self.stack.first_layer(self.source()), self.wiring)

    def loss(self, batch: Tensor) -> Tensor:
        """The loss of a step on these rows of the training triples."""
        triples, entities = self.triples[batch], self.wiring.nodes
        cast = self.casting.draw(batch.numpy()) if self.casting else None
        first = self.stack.first_layer(self.source())
        if cast:
            blanks = self.stack.first_layer(self.source.blank()).expand(
                cast.wiring.nodes - entities, -1
            )
            vectors, spikes = self.stack(torch.cat([first, blanks]), cast.wiring)
            nodes, askers = (
                torch.as_tensor(part).to(triples) for part in (cast.nodes, cast.askers)
            )
            total = losses.link_loss(self.head, rows(vectors, nodes), triples, askers)
        else:
            vectors, spikes = self.stack(first, self.wiring)
            total = losses.link_loss(self.head, vectors, triples)
        if self.settings.own_penalty:
            total = total + self.settings.own_penalty * self._own_size(first) / len(self.triples)
        if self.settings.l2:
            total = total + self.settings.l2 * (
                vectors.square().mean() + self.head.rows.square().mean()
            )
        return total + self._timing_loss([layer[:entities] for layer in spikes])

    def _own_size(self, first: Tensor) -> Tensor:
        own = self.stack.grid.embed(first, 1) if self.settings.spiking_input else first
        squares = own.square().sum(0)
        width = self.settings.dimension
        return squares[:width].sum() + MESSAGE_PENALTY * squares[width:].sum()

    def _timing_loss(self, spikes: list[Tensor]) -> Tensor | float:
        if not spikes:
            return 0.0
        settings = self.settings
        deadline = min(2.2 * resting_time(settings, 1), 0.95) * settings.steps
        if settings.input_law == "normal":
            deadline = settings.steps - 1
        loss = settings.silence_penalty * torch.relu(spikes[0] - deadline).mean()
        if settings.spike_penalty:
            late = torch.relu(spikes[-1] / settings.steps - resting_time(settings, len(spikes)))
            loss = loss + settings.spike_penalty * late.sum(1).mean()
        return loss

    @torch.no_grad()
    def scorer(self) -> Scorer:
        return Scorer(self.encode()[0].cpu().numpy(), self.head.weights())

    def reciprocal_ranks(self, triples: np.ndarray) -> np.ndarray:
        """For each triple, the mean of its two directions'."""
        return (1 / filtered_ranks(self.scorer(), triples, self.known)).reshape(2, -1).mean(axis=0)

    @torch.no_grad()
    def trained(self) -> TrainedModel:
        own, blank = (part.cpu().numpy().copy() for part in (self.source(), self.source.blank()))
        if self.settings.spiking_input:
            own, blank = (np.rint(part).astype(np.int16) for part in (own, blank))
        filters = self.stack.filters()
        return TrainedModel(self.settings, self.graph, own, blank, filters, self.head.weights())
