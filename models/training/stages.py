"""From a graph to a trained model: the embedding, the wave, their mix; then the facts set aside."""

import math
import time
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any

import numpy as np

from kgc.hardware.errors import InputError
from kgc.models.graph.graph import Graph, no_triples
from kgc.models.model import Attachment, TrainedModel
from kgc.models.scoring.ranking import validation_mrr
from kgc.models.scoring.scorer import Scorer, VectorScorer
from kgc.models.scoring.set_aside import SetAside
from kgc.models.settings.fields import Settings
from kgc.models.summaries import TrainSummary
from kgc.models.terms.match import Match
from kgc.models.terms.term import Prior
from kgc.models.terms.wave import WaveTerm
from kgc.models.training.control import Control
from kgc.models.training.loop import Outcome, fit
from kgc.models.training.mixing import fit_mix, weighed
from kgc.models.training.predictor import LinkPredictor
from kgc.models.training.warm_start import WarmStart, following
from kgc.models.training.waves import train_wave

# The second stage's epochs, as a share of those that the first one kept.
SECOND_STAGE = 1 / 3
# Of a full training, a changed graph gets this share, and half the share of its new facts.
LEAST_EFFORT = 0.15
# Makes what a model keeps beside its terms, from a scorer that has not seen the validation facts.
type Attach = Callable[[Graph, Scorer], Attachment]


def train_model(
    graph: Graph,
    settings: Settings,
    control: Control,
    attach: Attach | None = None,
    interrupted: TrainedModel | None = None,
) -> TrainedModel:
    """Train a model. Its `summary` has the figures of the first stage, on unseen validation facts.

    If a stage is stopped, the model has a `resume_state`, and can be given back as `interrupted`.
    The wave then trains from its start.
    """
    state = interrupted.resume_state if interrupted else None
    if interrupted and interrupted.set_aside:
        return _learn_all(interrupted, control, state)
    model, outcome = _first_stage(graph, settings, control, attach, state)
    if model.resume_state or not (graph.set_aside and len(graph.valid)):
        return model
    whole = replace(graph, train=graph.known, valid=no_triples())
    summary = model.summary | TrainSummary(valid_mrr_facts="set aside, before they were learned")
    model = replace(model, graph=whole, summary=summary)
    if not outcome:
        return model
    model = replace(model, set_aside=SetAside.of(outcome.predictor.scorer(), graph))
    return _learn_all(model, control, None, start=outcome.predictor.learned())


def train_further(
    earlier: TrainedModel,
    graph: Graph,
    settings: Settings,
    given: Collection[str],
    control: Control,
    attach: Attach | None = None,
) -> TrainedModel:
    """Learn a changed graph from where `earlier` stands, for longer the more of it is new.

    Settings that are `given` count as they are. If interrupted, this starts again from its result.
    """
    if others := [x.tag for x in earlier.terms if not isinstance(x, Match | WaveTerm | Prior)]:
        raise InputError(f"--resume cannot carry the {others[0]} term over. Take it out first.")
    graph, new = following(earlier.graph, graph)
    unfinished = (earlier.resume_state or {}).get("effort", 0)
    effort = max(LEAST_EFFORT + new / len(graph.train) / 2, unfinished)
    lengths = {"epochs": settings.schedule.epochs, "wave_steps": settings.wave.wave_steps}
    shorter = {name: math.ceil(effort * n) for name, n in lengths.items() if name not in given}
    start = WarmStart(earlier, graph)
    shortened = settings.changed(**shorter, validations=1)
    model, _ = _first_stage(graph, shortened, control, attach, None, start)
    return replace(
        model,
        settings=model.settings
        | {"validations": settings.schedule.validations}
        | {name: earlier.settings.get(name, n) for name, n in lengths.items()},
        set_aside=None if len(graph.valid) else start.set_aside(),
        resume_state={"effort": effort} if model.resume_state else None,
    )


def _first_stage(
    graph: Graph,
    settings: Settings,
    control: Control,
    attach: Attach | None,
    state: dict[str, Any] | None,
    start: WarmStart | None = None,
) -> tuple[TrainedModel, Outcome | None]:
    """Train the embedding and the wave, and weigh the terms, with the validation facts unseen."""
    outcome, vectors = None, None
    model = TrainedModel(graph, [], settings.flat(), {"valid_mrr_facts": graph.held_out_name})
    if settings.architecture.kind.embeds:
        outcome = fit(
            graph, settings, control, state, build=start.predictor if start else LinkPredictor
        )
        vectors = outcome.predictor.vectors()
        model = model.with_part(outcome.predictor.match())
        mrr = validation_mrr(model.scorer(vectors), graph)
        summary = model.summary | TrainSummary(valid_mrr=mrr, best_epoch=outcome.best_epoch)
        model = replace(model, summary=summary, resume_state=outcome.resume_state)
    if start and start.earlier.wave:
        model = weighed(model, start.wave(settings), settings, start.weights())
    if settings.wave.wave and not model.resume_state:
        model = with_wave(model, settings, vectors, control)
        if control.should_stop():
            state = outcome.state if outcome else {"step": 0}
            model = replace(model, settings=settings.flat(), resume_state=state)
    if attach and not model.resume_state:
        model = model.with_part(attach(graph, model.scorer(vectors)))
    return model, outcome


def with_wave(
    model: TrainedModel,
    settings: Settings,
    vectors: np.ndarray | None,
    control: Control,
    match_scale: float = 1.0,
) -> TrainedModel:
    """Train a wave, or the model's own further. Its weight stays unless facts can judge it.

    `match_scale` turns the match's scores into log odds, if they are in other units.
    """
    graph = model.graph
    earlier = model.part(WaveTerm)
    began = time.perf_counter()
    match = (
        VectorScorer(vectors, model.match.decoder) if model.match and vectors is not None else None
    )
    scaled = replace(settings.wave, match_share=settings.wave.match_share * match_scale)
    wave = train_wave(graph, scaled, match, control, settings.schedule.seed, model.wave)
    if earlier and not len(graph.valid):
        model, mrr = model.with_part(replace(earlier, wave=wave)), 0.0
    else:
        model, mrr = fit_mix(model, wave, settings, vectors, match_scale)
    summary = model.summary.copy()
    if match:
        summary["valid_mrr_match"] = summary["valid_mrr"]
    summary["valid_mrr"] = mrr or validation_mrr(model.scorer(vectors), graph)
    summary["wave_seconds"] = time.perf_counter() - began
    summary["weights"] = model.mean_weights
    if not model.wave:
        summary["wave_left_out_because"] = (
            "it gained nothing on the validation facts; --wave keeps it"
        )
    return replace(model, summary=summary, settings=model.settings | {"wave": bool(model.wave)})


def _learn_all(
    judged: TrainedModel,
    control: Control,
    state: dict[str, Any] | None,
    start: dict[str, Any] | None = None,
) -> TrainedModel:
    """Run the second stage, in which the embedding also learns the facts that were set aside."""
    assert judged.match
    epochs = math.ceil(SECOND_STAGE * judged.summary["best_epoch"])
    settings = Settings.stored(judged.settings).changed(epochs=epochs, validations=1)
    outcome = fit(judged.graph, settings, control, state, start=start)
    learned = outcome.predictor.match()
    match = replace(judged.match, embedding=learned.embedding, decoder=learned.decoder)
    return replace(judged.with_part(match), resume_state=outcome.resume_state)
