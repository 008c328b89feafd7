"""Where two engines' spikes differ."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from kgc.compile.answering.asking import ChipScorer
from kgc.compile.program import Program
from kgc.hardware.engines.engine import Engine, Loaded
from kgc.hardware.network import Network, Outputs
from kgc.models.graph.graph import Graph
from kgc.models.scoring.ranking import evenly
from kgc.models.scoring.scorer import as_queries
from kgc.results import Verification
from kgc.spikes import Spikes

Difference = dict[str, Any]


def verify(
    program: Program,
    runs: tuple[Spikes, Spikes] | None,
    queries: int,
    engine: str,
    load: Callable[[Network], AbstractContextManager[Loaded]],
) -> Verification:
    """`runs` are the target's and `event`'s, of any embedding network. `load` is the target's."""
    graph, match = program.model.graph, None
    found: list[Difference] = []
    if runs:
        engine, match = runs[0].engine, program.match(runs[1].first_spike)
        labels = range(1, len(runs[1].outputs) + 1)
        found += _differences(program.network, labels, graph, runs[0].outputs, runs[1].outputs)
    asked = np.empty((0, 3), np.int64)
    if queries and (chip := program.chip_scorer(match)):
        asked = evenly(as_queries(graph.held_out, len(graph.relations)), queries)
        network = chip.network.showing_all()
        with load(network) as target, Engine("event").load(network) as event:
            found += _query_differences(chip, asked, target, event)
    return {
        "engine": engine,
        "neurons": program.network.neurons,
        "queries": len(asked),
        "differing": len(found),
        "differences": found,
    }


def _differences(
    network: Network, labels: Iterable[object], graph: Graph, theirs: Outputs, ours: Outputs
) -> Iterator[Difference]:
    for label, population in zip(labels, network.populations, strict=True):
        target, event = theirs[population.name], ours[population.name]
        for node, neuron in np.argwhere(target != event).tolist():
            where = {"layer": label, "entity": graph.entities[population.entity[node]]}
            values = {"target": int(target[node, neuron]), "event": int(event[node, neuron])}
            yield {**where, "neuron": neuron, **values}


def _query_differences(
    chip: ChipScorer, queries: Iterable[np.ndarray], target: Loaded, event: Loaded
) -> Iterator[Difference]:
    """Compares the sum of each neuron's graded spikes."""
    for number, query in enumerate(queries, 1):
        stimuli = chip.encode(query[:1], query[1:2]).stimuli
        runs = (engine.run_many(stimuli) for engine in (target, event))
        theirs, ours = ({name: values[0] for name, values in run.items()} for run in runs)
        labels = (f"{each.name}, query {number}" for each in chip.network.populations)
        yield from _differences(chip.network, labels, chip.graph, theirs, ours)
