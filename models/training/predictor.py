"""An encoder and a decoder as one trainable torch module."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from kgc.models.encoders.sources import InputWeights, VectorTable
from kgc.models.encoders.stack import LayerStack
from kgc.models.filters import draw_filters, rounded
from kgc.models.graph.graph import Graph
from kgc.models.graph.wiring import Edges, Wiring, run_members, run_starts, select_edges, wire
from kgc.models.scoring.scorer import Scorer
from kgc.models.settings import Settings
from kgc.models.spiking.grid import resting_time
from kgc.models.trained import TrainedModel
from kgc.models.training import losses
from kgc.models.training.head import DecoderHead

# An entity with this many facts asks as a stranger half as often as one with none.
FEW_FACTS = 20
# The part of `own_penalty` that falls on message neurons.
MESSAGE_PENALTY = 0.1


class LinkPredictor(nn.Module):
    """The training loop asks for `loss` and `scorer`; subclasses may change both."""

    def __init__(self, graph: Graph, settings: Settings) -> None:
        super().__init__()
        self.graph, self.settings = graph, settings
        entities, relations = len(graph.entities), len(graph.relations)
        self.edges = select_edges(graph, settings)
        self.edge_starts = run_starts(self.edges.target, entities)
        self.facts = np.bincount(graph.train[:, [0, 2]].ravel(), minlength=entities)
        self.wiring = wire(self.edges, entities, relations, settings)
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
        triples = self.triples[batch]
        first = self.stack.first_layer(self.source())
        askers, wiring = self._with_strangers(batch.numpy())
        blanks = self.stack.first_layer(self.source.blank()).expand(wiring.nodes - len(first), -1)
        vectors, spikes = self.stack(torch.cat([first, blanks]) if len(blanks) else first, wiring)
        total = losses.link_loss(self.head, vectors, triples, torch.as_tensor(askers).to(triples))
        if self.settings.own_penalty:
            total = total + self.settings.own_penalty * self._own_size(first) / len(self.triples)
        return total + self._timing_loss([layer[: len(first)] for layer in spikes])

    def _with_strangers(self, batch: np.ndarray) -> tuple[np.ndarray, Wiring]:
        """The nodes that ask about the batch's subjects, then objects, and their wiring.

        Some queries are asked by a stranger: an extra node that is blank, and has all of the
        entity's edges but the one asked about. That is how a new entity will look, and it makes
        the messages say what the entity's own neurons would otherwise learn by heart.
        """
        askers, entities = self.graph.train[batch][:, [0, 2]].T.flatten(), self.wiring.nodes
        if not (self.settings.convolutions and self.settings.blank_rate):
            return askers, self.wiring
        chance = self.settings.blank_rate * FEW_FACTS / (FEW_FACTS + self.facts[askers])
        strange = np.flatnonzero(torch.rand(len(askers)).numpy() < chance)
        begins, ends = self.edge_starts[askers[strange]], self.edge_starts[askers[strange] + 1]
        stranger, rows = run_members(begins, ends - begins)
        copied = replace(self.edges[rows], target=entities + stranger)
        edges = Edges.join(
            [self.edges, copied[copied.triple != batch[strange % len(batch)][stranger]]]
        )
        askers[strange] = entities + np.arange(len(strange))
        return askers, wire(
            edges, entities + len(strange), len(self.graph.relations), self.settings
        )

    def _own_size(self, first: Tensor) -> Tensor:
        squares = (
            (self.stack.grid.embed(first, 1) if self.settings.spiking_input else first)
            .square()
            .sum(0)
        )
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

    @torch.no_grad()
    def trained(self) -> TrainedModel:
        own, blank = (part.cpu().numpy().copy() for part in (self.source(), self.source.blank()))
        if self.settings.spiking_input:
            own, blank = (np.rint(part).astype(np.int16) for part in (own, blank))
        filters = self.stack.filters()
        return TrainedModel(self.settings, self.graph, own, blank, filters, self.head.weights())
