"""What one run of the embedding network does and costs, over all its tiles."""

from collections import Counter, defaultdict
from typing import Any

import numpy as np

from kgc.hardware.chips import cost
from kgc.hardware.chips.activity import Activity, PopulationActivity, count_activity
from kgc.hardware.chips.target import Prices, Target
from kgc.hardware.chips.usage import core_usage
from kgc.hardware.errors import InputError
from kgc.hardware.network.edges import Edges
from kgc.hardware.network.ir import SILENT, Network, Population
from kgc.hardware.network.readers import COLLECTORS, LATCHES
from kgc.hardware.synapses import require_expansion_memory
from kgc.models.embedding.layers import Convolution
from kgc.models.graph.graph import Graph
from kgc.results import Figures, RunFigures
from kgc.runtime.snapshot import Snapshot

# A table, or a wave alone, has no embedding network to run.
NO_RUN: Any = {key: 0 for key in RunFigures.__annotations__ if key not in ("layer", "population")}
NO_RUN |= {"latency_seconds": 0, "static_joules": 0, "host_macs": 0, "engine": "event"}
NO_RUN |= {"layers": [], "by_relation": [], "by_entity": [], "by_core": []}
# A tile's network, and what a run makes it do.
type Run = tuple[Network, Activity]


def embedding_figures(snapshot: Snapshot) -> Figures:
    """Count what a run does, in total and by layer, relation, entity and core."""
    program = snapshot.program
    whole = program.network
    prices = program.target.prices
    if not whole.populations:
        return NO_RUN | {"cost_basis": prices.basis}
    spikes = snapshot.spikes("inspect")
    if len(spikes.outputs) < len(whole.populations):
        raise InputError("a board gives the last layer's spikes alone. Use --engine event.")
    runs = []
    cores = []
    for number, (tile, network) in enumerate(program.placed()):
        require_expansion_memory(network, "the report")
        activity = count_activity(network, program.stimulus, tile.share(whole, spikes.outputs))
        runs.append((network, activity))
        cores += _by_core(number, network, activity, program.target)
    return {
        "engine": spikes.engine,
        **run_figures(runs, prices),
        "host_macs": sum(
            _multiply_adds(x, program.model.wiring) for x in program.readout.convolutions
        ),
        "by_relation": _by_relation(program.model.graph, runs),
        "by_entity": _by_entity(program.model.graph, runs),
        "by_core": cores,
    }


def _multiply_adds(layer: Convolution, wiring: Edges) -> int:
    return int(np.count_nonzero(layer.filters.weights, axis=(1, 2))[wiring.filter].sum())


def run_figures(runs: list[Run], prices: Prices) -> Figures:
    """Add up the tiles' runs, in total and by population."""
    counts: dict[str, Counter] = defaultdict(Counter)
    last_step: dict[str, int] = defaultdict(lambda: SILENT)
    for network, activity in runs:
        joules = _core_joules(activity, prices)
        for population, tally in zip(network.populations, activity.populations, strict=True):
            name = population.name
            counts[name].update(_counts(network, population, tally))
            cores = np.unique(population.cores[population.used.ravel()])
            counts[name]["joules"] += joules[cores].sum()
            last_step[name] = max(last_step[name], int(activity.fired[name].max()))
    layers: list[RunFigures] = [
        {"layer": k, "population": name, **_ratios(each), "last_spike_step": last_step[name]}
        for k, (name, each) in enumerate(counts.items(), 1)
    ]
    computing = [name for name in counts if name not in (COLLECTORS, LATCHES)]
    # The paper's causal fraction is about the spikes that a convolution aggregates.
    first_network, _ = runs[0]
    has_input_layer = first_network.populations[0].spiking and len(computing) > 1
    convolutions = computing[1:] if has_input_layer else computing
    aggregating = sum((counts[name] for name in convolutions), Counter[str]())
    total = sum(counts.values(), Counter[str]())
    activities = [activity for _, activity in runs]
    return {
        **_ratios(total),
        "causal_fraction": _ratios(aggregating)["causal_fraction"],
        "last_spike_step": last_step[computing[-1]],
        "neuron_updates": total["updates"],
        "messages": sum(int(each.received.sum()) for each in activities),
        "messages_between_chips": sum(each.packets_between_chips for each in activities),
        "messages_from_host": sum(int(each.from_host.sum()) for each in activities),
        "messages_to_host": sum(each.to_host for each in activities),
        **cost.cost_figures([cost.costs(each, prices) for each in activities]),
        "cost_basis": prices.basis,
        "layers": layers,
    }


def _core_joules(activity: Activity, prices: Prices) -> np.ndarray:
    return np.sum([*cost.core_energy(activity, prices).values()], axis=0)


def _counts(network: Network, population: Population, tally: PopulationActivity) -> dict[str, int]:
    neurons = int(population.used.sum())
    self_synapses = neurons if population.inhibited else 0
    heard = {projection.sender for projection in network.into(population)}
    senders = sum(int(p.used.sum()) for p in network.populations if p.name in heard)
    senders += sum(each.nodes * each.width for each in network.inputs if each.name in heard)
    forward, causal = tally.by_node.sum(axis=0).tolist()
    return {
        "neurons": neurons,
        "synapses": tally.synapses,
        "updates": neurons * network.steps,
        "spikes": int(tally.spikes.sum()),
        "firing": int(np.count_nonzero(tally.spikes)),
        "forward_events": forward,
        "causal_events": causal,
        "inhibition_events": tally.inhibition_events,
        "weights": tally.nonzero_synapses - self_synapses,
        "possible_weights": neurons * senders,
    }


def _ratios(counts: Counter) -> RunFigures:
    return {
        "neurons": counts["neurons"],
        "synapses": counts["synapses"],
        "spikes": counts["spikes"],
        "silent_neurons": counts["neurons"] - counts["firing"],
        "silent_fraction": 1 - counts["firing"] / counts["neurons"],
        "activation_sparsity": 1 - counts["spikes"] / counts["updates"],
        "connection_sparsity": 1 - counts["weights"] / counts["possible_weights"],
        "synaptic_events": counts["forward_events"] + counts["inhibition_events"],
        "inhibition_events": counts["inhibition_events"],
        "causal_events": counts["causal_events"],
        "causal_fraction": counts["causal_events"] / max(counts["forward_events"], 1),
        "dense_macs": int(counts["weights"]),
        "energy_joules": float(counts["joules"]),
    }


def _rows(**columns: Any) -> list[dict[str, Any]]:
    lists = [c.tolist() if isinstance(c, np.ndarray) else c for c in columns.values()]
    return [dict(zip(columns, row, strict=True)) for row in zip(*lists, strict=True)]


def _by_relation(graph: Graph, runs: list[Run]) -> list[dict[str, Any]]:
    """Count the events on the edges of each relation, in both directions and all layers."""
    events = np.zeros((len(graph.relations), 2), np.int64)
    for tally in (each for _, activity in runs for each in activity.populations):
        for name, counts in tally.by_filter.items():
            if name.startswith("neighbours"):
                events += counts.reshape(2, -1, 2).sum(axis=0)
    return _rows(relation=graph.relations, synaptic_events=events[:, 0], causal_events=events[:, 1])


def _by_entity(graph: Graph, runs: list[Run]) -> list[dict[str, Any]]:
    totals = np.zeros((4, len(graph.entities)), np.int64)
    for network, activity in runs:
        for population, tally in zip(network.populations, activity.populations, strict=True):
            steps = activity.fired[population.name].reshape(population.used.shape)
            spikes = tally.spikes.reshape(steps.shape)
            events, causal = tally.by_node.T
            if population.inhibited:
                # A spike inhibits its own neuron in the next step, if the run has one.
                events = events + ((steps >= 0) & (steps + 1 < network.steps)).sum(axis=1)
            silent = (population.used & (spikes == 0)).sum(axis=1)
            columns = spikes.sum(axis=1), silent, events, causal
            np.add.at(totals.T, population.entity, np.stack(columns, axis=1))
    names = "spikes", "silent_neurons", "synaptic_events", "causal_events"
    return _rows(entity=graph.entities, **dict(zip(names, totals, strict=True)))


def _by_core(
    tile: int, network: Network, activity: Activity, target: Target
) -> list[dict[str, Any]]:
    usage = core_usage(network, target)
    owners = np.empty(len(network.core_chips), object)
    for population in network.populations:
        owners[population.cores[population.used.ravel()]] = population.name
    return _rows(
        tile=np.full(len(network.core_chips), tile),
        core=np.arange(len(network.core_chips)),
        chip=network.core_chips,
        population=owners,
        **{name: amounts for name, amounts in usage.items() if name != "thresholds"},
        spikes=activity.spikes.sum(axis=1),
        synaptic_events=activity.events.sum(axis=1),
        neuron_updates=activity.neurons * network.steps,
        messages_in=activity.received.sum(axis=1),
        messages_out=activity.sent.sum(axis=1),
        energy_joules=_core_joules(activity, target.prices),
    )
