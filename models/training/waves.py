"""Training the wave, with the fact in question hidden and within a budget of synaptic events.

With a `match_share`, the wave learns what the match leaves over: the match's scores set each
entity's odds before the wave adds its own. The match has memorised the training facts, so on a
dense graph an answer's *margin*, its log odds against its rivals, is first cut to what an unseen
fact's would be.
"""

import numpy as np
import torch
from torch import Tensor

from kgc.hardware.errors import InputError
from kgc.models.graph.answers import as_queries
from kgc.models.graph.graph import Graph
from kgc.models.nn.threads import short_spins
from kgc.models.nn.wave import WaveModule
from kgc.models.scoring.ranking import evenly
from kgc.models.scoring.scorer import VectorScorer
from kgc.models.settings.defaults import is_dense
from kgc.models.settings.fields import WaveSettings
from kgc.models.training.control import Control, Progress
from kgc.models.training.loop import falling_rate
from kgc.models.training.optimiser import RowAdam
from kgc.models.training.seeding import seeded
from kgc.models.training.softmax import product_precision
from kgc.models.wave.spec import Wave

BATCH = 64
# The price of an event starts low and follows the budget. Above its range, channels die for good.
FIRST_PRICE, PRICE_RANGE, PRICE_PACE = 5e-8, (5e-9, 5e-6), 0.05
# Facts on which the margins of learned and of unseen answers are compared.
MARGIN_SAMPLE = 512
# How much a learned fact's margin says of the margin that it would have unseen.
MARGIN_CORRELATION = 0.5
# Values that the plain form may hold for one hop of a batch's part.
PLAIN_VALUES = 2**28


def train_wave(
    graph: Graph,
    settings: WaveSettings,
    match: VectorScorer | None,
    control: Control,
    seed: int,
    start: Wave | None = None,
) -> Wave:
    """Train a wave for the graph, or go on from `start`."""
    with seeded(seed), short_spins():
        trainer = WaveTrainer(graph, settings, match, seed, control.place, start)
        for step in range(settings.wave_steps):
            trainer.run_step(step)
            control.report(Progress("training the wave", step + 1, settings.wave_steps))
            if control.should_stop():
                break
    return trainer.module.spec()


class WaveTrainer:
    def __init__(
        self,
        graph: Graph,
        settings: WaveSettings,
        match: VectorScorer | None,
        seed: int,
        place: torch.device,
        start: Wave | None = None,
    ) -> None:
        self.settings = settings
        self.place = place
        self.price = FIRST_PRICE
        self.module = WaveModule(graph, settings).to(place)
        if start:
            self.module.load(start)
        self.part = BATCH
        if place.type != "cpu":
            edges = 2 * len(graph.train) + len(graph.entities)
            self.part = max(1, PLAIN_VALUES // (edges * settings.channels))
        apart = unseen_facts_lie_apart(graph)
        taught = _alone_in_pair(graph) if apart else np.ones(len(graph.train), bool)
        self.facts = _draw_facts(graph, taught, BATCH * settings.wave_steps, seed)
        self.odds = _Odds(graph, match, settings.match_share, apart, place)
        # The cut has shown a gain only on dense graphs.
        if is_dense(graph):
            self.odds.compare_margins(self.facts[:MARGIN_SAMPLE])
        self.optimiser = RowAdam([self.module.parameters()], 1e-4)

    def run_step(self, step: int) -> None:
        done, events = (step + 0.5) / self.settings.wave_steps, 0.0
        batch = self.facts[step * BATCH : (step + 1) * BATCH]
        for begin in range(0, BATCH, self.part):
            listed = batch[begin : begin + self.part]
            facts = torch.from_numpy(listed).to(self.place)
            odds = self.odds(listed)
            loss, sent = self.module.loss(facts, odds, self.price)
            if not torch.isfinite(loss):
                raise InputError("the wave's training diverged. Lower --wave-learning-rate.")
            loss.backward()
            events += sent
        self.optimiser.step(step + 1, [self.settings.wave_learning_rate * falling_rate(done)])
        excess = np.clip(np.log((events + 1) / BATCH / self.settings.wave_events), -1, 1)
        self.price = float(np.clip(self.price * np.exp(PRICE_PACE * excess), *PRICE_RANGE))


def _pair_keys(graph: Graph, facts: np.ndarray) -> np.ndarray:
    return np.sort(facts[:, ::2], axis=1) @ [len(graph.entities), 1]


def _alone_in_pair(graph: Graph) -> np.ndarray:
    _, pair, facts = np.unique(_pair_keys(graph, graph.train), False, True, True)
    return facts[pair] == 1


def unseen_facts_lie_apart(graph: Graph) -> bool:
    """Tell whether validation facts avoid pairs that are linked already, unlike training facts.

    Some benchmarks are made so. A wave would then waste itself on rules of one hop.
    """
    alone = _alone_in_pair(graph)
    apart = graph.valid[graph.valid[:, 0] != graph.valid[:, 2]]
    linked = np.isin(_pair_keys(graph, apart), _pair_keys(graph, graph.train)).sum()
    return bool(alone.any() and 10 * (linked + 2) < len(apart) * (1 - alone.mean()))


def _draw_facts(graph: Graph, taught: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Draw training queries. One with many answers is costly and hard, and is drawn less often."""
    queries = as_queries(graph.train, len(graph.relations))
    keys = queries[:, 0] * 2 * len(graph.relations) + queries[:, 1]
    _, query, answers = np.unique(keys, False, True, True)
    chance = answers[query] ** (-1 / 3) * np.tile(taught, 2)
    # Evenly spaced draws see every fact about as often as its chance says.
    rng, total = np.random.default_rng(seed), chance.cumsum()
    drawn = np.searchsorted(total, (np.arange(count) + rng.random()) * (total[-1] / count))
    return queries[rng.permutation(drawn.clip(max=len(queries) - 1))]


class _Odds:
    """Each entity's odds before the wave. A query's other known answers have none."""

    def __init__(
        self,
        graph: Graph,
        match: VectorScorer | None,
        share: float,
        apart: bool,
        place: torch.device,
    ) -> None:
        self.graph = graph
        self.share = share
        self.place = place
        self.match = match if share else None
        self.known = graph.train_answers
        self.apart = apart
        self.slope, self.intercept = 1.0, 0.0
        if self.match:
            arrays = self.match.vectors, self.match.weights.table, self.match.weights.reflexive
            self.tensors = [torch.tensor(array, device=place) for array in arrays]

    def compare_margins(self, learned: np.ndarray) -> None:
        """Fit the line that gives these facts' margins the mean of the validation facts'."""
        if self.match and len(self.graph.valid):
            unseen = evenly(as_queries(self.graph.valid, len(self.graph.relations)), MARGIN_SAMPLE)
            before, after = (self._rivals(facts)[1] for facts in (learned, unseen))
            self.slope = MARGIN_CORRELATION * float(after.std() / (before.std() + 1e-3))
            self.intercept = float(after.mean() - self.slope * before.mean())

    def __call__(self, facts: np.ndarray) -> Tensor:
        odds, margins = self._rivals(facts)
        unseen = (self.slope * margins + self.intercept).clamp(-30, 30)
        odds[np.arange(len(facts)), facts[:, 2]] = unseen.exp() if self.match else 1
        return odds

    def _rivals(self, facts: np.ndarray) -> tuple[Tensor, Tensor]:
        """Give the odds of each query's rivals, and the margin of its answer.

        With a match, the odds add up to 1.
        """
        anchors, roles, answers = facts.T
        queries = np.arange(len(facts))
        odds = self._by_match(facts)
        own = odds[queries, answers]
        odds[self.known.cells(anchors, roles)] = 0
        if self.apart:
            odds[self.known.neighbours(anchors)] = 0
        odds[queries, answers] = 0
        total = odds.sum(1).clamp(min=1e-20)
        if self.match:
            odds /= total[:, None]
        return odds, (own / total).log().clamp(-30, 30)

    def _by_match(self, facts: np.ndarray) -> Tensor:
        if not self.match:
            return torch.ones(len(facts), len(self.graph.entities), device=self.place)
        vectors, table, reflexive = self.tensors
        anchors, roles, _ = torch.from_numpy(facts).to(self.place).T
        with product_precision(vectors, len(facts) * len(vectors)):
            formula = self.match.weights.formula
            scores = formula.against_all(vectors[anchors], roles, table, vectors).float()
        scores[np.arange(len(facts)), anchors] += reflexive[roles]
        scores -= scores.amax(1, keepdim=True)
        return scores.mul_(self.share).clamp_(min=-40).exp_()
