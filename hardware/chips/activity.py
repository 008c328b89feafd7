"""Counting what a run makes the chip do."""

from dataclasses import dataclass

import numpy as np

from kgc.hardware.host.jit import kernel
from kgc.hardware.host.runs import earlier_equals
from kgc.hardware.network import readers
from kgc.hardware.network.ir import SILENT, Network, Outputs, Population, Stimulus, first_steps
from kgc.hardware.synapses import expand

Array = np.ndarray
# SANA-FE's Loihi: four cores share a router, on a mesh eight routers long and four wide.
CORES_PER_ROUTER = 4
MESH_WIDTH = 4


@dataclass(frozen=True)
class PopulationActivity:
    """A synaptic event is a spike crossing a synapse before the run ends; the chip pays for each.

    It is causal if it arrives no later than the step in which its neuron fires. Arrays with two
    columns hold delivered and causal events, without those of the self-inhibition. `spikes` has
    each neuron's.
    """

    synapses: int
    nonzero_synapses: int
    spikes: Array
    inhibition_events: int
    by_node: Array
    by_filter: dict[str, Array]


@dataclass(frozen=True)
class Traffic:
    """`events`, `spikes`, `received` and `sent` (both packets) are cores x steps.

    `sent` includes the packets `to_host`. The packets that reach each core have made `hops` in two
    directions (cores x 2), or come `from_host`.
    """

    neurons: Array
    events: Array
    spikes: Array
    received: Array
    sent: Array
    hops: Array
    from_host: Array
    to_host: int


@dataclass(frozen=True)
class Activity(Traffic):
    """`fired` has, by name, the step in which each neuron sent."""

    populations: list[PopulationActivity]
    fired: dict[str, Array]
    packets_between_chips: int


def _firing_steps(network: Network, stimulus: Stimulus, outputs: Outputs) -> dict[str, Array]:
    """Find when each neuron sends. A graded one does so a step after it hears, unless it has 0."""
    fired = {name: first_steps(raster) for name, raster in stimulus.items()}
    for population in network.populations:
        output = outputs.get(population.name)
        if output is None:
            output = np.full(population.used.shape, SILENT)
        elif not population.spiking:
            heard = max(fired[projection.sender].max() for projection in network.into(population))
            output = np.where(output != 0, heard + 1, SILENT)
        fired[population.name] = output
    return {name: steps.astype(np.int16).ravel() for name, steps in fired.items()}


def count_activity(network: Network, stimulus: Stimulus, outputs: Outputs) -> Activity:
    """Count a run in which only collectors send twice. `outputs` cover all but a reader."""
    chips = network.core_chips.astype(np.int64)
    events, spikes, received, sent, to_host = np.zeros((5, len(chips), network.steps), np.int64)
    neurons, from_host = np.zeros((2, len(chips)), np.int64)
    hops = np.zeros((len(chips), 2), np.int64)
    crossings = np.zeros(1, np.int64)
    routers = routers_of(network)
    fired = _firing_steps(network, stimulus, outputs)
    tallies = []
    for population in network.populations:
        order = population.in_core_order()
        homes = population.cores[order].astype(np.int64)
        when = fired[population.name][order]
        neurons += np.bincount(homes, minlength=len(chips))
        firing, by_neuron = _firing(network, population, fired)
        spikes += firing
        if population in readers.sending_to_host(network):
            to_host += firing
        elif population.name == network.reader:
            to_host[:, -1] += np.bincount(homes, minlength=len(chips))
        total = nonzero = inhibitions = 0
        if population.inhibited:
            total = nonzero = len(order)
            inhibitions = int(firing[:, :-1].sum())
            sent[:, :-1] += firing[:, :-1]
            events[:, 1:] += firing[:, :-1]
            received[:, 1:] += firing[:, :-1]
        by_node = np.zeros((population.nodes, 2), np.int64)
        by_filter = {}
        for projection in network.into(population):
            sender, sent_at = network.groups[projection.sender], fired[projection.sender]
            on_host = np.full(len(sent_at), -1, np.int32)
            origins = sender.cores if isinstance(sender, Population) else on_host
            synapses = expand(network, projection, with_filters=True)
            by_filter[projection.name] = np.zeros((len(projection.levels), 2), np.int64)
            _tally(
                (synapses.starts, synapses.source, synapses.filter),
                (order, homes, when, population.width, network.storage.share_axons),
                (sent_at, origins, chips, routers),
                (events, received, sent, hops, from_host, crossings),
                (by_node, by_filter[projection.name]),
            )
            total += len(synapses.weight)
            nonzero += int(np.count_nonzero(synapses.weight))
        tally = PopulationActivity(total, nonzero, by_neuron, inhibitions, by_node, by_filter)
        tallies.append(tally)
    sent += to_host
    traffic = Traffic(neurons, events, spikes, received, sent, hops, from_host, int(to_host.sum()))
    between = int(crossings[0])
    return Activity(
        **vars(traffic), populations=tallies, fired=fired, packets_between_chips=between
    )


def _firing(
    network: Network, population: Population, fired: dict[str, Array]
) -> tuple[Array, Array]:
    """Count a population's spikes, as cores x steps and by neuron."""
    neuron = np.flatnonzero(fired[population.name] != SILENT)
    step = fired[population.name][neuron]
    read = readers.read_population(network)
    if read and population.name == readers.COLLECTORS:
        neuron, step = readers.collector_spikes(network, fired[read.name].reshape(read.used.shape))
    cells = population.cores[neuron].astype(np.int64) * network.steps + step
    counts = np.bincount(cells, minlength=len(network.core_chips) * network.steps)
    by_neuron = np.bincount(neuron, minlength=population.size).astype(np.int8)
    return counts.reshape(-1, network.steps), by_neuron


def routers_of(network: Network) -> Array:
    """Give each core's router on its chip."""
    return earlier_equals(network.core_chips) // CORES_PER_ROUTER


@kernel(inline="always")
def mesh_hops(start: Array, end: Array) -> tuple[Array, Array]:
    east = np.abs(start // MESH_WIDTH - end // MESH_WIDTH)
    return east, np.abs(start % MESH_WIDTH - end % MESH_WIDTH)


@kernel()
def _tally(synapses: tuple, targets: tuple, sources: tuple, by_core: tuple, tallies: tuple) -> None:
    """Walk the targets core by core; a source's first synapse on an axon is also a packet."""
    starts, source, filters = synapses
    order, homes, when, width, shared = targets
    sent_at, origins, chips, routers = sources
    events, received, sent, hops, from_host, crossings = by_core
    by_node, by_filter = tallies
    last_axon, axon = np.full(len(sent_at), -1, np.int32), 0
    for k in range(len(order)):
        neuron, core, node = order[k], homes[k], order[k] // width
        if k > 0 and (core != homes[k - 1] or (not shared and node != order[k - 1] // width)):
            axon += 1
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
            from_host[core] += origin < 0
            if origin >= 0:
                sent[origin, step] += 1
                east, north = mesh_hops(routers[origin], routers[core])
                hops[core, 0] += east
                hops[core, 1] += north
                crossings[0] += chips[origin] != chips[core]
