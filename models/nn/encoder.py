"""The torch module that computes entities' vectors, for every kind of embedding."""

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
from kgc.models.nn.neighbourhood import Encoding, Neighbourhood, NeighbourSampler, StandIns
from kgc.models.nn.sources import draw_weights
from kgc.models.nn.stack import LayerStack
from kgc.models.settings.fields import Settings

# Entities encoded at a time, where all are wanted.
BLOCK = 8192


class EncoderModule(nn.Module):
    """`tables` has the weights of the entities' own neurons, and then of any message neurons."""

    tables: Any

    def __init__(
        self,
        graph: Graph,
        settings: Settings,
        sparse_grad: bool = False,
        adapt: Callable[[list], list] = list,
    ) -> None:
        """`adapt` may change the layers that the settings give."""
        super().__init__()
        self.graph = graph
        self.settings = settings
        architecture, schedule = settings.architecture, settings.schedule
        entities, relations = graph.shape
        self.rule = design.neighbour_rule(architecture)
        edges = with_gains(select_edges(graph, self.rule), relations, self.rule)
        depth, messages = architecture.convolutions, bool(architecture.message_neurons)
        self.neighbours = NeighbourSampler(edges, relations, self.rule, depth, messages)
        tables = draw_weights(entities, architecture, schedule.initial_spread, sparse_grad)
        self.tables = nn.ModuleList(tables)
        wiring = with_loops(edges, relations, self.rule)
        layers = design.design_layers(architecture, relations, wiring, schedule.seed)
        self.stack = LayerStack(adapt(layers))

    @property
    def device(self) -> torch.device:
        return self.tables[0].latent.device

    def encode(self, entities: np.ndarray, stand_ins: StandIns | None = None) -> Encoding:
        """Compute the vectors and spikes of distinct entities. All of them must come in order."""
        return self._encode(self.neighbours.around(entities, stand_ins))

    def _encode(self, part: Neighbourhood, driven: bool = True) -> Encoding:
        first: list[Tensor] = []
        for table, entities in zip(self.tables, (part.entities, part.heard), strict=False):
            first.append(self.stack.first_layer(table(entities), own=not first))
        own = first[0] if driven else torch.zeros_like(first[0])
        if part.stand_ins:
            blank = self.stack.first_layer(self.tables[0].blank(), own=True)
            own = torch.cat([blank.expand(part.stand_ins, -1), own])
        messages = first[1] if first[1:] else own[:, :0]
        vectors, spikes = self.stack(own, messages, part.wirings)
        if self.settings.architecture.drive:
            spikes[0] = messages
        return Encoding(part.stand_ins, vectors, spikes, first)

    def lateness(self, encoding: Encoding, weight: float = 1.0) -> Tensor:
        """Charge the neurons that fire so late that they might fall silent."""
        if not encoding.spikes:
            return encoding.vectors.new_zeros(())
        architecture = self.settings.architecture
        deadline = min(2.2 * design.resting_time(architecture, 1), 0.95) * architecture.steps
        if architecture.input_law == "normal":
            deadline = architecture.steps - 1
        watched, last = encoding.first, encoding.spikes[-1][encoding.stand_ins :]
        if architecture.drive:
            # Silence reads as rest, so an output must keep clear of the window's end.
            watched, deadline = [last], architecture.steps - 2
        weight /= sum(steps.shape[1] for steps in watched)
        overdue = [_Excess.apply(steps, deadline, weight / len(steps)) for steps in watched]
        return sum(overdue[1:], overdue[0])

    def _blocks(self) -> Iterator[np.ndarray]:
        entities = len(self.graph.entities)
        return (np.arange(k, min(k + BLOCK, entities)) for k in range(0, entities, BLOCK))

    @torch.no_grad()
    def vectors(self) -> np.ndarray:
        """Compute every entity's vector in floating point."""
        shape = len(self.graph.entities), self.settings.architecture.dimension
        vectors = np.empty(shape, np.float32)
        for block in self._blocks():
            vectors[block] = self.encode(block).vectors.cpu()
        return vectors

    @torch.no_grad()
    def spec(self) -> Embedding:
        """Give the embedding with its present parameters."""
        layers: list[Any] = [module.spec() for module in self.stack.layers]
        kind = np.int16 if layers[0].spiking else np.float32
        blank = torch.cat([table.blank() for table in self.tables], -1).float().cpu().numpy()
        weights = np.empty((len(self.graph.entities), *blank.shape[1:]), kind)
        for block in self._blocks():
            weights[block] = self._stored_weights(block).float().cpu()
        layers[0] = replace(layers[0], weights=weights, blank=blank.astype(kind))
        return Embedding(layers, self.rule)

    def _stored_weights(self, entities: np.ndarray) -> Tensor:
        """Give the weights to store. Silence stands for zero, so such a neuron loses its drive."""
        own, *messages = (table(entities) for table in self.tables)
        if self.settings.architecture.drive:
            part = self.neighbours.around(entities)
            vectors, stray = (self._encode(part, driven).vectors for driven in (True, False))
            silent = (vectors.abs() <= 1e-4) & (stray == 0)
            own[:, 0] *= 1 - 2 * silent
        return torch.cat([own, *messages], -1)

    def load(self, entities: np.ndarray, weights: np.ndarray) -> None:
        """Give these entities a first layer's stored weights."""
        parts = np.split(weights, [self.settings.architecture.dimension], -1)
        for table, part in zip(self.tables, parts, strict=False):
            table.load(torch.tensor(entities), torch.tensor(part).to(table.latent))


class _Excess(torch.autograd.Function):
    """`weight` times the sum of what lies above a limit."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, limit: float, weight: float) -> Tensor:
        ctx.excess, ctx.weight = (values - limit).clamp_(min=0), weight
        return ctx.excess.sum() * weight

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None, None]:
        return ctx.excess.sign().mul_(upstream * ctx.weight), None, None
