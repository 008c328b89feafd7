"""Where two engines' spikes differ."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from kgc.compile.answering.asking import ChipScorer
from kgc.hardware.engines.engine import Loaded
from kgc.hardware.network import Network, Outputs
from kgc.models.graph.graph import Graph

Difference = dict[str, Any]


def differences(
    network: Network, labels: Iterable[object], graph: Graph, theirs: Outputs, ours: Outputs
) -> Iterator[Difference]:
    for label, population in zip(labels, network.populations, strict=True):
        target, event = theirs[population.name], ours[population.name]
        for node, neuron in np.argwhere(target != event).tolist():
            where = {"layer": label, "entity": graph.entities[population.entity[node]]}
            values = {"target": int(target[node, neuron]), "event": int(event[node, neuron])}
            yield {**where, "neuron": neuron, **values}


def query_differences(
    chip: ChipScorer, queries: Iterable[np.ndarray], target: Loaded, event: Loaded
) -> Iterator[Difference]:
    """Compares the sum of each neuron's graded spikes."""
    for number, query in enumerate(queries, 1):
        stimuli = chip.encode(query[:1], query[1:2]).stimuli
        runs = (engine.run_many(stimuli) for engine in (target, event))
        theirs, ours = ({name: values[0] for name, values in run.items()} for run in runs)
        labels = (f"{each.name}, query {number}" for each in chip.network.populations)
        yield from differences(chip.network, labels, chip.graph, theirs, ours)
