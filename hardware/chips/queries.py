"""Counting what the runs of a graded network make the chip do, however often a neuron sends."""

from typing import Any

import numpy as np
from scipy import sparse

from kgc.hardware.chips.activity import Traffic, mesh_hops, routers_of
from kgc.hardware.chips.usage import axons
from kgc.hardware.network import Network, Population


class TrafficCounter:
    """A spike that an output sends to the host counts as one packet."""

    def __init__(self, network: Network) -> None:
        self.network, cores = network, len(network.core_chips)
        self._neurons = np.bincount(np.concatenate([p.cores for p in network.populations]))
        # For each neuron, what its spike adds to: each core's events, packets in, spikes and
        # packets out; the hops in two directions; and the packets from and to the host.
        self._effects = {}
        for name, group in network.groups.items():
            heard = [axons(network, p) for p in network.projections if p.sender == name]
            sender, core, synapses = np.concatenate([np.empty((3, 0), np.int32), *heard], axis=1)
            cells = [(sender, core, synapses), (sender, cores + core, 1)]
            if isinstance(group, Population):
                everyone, home, routers = (
                    np.arange(group.used.size),
                    group.cores,
                    routers_of(network),
                )
                across, along = mesh_hops(routers[home[sender]], routers[core])
                cells += [(everyone, 2 * cores + home, 1), (sender, 3 * cores + home[sender], 1)]
                cells += [(everyone, 3 * cores + home, name in network.outputs)]
                cells += [(sender, 4 * cores, across), (sender, 4 * cores + 1, along)]
                cells += [(everyone, 4 * cores + 3, name in network.outputs)]
            else:
                cells += [(sender, 4 * cores + 2, 1)]
            shape = group.nodes * group.width, 4 * cores + 4
            self._effects[name] = sum(_matrix(*each, shape) for each in cells)

    def count(self, rasters: dict[str, np.ndarray]) -> Traffic:
        """`rasters` are steps x neurons. A spike counts where it arrives in the step after."""
        fired = {name: sparse.csr_matrix(rasters[name], dtype=np.int32) for name in self._effects}
        totals = np.sum(
            [(fired[name] @ x).toarray() for name, x in self._effects.items()], axis=0
        ).T
        events, received, spikes, sent = np.split(totals[:-4], 4)
        events, received = (np.pad(x[:, :-1], ((0, 0), (1, 0))) for x in (events, received))
        hops, host = np.split(totals[-4:].sum(axis=1), 2)
        return Traffic(self._neurons, events, spikes, received, sent, hops, *host.tolist())


def _matrix(rows: Any, columns: Any, values: Any, shape: tuple) -> sparse.csr_matrix:
    rows, columns, values = np.broadcast_arrays(rows, columns, values)
    return sparse.csr_matrix((values.astype(np.int32), (rows, columns)), shape)
