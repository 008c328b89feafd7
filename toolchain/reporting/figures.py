"""The report's numbers. Tables, JSON, plots and the page all read this one dictionary."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from kgc.api.running import Opened
from kgc.files import load_program
from kgc.hardware.chips import cost
from kgc.hardware.chips.activity import Activity, count_activity, spike_steps
from kgc.hardware.chips.usage import core_usage
from kgc.hardware.network import Network
from kgc.hardware.program import Program
from kgc.models.graph.graph import Graph


@dataclass(frozen=True)
class Report:
    opened: Opened
    program: Program
    figures: dict[str, Any]

    @property
    def network(self) -> Network:
        return self.program.network


def measure(name: str, opened: Opened) -> Report:
    program = load_program(opened.program or opened.model)
    network, graph, compiled = program.network, opened.model.graph, program.host["summary"]
    activity = count_activity(network, opened.spikes.layers)
    fired = spike_steps(network, opened.spikes.layers)[1:]
    usage = core_usage(network, program.chip)
    figures = {
        "program": name,
        "engine": opened.engine,
        **{
            key: compiled[key]
            for key in (
                "chip",
                "chips",
                "cores",
                "steps",
                "steps_run",
                "valid_mrr_float",
                "valid_mrr_chip",
            )
        },
        "mrr_facts": graph.held_out_name,
        **run_figures(network, activity, fired),
        "by_relation": _by_relation(graph, activity),
        "by_entity": _by_entity(graph, network, activity, fired),
        "by_core": _by_core(network, activity, usage),
    }
    return Report(opened, program, figures)


def run_figures(network: Network, activity: Activity, fired: list[np.ndarray]) -> dict[str, Any]:
    """The totals, and the same by layer."""
    counts = [_counts(network, activity, fired, depth) for depth in range(len(network.layers))]
    total = {key: sum(layer[key] for layer in counts) for key in counts[0]}
    # The paper's causal fraction is about the spikes that a convolution aggregates.
    aggregating = counts[1:] if network.spiking and len(counts) > 1 else counts
    causal, arriving = (
        sum(layer[key] for layer in aggregating) for key in ("causal_events", "forward_events")
    )
    joules = cost.core_energy(activity)
    layers = [
        {
            "layer": depth + 1,
            **_ratios(counts[depth], network.steps),
            "last_spike_step": int(fired[depth].max()),
            "energy_joules": float(joules[np.unique(layer.cores[layer.used.ravel()])].sum()),
        }
        for depth, layer in enumerate(network.layers)
    ]
    return {
        **_ratios(total, network.steps),
        "causal_fraction": causal / max(arriving, 1),
        "last_spike_step": int(fired[-1].max()),
        "neuron_updates": total["neurons"] * network.steps,
        "messages": int(activity.received.sum()),
        "messages_between_chips": activity.messages_between_chips,
        "energy_joules": cost.energy(activity),
        "latency_seconds": cost.latency(activity),
        "cost_basis": cost.BASIS,
        "layers": layers,
    }


def _counts(
    network: Network, activity: Activity, fired: list[np.ndarray], depth: int
) -> dict[str, int]:
    layer, neurons = activity.layers[depth], int(network.layers[depth].used.sum())
    senders = int(network.layers[depth - 1].used.sum()) if depth else network.stimulus.size
    loops = neurons if network.layers[depth].inhibition else 0
    forward, causal = layer.by_node.sum(axis=0).tolist()
    return {
        "neurons": neurons,
        "synapses": layer.synapses,
        "spikes": int((fired[depth] >= 0).sum()),
        "forward_events": forward,
        "causal_events": causal,
        "inhibition_events": layer.inhibition_events,
        "weights": layer.nonzero_synapses - loops,
        "possible_weights": neurons * senders,
    }


def _ratios(counts: dict[str, int], steps: int) -> dict[str, Any]:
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
    lists = [
        column.tolist() if isinstance(column, np.ndarray) else column for column in columns.values()
    ]
    return [dict(zip(columns, row, strict=True)) for row in zip(*lists, strict=True)]


def _by_relation(graph: Graph, activity: Activity) -> list[dict[str, Any]]:
    """Events on the edges of each relation, in both directions and all layers."""
    events = np.zeros((len(graph.relations), 2), np.int64)
    for layer in activity.layers:
        for name, counts in layer.by_filter.items():
            if name.startswith("neighbours"):
                events += counts.reshape(2, -1, 2).sum(axis=0)
    return _rows(relation=graph.relations, synaptic_events=events[:, 0], causal_events=events[:, 1])


def _by_entity(
    graph: Graph, network: Network, activity: Activity, fired: list[np.ndarray]
) -> list[dict[str, Any]]:
    totals = np.zeros((len(graph.entities), 4), np.int64)
    for layer, counts, steps in zip(network.layers, activity.layers, fired, strict=True):
        steps = steps.reshape(layer.used.shape)
        spikes = (steps >= 0).sum(axis=1)
        inhibited = ((steps >= 0) & (steps + 1 < network.steps)).sum(axis=1) * (
            layer.inhibition != 0
        )
        columns = (
            spikes,
            layer.used.sum(axis=1) - spikes,
            counts.by_node[:, 0] + inhibited,
            counts.by_node[:, 1],
        )
        np.add.at(totals, layer.entity, np.stack(columns, axis=1))
    spikes, silent, events, causal = totals.T
    return _rows(
        entity=graph.entities,
        spikes=spikes,
        silent_neurons=silent,
        synaptic_events=events,
        causal_events=causal,
    )


def _by_core(
    network: Network, activity: Activity, usage: dict[str, np.ndarray]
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
        energy_joules=cost.core_energy(activity),
    )
