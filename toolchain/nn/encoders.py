"""The public encoders. Each gives entities' vectors, and in `eval()` the chip's own."""

from dataclasses import fields
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from kgc.compile.embedding.layers import lower_to_run
from kgc.hardware.chips.target import load_target
from kgc.hardware.engines.event import simulate
from kgc.hardware.errors import InputError
from kgc.models.graph.graph import Graph
from kgc.models.graph.wiring import wire_graph
from kgc.models.nn.encoder import EncoderModule
from kgc.models.nn.threads import follow_torch
from kgc.models.scoring.arrays import rows
from kgc.models.settings.fields import Architecture
from kgc.nn.checks import OfOneGraph, digest, module_settings, numbers
from kgc.nn.decoders import DECODER_SETTINGS

SETTINGS = {spec.name for spec in fields(Architecture)} - {"model", "decoder", *DECODER_SETTINGS}
SETTINGS |= {"dimension", "initial_spread"}


class Encoder(OfOneGraph, EncoderModule):
    """`settings` are those of `kgc.train` that shape an embedding, with the same defaults.

    With `sparse_grad`, the entities' weights get sparse gradients, as in `torch.nn.Embedding`.
    """

    model: ClassVar[str]

    def __init__(
        self,
        graph: Graph,
        dimension: int | None = None,
        *,
        preset: str = "default",
        sparse_grad: bool = False,
        **settings: Any,
    ) -> None:
        # The filters are drawn from this seed, so that `torch.manual_seed` settles them too.
        fixed = {"model": self.model, "seed": int(torch.randint(2**31, ()))}
        # These two take any dimension.
        fixed["decoder"] = "transe" if preset == "paper" else "distmult"
        given = settings | {"dimension": dimension}
        super().__init__(
            graph, module_settings(graph, given, SETTINGS, preset, **fixed), sparse_grad
        )
        self.dimension = self.settings.architecture.dimension
        self.graph_digest = digest(graph.entities, graph.relations, graph.train)
        self._simulated: tuple[int, np.ndarray] | None = None

    def forward(self, entities: Any = None) -> Tensor:
        """Give these entities' vectors, or every entity's."""
        everyone = len(self.graph.entities)
        wanted = (
            np.arange(everyone) if entities is None else numbers(entities, everyone, "entities")
        )
        if not wanted.size:
            return self.tables[0].latent.new_zeros(*wanted.shape, self.dimension)
        if self.training:
            return self._in_floating_point(wanted)
        vectors = torch.tensor(self.simulated()[wanted]).to(self.tables[0].latent)
        if not torch.is_grad_enabled():
            return vectors
        smooth = self._in_floating_point(wanted)
        return vectors + (smooth - smooth.detach())

    def _in_floating_point(self, entities: np.ndarray) -> Tensor:
        follow_torch()
        distinct, place = np.unique(entities, return_inverse=True)
        return rows(self.encode(distinct).vectors, torch.as_tensor(place, device=self.device))

    def simulated(self) -> np.ndarray:
        """Give every entity's vector as Loihi 2 computes it, kept until a parameter changes."""
        for table in self.tables:
            table.constrain()
        state = [
            part.detach().float().cpu().numpy() for part in (*self.parameters(), *self.buffers())
        ]
        key = digest(*state)
        if not (self._simulated and self._simulated[0] == key):
            if not all(np.isfinite(part).all() for part in state):
                raise InputError(f"this {type(self).__name__} has parameters that are not finite.")
            self._simulated = key, self._simulate()
        return self._simulated[1]

    def _simulate(self) -> np.ndarray:
        embedding = self.spec()
        if embedding.table is not None:
            return embedding.table
        wiring = wire_graph(self.graph, self.rule)
        lowered = lower_to_run(embedding, wiring, load_target("loihi2"), embedding.steps)
        output = simulate(lowered.network, lowered.stimulus)[lowered.readout.population].output
        return lowered.readout.vectors(output, lambda: wiring)

    def extra_repr(self) -> str:
        return f"entities={len(self.graph.entities)}, dimension={self.dimension}"


class SpikE(Encoder):
    """Each entity has nLIF neurons, and its vector is the times of their first spikes."""

    model = "spike"


class SRGCN(Encoder):
    """SpikE, and a spiking convolution with frozen filters."""

    model = "sr-gcn"


class Hybrid(Encoder):
    """SpikE, and a convolution with frozen filters that the host computes."""

    model = "hybrid"


class FrozenRGCN(Encoder):
    """A table of vectors, and a convolution with frozen filters."""

    model = "frozen-rgcn"


class RGCN(Encoder):
    """A table of vectors, and a convolution whose filters learn."""

    model = "rgcn"


class Table(Encoder):
    """A vector for each entity."""

    model = "shallow"
