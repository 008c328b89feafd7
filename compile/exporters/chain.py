"""Other software wants a chain of layers, and a default model's drives pass the first layer by."""

from dataclasses import replace

import numpy as np

from kgc.compile.options import Job
from kgc.compile.passes.inhibition import fire_once
from kgc.hardware.chips.target import Target
from kgc.hardware.engines.event import simulate
from kgc.hardware.errors import ChipError
from kgc.hardware.network.edges import Edges
from kgc.hardware.network.formats import LOIHI
from kgc.hardware.network.ir import Network, Projection, Stimulus, first_steps


def as_chain(network: Network, stimulus: Stimulus, target: Target) -> tuple[Network, Stimulus]:
    """Replace the reference spike by one more first-layer neuron that fires in its step."""
    first, group = network.populations[0], network.inputs[0]
    passing = [p for p in network.out_of(group) if p.receiver != first.name]
    if not passing:
        return network, stimulus
    (drives,) = passing
    (heard,) = network.into(first)
    raster = stimulus[group.name]
    start = {group.name: raster[..., :1]}
    network = replace(network, inputs=[replace(group, width=1)])
    weight = _weight_to_fire(network, heard, start, first_steps(raster)[0, drives.offset])
    # The new node hears the one input node through a filter of its own.
    edge = replace(Edges.one_each(np.zeros(1, np.int64)), filter=np.array([len(heard.levels)]))
    levels = np.concatenate([heard.levels, np.full_like(heard.levels[:1], weight)])
    shifts = np.zeros(levels.shape[:2], np.int64)
    rerouted = drives.with_sources(drives.edges.source + first.nodes)
    new = {
        heard: replace(
            heard, edges=Edges.joined([heard.edges, edge]), shifts=shifts, levels=levels
        ),
        drives: replace(rerouted, sender=first.name, offset=0),
    }
    network = replace(network, projections=[new.get(p, p) for p in network.projections])
    used = np.vstack([first.used, np.arange(first.width) == 0])
    network = network.changed(first, entity=np.append(first.entity, 0), used=used)
    return fire_once(network, Job(target, [])), start


def _weight_to_fire(network: Network, heard: Projection, start: Stimulus, step: int) -> int:
    """Find the middle one of the weights with which a first-layer neuron fires in this step."""
    weights = np.arange(LOIHI.quantum, LOIHI.mixed_sign_weight[1] + 1, LOIHI.quantum)
    trial = replace(heard, edges=Edges.one_each(np.zeros(1, int)))
    trial = replace(trial, levels=weights[None, None], shifts=np.zeros((1, 1), int))
    neurons = replace(network.populations[0], used=np.ones((1, len(weights)), bool))
    alone = replace(network, populations=[neurons], projections=[trial], outputs=[])
    fitting = weights[simulate(alone, start)[neurons.name].output[0] == step]
    if not len(fitting):
        raise ChipError("no neuron can stand in for the pace spike. Compile with other --steps.")
    return int(fitting[len(fitting) // 2])
