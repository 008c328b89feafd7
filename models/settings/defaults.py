"""Settings for a graph: the default preset, which follows its statistics, and the paper's."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from kgc.hardware.errors import unknown_name
from kgc.models.graph.graph import Graph
from kgc.models.scoring.decoders import DECODERS, Bilinear
from kgc.models.settings.fields import (
    CONCERNS,
    PRESETS,
    Architecture,
    Schedule,
    Settings,
    WaveSettings,
    check_fields,
)
from kgc.models.settings.kinds import MODELS

# The paper treats FB15k-237 apart; here, so is any graph with this many triples.
LARGE = 100_000
LEAST_STEPS = 300
# The facts for each entity, and in all, from which a graph counts as dense and as mid-sized.
DENSE, MID_SIZED = 16, 20_000
# The most training steps of a wave, times the events of a query.
WAVE_WORK = 3.3e9
# The same, times the entities: each query of a step gives every one of them its odds.
WAVE_SCORES = 5e8
# A vector shrinks, down to 64 numbers, so that all together stay near this many.
MOST_COMPONENTS = 2**26
# With drives, a short run is nearly as accurate as a long one: a neuron charges almost evenly, and
# its spike times fill most of the window.
DRIVEN = dict(drive=True, steps=20, tau=3.0, neighbours=8)
DRIVEN_SCALE = 0.875


def choose_settings(graph: Graph, preset: str, chosen: Mapping[str, Any]) -> Settings:
    """Give the preset's values for this graph, overruled by those in `chosen`."""
    if preset not in PRESETS:
        raise unknown_name("--preset", preset, PRESETS)
    check_fields(chosen, *CONCERNS)
    kind = MODELS[chosen.get("model", Architecture.model)]
    if preset == "paper":
        values = _paper(graph, chosen, kind.paper)
    else:
        values = _default(graph, chosen) | kind.default
    effort = chosen.get("epochs", values["epochs"]) / values["epochs"]
    asked_for = not chosen.keys().isdisjoint(vars(WaveSettings()))
    # A dense graph's new entities come with enough trained neighbours for the convolution alone.
    values["optional_wave"] = is_dense(graph) and bool(kind.convolution) and not asked_for
    return Settings.of(**_wave(graph, effort) | values | dict(chosen))


def is_dense(graph: Graph) -> bool:
    return len(graph.train) >= DENSE * len(graph.entities)


def _wave(graph: Graph, effort: float) -> dict[str, Any]:
    """Size the wave. Its steps follow `effort`, the chosen epochs as a share of the usual."""
    triples = len(graph.train)
    density = len(graph.train) / len(graph.entities)
    # On a sparse graph, a small share of the entities lies within reach.
    events = int(_between(density, (2.2, 12), 38_000, np.clip(2 * triples, 200_000, 600_000)))
    steps = min(max(triples / 12, np.clip(triples / 5, 200, 800)), WAVE_WORK / events)
    steps = min(steps, WAVE_SCORES / len(graph.entities))
    return {
        # More relations need more channels to tell them apart.
        "channels": round(_between(len(graph.relations), (12, 60), 8, 12)),
        # The denser the graph, the sooner a wave has covered it.
        "hops": round(_between(density, (3, 12), 5, 3)),
        # From fewer facts, in all and by entity, the match learns too little to leave work to.
        "match_share": 0.9 if is_dense(graph) else 0.75 if triples >= MID_SIZED else 0.0,
        "wave_events": events,
        "wave_steps": int(np.clip(effort * steps, 50, 10**6)),
    }


def _default(graph: Graph, chosen: Mapping[str, Any]) -> dict[str, Any]:
    triples, entities = len(graph.train), len(graph.entities)
    decoder = DECODERS[chosen.get("decoder", Architecture.decoder)]
    dense = chosen.get("filters") == "dense"
    dimension = 64 if entities <= 64 else 128 if triples < 8000 else 256
    dimension = min(dimension, 2 ** max(round(math.log2(MOST_COMPONENTS / entities)), 6))
    if decoder.has_matrices or dense:
        dimension = 64
    elif not isinstance(decoder, Bilinear):
        dimension = min(dimension, 128)
    dimension = chosen.get("dimension", dimension)

    small = entities < 1000
    # The same number of facts pins an entity down less well among more candidates.
    least_n3 = 0.007 if small else _between(entities, (3000, 15_000), 0.004, 0.02)

    def by_density(sparse: float, rich: float) -> float:
        """Interpolate by the facts of an entity. The fewer, the more regularisation it needs."""
        return round(_between(triples / entities, (4, 16), sparse, rich), 4)

    batch_size = min(2 ** round(math.log2(max(triples / 32, entities / 4, 256))), 4096)
    # Among few facts, an answer has few close rivals to be told from.
    candidates = 256 * round(by_density(4, 8))
    # An entity that seldom takes part in a step must move further when it does.
    taking_part = float(np.clip((2 * batch_size + candidates) / entities, 0.2, 1))
    steps_per_epoch = math.ceil(triples / batch_size)
    values = {
        "dimension": dimension,
        "messages": _message_neurons(dimension, dense, chosen),
        "epochs": max(min(80, math.ceil(11_000 / triples**0.5)), LEAST_STEPS // steps_per_epoch),
        "batch_size": batch_size,
        "candidates": candidates,
        "learning_rate": round(Schedule.learning_rate / taking_part**0.5, 3),
        "n3": by_density(0.03, least_n3),
        "dropout": by_density(0.3, 0.3 if 1000 <= entities < 10_000 else 0.2),
        "relation_loss": 1.0 if small else 0.25,
        "validations": 20 if max(triples, 5 * entities) < LARGE else 5,
    }
    if decoder.has_matrices or not isinstance(decoder, Bilinear):
        values |= {"candidates": 512, "dropout": 0.0, "n3": 0.002}
    if not decoder.predicts_relations:
        values["relation_loss"] = 0.0
    if decoder.has_matrices:
        values |= {"decoder_learning_rate": 0.005}
    shape = Settings.of(**values | dict(chosen) | {"drive": False, "wave": True}).architecture
    if chosen.get("drive", shape.can_drive and not dense):
        # A longer vector has smaller components, which need finer steps, unless entities are many.
        finer = max(dimension / 128, 1) ** _between(entities, (3000, 14_000), 0.5, 0)
        values |= DRIVEN | {"time_scale": round(DRIVEN_SCALE * shape.time_scale / finer, 4)}
        values["messages"] = _message_neurons(dimension, dense, chosen, most=32)
    return values


def _between(size: float, sizes: tuple[float, float], first: float, last: float) -> float:
    """Interpolate from `first` to `last` across `sizes`, on a logarithmic scale."""
    return float(np.interp(math.log(size), np.log(sizes), [first, last]))


def _message_neurons(dimension: int, dense: bool, chosen: Mapping[str, Any], most: int = 64) -> int:
    if not chosen.get("self_loop", True):
        return 0
    divisors = (m for m in range(min(most, dimension), 0, -1) if dimension % m == 0)
    width = next(divisors)
    return dimension if dense or width < max(8, chosen.get("taps", 2)) else width


def _paper(graph: Graph, chosen: Mapping[str, Any], model: dict[str, Any]) -> dict[str, Any]:
    """Give the settings of Caceres Chian et al. 2021, which names no margin or number of epochs."""
    triples = len(graph.train)
    # One departure: where TransE meets the initial vectors directly, the supplement's noise does
    # not wear off at its learning rate, and the published figures are out of reach.
    direct = chosen.get("decoder", "transe") == "transe" and chosen.get("self_loop", True)
    values = {
        "decoder": "transe",
        "dimension": 128,
        "neighbours": 0,
        "normalise": "relation",
        "filters": "dense",
        "messages": 0,
        "filter_law": "xavier",
        "filter_mean": 1.0,
        "filter_spread": 5.0,
        # Inputs in [-1, 1] and tau = 0.5, in a window that ends at 2.
        "time_scale": 3.0,
        "input_span": 2 / 3,
        "tau": 0.5 / 3,
        "steps": 128,
        "inputs": 40,
        "input_law": "normal",
        "silence_penalty": 0.01,
        "inverse_relations": False,
        "decoder_terms": False,
        "loss": "hinge",
        "margin": 4.0,
        "l2": 0.01,
        **dict.fromkeys(["relation_loss", "n3", "blank_rate"], 0.0),
        "initial_spread": 0.01 if direct else 1.0,
        "batch_size": 64 if triples < LARGE else 20_000,
        "learning_rate": 0.001,
        "schedule": "constant",
        "validations": 30,
        **model,
    }
    convolves = MODELS[chosen.get("model", Architecture.model)].convolution
    if chosen.get("decoder") == "distmult" and not convolves:
        # On Countries' validation facts, this takes the MRR from 0.26 to 0.40.
        values["margin"] = 0.03
    steps_per_epoch = math.ceil(triples / chosen.get("batch_size", values["batch_size"]))
    values["epochs"] = 100 if triples >= LARGE else min(1000, math.ceil(20_000 / steps_per_epoch))
    values["decoder_learning_rate"] = chosen.get("learning_rate", values["learning_rate"])
    return values
