"""What follows the first layer's parameters: its spikes, then the convolutions."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from kgc.models.encoders.linear import DenseConvolution, SparseConvolution
from kgc.models.filters import Filters, as_sources
from kgc.models.graph.wiring import Wiring
from kgc.models.settings import Settings
from kgc.models.spiking import functions, reference
from kgc.models.spiking.grid import TimeGrid, input_unit


class LayerStack(nn.Module):
    """SpikE, SR-GCN, the hybrid, R-GCN or nothing, as `settings.model` says."""

    def __init__(self, settings: Settings, filters: Sequence[Filters]) -> None:
        super().__init__()
        self.settings = settings
        self.grid = TimeGrid.of(settings)
        spiking = settings.model == "sr-gcn"
        self.spiking_filters = list(filters) if spiking else []
        layer = DenseConvolution if settings.filters == "dense" else SparseConvolution
        trained = settings.model == "rgcn"
        self.linear = nn.ModuleList([] if spiking else [layer(bank, trained) for bank in filters])

    def first_layer(self, own: Tensor) -> Tensor:
        """Spike steps from input weights; vectors are their own first layer."""
        if not self.settings.spiking_input:
            return own
        backend = functions if own.is_cpu else reference
        return backend.population_spikes(own, input_unit(self.settings), self.grid)

    def forward(self, first: Tensor, wiring: Wiring) -> tuple[Tensor, list[Tensor]]:
        """The entities' vectors, and each spiking layer's first-spike steps."""
        vectors, spikes = first, []
        if self.settings.spiking_input:
            backend = functions if first.is_cpu else reference
            spikes.append(first)
            for filters in self.spiking_filters:
                sent, edges = as_sources(spikes[-1], wiring, self.settings, len(filters.shifts))
                spikes.append(backend.convolution_spikes(sent, edges, filters, self.grid))
            vectors = self.grid.embed(spikes[-1], len(spikes))
        for depth, layer in enumerate(self.linear):
            vectors = torch.relu(vectors) if depth else vectors
            vectors = layer(*as_sources(vectors, wiring, self.settings, len(layer.shifts)))  # type: ignore[arg-type]
        return vectors, spikes

    def filters(self) -> list[Filters]:
        return self.spiking_filters + [layer.filters() for layer in self.linear]  # type: ignore[operator]
