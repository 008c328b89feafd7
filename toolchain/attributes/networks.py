"""The thesis's two networks."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from kgc.attributes.hints import FEATURES, Hints, Neighbourhoods
from kgc.attributes.options import HeadSettings
from kgc.models.scoring.arrays import rows
from kgc.models.training.losses import dropout

HINT_WIDTH = 16


class _Dropout(nn.Dropout):
    """Several times faster on the CPU than torch's own."""

    def forward(self, input: Tensor) -> Tensor:
        return dropout(input, self.p) if self.training else input


def dense_block(inputs: int, settings: HeadSettings) -> nn.Sequential:
    """Stack batch normalisation, dropout and a dense layer, twice."""
    layers: list[nn.Module] = []
    for width in (inputs, settings.hidden):
        layers += [nn.BatchNorm1d(width), _Dropout(settings.dropout)]
        layers += [nn.Linear(width, settings.hidden), nn.GELU()]
    return nn.Sequential(*layers)


class FeedForward(nn.Module):
    """Five dense blocks, with a skip over each but the first."""

    def __init__(self, inputs: int, outputs: int, settings: HeadSettings) -> None:
        super().__init__()
        self.first = dense_block(inputs, settings)
        self.rest = nn.ModuleList(dense_block(settings.hidden, settings) for _ in range(4))
        self.output = nn.Linear(settings.hidden, outputs)

    def forward(self, vectors: Tensor, entities: Tensor, hints: Hints | None) -> Tensor:
        state = self.first(vectors[entities])
        for block in self.rest:
            state = state + block(state)
        return self.output(state)


class GraphBlock(nn.Module):
    """Prepare what each node tells, pool what it hears, and update it."""

    def __init__(self, settings: HeadSettings) -> None:
        super().__init__()
        self.settings = settings
        width = settings.hidden
        self.prepare = dense_block(width, settings)
        joined = width * (2 if settings.update == "concatenate" else 1)
        gated = settings.update == "gru"
        self.update = nn.GRUCell(width, width) if gated else dense_block(joined, settings)

    def forward(self, state: Tensor, sources: Tensor, starts: Tensor) -> Tensor:
        told = self.prepare(state)
        heard = functional.embedding_bag(sources, told, starts, mode=self.settings.aggregation)
        if self.settings.update == "gru":
            return self.update(heard, state)
        adding = self.settings.update == "add"
        return self.update(state + heard if adding else torch.cat([state, heard], 1))


class HintPooling(nn.Module):
    """Two attention-weighted means of an entity's hints: one to start from, one to inform."""

    def __init__(self, kinds: int) -> None:
        super().__init__()
        self.kinds = nn.Parameter(torch.zeros(kinds, HINT_WIDTH))
        self.features = nn.Linear(FEATURES, HINT_WIDTH)
        self.attention = nn.Linear(HINT_WIDTH, 2)

    def forward(self, hints: Hints, owners: int) -> tuple[Tensor, Tensor]:
        """Give the means (owners x 2 x outputs), and the logarithms of their total weights."""
        hidden = (rows(self.kinds, hints.kind) + self.features(hints.features)).relu()
        weight = self.attention(hidden).clamp(-20, 20).exp()
        # A hint of zero and weight one stands for knowing nothing.
        total = weight.new_ones(owners, 2).index_add(0, hints.owner, weight)
        weighted = weight[..., None] * hints.value[:, None]
        sums = weight.new_zeros(owners, *weighted.shape[1:]).index_add(0, hints.owner, weighted)
        return sums / total[..., None], total.log()


class GraphNetwork(nn.Module):
    """Preprocessing, two graph convolutions with skips, postprocessing.

    Training values join after the convolutions, which would carry an entity's own back to it.
    """

    def __init__(
        self, inputs: int, outputs: int, settings: HeadSettings, around: Neighbourhoods
    ) -> None:
        super().__init__()
        edges = around.edges()
        self.sources = torch.tensor(edges.source)
        self.starts = torch.tensor(edges.starts[:-1])
        self.first = dense_block(inputs, settings)
        self.layers = nn.ModuleList(GraphBlock(settings) for _ in range(2))
        self.pooling = HintPooling(around.kinds)
        hinted = 2 * outputs + 2 if settings.known_values else 0
        self.last = dense_block(settings.hidden + hinted, settings)
        self.output = nn.Linear(settings.hidden, outputs + 1)

    def forward(self, vectors: Tensor, entities: Tensor, hints: Hints | None) -> Tensor:
        state = self.first(vectors)
        for layer in self.layers:
            state = state + layer(state, self.sources, self.starts)
        state = rows(state, entities)
        if hints is None:
            return self.output(self.last(state))[:, 1:]
        means, certainty = self.pooling(hints, len(entities))
        output = self.output(self.last(torch.cat([state, means.flatten(1), certainty], 1)))
        if means.shape[2] > 1:
            return output[:, 1:] + (means[:, 0] + 0.05).log()
        # Where the hints are good, the network's own guess should add no noise to them.
        return torch.lerp(output[:, 1:], means[:, 0], (2 * output[:, :1]).sigmoid())
