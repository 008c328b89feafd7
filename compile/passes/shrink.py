"""Passes that make a program smaller or shorter."""

from dataclasses import replace

import numpy as np

from kgc.hardware.engines.event import simulate
from kgc.hardware.network import Network
from kgc.hardware.synapses import expand


def merge_edges(network: Network) -> Network:
    """Synapses between the same two neurons become one."""
    return replace(network, merge_parallel=True)


def drop_zeros(network: Network) -> Network:
    return replace(network, drop_zeros=True)


def share_axons(network: Network) -> Network:
    """A neuron reaches all its targets on a core through one axon."""
    return replace(network, share_axons=True)


def drop_unused(network: Network) -> Network:
    """Remove the neurons that feed nothing, such as the messages of a node that nobody hears."""
    for depth in range(len(network.layers) - 1, 0, -1):
        before = network.layers[depth - 1]
        heard = np.zeros(before.used.size, bool)
        for projection in network.layers[depth].projections:
            heard[expand(network, depth, projection).source] = True
        network = network.with_layer(depth - 1, used=before.used & heard.reshape(before.used.shape))
    return network


def stop_early(network: Network) -> Network:
    """End the run with the last output spike. The spikes themselves are not kept."""
    if not network.spiking:
        return network
    return replace(network, steps=max(int(simulate(network)[-1].output.max()), 0) + 1)
