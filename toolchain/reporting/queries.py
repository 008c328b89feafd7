"""The cost of one query, as a mean over validation queries; and the course of one of them."""

import time

import numpy as np

from kgc.answers import named
from kgc.compile.answering.asking import ChipScorer
from kgc.compile.answering.layout import ANSWER, WAVE_POPULATIONS
from kgc.hardware.chips import cost
from kgc.hardware.chips.queries import count_traffic
from kgc.hardware.engines.pushing import Pushing, Rasters
from kgc.models.graph.answers import as_queries
from kgc.models.graph.graph import Graph
from kgc.models.scoring.ranking import affordable
from kgc.models.scoring.scorer import Scorer
from kgc.results import Hop, QueryFigures, ShownQuery
from kgc.session import Session

# Among very many entities, fewer facts are measured: for about so many scores, down to so many.
MEASURED_FACTS, MEASURED_SCORES, FEWEST_MEASURED = 100, 10**7, 20
SHOWN_NAMES, SHOWN_ANSWERS = 3, 5
COUNTED = ("spikes", "active_fraction", "wave_active_fraction", "synaptic_events")


def query_figures(session: Session, scorer: Scorer, entity: str | None = None) -> QueryFigures:
    """`scorer` is the simulated program. Where the chip does no part, its figures are zero."""
    program, graph = session.program, session.model.graph
    facts = affordable(graph.held_out, graph, MEASURED_SCORES, FEWEST_MEASURED, MEASURED_FACTS)
    queries = as_queries(facts, len(graph.relations))[:, :2]
    routes = {"floating point": session.model.scorer(session.match("inspect"))}
    sizes, fact = program.summary.get("query", {}), _shown_fact(graph, entity)
    counts, costs, rasters = [np.zeros(len(COUNTED))], [{"static": 0.0, "seconds": 0.0}], {}
    if isinstance(scorer, ChipScorer):
        engine = Pushing(scorer.network)
        routes["event"], counts, costs = scorer, [], []
        rasters, *runs = (
            engine.rasters(scorer.encode(query[:1], query[1:2]).stimuli)
            for query in (fact, *queries)
        )
        for run, traffic in zip(runs, count_traffic(scorer.network, runs), strict=True):
            counts.append(
                np.array([traffic.spikes.sum(), *_active(scorer, run), traffic.events.sum()])
            )
            costs.append(cost.costs(traffic, program.target.prices))
    seconds = {name: _seconds(each, queries) for name, each in routes.items()}
    fastest = min(seconds, key=seconds.__getitem__)
    return {
        "queries": len(queries),
        **sizes,
        **dict(zip(COUNTED, np.mean(counts, axis=0).tolist(), strict=True)),  # type: ignore[typeddict-item]
        **cost.cost_figures(costs, sizes.get("batches", 1) / len(costs)),
        "cpu_seconds": seconds[fastest],
        "cpu_route": fastest,
        "ran": program.parts("chip"),
        "example": _example(graph, scorer, fact, rasters),
    }


def _active(chip: ChipScorer, rasters: Rasters) -> tuple[float, float]:
    """The share of the neurons that fire: of all, and of the wave's."""
    everywhere = [each.name for each in chip.network.populations]
    in_wave = [name for name in everywhere if name in WAVE_POPULATIONS]

    def share(names: list[str]) -> float:
        neurons = sum(rasters[name].shape[1] for name in names)
        return sum(_firing(rasters, name) for name in names) / max(neurons, 1)

    return share(everywhere), share(in_wave)


def _firing(rasters: Rasters, name: str) -> int:
    return len(np.unique(rasters[name].indices))


def _seconds(scorer: Scorer, queries: np.ndarray) -> float:
    """For one query at a time, as the chip takes them. The first loads the kernels."""
    scorer.answers(queries[:1, 0], queries[:1, 1])
    start = time.perf_counter()
    for query in queries:
        scorer.answers(query[:1], query[1:])
    return (time.perf_counter() - start) / len(queries)


def _shown_fact(graph: Graph, entity: str | None) -> np.ndarray:
    """The first held-out fact; or the first with this subject, if there is one."""
    facts = np.concatenate([graph.held_out, graph.train])
    return facts[0 if entity is None else (facts[:, 0] == graph.entity.number(entity)).argmax()]


def _example(graph: Graph, scorer: Scorer, fact: np.ndarray, rasters: Rasters) -> ShownQuery:
    """Other answers that the graph holds are left out, as `query` does."""
    scores = scorer.answers(fact[:1], fact[1:2])[0]
    _, known = graph.known_answers.cells(fact[:1], fact[1:2])
    best = np.argsort(-scores, kind="stable")
    best = best[~np.isin(best, known) | (best == fact[2])][:SHOWN_ANSWERS]
    hops: list[Hop] = []
    # The sums of hop k fire in step 2k.
    for hop, fired in enumerate(rasters["sums"][2:-1:2] if "sums" in rasters else (), 1):
        spikes = fired.toarray().reshape(len(graph.entities), -1).sum(axis=1)
        loudest = np.argsort(-spikes, kind="stable")[:SHOWN_NAMES]
        names = [graph.entities[k] for k in loudest if spikes[k]]
        reached = int(np.count_nonzero(spikes))
        hops.append(Hop(hop=hop, entities=reached, spikes=int(spikes.sum()), most_active=names))
    return {
        **named(graph, fact),
        "hops": hops,
        "answers_firing": _firing(rasters, ANSWER) if rasters else 0,
        "answers": [{"entity": graph.entities[k], "score": float(scores[k])} for k in best],
    }
