"""The cost of one query, as a mean over validation queries; and the course of one of them."""

import time

import numpy as np

from kgc.compile.lowering.term import ANSWER
from kgc.compile.lowering.wave import RELAYS, SUMS
from kgc.hardware.chips import cost
from kgc.hardware.chips.queries import count_traffic
from kgc.hardware.engines.pushing import Pushing, Rasters
from kgc.models.graph.answers import as_queries
from kgc.models.graph.graph import Graph
from kgc.models.scoring.query import Query
from kgc.models.scoring.ranking import affordable
from kgc.models.scoring.scorer import Scorer
from kgc.reasoning.answers import named
from kgc.results import Hop, QueryFigures, ShownQuery
from kgc.runtime.snapshot import Snapshot

# Among very many entities, fewer facts are measured: for about so many scores, down to so many.
MEASURED_FACTS = 100
MEASURED_SCORES = 10**7
FEWEST_MEASURED = 20
SHOWN_NAMES = 3
SHOWN_ANSWERS = 5
COUNTED = ("spikes", "active_fraction", "wave_active_fraction", "synaptic_events")


def query_figures(snapshot: Snapshot, scorer: Scorer, entity: str | None = None) -> QueryFigures:
    """Measure the mean query. `scorer` is the simulated program, and `entity` asks the example."""
    program = snapshot.program
    graph = snapshot.model.graph
    facts = affordable(graph.held_out, graph, MEASURED_SCORES, FEWEST_MEASURED, MEASURED_FACTS)
    queries = as_queries(facts, len(graph.relations))[:, :2]
    shown = _shown_fact(graph, entity)
    seconds = {"floating point": _seconds(snapshot.host("inspect"), queries)}
    sizes = program.summary.get("query", {})
    # Where the host answers, the chip's figures are zero.
    counts = [np.zeros(len(COUNTED))]
    costs = [{"static": 0.0, "seconds": 0.0}]
    shown_run: Rasters = {}
    if program.answering:
        seconds["event"] = _seconds(scorer, queries)
        encoder = program.encoder(snapshot.host())
        engine = Pushing(encoder.network)
        shown_run, *runs = (
            engine.rasters(encoder.encode(query[:1], query[1:2]).stimuli)
            for query in (shown, *queries)
        )
        counts = []
        costs = []
        for run, traffic in zip(runs, count_traffic(encoder.network, runs), strict=True):
            active = _active(run, [each.name for each in encoder.network.populations])
            in_wave = _active(run, [name for name in (SUMS, RELAYS) if name in run])
            counts.append(np.array([traffic.spikes.sum(), active, in_wave, traffic.events.sum()]))
            costs.append(cost.costs(traffic, program.target.prices))
    fastest = min(seconds, key=seconds.__getitem__)
    return {
        "queries": len(queries),
        **sizes,
        **dict(zip(COUNTED, np.mean(counts, axis=0).tolist(), strict=True)),  # type: ignore[typeddict-item]
        **cost.cost_figures(costs, sizes.get("batches", 1) / len(costs)),
        "cpu_seconds": seconds[fastest],
        "cpu_route": fastest,
        "ran": program.parts("chip"),
        "example": _example(graph, scorer, shown, shown_run),
    }


def _active(rasters: Rasters, names: list[str]) -> float:
    """Compute the share of these populations' neurons that fire."""
    neurons = sum(rasters[name].shape[1] for name in names)
    return sum(_firing(rasters, name) for name in names) / max(neurons, 1)


def _firing(rasters: Rasters, name: str) -> int:
    return len(np.unique(rasters[name].indices))


def _seconds(scorer: Scorer, queries: np.ndarray) -> float:
    """Time one query at a time, as the chip takes them, after one that loads the kernels."""
    scorer.answers(queries[:1, 0], queries[:1, 1])
    start = time.perf_counter()
    for query in queries:
        scorer.answers(query[:1], query[1:])
    return (time.perf_counter() - start) / len(queries)


def _shown_fact(graph: Graph, entity: str | None) -> np.ndarray:
    """Pick the first held-out fact; or the first with this subject, if there is one."""
    facts = np.concatenate([graph.held_out, graph.train])
    return facts[0 if entity is None else (facts[:, 0] == graph.entity.number(entity)).argmax()]


def _example(graph: Graph, scorer: Scorer, fact: np.ndarray, rasters: Rasters) -> ShownQuery:
    """Follow the query for this fact's object. Other known answers are left out, as in `query`."""
    candidates = np.ones(len(graph.entities), bool)
    candidates[graph.known_answers.cells(fact[:1], fact[1:2])[1]] = False
    candidates[fact[2]] = True
    (found,) = scorer.ask(Query(fact[None, :2], min(SHOWN_ANSWERS, candidates.sum()), candidates))
    best = zip(found.best[0], found.scores[0].tolist(), strict=True)
    hops: list[Hop] = []
    # The sums of hop k fire in step 2k.
    for hop, fired in enumerate(rasters[SUMS][2:-1:2] if SUMS in rasters else (), 1):
        spikes = fired.toarray().reshape(len(graph.entities), -1).sum(axis=1)
        loudest = np.argsort(-spikes, kind="stable")[:SHOWN_NAMES]
        names = [graph.entities[k] for k in loudest if spikes[k]]
        reached = int(np.count_nonzero(spikes))
        hops.append(Hop(hop=hop, entities=reached, spikes=int(spikes.sum()), most_active=names))
    return {
        **named(graph, fact),
        "hops": hops,
        "answers_firing": _firing(rasters, ANSWER) if rasters else 0,
        "answers": [{"entity": graph.entities[k], "score": score} for k, score in best],
    }
