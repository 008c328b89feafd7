"""Sizes with which a graph's answer network fits some chips, whatever training will learn."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from kgc.compile.answering.network import joined
from kgc.compile.lowering.link import LinkLowering
from kgc.compile.lowering.match import dot_product
from kgc.compile.lowering.wave import WaveLowering
from kgc.compile.options import Job
from kgc.compile.passes.ordering import entity_rank, least_cores
from kgc.compile.passes.packing import pack
from kgc.hardware.errors import CoreError
from kgc.hardware.network.ir import Network
from kgc.hardware.network.neurons import Graded
from kgc.models.graph.graph import Graph
from kgc.models.nn.wave import MOST_LEVELS, WaveModule
from kgc.models.scoring.decoders import Bilinear
from kgc.models.settings.fields import Settings
from kgc.models.terms.link import DirectLink
from kgc.models.terms.wave import WaveTerm

# Dimensions are multiples of this. A wave of fewer channels is not worth its cores.
DIMENSION_STEP, FEWEST_CHANNELS = 16, 3
# Sizes are chosen to fill this share, as another graph of the same size packs a little differently.
FILL = 0.98


def fitting_sizes(
    graph: Graph, settings: Settings, job: Job, fixed: frozenset[str] = frozenset()
) -> dict[str, Any] | None:
    """Find the settings to change, none of them `fixed`; or None if no change would do.

    The match and the wave shrink alike. The wave goes where it would have too few channels.
    """
    shape, wave = settings.architecture, settings.wave
    if not job.options.max_chips or Graded.kind not in job.target.neuron_kinds:
        return {}
    matches = shape.kind.embeds and isinstance(shape.formula, Bilinear)
    usual = {"dimension": shape.dimension * matches, "channels": wave.channels * wave.wave}
    sizes = dict(usual)
    room = FILL * job.options.max_chips * job.target.cores
    while any(sizes.values()) and (need := _cores(graph, settings, job, room, **sizes)) > room:
        # Small steps, since the two do not shrink at the same rate.
        share, before = max(room / need, 0.75), dict(sizes)
        if "dimension" not in fixed and sizes["dimension"] > DIMENSION_STEP:
            steps = max(int(share * sizes["dimension"] / DIMENSION_STEP), 1)
            sizes["dimension"] = steps * DIMENSION_STEP
        if "channels" not in fixed and sizes["channels"] > FEWEST_CHANNELS:
            sizes["channels"] = max(int(share * sizes["channels"]), FEWEST_CHANNELS)
        elif sizes["channels"] and shape.kind.embeds and not fixed & {"wave", "channels"}:
            sizes = {"dimension": usual["dimension"], "channels": 0}
        if sizes == before:
            return None
    changed = {name: size for name, size in sizes.items() if size != usual[name]}
    return {("wave" if size == 0 else name): size or False for name, size in changed.items()}


def as_options(sizes: dict[str, Any]) -> str:
    return " ".join(f"--{name} {size}" if size else f"--no-{name}" for name, size in sizes.items())


def _cores(
    graph: Graph, settings: Settings, job: Job, room: float, dimension: int, channels: int
) -> float:
    network = replace(_fullest(graph, settings, dimension, channels), storage=job.options.storage)
    least = float(least_cores(network, job.target).sum())
    try:
        return least if least > room else len(pack(network, job, entity_rank(network, job)).use)
    except CoreError:
        return math.inf


def _fullest(graph: Graph, settings: Settings, dimension: int, channels: int) -> Network:
    """Build the answer network as it would be if no weight were zero."""
    entities = len(graph.entities)
    weights = np.ones(2 * len(graph.relations))
    parts = [dot_product(entities, dimension)] if dimension else []
    if channels:
        wave = WaveModule(graph, replace(settings.wave, channels=channels)).spec()
        filters = np.full_like(wave.filters, MOST_LEVELS)
        wave = replace(wave, filters=filters, mixing=np.ones_like(wave.mixing))
        terms: list[Any] = [(WaveLowering(1), WaveTerm(weights, wave))]
        if settings.wave.direct_link:
            terms.append((LinkLowering(), DirectLink(weights)))
        for lowering, term in terms:
            parts.append(
                lowering.part(term, entities, lowering.edges(term, graph, np.arange(entities)))
            )
    return joined(parts, entities)
