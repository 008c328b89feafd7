"""Counting what the runs of a graded network make the chip do, however often a neuron sends."""

from typing import Any

import numpy as np
from scipy import sparse

from kgc.hardware.chips.activity import Traffic, mesh_hops, routers_of
from kgc.hardware.chips.usage import axons
from kgc.hardware.network import Network, Population

COUNTS = ("events", "received", "spikes", "sent", "to_host", "from_host", "across", "along")


class TrafficCounter:
    """A spike that an output sends to the host counts as one packet."""

    def __init__(self, network: Network) -> None:
        self.network, cores = network, len(network.core_chips)
        self._neurons = np.bincount(np.concatenate([p.cores for p in network.populations]))
        routers, self._effects = routers_of(network), {}
        for name, group in network.groups.items():
            heard = [axons(network, p) for p in network.projections if p.sender == name]
            sender, core, synapses = np.concatenate([np.empty((3, 0), np.int32), *heard], axis=1)
            # What a neuron's spike adds: to which count, of which core, and how much.
            cells = [(sender, "events", core, synapses), (sender, "received", core, 1)]
            if isinstance(group, Population):
                everyone, home = np.arange(group.used.size), group.cores
                across, along = mesh_hops(routers[home[sender]], routers[core])
                cells += [(everyone, "spikes", home, 1), (sender, "sent", home[sender], 1)]
                cells += [(everyone, "to_host", home, name in network.outputs)]
                cells += [(sender, "across", core, across), (sender, "along", core, along)]
            else:
                cells += [(sender, "from_host", core, 1)]
            shape = group.nodes * group.width, len(COUNTS) * cores
            self._effects[name] = sum(
                _matrix(neuron, COUNTS.index(count) * cores + where, amount, shape)
                for neuron, count, where, amount in cells
            )

    def count(self, rasters: dict[str, np.ndarray]) -> Traffic:
        """`rasters` are steps x neurons. A spike counts where it arrives in the step after."""
        parts = (sparse.csr_matrix(rasters[x], dtype=np.int32) @ self._effects[x] for x in rasters)
        totals = np.sum([part.toarray() for part in parts], axis=0).T
        events, received, spikes, sent, to_host, *others = np.split(totals, len(COUNTS))
        events, received = (np.pad(x[:, :-1], ((0, 0), (1, 0))) for x in (events, received))
        from_host, *hops = (each.sum(axis=1) for each in others)
        by_step = events, spikes, received, sent + to_host
        return Traffic(self._neurons, *by_step, np.stack(hops, 1), from_host, int(to_host.sum()))


def _matrix(rows: Any, columns: Any, values: Any, shape: tuple) -> sparse.csr_matrix:
    rows, columns, values = np.broadcast_arrays(rows, columns, values)
    return sparse.csr_matrix((values.astype(np.int32), (rows, columns)), shape)
