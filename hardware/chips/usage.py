"""Recounting each core's use from the expanded synapses, apart from the code that placed them."""

import numpy as np
from scipy import sparse

from kgc.hardware.chips.target import RESOURCES, Target
from kgc.hardware.errors import ChipError
from kgc.hardware.network.ir import Network, Population, Projection
from kgc.hardware.network.readers import sending_to_host
from kgc.hardware.network.tiles import NetworkSize
from kgc.hardware.synapses import expand


def axons(network: Network, projection: Projection) -> np.ndarray:
    """Give three rows: each axon's sending neuron, its core, and its number of synapses.

    An axon joins one sending neuron to a whole core or, unshared, to one node on it.
    """
    population = network.population(projection.receiver)
    neurons = np.flatnonzero(population.used)
    node = 0 if network.storage.share_axons else neurons // population.width
    keys = population.cores[neurons].astype(np.int64) * population.nodes + node
    ends, end_of = np.unique(keys, return_inverse=True)
    ones = np.ones(len(neurons), np.int32)
    members = sparse.csr_matrix((ones, (end_of, neurons)), (len(ends), population.size))
    present = expand(network, projection).matrix()
    present.data[:] = 1
    found = (members @ present).tocoo()
    return np.stack([found.col, (ends // population.nodes).astype(np.int32)[found.row], found.data])


def core_usage(network: Network, target: Target) -> dict[str, np.ndarray]:
    """Count each core's use of the chip's resources, and its synapses."""
    cores = len(network.core_chips)
    usage = {name: np.zeros(cores, np.int64) for name in (*RESOURCES, "synapses")}

    def add(resource: str, where: np.ndarray, amounts: np.ndarray | None = None) -> None:
        usage[resource] += np.bincount(where, amounts, cores).astype(np.int64)

    for population in network.populations:
        neurons = np.flatnonzero(population.used)
        homes = population.cores[neurons].astype(np.int64)
        add("neurons", homes)
        add("thresholds", np.unique(homes))
        if population.inhibited:
            for resource in ("synapses", "synapse_entries", "input_axons", "output_axons"):
                add(resource, homes)
        for projection in network.into(population):
            heard, where, synapses = axons(network, projection)
            add("input_axons", where)
            add("synapses", where, synapses)
            add("synapse_entries", where, np.ceil(synapses / target.synapses_per_entry))
            if isinstance(sender := network.groups[projection.sender], Population):
                add("output_axons", sender.cores[heard])
    return usage


def check_placement(network: Network, target: Target) -> dict[str, np.ndarray]:
    """Return the usage, or name the core and resource that break a limit."""
    usage = core_usage(network, target)
    for resource in RESOURCES:
        core = int(usage[resource].argmax())
        if usage[resource][core] > target.budget(resource):
            raise ChipError(
                f"core {core} needs {usage[resource][core]:,} {resource.replace('_', ' ')}, and a "
                f"{target.name} core allows {target.budget(resource):,} with headroom."
            )
    fullest = int(np.bincount(network.core_chips).max())
    if fullest > target.cores:
        raise ChipError(f"a chip is given {fullest} cores, and {target.name} has {target.cores}.")
    return usage


def placed_size(network: Network, target: Target) -> NetworkSize:
    """Check a network's placement, and give its size."""
    return network_size(network, target, int(check_placement(network, target)["synapses"].sum()))


def network_size(network: Network, target: Target, synapses: int) -> NetworkSize:
    return {
        "neurons": network.neurons,
        "synapses": synapses,
        "cores": len(network.core_chips),
        "chips": int(network.core_chips.max()) + 1,
        "inputs": sum(each.size for each in network.inputs),
        "outputs": sum(int(each.used.sum()) for each in sending_to_host(network)),
        "batches": target.board.link.batches(network),
    }
