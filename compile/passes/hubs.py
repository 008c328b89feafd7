"""Copying the populations that more nodes hear than one core's output axons can reach."""

import math
from dataclasses import replace

import numpy as np

from kgc.hardware.chips.description import Chip
from kgc.hardware.network import Network


def split_hubs(network: Network, chip: Chip) -> Network:
    """A copy has its original's inputs, so it fires alike, and serves a share of its listeners."""
    for depth in range(len(network.layers) - 1, 0, -1):
        for index in range(len(network.layers[depth].projections)):
            network = _split_sources(network, depth, index, chip.budget("output_axons"))
    return network


def _split_sources(network: Network, depth: int, index: int, axons: int) -> Network:
    layer, before = network.layers[depth], network.layers[depth - 1]
    projection = layer.projections[index]
    # At worst, each of a neuron's synapses lies on a core of its own. One axon is its inhibition.
    per_edge = projection.shifts.shape[1] * math.ceil(layer.width / projection.span)
    most_edges = max(1, (axons - 1) // len(layer.projections) // per_edge)
    listeners = np.bincount(projection.source, minlength=before.nodes)
    extra = np.maximum(listeners - 1, 0) // most_edges
    if not extra.any():
        return network
    order = np.argsort(projection.source, kind="stable")
    hubs = projection.source[order]
    copy = (np.arange(len(order)) - np.searchsorted(hubs, hubs)) // most_edges
    source = np.empty_like(projection.source)
    source[order] = np.where(
        copy > 0, before.nodes + (extra.cumsum() - extra)[hubs] + copy - 1, hubs
    )
    projections = list(layer.projections)
    projections[index] = replace(projection, source=source)
    nodes = np.concatenate([np.arange(before.nodes), np.repeat(np.arange(before.nodes), extra)])
    inputs = [incoming.of_nodes(nodes) for incoming in before.projections]
    network = network.with_layer(depth, projections=projections)
    return network.with_layer(
        depth - 1, entity=before.entity[nodes], used=before.used[nodes], projections=inputs
    )
