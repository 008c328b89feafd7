"""An encoder and a decoder as one trainable torch module."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from kgc.models import design
from kgc.models.encoders.sources import EVERY_COLUMN, InputWeights, Source, VectorTable
from kgc.models.encoders.stack import LayerStack
from kgc.models.graph.graph import Graph
from kgc.models.graph.wiring import EdgeIndex, select_edges, self_filter, with_gains, with_loops
from kgc.models.scoring.arrays import rows
from kgc.models.scoring.ranking import filtered_ranks
from kgc.models.scoring.scorer import VectorScorer
from kgc.models.settings import Settings
from kgc.models.trained import TrainedModel
from kgc.models.training import losses
from kgc.models.training.decoder import DecoderModule
from kgc.models.training.neighbourhood import Neighbourhood, Surveyor
from kgc.models.training.penalties import weighted_squares
from kgc.models.training.sampling import Sample, Sampler
from kgc.models.training.strangers import Cast, Casting

# The part of `own_penalty` that falls on message neurons.
MESSAGE_PENALTY = 0.1
# Entities encoded at a time, where all are wanted.
BLOCK = 8192


@dataclass(frozen=True)
class Encoding:
    """A neighbourhood's `vectors`, and its spiking layers' steps.

    `latent` and `first` are pairs: the first layer's own neurons, and its message neurons.
    """

    vectors: Tensor
    spikes: list[Tensor]
    latent: list[Tensor]
    first: list[Tensor]


class LinkPredictor(nn.Module):
    """The training loop asks for `loss` and `reciprocal_ranks`; subclasses may change both."""

    def __init__(self, graph: Graph, settings: Settings) -> None:
        super().__init__()
        self.graph, self.settings = graph, settings
        architecture, schedule = settings.architecture, settings.schedule
        objective = settings.objective
        entities, relations = len(graph.entities), len(graph.relations)
        self.known = graph.known_answers
        self.rule = design.neighbour_rule(architecture)
        edges = with_gains(select_edges(graph, self.rule), relations, self.rule)
        loop = self_filter(relations) if self.rule.self_loop else None
        depth, messages = architecture.convolutions, bool(architecture.message_neurons)
        self.surveyor = Surveyor(EdgeIndex(edges, entities), depth, messages, loop)
        self.sampler = Sampler(graph, objective)
        strangers = depth and (objective.blank_rate or objective.absent_rate)
        self.casting = Casting(graph, self.rule, objective) if strangers else None
        source = InputWeights if architecture.kind.spiking_input else VectorTable
        spread = schedule.initial_spread
        self.source: Source = source(entities, architecture, spread)
        wiring = with_loops(edges, entities, entities, loop)
        self.stack = LayerStack(
            design.design_layers(architecture, relations, wiring, schedule.seed)
        )
        self.decoder = DecoderModule(graph, architecture, spread)
        width = architecture.dimension
        self.columns = slice(0, width), slice(width, architecture.first_width)

    def encode(self, entities: np.ndarray) -> tuple[Tensor, list[Tensor]]:
        """These entities' vectors, and each spiking layer's steps."""
        encoding = self._encode(self.surveyor.around(entities))
        return encoding.vectors, encoding.spikes

    def _encode(self, part: Neighbourhood, driven: bool = True) -> Encoding:
        latent: list[Tensor] = []
        first: list[Tensor] = []
        for entities, columns in zip((part.entities, part.heard), self.columns, strict=True):
            if columns.start < columns.stop:
                latent.append(self.source.lend(entities, columns))
                weights = self.source.weights(latent[-1], columns)
                first.append(self.stack.first_layer(weights, own=not first))
        own = first[0] if driven else torch.zeros_like(first[0])
        if part.strangers:
            blank = self.stack.first_layer(self.source.blank()[..., self.columns[0]], own=True)
            own = torch.cat([blank.expand(part.strangers, -1), own])
        vectors, spikes = self.stack(own, first[1] if first[1:] else own[:, :0], part.wirings)
        if self.settings.architecture.drive:
            spikes[0] = first[1]
        return Encoding(
            self._banded(vectors, part.strangers) if driven else vectors, spikes, latent, first
        )

    def _banded(self, vectors: Tensor, strangers: int) -> Tensor:
        """Values within the silent band become zero, and gradients pass straight through."""
        shape = self.settings.architecture
        if not (shape.drive and shape.silent_band):
            return vectors
        within = vectors.detach().abs() < (shape.silent_band + 0.5) * shape.time_scale / shape.steps
        within[:strangers] = False
        return vectors - vectors.detach() * within

    def loss(self, batch: np.ndarray) -> Tensor:
        """The loss of a step on these rows of the training triples."""
        objective, device = self.settings.objective, self.source.latent.device
        sample = self.sampler.draw(batch, device)
        cast = self.casting.draw(batch, sample) if self.casting else None
        encoding = self._encode(self.surveyor.around(sample.entities, cast))
        vectors, asking = encoding.vectors, None
        if cast:
            nodes = torch.as_tensor(np.concatenate([cast.players, cast.askers]), device=device)
            vectors, asking = rows(vectors, nodes).split([len(cast.players), len(cast.askers)])
        total = losses.link_loss(self.decoder, objective, vectors, sample, asking)
        if objective.own_penalty:
            distance = self._from_blank(encoding, sample) / len(self.graph.train)
            total = total + objective.own_penalty * distance
        if objective.l2:
            size = vectors.square().mean() + self.decoder.rows.square().mean()
            total = total + objective.l2 * size
        return total + self._timing_loss(encoding, cast)

    def _from_blank(self, encoding: Encoding, sample: Sample) -> Tensor | float:
        """An estimate of all entities' squared distance from blank ones, in the first layer."""
        architecture, parts = self.settings.architecture, encoding.first
        if architecture.drive:
            parts = [latent.squeeze(1) for latent in encoding.latent]
        elif architecture.kind.spiking_input:
            parts = [design.spike_times(architecture, 1).vectors(part) for part in parts]
        stands_for = torch.as_tensor(1 / sample.chance).to(parts[0])
        squares = (weighted_squares(part, stands_for) for part in parts)
        return sum(share * part for share, part in zip((1, MESSAGE_PENALTY), squares, strict=False))

    def _timing_loss(self, encoding: Encoding, cast: Cast | None) -> Tensor | float:
        if not encoding.spikes:
            return 0.0
        architecture, objective = self.settings.architecture, self.settings.objective
        deadline = min(2.2 * design.resting_time(architecture, 1), 0.95) * architecture.steps
        if architecture.input_law == "normal":
            deadline = architecture.steps - 1
        watched, last = encoding.first, encoding.spikes[-1][cast.strangers if cast else 0 :]
        if architecture.drive:
            # Silence reads as rest, so an output must keep clear of the window's end.
            watched, deadline = [last], architecture.steps - 2
        overdue = sum(torch.relu(steps - deadline).sum() / len(steps) for steps in watched)
        loss = overdue * (objective.silence_penalty / sum(steps.shape[1] for steps in watched))
        if objective.spike_penalty:
            resting = design.resting_time(architecture, len(encoding.spikes))
            late = torch.relu(last / architecture.steps - resting)
            loss = loss + objective.spike_penalty * late.sum(1).mean()
        return loss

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
        """For each triple, the mean of its two directions'."""
        return (1 / filtered_ranks(self.scorer(), triples, self.known)).reshape(2, -1).mean(axis=0)

    @torch.no_grad()
    def trained(self) -> TrainedModel:
        layers: list[Any] = [module.spec() for module in self.stack.layers]
        kind = np.int16 if layers[0].spiking else np.float32
        weights = np.empty(self.source.latent.shape, kind)
        for block in self._blocks():
            weights[block] = self._weights(block).cpu()
        blank = self.source.blank().cpu().numpy().astype(kind)
        layers[0] = replace(layers[0], weights=weights, blank=blank)
        decoder = self.decoder.weights()
        return TrainedModel(self.graph, self.rule, layers, decoder, self.settings.flat())

    def _weights(self, entities: np.ndarray) -> Tensor:
        """Silence stands for zero, the commonest value, so such a neuron loses its drive."""
        weights = self.source.weights(self.source.lend(entities, EVERY_COLUMN), EVERY_COLUMN)
        if self.settings.architecture.drive:
            part = self.surveyor.around(entities)
            vectors, stray = (self._encode(part, driven).vectors for driven in (True, False))
            silent = (vectors.abs() <= 1e-4) & (stray == 0)
            weights[:, 0, self.columns[0]] *= 1 - 2 * silent
        return weights
