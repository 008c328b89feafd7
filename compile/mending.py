"""The answer network's placement after a change: neurons stay, and an overfull core is halved."""

from dataclasses import replace

import numpy as np

from kgc.compile.answering.compiling import compile_answering
from kgc.compile.answering.network import AnswerNetwork
from kgc.compile.options import Job
from kgc.compile.passes.sequence import run_passes
from kgc.compile.program import Program
from kgc.compile.summaries import CompileSummary
from kgc.hardware.chips.target import RESOURCES, Target
from kgc.hardware.chips.usage import core_usage, network_size
from kgc.hardware.network.ir import Network
from kgc.models.graph.change import Change
from kgc.models.model import TrainedModel

Array = np.ndarray
# Below this many entities, or above this share of changed ones, all are placed anew.
FEW_ENTITIES, LARGE_SHARE = 2000, 0.5


def mend_answering(
    program: Program, model: TrainedModel, change: Change, job: Job
) -> tuple[AnswerNetwork | None, CompileSummary]:
    """Mend the answer network's placement, or else call `compile_answering`."""
    old = program.answering
    entities = len(model.graph.entities)
    target = job.target
    # Output axons would have to be counted on the cores of all senders.
    if not old or entities < FEW_ENTITIES or target.output_axons:
        return compile_answering(model, job)
    changed_nodes = old.changed_nodes(change)
    if len(changed_nodes) > LARGE_SHARE * entities:
        return compile_answering(model, job)
    new = old.after(change, model)
    network = _placed_like(new.network, old.network)
    vanished = np.arange(entities, len(change.old.entities))
    nodes = np.append(changed_nodes, vanished)
    touched = _cores_of(old.network, nodes) | _cores_of(network, nodes)
    synapses = program.summary["query"]["synapses"]
    synapses -= int(core_usage(_on_cores(old.network, touched), target)["synapses"].sum())
    fitted = _halved_to_fit(network, touched, target)
    if not fitted:
        return compile_answering(model, job)
    network, touched, added = fitted
    if job.options.max_chips and network.core_chips[-1] >= job.options.max_chips:
        return compile_answering(model, job)
    changed, _ = run_passes(_on_cores(network, touched), replace(job, stimuli=[]))
    new.check_ranges(changed, model, target.formats)
    size = network_size(network, target, synapses + added)
    return replace(new, network=network), {"query": size}


def _placed_like(network: Network, old: Network) -> Network:
    """Copy the old placement. A new entity joins the cores of the one before it."""
    for population, before in zip(network.populations, old.populations, strict=True):
        like = np.arange(population.nodes).clip(max=before.nodes - 1)
        network = network.changed(population, core=before.cores.reshape(before.used.shape)[like])
    return replace(network, chip_of_core=old.chip_of_core)


def _cores_of(network: Network, nodes: Array) -> Array:
    """Mark the cores that have a neuron of these nodes."""
    marked = np.zeros(len(network.core_chips), bool)
    for each in network.populations:
        marked[each.cores.reshape(each.used.shape)[nodes[nodes < each.nodes]]] = True
    return marked


def _on_cores(network: Network, marked: Array) -> Network:
    for each in network.populations:
        network = network.changed(each, used=marked[each.cores].reshape(each.used.shape))
    return network


def _halved_to_fit(
    network: Network, touched: Array, target: Target
) -> tuple[Network, Array, int] | None:
    """Halve touched cores until all fit, or give None if one neuron overfills a core.

    The result has the network, its touched cores, and the number of their synapses.
    """
    while True:
        usage = core_usage(_on_cores(network, touched), target)
        overfull = np.any([usage[x] > target.budget(x) for x in RESOURCES], axis=0)
        # How many cores each becomes. One that has lost its last neuron goes.
        pieces = np.where(overfull, 2, 1)
        pieces[touched & (usage["neurons"] == 0)] = 0
        if (usage["neurons"][overfull] == 1).any():
            return None
        if (pieces == 1).all():
            return network, touched, int(usage["synapses"].sum())
        network = _divided(network, pieces, target)
        touched = touched.repeat(pieces)


def _divided(network: Network, pieces: Array, target: Target) -> Network:
    """Renumber the cores. Halves are neighbours, which keeps Lava's order of cores."""
    first = (pieces.cumsum() - pieces).astype(np.int32)
    for each in network.populations:
        core = first[each.cores]
        halved = np.flatnonzero(pieces[each.cores] == 2)
        for number in np.unique(core[halved]):
            neurons = halved[core[halved] == number]
            core[neurons[len(neurons) // 2 :]] += 1
        network = network.changed(each, core=core.reshape(each.used.shape))
    return replace(network, chip_of_core=np.arange(pieces.sum(), dtype=np.int32) // target.cores)
