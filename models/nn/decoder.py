"""A decoder's trainable parameters."""

import math

import torch
from torch import Tensor, nn

from kgc.models.graph.graph import Graph
from kgc.models.scoring.scorer import DecoderWeights
from kgc.models.settings.fields import Architecture

# Adam moves a parameter by about its learning rate a step, and this one has far to go.
REFLEXIVE_PACE = 5


class DecoderModule(nn.Module):
    def __init__(self, graph: Graph, architecture: Architecture, spread: float) -> None:
        super().__init__()
        self.architecture = architecture
        self.formula = architecture.formula
        self.relations = len(graph.relations)
        width = architecture.dimension
        count = self.relations * (2 if architecture.inverse_relations else 1)
        shape = count, *self.formula.row_shape(width)
        if len(shape) == 3:
            start = torch.eye(*shape[1:]) + torch.randn(shape) * 0.1 / math.sqrt(width)
        elif architecture.filter_law == "xavier":
            start = nn.init.xavier_uniform_(torch.empty(shape), gain=math.sqrt(2))
        else:
            start = torch.randn(shape) * spread
        self.rows = nn.Parameter(start)
        self.self_scores = nn.Parameter(torch.zeros(count), architecture.decoder_terms)
        self.offset = nn.Parameter(torch.zeros(width), architecture.decoder_terms)

    def table(self) -> Tensor:
        if self.architecture.inverse_relations:
            return self.rows
        return torch.cat([self.rows, self.formula.inverse(self.rows)])

    def reflexive(self) -> Tensor:
        scores = REFLEXIVE_PACE * self.self_scores
        return scores if self.architecture.inverse_relations else scores.repeat(2)

    def load(self, weights: DecoderWeights) -> None:
        arrays = weights.table, weights.reflexive / REFLEXIVE_PACE, weights.offset
        for parameter, array in zip(
            (self.rows, self.self_scores, self.offset), arrays, strict=True
        ):
            parameter.data.copy_(torch.tensor(array[: len(parameter)]))

    def weights(self) -> DecoderWeights:
        parts = self.table(), self.reflexive(), self.offset
        arrays = (part.detach().float().cpu().numpy().copy() for part in parts)
        return DecoderWeights(self.architecture.decoder, *arrays)
