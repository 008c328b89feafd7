"""Counting what the runs of a graded network make the chip do, however often a neuron sends."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from kgc.hardware.chips.activity import Traffic, mesh_hops, routers_of
from kgc.hardware.chips.usage import axons
from kgc.hardware.network.ir import Network, Population, Projection

Array = np.ndarray
COUNTS = ("events", "received", "spikes", "sent", "to_host", "from_host", "across", "along")


def count_traffic(
    network: Network, runs: Sequence[Mapping[str, sparse.csr_matrix]]
) -> Iterator[Traffic]:
    """Count each run's traffic from its rasters, which are steps x neurons.

    A spike counts where it arrives, a step later. One that goes to the host is one packet.
    """
    neurons = np.bincount(np.concatenate([p.cores for p in network.populations]))
    effects = {name: _effects(network, name, [run[name] for run in runs]) for name in runs[0]}
    for run in runs:
        totals = np.sum([(run[name] @ effects[name]).toarray() for name in run], axis=0).T
        events, received, spikes, sent, to_host, *others = np.split(totals, len(COUNTS))
        events, received = (np.pad(x[:, :-1], ((0, 0), (1, 0))) for x in (events, received))
        from_host, across, along = (each.sum(axis=1) for each in others)
        hops = np.stack([across, along], axis=1)
        sent = sent + to_host
        yield Traffic(neurons, events, spikes, received, sent, hops, from_host, int(to_host.sum()))


def _effects(network: Network, name: str, rasters: list[sparse.csr_matrix]) -> sparse.csr_matrix:
    """Tabulate what a spike adds to each count of each core, for the neurons that ever fire."""
    group = network.groups[name]
    cores = len(network.core_chips)
    firing = np.zeros(group.size, bool)
    for raster in rasters:
        firing[raster.indices] = True
    heard = [_axons_of(network, p, firing) for p in network.out_of(group)]
    sender, core, synapses = np.concatenate([np.empty((3, 0), np.int32), *heard], axis=1)
    cells = [(sender, "events", core, synapses), (sender, "received", core, 1)]
    if isinstance(group, Population):
        active = np.flatnonzero(firing)
        home = group.cores
        routers = routers_of(network)
        across, along = mesh_hops(routers[home[sender]], routers[core])
        cells += [(active, "spikes", home[active], 1), (sender, "sent", home[sender], 1)]
        cells += [(sender, "across", core, across), (sender, "along", core, along)]
        if name in network.outputs:
            cells += [(active, "to_host", home[active], 1)]
    else:
        cells += [(sender, "from_host", core, 1)]
    shape = len(firing), len(COUNTS) * cores
    return sum(
        _matrix(neuron, COUNTS.index(count) * cores + where, amount, shape)
        for neuron, count, where, amount in cells
    )


def _axons_of(network: Network, projection: Projection, firing: Array) -> Array:
    """Give the `axons` of the `firing` senders. Only the nodes that hear them are expanded."""
    receiver = network.population(projection.receiver)
    sending = firing.reshape(network.groups[projection.sender].nodes, -1)
    sending = sending[:, projection.offset :][:, : projection.span].any(axis=1)
    hearing = np.zeros((receiver.nodes, 1), bool)
    hearing[projection.edges.target[sending[projection.edges.source]]] = True
    found = axons(network.changed(receiver, used=receiver.used & hearing), projection)
    return found[:, firing[found[0]]]


def _matrix(rows: Any, columns: Any, values: Any, shape: tuple) -> sparse.csr_matrix:
    rows, columns, values = np.broadcast_arrays(rows, columns, values)
    return sparse.csr_matrix((values.astype(np.int32), (rows, columns)), shape)
