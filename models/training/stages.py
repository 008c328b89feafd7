"""From a graph to a trained model: train, judge, then learn the facts that were set aside."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from kgc.models.graph.graph import Graph
from kgc.models.scoring.calibration import SetAside
from kgc.models.scoring.ranking import validation_mrr
from kgc.models.settings import Settings
from kgc.models.trained import TrainedModel
from kgc.models.training.loop import Outcome, fit
from kgc.results import TrainSummary

# The second stage's epochs, as a share of those that the first one kept.
SECOND_STAGE = 1 / 3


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

    If `should_stop` ends either stage, the model has a `resume_state`, and can be given back as
    `interrupted`.
    """
    run = partial(fit, device=device, progress=progress, should_stop=should_stop)
    state = interrupted.resume_state if interrupted else None
    if interrupted and interrupted.set_aside:
        return _learn_all(interrupted, run(interrupted.graph, _second(interrupted), state))

    outcome = run(graph, settings, state)
    scorer = outcome.predictor.scorer()
    summary: TrainSummary = {
        "valid_mrr": validation_mrr(scorer, graph),
        "valid_mrr_facts": graph.held_out_name,
        "best_epoch": outcome.best_epoch,
    }
    model = replace(outcome.predictor.trained(), summary=summary, resume_state=outcome.resume_state)
    if model.resume_state or not (graph.set_aside and len(graph.valid)):
        return model

    whole = replace(graph, train=graph.known, valid=np.empty((0, 3), np.int64))
    summary["valid_mrr_facts"] = "set aside, before they were learned"
    model = replace(model, graph=whole, set_aside=SetAside.of(scorer, graph))
    return _learn_all(model, run(whole, _second(model), start=outcome.predictor.state_dict()))


def _second(model: TrainedModel) -> Settings:
    epochs = math.ceil(SECOND_STAGE * model.summary["best_epoch"])
    return Settings.of(**model.settings | {"epochs": epochs, "validations": 1})


def _learn_all(judged: TrainedModel, outcome: Outcome) -> TrainedModel:
    learned = outcome.predictor.trained()
    layers, decoder = learned.layers, learned.decoder
    return replace(judged, layers=layers, decoder=decoder, resume_state=outcome.resume_state)
