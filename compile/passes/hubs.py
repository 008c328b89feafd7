"""Copying the nodes that more others hear than one core's output axons can reach."""

import math
from dataclasses import replace

import numpy as np

from kgc.compile.options import Job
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
    outgoing = sum(each.sender == sender.name for each in network.projections)
    most_edges = max(1, (axons - 1) // outgoing // per_edge)
    listeners = np.bincount(projection.edges.source, minlength=sender.nodes)
    extra = np.maximum(listeners - 1, 0) // most_edges
    if not extra.any():
        return network
    order = np.argsort(projection.edges.source, kind="stable")
    hubs = projection.edges.source[order]
    copy = (np.arange(len(order)) - np.searchsorted(hubs, hubs)) // most_edges
    first_copy = sender.nodes + extra.cumsum() - extra
    source = np.empty_like(projection.edges.source)
    source[order] = np.where(copy > 0, first_copy[hubs] + copy - 1, hubs)
    projections = list(network.projections)
    projections[index] = projection.with_sources(source)
    nodes = np.concatenate([np.arange(sender.nodes), np.repeat(np.arange(sender.nodes), extra)])
    projections = [p.of_nodes(nodes) if p.receiver == sender.name else p for p in projections]
    network = replace(network, projections=projections)
    return network.changed(sender, entity=sender.entity[nodes], used=sender.used[nodes])
