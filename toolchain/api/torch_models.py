"""Making a model of the modules that a user has trained."""

import math
import time
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from kgc import nn
from kgc.api.assembling import completed
from kgc.hardware.errors import InputError
from kgc.keywords import known_keywords
from kgc.models.graph.graph import Graph
from kgc.models.model import TrainedModel
from kgc.models.scoring.scale import LARGEST_SCALE, log_odds_scale
from kgc.models.scoring.scorer import DecoderWeights
from kgc.models.settings.defaults import choose_settings
from kgc.models.settings.fields import Settings
from kgc.models.terms.match import Match
from kgc.models.training.control import Control
from kgc.models.training.loop import fit
from kgc.models.training.mixing import fit_mix, plain_sum
from kgc.models.training.predictor import LinkPredictor
from kgc.nn.decoders import Decoder
from kgc.nn.encoders import SETTINGS, Encoder
from kgc.nn.wave import WAVE_SETTINGS
from kgc.results import TrainSummary
from kgc.storage.files import save
from kgc.storage.outputs import PathLike, check_output

# Steps in which a decoder learns on vectors that stay as they are.
DECODER_STEPS = 300


@known_keywords()
def from_torch(
    encoder: Encoder | nn.Wave | None = None,
    decoder: Decoder | None = None,
    wave: nn.Wave | None = None,
    *,
    output: PathLike | None = None,
    mix: bool = False,
) -> TrainedModel:
    """Make a model of modules from `kgc.nn`, and save it if `output` is given.

    An encoder without a decoder gets one that is fitted to its vectors. The score is the decoder's
    plus the wave's; with `mix`, the graph's validation facts weigh the two, as in `train`.
    """
    check_output(output)
    began = time.perf_counter()
    if isinstance(encoder, nn.Wave):
        if wave is not None:
            raise InputError("a model has one wave at most.")
        encoder, wave = None, encoder
    if encoder is None and (wave is None or decoder is not None):
        raise InputError("from_torch needs an encoder, or else a wave alone.")
    roles = (
        ("an encoder", encoder, Encoder),
        ("a decoder", decoder, Decoder),
        ("a wave", wave, nn.Wave),
    )
    graph = _one_graph([_lowerable(*role) for role in roles if role[1] is not None])
    match = _match(encoder, decoder) if encoder is not None else None
    settings = _settings(graph, encoder, decoder, match, wave)
    model = TrainedModel(graph, [match] if match else [], settings.flat())
    vectors = encoder.vectors() if encoder is not None else None
    if wave is not None:
        model = _with_wave(model, wave, settings, vectors, mix)
    scale = _scale(model, vectors)
    if model.match:
        model = model.with_part(model.match.for_scale(scale * float(model.match.weights[0])))
    summary = model.summary | TrainSummary(score_scale=scale)
    model = completed(replace(model, summary=summary), began, scale)
    if output:
        save(model, output)
    return model


def _scale(model: TrainedModel, vectors: np.ndarray | None) -> float:
    """Find the factor that turns a model's scores into log odds."""
    scale = log_odds_scale(model.scorer(vectors), model.graph)
    if math.isnan(scale):
        raise InputError("these modules' scores overflow: their training diverged.")
    return min(max(scale, 1 / LARGEST_SCALE), LARGEST_SCALE)


def _with_wave(
    model: TrainedModel, wave: nn.Wave, settings: Settings, vectors: np.ndarray | None, mix: bool
) -> TrainedModel:
    if mix and model.match:
        model, _ = fit_mix(model, wave.spec(), settings, vectors, _scale(model, vectors))
    else:
        model = plain_sum(model, wave.spec(), settings, vectors)
    return replace(model, summary={"weights": model.mean_weights})


def _lowerable(role: str, module: Any, base: type) -> Any:
    """Give a module back if the chip would compute what it does, and else refuse it."""
    supported = [kind for name in nn.__all__ if issubclass(kind := getattr(nn, name), base)]
    listed = ", ".join(f"kgc.nn.{kind.__name__}" for kind in supported)
    name = type(module).__name__
    ours = next((kind for kind in supported if isinstance(module, kind)), None)
    if not ours:
        raise InputError(
            f"{name} cannot be lowered to the chip as {role}. Supported are {listed}. If it wraps "
            "one of those, give that one. For the vectors of any other model, use `kgc import`."
        )
    methods = ("forward", "encode", "objects", "subjects", "answers", "table", "reflexive")
    for method in (each for each in methods if hasattr(ours, each)):
        if getattr(getattr(module, method), "__func__", None) is not getattr(ours, method):
            raise InputError(
                f"{name} cannot be lowered to the chip, which would not run its own `{method}`. "
                f"Supported are {listed}, as they are."
            )
    if any(each._forward_hooks or each._forward_pre_hooks for each in module.modules()):
        raise InputError(f"the chip would not run the forward hooks of this {name}. Remove them.")
    if not all(parameter.isfinite().all() for parameter in module.parameters()):
        raise InputError(f"this {name} has parameters that are not finite: its training diverged.")
    return module


def _one_graph(modules: list[Any]) -> Graph:
    graph = modules[0].graph
    for module in modules[1:]:
        other = module.graph
        named_alike = (graph.entities, graph.relations) == (other.entities, other.relations)
        if not (named_alike and np.array_equal(graph.train, other.train)):
            first, second = (type(each).__name__ for each in (modules[0], module))
            raise InputError(f"the {first} and the {second} were made for different graphs.")
    return graph


def _match(encoder: Encoder, decoder: Decoder | None) -> Match:
    if decoder is not None and decoder.dimension != encoder.dimension:
        raise InputError(
            f"the {type(encoder).__name__} has the dimension {encoder.dimension}, and the "
            f"{type(decoder).__name__} {decoder.dimension}. They must be the same."
        )
    weights = decoder.weights() if decoder is not None else _fitted_decoder(encoder)
    return Match(np.ones(len(weights.table), np.float32), encoder.spec(), weights)


def _fitted_decoder(encoder: Encoder) -> DecoderWeights:
    """Train a decoder on the encoder's vectors, so that the model can answer queries too."""
    graph, vectors = encoder.graph, encoder.simulated()
    name = "distmult" if encoder.dimension % 2 else "complex"
    chosen = {"model": "shallow", "decoder": name, "dimension": encoder.dimension}
    settings = choose_settings(graph, "default", chosen)
    epochs = math.ceil(DECODER_STEPS / math.ceil(len(graph.train) / settings.schedule.batch_size))

    def on_fixed_vectors(graph: Graph, settings: Settings) -> LinkPredictor:
        predictor = LinkPredictor(graph, settings)
        predictor.encoder.requires_grad_(False).load(np.arange(len(vectors)), vectors)
        predictor.decoder.offset.requires_grad_(False)
        return predictor

    with torch.enable_grad():
        brief = settings.changed(epochs=epochs, validations=1)
        return fit(graph, brief, Control(), build=on_fixed_vectors).predictor.decoder.weights()


def _settings(
    graph: Graph,
    encoder: Encoder | None,
    decoder: Decoder | None,
    match: Match | None,
    wave: nn.Wave | None,
) -> Settings:
    """Record the modules' settings, beside those with which `train --resume` would go on."""
    chosen: dict[str, Any] = {"model": "wave", "wave": wave is not None}
    if encoder is not None and match:
        own = encoder.settings.flat()
        chosen |= {name: own[name] for name in (*SETTINGS, "model", "seed")}
        chosen["decoder"] = match.decoder.name
    if decoder is not None:
        shape = decoder.architecture
        chosen |= {
            "inverse_relations": shape.inverse_relations,
            "decoder_terms": shape.decoder_terms,
        }
    if wave is not None:
        chosen |= {name: getattr(wave.settings, name) for name in WAVE_SETTINGS}
    return choose_settings(graph, "default", chosen)
