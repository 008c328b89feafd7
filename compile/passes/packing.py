"""Filling cores with neurons, in a given order of entities, up to the first limit reached."""

from dataclasses import dataclass

import numpy as np

from kgc.compile.options import Job
from kgc.hardware.errors import CoreError
from kgc.hardware.host.jit import kernel
from kgc.hardware.network.ir import Network
from kgc.hardware.synapses import expand

Array = np.ndarray
LIMITS = ("neurons", "synapse_entries", "input_axons", "output_axons")
# The columns of a core's use.
NEURONS, ENTRIES, AXONS_IN, AXONS_OUT = range(4)


@dataclass(frozen=True)
class Packing:
    """`cores` has each population's core per neuron, -1 where unused.

    `use` is cores x LIMITS, and `budget` what one core allows of each.
    """

    cores: list[Array]
    use: Array
    budget: Array


def pack(network: Network, job: Job, rank: Array) -> Packing:
    """Fill cores with entities, by `rank`. A core holds one population, and may cut a node.

    Populations go from last to first, as a neuron's output axons depend on where its targets lie.
    In a loop that is not known yet, and each synapse counts as an axon.
    """
    target = job.target
    budget = np.array([target.budget(resource) for resource in LIMITS])
    rules = network.storage.share_axons, float(target.synapses_per_entry), budget
    fan_out = {name: np.zeros(group.size, np.int64) for name, group in network.groups.items()}
    if target.output_axons:
        for projection in network.feedback():
            counts = fan_out[projection.sender]
            counts += np.bincount(expand(network, projection).source, minlength=len(counts))
    cores: list[Array] = []
    uses: list[Array] = []
    for population in reversed(network.populations):
        projections = network.into(population)
        expanded = [expand(network, projection) for projection in projections]
        synapses = tuple((each.starts, each.source) for each in expanded)
        axons = np.zeros((len(expanded), max(each.sources for each in expanded)), np.int32)
        nodes = np.argsort(rank[population.entity], kind="stable")
        neurons = population.used, fan_out[population.name], int(population.inhibited)
        core, use = _fill(synapses, neurons, nodes, rules, axons)
        _require_fit(use, budget, job, population.name)
        for projection, opened in zip(projections, axons, strict=True):
            fan_out[projection.sender] += opened[: len(fan_out[projection.sender])]
        cores.insert(0, np.where(core >= 0, core + sum(map(len, uses)), -1).astype(np.int32))
        uses.append(use)
    return Packing(cores, np.concatenate(uses), budget)


def _require_fit(use: Array, budget: Array, job: Job, population: str) -> None:
    for resource, need, limit in zip(LIMITS, use.max(axis=0), budget, strict=True):
        if need > limit:
            raise CoreError(
                f"one neuron of {population} needs {need:,} {resource.replace('_', ' ')}, and a "
                f"{job.target.name} core allows {limit:,} with headroom. {job.advice}"
            )


@kernel()
def _fill(
    synapses: tuple, neurons: tuple, nodes: Array, rules: tuple, axons_out: Array
) -> tuple[Array, Array]:
    """Give each neuron's core, and each core's use. Senders' axons go into `axons_out`."""
    used, fan_out, loop = neurons
    shared, per_entry, budget = rules
    core = np.full(used.shape, -1, np.int32)
    # An axon is open while it bears the present mark.
    mark = 1
    marks, sizes = np.zeros_like(axons_out), np.zeros_like(axons_out)
    opened = np.empty((axons_out.size, 2), np.int32)
    use, need = np.zeros(len(budget), np.int64), np.zeros(len(budget), np.int64)
    uses = [use]
    for node in nodes:
        if not shared:
            mark += 1
        for i in range(used.shape[1]):
            neuron = node * used.shape[1] + i
            while used[node, i]:
                entries, axons = 0, 0
                for p in range(len(synapses)):
                    starts, source = synapses[p]
                    for sender in source[starts[neuron] : starts[neuron + 1]]:
                        if marks[p, sender] != mark:
                            marks[p, sender], sizes[p, sender] = mark, 0
                            opened[axons, 0], opened[axons, 1] = p, sender
                            axons += 1
                        size = sizes[p, sender]
                        entries += int(np.ceil((size + 1) / per_entry) - np.ceil(size / per_entry))
                        sizes[p, sender] = size + 1
                need[NEURONS], need[ENTRIES] = 1, entries + loop
                need[AXONS_IN], need[AXONS_OUT] = axons + loop, fan_out[neuron] + loop
                fits = True
                for resource in range(len(budget)):
                    fits = fits and use[resource] + need[resource] <= budget[resource]
                if fits or use[NEURONS] == 0:
                    use += need
                    core[node, i] = len(uses) - 1
                    for k in range(axons):
                        axons_out[opened[k, 0], opened[k, 1]] += 1
                    break
                mark += 1
                use = np.zeros_like(use)
                uses.append(use)
    table = np.empty((len(uses), len(budget)), np.int64)
    for k, row in enumerate(uses):
        table[k] = row
    return core, table
