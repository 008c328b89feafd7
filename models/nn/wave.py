"""The wave as a torch module, and the number formats that its parameters are rounded to.

With these formats no sum leaves its 24 bits, nor a product its 32, on any graph: a relay sends 256
at most, and a node's edges weigh 196 · 124 and 8,000 roundings.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from kgc.hardware.network.formats import LOIHI
from kgc.models.graph.graph import Graph
from kgc.models.nn.kernel_wave import KernelWave
from kgc.models.nn.plain_wave import Parameters, PlainWave
from kgc.models.nn.threads import suits_kernels
from kgc.models.scoring.arrays import rows
from kgc.models.settings.fields import WaveSettings
from kgc.models.wave.edges import edges_into
from kgc.models.wave.kernels import Constants
from kgc.models.wave.spec import EVIDENCE, GainRule, Wave

# The whole number that stands for 1 in a filter or the mixing, a gate, and what a relay sends.
LEVELS, GATE, SENT, EVIDENCE_SENT = 32, 128, 16, 256
SUM = LOIHI.quantum * LEVELS * SENT
HEARD = LOIHI.quantum * LEVELS * SUM
SHIFT = (HEARD * GATE // SENT).bit_length() - 1
MOST_LEVELS, MOST_SENT, MOST_EVIDENCE = 62, 255, 4000
RULE = GainRule(0.0, most_edges=8000, most_gain=196.0, most_levels=127, filter_levels=MOST_LEVELS)
SUM_THRESHOLD, RELAY_THRESHOLD = 50, 2
# Adam moves a parameter by about its learning rate a step. These must move more or less.
MIXING_PACE, ITSELF_PACE = 0.5, 5.0
# The subject's first score, in a relation that never joins an entity to itself.
NOT_ITSELF = -15.0


class WaveModule(nn.Module):
    """A query is a row of anchor, role and answer. The fact that it names is hidden from it."""

    def __init__(self, graph: Graph, settings: WaveSettings) -> None:
        super().__init__()
        self.graph = graph
        self.settings = settings
        self._forms: dict[tuple, KernelWave | PlainWave] = {}
        asked, hops, c = 2 * len(graph.relations), settings.hops, settings.channels
        self.rule = replace(RULE, exponent=settings.gain_exponent)
        filters = 0.5 + 0.5 * torch.randn(asked + 1, c)
        self.filters = nn.Parameter(filters, not settings.frozen_wave)
        # Each channel begins by feeding its own relay and one of the evidence; the last is against.
        evidence = 0.3 * (torch.arange(c)[:, None] % EVIDENCE == torch.arange(EVIDENCE))
        mixing = torch.cat([torch.eye(c), evidence], 1) + 0.03 * torch.randn(c, c + EVIDENCE)
        self.mixing = nn.Parameter(mixing / MIXING_PACE)
        gates = 1 + 0.2 * torch.randn(asked, hops + 1, c + EVIDENCE)
        gates[..., c:] = torch.tensor([1.0] * (EVIDENCE - 1) + [-1.0])
        self.gates = nn.Parameter(gates)
        self.log_caps = nn.Parameter(torch.zeros(asked, hops, c))
        reflexive = graph.train[graph.train[:, 0] == graph.train[:, 2], 1]
        itself = np.where(np.isin(np.arange(asked) % (asked // 2), reflexive), 0, NOT_ITSELF)
        self.itself = nn.Parameter(torch.tensor(itself / ITSELF_PACE, dtype=torch.float32))
        self.formats: Tensor
        formats = torch.full((hops + 1, c + EVIDENCE), float(GATE))
        formats[:, c:] *= EVIDENCE_SENT // SENT
        formats[0, c:] = formats[-1, :c] = 0
        self.register_buffer("formats", formats, persistent=False)
        self.constrain()

    def __getstate__(self) -> dict[str, Any]:
        # A copy of the kernels' memory would not be aligned.
        return super().__getstate__() | {"_forms": {}}

    def answers(self, queries: Tensor) -> Tensor:
        """Score every entity as the answer to each query."""
        return self._form().scores(self.whole_numbers(queries[:, 1]), queries)

    def loss(self, queries: Tensor, odds: Tensor, price: float) -> tuple[Tensor, float]:
        """Sum the cross-entropy of `answers` + log(`odds`) in one pass, and count synaptic events.

        The gradient includes a `price` for each event.
        """
        return self._form().loss(self.whole_numbers(queries[:, 1]), queries, odds, price)

    def _form(self) -> KernelWave | PlainWave:
        """Lay out the graph's edges for the module's device, once."""
        key = self.gates.device, self.gates.dtype
        if key not in self._forms:
            everyone = np.arange(len(self.graph.entities))
            given = (
                edges_into(self.graph.train_answers, everyone, self.rule),
                Constants.of(self.spec()),
            )
            fast = suits_kernels(self.gates)
            self._forms = {key: KernelWave(*given) if fast else PlainWave(*given, key[0])}
        return self._forms[key]

    def whole_numbers(self, asked: Tensor) -> Parameters:
        """Give the chip's numbers for queries with these roles."""
        self.constrain()
        gates = rows(self.gates, asked)
        caps = rows(self.log_caps, asked).exp()
        mixing = self.mixing * (MIXING_PACE * LEVELS)
        exact = self.filters * LEVELS, mixing, gates * self.formats, caps * SUM
        filters, mixing, gates, caps = (x.detach().round() + (x - x.detach()) for x in exact)
        return Parameters(filters, mixing, gates, caps, rows(self.itself, asked) * ITSELF_PACE)

    @torch.no_grad()
    def constrain(self) -> None:
        """Keep the weights in range, and the gates so low that no relay can send too much."""
        c = len(self.mixing)
        self.filters.data.clamp_(-MOST_LEVELS / LEVELS, MOST_LEVELS / LEVELS)
        most_mixing = MOST_LEVELS / LEVELS / MIXING_PACE
        self.mixing.data.clamp_(-most_mixing, most_mixing)
        most_cap = LOIHI.state[1] / (c * LOIHI.quantum * MOST_LEVELS) - SUM_THRESHOLD - 1
        self.log_caps.data.clamp_(np.log(1.5 * SUM_THRESHOLD / SUM), np.log(most_cap / SUM))
        mixing = (self.mixing * (MIXING_PACE * LEVELS)).round() * LOIHI.quantum
        largest = (self.log_caps.exp() * SUM).round() + SUM_THRESHOLD
        heard = torch.maximum(largest @ mixing.relu(), largest @ (-mixing).relu())
        heard = torch.cat([torch.full_like(heard[:, :1], HEARD), heard.clamp(min=1)], 1)
        most_sent = heard.new_tensor([MOST_SENT] * c + [MOST_EVIDENCE] * EVIDENCE)
        limit = (most_sent * 2**SHIFT / heard).floor().clamp(max=2**22) / self.formats.clamp(min=1)
        self.gates.data.clamp_(-limit, limit)

    @torch.no_grad()
    def load(self, wave: Wave) -> None:
        self.filters.copy_(torch.tensor(wave.filters / LEVELS))
        self.mixing.copy_(torch.tensor(wave.mixing / (MIXING_PACE * LEVELS)))
        self.gates.copy_(torch.tensor(wave.gates)).div_(self.formats.clamp(min=1))
        self.log_caps.copy_(torch.tensor(np.log(wave.caps / SUM)))
        self.itself.copy_(torch.tensor(wave.itself / ITSELF_PACE))

    @torch.no_grad()
    def spec(self) -> Wave:
        """Give the wave with its present parameters."""
        roles = torch.arange(len(self.itself), device=self.itself.device)
        *whole, itself = self.whole_numbers(roles)
        filters, mixing, gates, caps = (part.cpu().numpy().astype(np.int32) for part in whole)
        return Wave(
            self.rule,
            filters,
            mixing,
            gates,
            caps,
            itself.float().cpu().numpy(),
            sum_threshold=SUM_THRESHOLD,
            relay_threshold=RELAY_THRESHOLD,
            shift=SHIFT,
            quantum=LOIHI.quantum,
            start=HEARD,
            unit=1 / EVIDENCE_SENT,
        )
