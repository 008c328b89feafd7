"""The cost of one query, as a mean over validation queries."""

import time

import numpy as np

from kgc.compile.answering.asking import ChipScorer
from kgc.compile.answering.layout import WAVE_POPULATIONS
from kgc.hardware.chips import cost
from kgc.hardware.chips.queries import TrafficCounter
from kgc.hardware.engines.pushing import Pushing
from kgc.models.scoring.ranking import evenly
from kgc.models.scoring.scorer import Scorer, as_queries
from kgc.results import QueryFigures
from kgc.session import Session

MEASURED_FACTS = 100


def query_figures(session: Session) -> QueryFigures:
    """Where the chip does no part of a query, its figures are zero."""
    program, graph = session.program, session.model.graph
    queries = as_queries(evenly(graph.held_out, MEASURED_FACTS), len(graph.relations))[:, :2]
    routes = {"floating point": session.model.scorer(session.match("inspect"))}
    runs: list[dict[str, float]] = [dict.fromkeys(COUNTED, 0.0)]
    if chip := program.chip_scorer(session.match("inspect")):
        engine, counter = Pushing(chip.network), TrafficCounter(chip.network)
        chip.run, routes["event"] = engine.run_many, chip
        runs = [_one_query(session, chip, engine, counter, query) for query in queries]
    seconds = {name: _seconds(scorer, queries) for name, scorer in routes.items()}
    fastest = min(seconds, key=seconds.__getitem__)
    return {
        "queries": len(queries),
        **program.summary.get("query", {}),
        **{key: float(np.mean([run[key] for run in runs])) for key in COUNTED},  # type: ignore[typeddict-item]
        "cpu_seconds": seconds[fastest],
        "cpu_route": fastest,
        "ran": program.parts("chip"),
    }


COUNTED = (
    "spikes",
    "active_fraction",
    "wave_active_fraction",
    "synaptic_events",
    "energy_joules",
    "static_joules",
    "latency_seconds",
)


def _one_query(
    session: Session, chip: ChipScorer, engine: Pushing, counter: TrafficCounter, query: np.ndarray
) -> dict[str, float]:
    network, prices = chip.network, session.program.target.prices
    rasters = engine.rasters(chip.encode(query[:1], query[1:]).stimuli)
    active = {each.name: rasters[each.name].any(axis=0) for each in network.populations}
    in_wave = [fired for name, fired in active.items() if name in WAVE_POPULATIONS]
    traffic = counter.count(rasters)
    batches = session.program.summary.get("query", {}).get("batches", 1)
    latency = cost.latency(traffic, prices) * batches
    return {
        "spikes": traffic.spikes.sum(),
        "active_fraction": np.concatenate(list(active.values())).mean(),
        "wave_active_fraction": np.concatenate(in_wave).mean() if in_wave else 0.0,
        "synaptic_events": traffic.events.sum(),
        "energy_joules": cost.energy(traffic, prices) * batches,
        "static_joules": latency * len(network.core_chips) * prices.static_watts,
        "latency_seconds": latency,
    }


def _seconds(scorer: Scorer, queries: np.ndarray) -> float:
    """For one query at a time, as the chip takes them. The first loads the kernels."""
    scorer.answers(queries[:1, 0], queries[:1, 1])
    start = time.perf_counter()
    for query in queries:
        scorer.answers(query[:1], query[1:])
    return (time.perf_counter() - start) / len(queries)
