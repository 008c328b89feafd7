"""Copying the nodes that more others hear than one core's output axons can reach."""

import math
from dataclasses import replace

import numpy as np

from kgc.compile.options import Job
from kgc.hardware.host.runs import earlier_equals
from kgc.hardware.network.ir import Network, Population


def split_hubs(network: Network, job: Job) -> Network:
    """Copy each hub. A copy has the same inputs, so it fires alike, and serves some listeners."""
    if not job.runs_once:
        return network
    for population in reversed(network.populations):
        for index, projection in enumerate(network.projections):
            if projection.receiver == population.name and projection.sender not in network.outputs:
                network = _split_sources(network, index, job.target.budget("output_axons"))
    return network


def _split_sources(network: Network, index: int, axons: int) -> Network:
    projection = network.projections[index]
    sender, receiver = network.groups[projection.sender], network.population(projection.receiver)
    if not isinstance(sender, Population):
        return network
    # At worst, each of a neuron's synapses lies on a core of its own. One axon is its inhibition.
    per_edge = projection.shifts.shape[1] * math.ceil(receiver.width / projection.span)
    most_edges = max(1, (axons - 1) // len(network.out_of(sender)) // per_edge)
    source = projection.edges.source
    extra = np.maximum(np.bincount(source, minlength=sender.nodes) - 1, 0) // most_edges
    if not extra.any():
        return network
    # The copy that each edge hears. Copy 0 is the hub itself, and the others follow all old nodes.
    copy = earlier_equals(source) // most_edges
    first_copy = sender.nodes + extra.cumsum() - extra
    copied = np.where(copy > 0, first_copy[source] + copy - 1, source).astype(source.dtype)
    projections = list(network.projections)
    projections[index] = projection.with_sources(copied)
    nodes = np.concatenate([np.arange(sender.nodes), np.repeat(np.arange(sender.nodes), extra)])
    projections = [p.of_nodes(nodes) if p.receiver == sender.name else p for p in projections]
    network = replace(network, projections=projections)
    return network.changed(sender, entity=sender.entity[nodes], used=sender.used[nodes])
