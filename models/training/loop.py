"""The one training loop: Adam, validation, the best epoch kept, interruption and resumption."""

import copy
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from kgc.hardware.errors import InputError
from kgc.models.graph.graph import Graph
from kgc.models.nn.threads import short_spins
from kgc.models.scoring.ranking import judged_facts
from kgc.models.settings.fields import Settings
from kgc.models.training.control import Control, Progress
from kgc.models.training.optimiser import RowAdam
from kgc.models.training.predictor import LinkPredictor
from kgc.models.training.seeding import reseed, seeded

# Validation triples ranked while training.
WATCHED_TRIPLES = 3000
# Entities among which a layer must not be silent.
WATCHED_ENTITIES = 10_000
WARM_UP = 0.05
# Where the rate falls, an earlier epoch is kept only if its margin is this many standard errors.
# It is the best of some twenty, so chance alone often gives it two.
CLEAR_MARGIN = 3.0
DIVERGED = "training diverged. Lower --learning-rate and --decoder-learning-rate."


@dataclass
class Outcome:
    """The predictor holds the best epoch. `resume_state` is set if training was interrupted.

    `state` is there in any case, for when a later stage is interrupted.
    """

    predictor: LinkPredictor
    best_epoch: int
    resume_state: dict[str, Any] | None
    state: dict[str, Any]


def validated_epochs(epochs: int, times: int) -> set[int]:
    """Choose epochs evenly, and the first few too: a graph of leaves and hubs may peak there."""
    spread = {math.ceil(epochs * k / times) for k in range(1, times + 1)}
    return spread | set(range(1, times // 5 + 1))


def falling_rate(done: float) -> float:
    """Give the share of the learning rate when this share of the steps is done."""
    return min(done / WARM_UP, (1 - done) / (1 - WARM_UP))


class Trainer:
    def __init__(self, predictor: LinkPredictor) -> None:
        self.predictor = predictor
        self.place = predictor.encoder.device
        self.schedule = schedule = predictor.settings.schedule
        decoder = list(predictor.decoder.parameters())
        encoder = [p for p in predictor.parameters() if all(p is not other for other in decoder)]
        self.rates = schedule.learning_rate, schedule.decoder_learning_rate
        self.optimiser = RowAdam([encoder, decoder], 1e-12)
        self.steps_per_epoch = math.ceil(len(predictor.graph.train) / schedule.batch_size)
        self.validated = validated_epochs(schedule.epochs, schedule.validations)
        self.steps = schedule.epochs * self.steps_per_epoch
        self.step = 0
        self.best: dict[str, Any] = {"mrr": -1.0, "epoch": 0, "weights": None}
        self.latest = np.empty(0)
        self._batches: list[np.ndarray] = []

    def run_step(self) -> None:
        """Take a step. It depends on the seed and its number alone, so a resumed run repeats it."""
        epoch, index = divmod(self.step, self.steps_per_epoch)
        seed, triples = self.schedule.seed, len(self.predictor.graph.train)
        if index == 0 or not self._batches:
            order = np.random.default_rng([seed, epoch]).permutation(triples)
            self._batches = np.array_split(order, self.steps_per_epoch)
        (step_seed,) = np.random.SeedSequence([seed, epoch, index]).generate_state(1)
        reseed(int(step_seed), self.place)
        loss = self.predictor.loss(self._batches[index])
        if not math.isfinite(loss.item()):
            raise InputError(DIVERGED)
        loss.backward()
        share = falling_rate((self.step + 0.5) / self.steps) if self.schedule.falling else 1
        self.step += 1
        self.optimiser.step(self.step, [share * rate for rate in self.rates])
        if index + 1 == self.steps_per_epoch and epoch + 1 in self.validated:
            self.validate()

    def validate(self) -> None:
        """Remember the best epoch so far."""
        watched = judged_facts(self.predictor.graph, WATCHED_TRIPLES)
        self.latest = self.predictor.reciprocal_ranks(watched)
        if self.latest.mean() >= self.best["mrr"]:
            self.best = {
                "mrr": float(self.latest.mean()),
                "by_triple": torch.from_numpy(self.latest),
                "epoch": self.epoch,
                "weights": copy.deepcopy(self.predictor.learned()),
            }

    @property
    def epoch(self) -> int:
        return math.ceil(self.step / self.steps_per_epoch)

    def settle(self) -> int:
        """Keep the latest epoch unless an earlier one is clearly better; say which."""
        margin = np.asarray(self.best.get("by_triple", self.best["mrr"])) - self.latest
        errors = CLEAR_MARGIN if self.schedule.falling else 0
        noise = errors * margin.std() / math.sqrt(len(margin))
        # One triple's worth is added, as a few validation facts may all agree by chance.
        if margin.mean() <= noise + 1 / len(margin):
            return self.epoch
        self.predictor.load_learned(self.best["weights"], assign=True)
        return self.best["epoch"]

    def state(self) -> dict[str, Any]:
        """Give what resuming needs. It shares its arrays with the predictor until `settle`."""
        weights = self.predictor.learned()
        optimiser = self.optimiser.state_dict()
        return {"step": self.step, "weights": weights, "optimiser": optimiser, "best": self.best}

    def load(self, state: dict[str, Any]) -> None:
        self.step = state["step"]
        self.best = state["best"]
        self.predictor.load_learned(state["weights"])
        self.optimiser.load_state_dict(state["optimiser"])


@contextmanager
def _naming_a_full_gpu() -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise InputError(
            "the GPU is out of memory. Lower --batch-size or --dimension, or use --device cpu."
        ) from error


@_naming_a_full_gpu()
def fit(
    graph: Graph,
    settings: Settings,
    control: Control,
    resume_state: dict[str, Any] | None = None,
    *,
    start: dict[str, Any] | None = None,
    build: Callable[[Graph, Settings], LinkPredictor] = LinkPredictor,
) -> Outcome:
    """Train an embedding and its decoder, from the weights `start` if given."""
    place = control.place
    with seeded(settings.schedule.seed, place), short_spins():
        trainer = Trainer(build(graph, settings).to(place))
        if start:
            trainer.predictor.load_learned(start)
        if resume_state:
            trainer.load(resume_state)
        while trainer.step < trainer.steps:
            trainer.run_step()
            note = f"valid MRR {trainer.best['mrr']:.3f}" if trainer.best["epoch"] else ""
            control.report(Progress("training", trainer.step, trainer.steps, note))
            if control.should_stop():
                break
    state, finished = trainer.state(), trainer.step == trainer.steps
    if not (finished and len(trainer.latest)):
        trainer.validate()
    epoch = trainer.settle()
    if finished:
        _check_alive(trainer.predictor)
    return Outcome(trainer.predictor, epoch, None if finished else state, state)


@torch.no_grad()
def _check_alive(predictor: LinkPredictor) -> None:
    entities = len(predictor.graph.entities)
    encoding = predictor.encoder.encode(np.arange(0, entities, entities // WATCHED_ENTITIES + 1))
    if not all(part.sum().isfinite() for part in (encoding.vectors, *predictor.parameters())):
        raise InputError(DIVERGED)
    for depth, steps in enumerate(encoding.spikes, 1):
        if (steps < predictor.settings.architecture.steps).float().mean() < 0.01:
            raise InputError(
                f"training left layer {depth} silent. "
                "Raise --filter-mean or --silence-penalty, or lower --learning-rate."
            )
