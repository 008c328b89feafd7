"""The report's numbers. Tables, JSON, plots and the page all read this one dictionary."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from kgc.compile.program import Program
from kgc.hardware.chips import cost
from kgc.hardware.chips.activity import Activity, PopulationActivity, count_activity
from kgc.hardware.chips.target import Prices
from kgc.hardware.chips.usage import core_usage
from kgc.hardware.network import Network, Population
from kgc.memory import require_expansion_memory
from kgc.models.graph.graph import Graph
from kgc.reporting.queries import query_figures
from kgc.results import Figures, RunFigures
from kgc.session import Session
from kgc.spikes import Spikes

FROM_COMPILER = "chip chips cores steps steps_run valid_mrr_float valid_mrr_chip mrr_facts"
# A wave alone has no embedding network to run.
NO_RUN: Any = {key: 0 for key in RunFigures.__annotations__ if key != "layer"}
NO_RUN |= {"latency_seconds": 0, "layers": [], "by_relation": [], "by_entity": [], "by_core": []}


@dataclass(frozen=True)
class Report:
    session: Session
    program: Program
    network: Network
    spikes: Spikes
    figures: Figures

    @property
    def timed(self) -> bool:
        """Whether there are first spikes to show."""
        return bool(self.program.readout.times)


def measure(name: str, session: Session) -> Report:
    program, graph = session.program, session.model.graph
    network, prices = program.network, program.target.prices
    compiled: Any = {key: dict(program.summary)[key] for key in FROM_COMPILER.split()}
    spikes, run = Spikes(program, {}, "event"), NO_RUN | {"cost_basis": prices.basis}
    if network.populations:
        require_expansion_memory(network, "the report")
        spikes = session.spikes("inspect")
        activity = count_activity(network, program.stimulus, spikes.outputs)
        run = {
            **run_figures(network, activity, prices),
            "by_relation": _by_relation(graph, activity),
            "by_entity": _by_entity(graph, network, activity),
            "by_core": _by_core(network, activity, core_usage(network, program.target), prices),
        }
    figures: Figures = {"program": name, "engine": spikes.engine, **compiled, **run}
    figures["query"] = query_figures(session)
    return Report(session, program, network, spikes, figures)


def run_figures(network: Network, activity: Activity, prices: Prices) -> Figures:
    """The totals, and the same by layer."""
    counts, joules = [], cost.core_energy(activity, prices)
    layers: list[RunFigures] = []
    for population, tally in zip(network.populations, activity.populations, strict=True):
        fired = activity.fired[population.name]
        counts.append(_counts(network, population, tally, fired))
        ratios = _ratios(counts[-1], network.steps)
        cores = population.cores[population.used.ravel()]
        layers.append({"layer": len(counts), **ratios, "last_spike_step": int(fired.max())})
        layers[-1]["energy_joules"] = float(joules[np.unique(cores)].sum())
    total = {key: sum(layer[key] for layer in counts) for key in counts[0]}
    # The paper's causal fraction is about the spikes that a convolution aggregates.
    aggregating = counts[1:] if network.spiking and len(counts) > 1 else counts
    causal = sum(layer["causal_events"] for layer in aggregating)
    return {
        **_ratios(total, network.steps),
        "causal_fraction": causal / max(sum(layer["forward_events"] for layer in aggregating), 1),
        "last_spike_step": layers[-1]["last_spike_step"],
        "neuron_updates": total["neurons"] * network.steps,
        "messages": int(activity.received.sum()),
        "messages_between_chips": activity.packets_between_chips,
        "energy_joules": cost.energy(activity, prices),
        "latency_seconds": cost.latency(activity, prices),
        "cost_basis": prices.basis,
        "layers": layers,
    }


def _counts(
    network: Network, population: Population, tally: PopulationActivity, fired: np.ndarray
) -> dict[str, int]:
    neurons, heard = int(population.used.sum()), {p.sender for p in network.into(population)}
    senders = sum(int(p.used.sum()) for p in network.populations if p.name in heard)
    senders += sum(each.nodes * each.width for each in network.inputs if each.name in heard)
    forward, causal = tally.by_node.sum(axis=0).tolist()
    return {
        "neurons": neurons,
        "synapses": tally.synapses,
        "spikes": int((fired >= 0).sum()),
        "forward_events": forward,
        "causal_events": causal,
        "inhibition_events": tally.inhibition_events,
        "weights": tally.nonzero_synapses - neurons * population.inhibited,
        "possible_weights": neurons * senders,
    }


def _ratios(counts: dict[str, int], steps: int) -> RunFigures:
    return {
        "neurons": counts["neurons"],
        "synapses": counts["synapses"],
        "spikes": counts["spikes"],
        "silent_neurons": counts["neurons"] - counts["spikes"],
        "silent_fraction": 1 - counts["spikes"] / counts["neurons"],
        "activation_sparsity": 1 - counts["spikes"] / (counts["neurons"] * steps),
        "connection_sparsity": 1 - counts["weights"] / counts["possible_weights"],
        "synaptic_events": counts["forward_events"] + counts["inhibition_events"],
        "inhibition_events": counts["inhibition_events"],
        "causal_events": counts["causal_events"],
        "causal_fraction": counts["causal_events"] / max(counts["forward_events"], 1),
        "dense_macs": int(counts["weights"]),
    }


def _rows(**columns: Any) -> list[dict[str, Any]]:
    lists = [c.tolist() if isinstance(c, np.ndarray) else c for c in columns.values()]
    return [dict(zip(columns, row, strict=True)) for row in zip(*lists, strict=True)]


def _by_relation(graph: Graph, activity: Activity) -> list[dict[str, Any]]:
    """Events on the edges of each relation, in both directions and all layers."""
    events = np.zeros((len(graph.relations), 2), np.int64)
    for tally in activity.populations:
        for name, counts in tally.by_filter.items():
            if name.startswith("neighbours"):
                events += counts.reshape(2, -1, 2).sum(axis=0)
    return _rows(relation=graph.relations, synaptic_events=events[:, 0], causal_events=events[:, 1])


def _by_entity(graph: Graph, network: Network, activity: Activity) -> list[dict[str, Any]]:
    totals = np.zeros((4, len(graph.entities)), np.int64)
    for population, tally in zip(network.populations, activity.populations, strict=True):
        steps = activity.fired[population.name].reshape(population.used.shape)
        spikes, (events, causal) = (steps >= 0).sum(axis=1), tally.by_node.T
        inhibited = ((steps >= 0) & (steps + 1 < network.steps)).sum(axis=1) * population.inhibited
        columns = spikes, population.used.sum(axis=1) - spikes, events + inhibited, causal
        np.add.at(totals.T, population.entity, np.stack(columns, axis=1))
    names = "spikes", "silent_neurons", "synaptic_events", "causal_events"
    return _rows(entity=graph.entities, **dict(zip(names, totals, strict=True)))


def _by_core(
    network: Network, activity: Activity, usage: dict[str, np.ndarray], prices: Prices
) -> list[dict[str, Any]]:
    return _rows(
        core=np.arange(len(network.core_chips)),
        chip=network.core_chips,
        **{name: amounts for name, amounts in usage.items() if name != "thresholds"},
        spikes=activity.spikes.sum(axis=1),
        synaptic_events=activity.events.sum(axis=1),
        neuron_updates=activity.neurons * network.steps,
        messages_in=activity.received.sum(axis=1),
        messages_out=activity.sent.sum(axis=1),
        energy_joules=cost.core_energy(activity, prices),
    )
