"""Passes that make a program smaller or shorter."""

from dataclasses import replace

import numpy as np

from kgc.compile.options import Job
from kgc.hardware.engines.event import simulate
from kgc.hardware.network.ir import Network
from kgc.hardware.synapses import expand_in_slices


def drop_unused(network: Network, job: Job) -> Network:
    """Remove the neurons that feed nothing, such as the message neurons of a node nobody hears."""
    if not job.runs_once:
        return network
    for population in reversed(network.populations):
        heard = np.full(population.size, population.name in network.outputs)
        for projection in network.out_of(population):
            for synapses in expand_in_slices(network, projection):
                heard[synapses.source] = True
        used = population.used & heard.reshape(population.used.shape)
        network = network.changed(population, used=used)
    return network


def stop_early(network: Network, job: Job) -> Network:
    """End the run with the last output spike. The spikes themselves are not kept."""
    if not (job.runs_once and network.spiking):
        return network
    runs = [simulate(network, stimulus) for stimulus in job.stimuli]
    last = max(int(run[name].output.max()) for run in runs for name in network.outputs)
    return replace(network, steps=max(last, 0) + 1)
