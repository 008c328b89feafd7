"""From a graph to a trained model: the embedding, the wave, their mix; then the facts set aside."""

import math
import time
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from kgc.models.graph.graph import Graph
from kgc.models.graph.wiring import NeighbourRule
from kgc.models.reasoning.fitting import calibrate
from kgc.models.scoring.ranking import validation_mrr
from kgc.models.scoring.scorer import VectorScorer
from kgc.models.scoring.set_aside import SetAside
from kgc.models.settings import Settings
from kgc.models.trained import TrainedModel
from kgc.models.training.carrying import Carrier, following
from kgc.models.training.loop import Outcome, fit
from kgc.models.training.mixing import fit_mix
from kgc.models.training.predictor import LinkPredictor
from kgc.models.training.waves import train_wave
from kgc.results import TrainSummary

# The second stage's epochs, as a share of those that the first one kept.
SECOND_STAGE = 1 / 3
# Of a full training, a changed graph gets this share, and half the share of its new facts.
LEAST_EFFORT = 0.15


def train_model(
    graph: Graph,
    settings: Settings,
    interrupted: TrainedModel | None,
    *,
    device: str,
    progress: bool,
    should_stop: Callable[[], bool],
    calibrated: bool = True,
) -> TrainedModel:
    """The model's `summary` has the figures of the first stage, whose validation facts are unseen.

    If `should_stop` ends a stage, the model has a `resume_state`, and can be given back as
    `interrupted`. The wave then trains from its start. A model that is only to be ranked with need
    not be `calibrated`.
    """
    run = partial(fit, device=device, progress=progress, should_stop=should_stop)
    state = interrupted.resume_state if interrupted else None
    if interrupted and interrupted.set_aside:
        return _learn_all(interrupted, run(interrupted.graph, _second(interrupted), state))

    model, outcome = _first_stage(graph, settings, run, state)
    if calibrated:
        model = _calibrated(model, outcome)
    if model.resume_state or not (graph.set_aside and len(graph.valid)):
        return model

    whole = replace(graph, train=graph.known, valid=np.empty((0, 3), np.int64))
    summary = model.summary | TrainSummary(valid_mrr_facts="set aside, before they were learned")
    model = replace(model, graph=whole, summary=summary)
    if not outcome:
        return model
    model = replace(model, set_aside=SetAside.of(outcome.predictor.scorer(), graph))
    return _learn_all(model, run(whole, _second(model), start=outcome.predictor.state_dict()))


def train_further(
    earlier: TrainedModel, graph: Graph, settings: Settings, given: Collection[str], **control: Any
) -> TrainedModel:
    """Learn a changed graph from where `earlier` stands, for longer the more of it is new.

    Settings that are `given` count as they are. If interrupted, this starts again from its result.
    """
    graph, new = following(earlier.graph, graph)
    unfinished = (earlier.resume_state or {}).get("effort", 0)
    effort = max(LEAST_EFFORT + new / len(graph.train) / 2, unfinished)
    lengths = {"epochs": settings.schedule.epochs, "wave_steps": settings.wave.wave_steps}
    shorter = {name: math.ceil(effort * n) for name, n in lengths.items() if name not in given}
    carrier = Carrier(earlier, graph)
    run = partial(fit, **control)
    shortened = settings.changed(**shorter, validations=1)
    model = _calibrated(*_first_stage(graph, shortened, run, None, carrier))
    kept = settings.flat() | {name: earlier.settings.get(name, n) for name, n in lengths.items()}
    return replace(
        model,
        settings=kept,
        calibration=model.calibration and carrier.calibration(model.calibration),
        set_aside=None if len(graph.valid) else carrier.set_aside(),
        resume_state={"effort": effort} if model.resume_state else None,
    )


def _first_stage(
    graph: Graph,
    settings: Settings,
    run: partial[Outcome],
    state: dict[str, Any] | None,
    carrier: Carrier | None = None,
) -> tuple[TrainedModel, Outcome | None]:
    """The embedding, the wave and their mix, with the validation facts unseen."""
    outcome, match = None, None
    summary: TrainSummary = {"valid_mrr_facts": graph.held_out_name}
    model = TrainedModel(graph, NeighbourRule(), [], None, settings.flat(), summary)
    if settings.architecture.kind.embeds:
        outcome = run(graph, settings, state, build=carrier.predictor if carrier else LinkPredictor)
        match = outcome.predictor.scorer()
        summary |= {"valid_mrr": validation_mrr(match, graph), "best_epoch": outcome.best_epoch}
        model = outcome.predictor.trained()
        model = replace(model, summary=summary, resume_state=outcome.resume_state)
    if carrier and settings.wave.wave:
        model = replace(model, wave=carrier.wave(settings), mix=carrier.mix())
    if settings.wave.wave and not model.resume_state:
        model = with_wave(model, settings, match, run.keywords)
        if run.keywords["should_stop"]():
            model = replace(model, resume_state=outcome.state if outcome else {"step": 0})
    return model, outcome


def _calibrated(model: TrainedModel, outcome: Outcome | None) -> TrainedModel:
    if model.resume_state:
        return model
    scorer = model.scorer(outcome.predictor.scorer() if outcome else None)
    return replace(model, calibration=calibrate(model.graph, scorer))


def with_wave(
    model: TrainedModel, settings: Settings, match: VectorScorer | None, control: dict[str, Any]
) -> TrainedModel:
    """A wave that the model has is trained further. Its mix stays unless facts can validate it."""
    graph, seed, began = model.graph, settings.schedule.seed, time.perf_counter()
    wave = train_wave(graph, settings.wave, match, seed=seed, start=model.wave, **control)
    mix, mrr = model.mix, 0.0
    if len(graph.valid) or not mix:
        mix, mrr = fit_mix(graph, wave, match, settings.wave.direct_link)
    model, summary = replace(model, wave=wave, mix=mix), model.summary.copy()
    if match:
        summary["valid_mrr_match"] = summary["valid_mrr"]
    summary["valid_mrr"] = mrr or validation_mrr(model.scorer(match), graph)
    summary["wave_seconds"] = time.perf_counter() - began
    return replace(model, summary=summary)


def _second(model: TrainedModel) -> Settings:
    epochs = math.ceil(SECOND_STAGE * model.summary["best_epoch"])
    return Settings.of(**model.settings | {"epochs": epochs, "validations": 1})


def _learn_all(judged: TrainedModel, outcome: Outcome) -> TrainedModel:
    learned = outcome.predictor.trained()
    layers, decoder = learned.layers, learned.decoder
    return replace(judged, layers=layers, decoder=decoder, resume_state=outcome.resume_state)
