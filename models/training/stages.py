"""From a graph to a trained model: the embedding, the wave, their mix; then the facts set aside."""

import math
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from kgc.models.graph.graph import Graph
from kgc.models.graph.wiring import NeighbourRule
from kgc.models.scoring.calibration import Examples, SetAside
from kgc.models.scoring.ranking import validation_mrr
from kgc.models.scoring.scorer import VectorScorer
from kgc.models.settings import Settings
from kgc.models.trained import TrainedModel
from kgc.models.training.loop import Outcome, fit
from kgc.models.training.mixing import fit_mix
from kgc.models.training.waves import train_wave
from kgc.results import TrainSummary

# The second stage's epochs, as a share of those that the first one kept.
SECOND_STAGE = 1 / 3
# Unseen facts whose scores a model with a wave keeps, for its probabilities.
KEPT_EXAMPLES = 3000


def train_model(
    graph: Graph,
    settings: Settings,
    interrupted: TrainedModel | None,
    *,
    device: str,
    progress: bool,
    should_stop: Callable[[], bool],
) -> TrainedModel:
    """The model's `summary` has the figures of the first stage, whose validation facts are unseen.

    If `should_stop` ends a stage, the model has a `resume_state`, and can be given back as
    `interrupted`. The wave then trains from its start.
    """
    run = partial(fit, device=device, progress=progress, should_stop=should_stop)
    state = interrupted.resume_state if interrupted else None
    if interrupted and interrupted.set_aside:
        return _learn_all(interrupted, run(interrupted.graph, _second(interrupted), state))

    summary: TrainSummary = {"valid_mrr_facts": graph.held_out_name}
    outcome = run(graph, settings, state) if settings.architecture.kind.embeds else None
    match = outcome.predictor.scorer() if outcome else None
    if outcome and match:
        summary |= {"valid_mrr": validation_mrr(match, graph), "best_epoch": outcome.best_epoch}
        model = replace(outcome.predictor.trained(), resume_state=outcome.resume_state)
    else:
        model = TrainedModel(graph, NeighbourRule(), [], None, settings.flat())
    model = replace(model, summary=summary)
    if settings.wave.wave and not model.resume_state:
        model = with_wave(model, settings, match, run.keywords)
        if should_stop():
            return replace(model, resume_state=outcome.state if outcome else {"step": 0})
    if model.resume_state or not (graph.set_aside and len(graph.valid)):
        return model

    whole = replace(graph, train=graph.known, valid=np.empty((0, 3), np.int64))
    summary["valid_mrr_facts"] = "set aside, before they were learned"
    if not (outcome and match):
        return replace(model, graph=whole)
    model = replace(model, graph=whole, set_aside=SetAside.of(match, model.scorer(match), graph))
    return _learn_all(model, run(whole, _second(model), start=outcome.predictor.state_dict()))


def with_wave(
    model: TrainedModel, settings: Settings, match: VectorScorer | None, control: dict[str, Any]
) -> TrainedModel:
    graph, start = model.graph, time.perf_counter()
    wave = train_wave(graph, settings.wave, match, seed=settings.schedule.seed, **control)
    mix, mrr = fit_mix(graph, wave, match, settings.wave.direct_link)
    model = with_examples(replace(model, wave=wave, mix=mix), match)
    if match:
        model.summary["valid_mrr_match"] = model.summary["valid_mrr"]
    model.summary["valid_mrr"] = mrr or validation_mrr(model.scorer(match), graph)
    model.summary["wave_seconds"] = time.perf_counter() - start
    return model


def with_examples(model: TrainedModel, match: VectorScorer | None) -> TrainedModel:
    examples = Examples.of(model.scorer(match), model.graph, model.set_aside, KEPT_EXAMPLES)
    return replace(model, examples=examples)


def _second(model: TrainedModel) -> Settings:
    epochs = math.ceil(SECOND_STAGE * model.summary["best_epoch"])
    return Settings.of(**model.settings | {"epochs": epochs, "validations": 1})


def _learn_all(judged: TrainedModel, outcome: Outcome) -> TrainedModel:
    learned = outcome.predictor.trained()
    layers, decoder = learned.layers, learned.decoder
    model = replace(judged, layers=layers, decoder=decoder, resume_state=outcome.resume_state)
    return with_examples(model, outcome.predictor.scorer()) if model.wave else model
