"""Recounting each core's use from the expanded synapses, apart from the code that placed them."""

import numpy as np
from scipy import sparse

from kgc.hardware.chips.description import RESOURCES, Chip
from kgc.hardware.errors import ChipError
from kgc.hardware.network import Network
from kgc.hardware.synapses import expand


def core_usage(network: Network, chip: Chip) -> dict[str, np.ndarray]:
    """Each of the chip's resources, and plain synapses, by core."""
    cores = len(network.core_chips)
    usage = {name: np.zeros(cores, np.int64) for name in (*RESOURCES, "synapses")}

    def add(resource: str, where: np.ndarray, amounts: np.ndarray | None = None) -> None:
        usage[resource] += np.bincount(where, amounts, cores).astype(np.int64)

    for depth, layer in enumerate(network.layers):
        neurons = np.flatnonzero(layer.used)
        homes = layer.cores[neurons].astype(np.int64)
        add("neurons", homes)
        add("thresholds", np.unique(homes))
        if layer.inhibition:
            for resource in ("synapses", "synapse_entries", "input_axons", "output_axons"):
                add(resource, homes)
        # An axon joins one source neuron to a whole core or, unshared, to one population on it.
        population = 0 if network.share_axons else neurons // layer.width
        ends, end_of = np.unique(homes * layer.nodes + population, return_inverse=True)
        members = sparse.csr_matrix(
            (np.ones(len(neurons), np.int32), (end_of, neurons)), (len(ends), layer.used.size)
        )
        for projection in layer.projections:
            present = expand(network, depth, projection).matrix()
            present.data[:] = 1
            axons = (members @ present).tocoo()
            where = (ends // layer.nodes)[axons.row]
            add("input_axons", where)
            add("synapses", where, axons.data)
            add("synapse_entries", where, np.ceil(axons.data / chip.synapses_per_entry))
            if depth:
                add("output_axons", network.layers[depth - 1].cores[axons.col])
    return usage


def check_placement(network: Network, chip: Chip) -> dict[str, np.ndarray]:
    """Return the usage, or name the core and resource that break a limit."""
    usage = core_usage(network, chip)
    for resource in RESOURCES:
        core = int(usage[resource].argmax())
        if usage[resource][core] > chip.budget(resource):
            raise ChipError(
                f"core {core} needs {usage[resource][core]:,} {resource.replace('_', ' ')}, and a "
                f"{chip.name} core allows {chip.budget(resource):,} with headroom."
            )
    fullest = int(np.bincount(network.core_chips).max())
    if fullest > chip.cores:
        raise ChipError(f"a chip is given {fullest} cores, and {chip.name} has {chip.cores}.")
    return usage
