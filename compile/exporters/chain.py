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
    """One more first-layer neuron fires in the step of the pace spike, and takes its place."""
    first, group = network.populations[0], network.inputs[0]
    passing = [
        p for p in network.projections if p.sender == group.name and p.receiver != first.name
    ]
    if not passing:
        return network, stimulus
    (drives,), (heard,), raster = passing, network.into(first), stimulus[group.name]
    start, step = {group.name: raster[..., :1]}, first_steps(raster)[0, drives.offset]
    network = replace(network, inputs=[replace(group, width=1)])
    weight = _weight_to_fire(network, heard, start, step)
    added = heard.of_nodes(np.append(np.arange(first.nodes), 0))
    added.edges.filter[-1] = len(heard.levels)
    levels = np.concatenate([heard.levels, np.full_like(heard.levels[:1], weight)])
    added = replace(added, levels=levels, shifts=np.zeros(levels.shape[:2], np.int64))
    paced = replace(
        drives.with_sources(drives.edges.source + first.nodes), sender=first.name, offset=0
    )
    projections = [
        added if p is heard else paced if p is drives else p for p in network.projections
    ]
    used = np.vstack([first.used, np.arange(first.width) == 0])
    network = replace(network, projections=projections)
    network = network.changed(first, entity=np.append(first.entity, 0), used=used)
    return fire_once(network, Job(target, [])), start


def _weight_to_fire(network: Network, heard: Projection, start: Stimulus, step: int) -> int:
    """The middle one of the weights with which a first-layer neuron fires in this step."""
    weights = np.arange(LOIHI.quantum, LOIHI.mixed_sign_weight[1] + 1, LOIHI.quantum)
    trial = replace(heard, edges=Edges.one_each(np.zeros(1, int)))
    trial = replace(trial, levels=weights[None, None], shifts=np.zeros((1, 1), int))
    neurons = replace(network.populations[0], used=np.ones((1, len(weights)), bool))
    alone = replace(network, populations=[neurons], projections=[trial], outputs=[])
    fitting = weights[simulate(alone, start)[neurons.name].output[0] == step]
    if not len(fitting):
        raise ChipError("no neuron can stand in for the pace spike. Compile with other --steps.")
    return int(fitting[len(fitting) // 2])
