"""The wave in plain torch, over the whole graph: the kernels' oracle, and the path for GPUs."""

from typing import NamedTuple

import torch
from torch import Tensor

from kgc.hardware.network.edges import Edges
from kgc.models.graph.answers import opposite
from kgc.models.wave.kernels import Constants
from kgc.models.wave.spec import EVIDENCE


class Parameters(NamedTuple):
    """A wave's arrays; the last three have a row for each query."""

    filters: Tensor
    mixing: Tensor
    gates: Tensor
    caps: Tensor
    itself: Tensor


class PlainWave:
    def __init__(self, edges: Edges, constants: Constants, device: torch.device) -> None:
        arrays = edges.source, edges.target, edges.filter, edges.gain
        self.source, self.target, self.filter, self.gain = (
            torch.tensor(array, device=device) for array in arrays
        )
        self.k = constants
        self.nodes = edges.nodes
        self.edge_counts = self.source.bincount(minlength=self.nodes)

    def deliver(self, sent: Tensor, weights: Tensor, shown: Tensor) -> Tensor:
        """Sum what arrives (nodes x queries x channels) over the edges that are `shown`."""
        arriving = sent.index_select(0, self.source) * weights[:, None] * shown[..., None]
        return torch.zeros_like(sent).index_add(0, self.target, arriving)

    def spread(self, p: Parameters, facts: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Score queries x nodes with each fact hidden.

        Also gives the events, and their smooth cost.
        """
        k, c, queries = self.k, self.k.channels, torch.arange(len(facts), device=facts.device)
        exact = p.filters.index_select(0, self.filter) * self.gain[:, None]
        weights = float(k.quantum) * _through(exact.round(), exact)
        shown = self._shown(facts)
        sent = p.gates.new_zeros(self.nodes, len(facts), c)
        sent[facts[:, 0], queries] = self._relayed(float(k.start) * p.gates[:, 0, :c])
        scores = p.gates.new_zeros(self.nodes, len(facts))
        scores[facts[:, 0], queries] = p.itself
        events = cost = p.gates.new_zeros(())
        for hop in range(k.hops):
            sums = self.deliver(sent, weights, shown)
            threshold = float(k.sum_threshold)
            over, firing = sums - p.caps[:, hop] > threshold, sums > threshold
            capped = torch.where(over, p.caps[:, hop], _through(sums * firing, sums.relu()))
            edge_events = 2 * self.edge_counts[:, None, None]
            events = events + (edge_events * (sent != 0)).sum() + (c + EVIDENCE) * firing.sum()
            cost = cost + (c + EVIDENCE) * _smooth_count(sums.relu(), threshold).sum()
            if hop:
                cost = cost + (edge_events * _smooth_count(sent, float(k.relay_threshold))).sum()
            relayed = self._relayed((capped @ p.mixing) * p.gates[:, hop + 1])
            scores = scores + relayed[..., c:].sum(2) * float(k.unit)
            sent = relayed[..., :c] * (relayed[..., :c] != 0).any(2, keepdim=True)
        return scores.T, events, cost

    def scores(self, p: Parameters, facts: Tensor) -> Tensor:
        return self.spread(p, facts)[0]

    def loss(
        self, p: Parameters, facts: Tensor, odds: Tensor, price: float
    ) -> tuple[Tensor, float]:
        """Sum the cross-entropy, whose gradient includes the events' price; and count those."""
        scores, events, cost = self.spread(p, facts)
        loss = torch.nn.functional.cross_entropy(scores + odds.log(), facts[:, 2], reduction="sum")
        return loss + price * (cost - cost.detach()), float(events)

    def _shown(self, facts: Tensor) -> Tensor:
        subject, relation, answer = facts.T
        inverse = opposite(relation, self.k.relations)
        source = self.source[:, None]
        kind = self.filter[:, None]
        target = self.target[:, None]
        forth = (source == subject) & (kind == inverse) & (target == answer)
        return ~(forth | ((source == answer) & (kind == relation) & (target == subject)))

    def _relayed(self, products: Tensor) -> Tensor:
        exact = products * float(self.k.scale)
        whole = exact.floor()
        return _through(whole * (whole.abs() > float(self.k.relay_threshold)), exact)


def _through(value: Tensor, smooth: Tensor) -> Tensor:
    """Give `value`, with the gradient of `smooth`."""
    return value.detach() + (smooth - smooth.detach())


def _smooth_count(values: Tensor, threshold: float) -> Tensor:
    sizes = values.abs()
    return torch.where(sizes > threshold, 1 - threshold / sizes.clamp(min=threshold), 0)
