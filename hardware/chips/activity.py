"""Counting what a run makes the chip do."""

from dataclasses import dataclass

import numpy as np

from kgc.hardware.network import SILENT, Network
from kgc.hardware.synapses import expand_with_filters
from kgc.jit import kernel

Array = np.ndarray
# SANA-FE's Loihi: tiles of four cores on a mesh eight tiles long and four wide.
CORES_PER_TILE = 4
MESH_WIDTH = 4


@dataclass(frozen=True)
class LayerActivity:
    """A synaptic event is a spike crossing a synapse before the run ends; the chip pays for each.

    It is causal if it arrives no later than the step in which its neuron fires. Arrays with two
    columns hold delivered and causal events, without those of the self-inhibition.
    """

    synapses: int
    nonzero_synapses: int
    inhibition_events: int
    by_node: Array
    by_filter: dict[str, Array]


@dataclass(frozen=True)
class Activity:
    """`events`, `spikes`, `received` and `sent` (both messages) are cores x steps."""

    layers: list[LayerActivity]
    neurons: Array
    events: Array
    spikes: Array
    received: Array
    sent: Array
    hops: tuple[int, int]
    messages_between_chips: int


def spike_steps(network: Network, outputs: list[Array]) -> list[Array]:
    """When the stimulus and each layer sent, flat. A graded neuron sends once, unless zero."""
    arrays = [network.stimulus, *outputs]
    if not network.spiking:
        arrays = [np.where(values != 0, step, SILENT) for step, values in enumerate(arrays)]
    return [array.astype(np.int16).ravel() for array in arrays]


def count_activity(network: Network, outputs: list[Array]) -> Activity:
    chips, steps = network.core_chips.astype(np.int64), network.steps
    events, spikes, received, sent = (np.zeros((len(chips), steps), np.int64) for _ in range(4))
    neurons, routes, layers = np.zeros(len(chips), np.int64), np.zeros(3, np.int64), []
    tiles = _position_on_chip(chips) // CORES_PER_TILE
    fired = spike_steps(network, outputs)
    for depth, layer in enumerate(network.layers):
        order = np.flatnonzero(layer.used)
        order = order[np.argsort(layer.cores[order], kind="stable")]
        homes, when = layer.cores[order].astype(np.int64), fired[depth + 1][order]
        neurons += np.bincount(homes, minlength=len(chips))
        own = np.bincount((homes * steps + when)[when >= 0], minlength=spikes.size).reshape(
            spikes.shape
        )
        spikes += own
        inhibiting = own[:, :-1] * (layer.inhibition != 0)
        sent[:, :-1] += inhibiting
        events[:, 1:] += inhibiting
        received[:, 1:] += inhibiting
        origins = network.layers[depth - 1].cores if depth else np.full(len(fired[0]), -1, np.int32)
        by_node, by_filter, total, nonzero = np.zeros((layer.nodes, 2), np.int64), {}, 0, 0
        for projection in layer.projections:
            synapses, filters = expand_with_filters(network, depth, projection)
            by_filter[projection.name] = np.zeros((len(projection.levels), 2), np.int64)
            _tally(
                (synapses.starts, synapses.source, filters),
                (order, homes, when, layer.width, network.share_axons),
                (fired[depth], origins, chips, tiles),
                (events, received, sent, routes, by_node, by_filter[projection.name]),
            )
            total, nonzero = total + len(filters), nonzero + int(np.count_nonzero(synapses.weight))
        loops = len(order) if layer.inhibition else 0
        layers.append(
            LayerActivity(total + loops, nonzero + loops, int(inhibiting.sum()), by_node, by_filter)
        )
    return Activity(
        layers,
        neurons,
        events,
        spikes,
        received,
        sent,
        (int(routes[0]), int(routes[1])),
        int(routes[2]),
    )


def _position_on_chip(chips: Array) -> Array:
    order = np.argsort(chips, kind="stable")
    position = np.empty_like(order)
    position[order] = np.arange(len(order)) - np.searchsorted(chips[order], chips[order])
    return position


@kernel()
def _tally(synapses: tuple, targets: tuple, sources: tuple, totals: tuple) -> None:
    """Walk the targets core by core; a source's first synapse on an axon is also a message."""
    starts, source, filters = synapses
    order, homes, when, width, shared = targets
    sent_at, origins, chips, tiles = sources
    events, received, sent, routes, by_node, by_filter = totals
    last_axon, axon = np.full(len(sent_at), -1, np.int32), 0
    for k in range(len(order)):
        neuron, core, node = order[k], homes[k], order[k] // width
        axon += k > 0 and (core != homes[k - 1] or (not shared and node != order[k - 1] // width))
        for synapse in range(starts[neuron], starts[neuron + 1]):
            sender = source[synapse]
            step = sent_at[sender]
            if step == SILENT or step + 1 >= events.shape[1]:
                continue
            causal = when[k] == SILENT or step < when[k]
            events[core, step + 1] += 1
            by_node[node, 0] += 1
            by_node[node, 1] += causal
            by_filter[filters[synapse], 0] += 1
            by_filter[filters[synapse], 1] += causal
            if last_axon[sender] == axon:
                continue
            last_axon[sender], origin = axon, origins[sender]
            received[core, step + 1] += 1
            if origin >= 0:
                sent[origin, step] += 1
                routes[0] += abs(tiles[origin] // MESH_WIDTH - tiles[core] // MESH_WIDTH)
                routes[1] += abs(tiles[origin] % MESH_WIDTH - tiles[core] % MESH_WIDTH)
                routes[2] += chips[origin] != chips[core]
