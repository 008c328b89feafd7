"""Assigning entities to chips so that most messages stay on theirs, and neurons to cores."""

import math
from dataclasses import replace

import numpy as np

from kgc.compile.passes.packing import LIMITS, SHRINK, Packing, pack
from kgc.hardware.chips.description import Chip
from kgc.hardware.errors import ChipError
from kgc.hardware.network import Network

Array = np.ndarray
# The share of a chip that a part aims for: METIS balances only roughly, and cores end half full.
FILL = 0.95


def pack_in_file_order(network: Network, chip: Chip) -> Packing:
    entities = network.layers[-1].nodes
    return pack(network, chip, np.arange(entities), np.zeros(entities, np.int64))


def place(network: Network, chip: Chip, by_structure: bool, max_chips: int | None) -> Network:
    entities = network.layers[-1].nodes
    rank, part = np.arange(entities), np.zeros(entities, np.int64)
    listener, heard = _entity_edges(network)
    if by_structure:
        rank = _rank(listener, heard, part)
    packing = pack(network, chip, rank, part)
    chips = _chips_in_order(network, packing, rank, chip)
    if by_structure and chips.max() > 0 and len(heard):
        parts = min(math.ceil(len(chips) / (FILL * chip.cores)), max_chips or entities, entities)
        part = _partition(listener, heard, _cores_per_entity(network, packing), parts)
        grouped = pack(network, chip, _rank(listener, heard, part), part)
        # Parts cost a few half-empty cores, which a model that only just fits cannot spare.
        fits = len(grouped.use) <= (max_chips or math.inf) * chip.cores
        if fits or len(grouped.use) < len(chips):
            packing, chips = grouped, _chips_by_part(grouped.part_of_core, chip)
    if max_chips and chips.max() >= max_chips:
        raise ChipError(_does_not_fit(packing, chip, max_chips))
    layers = [
        replace(layer, core=core) for layer, core in zip(network.layers, packing.cores, strict=True)
    ]
    return replace(
        network,
        layers=layers,
        chip_of_core=np.unique(chips, return_inverse=True)[1].astype(np.int32),
    )


def _entity_edges(network: Network) -> tuple[Array, Array]:
    """The distinct pairs of different entities in which one hears the other."""
    entities, keys = network.layers[-1].nodes, [np.empty(0, np.int64)]
    for before, layer in zip(network.layers, network.layers[1:], strict=False):
        keys += [
            layer.entity[p.target] * entities + before.entity[p.source] for p in layer.projections
        ]
    listener, heard = np.divmod(np.unique(np.concatenate(keys)), entities)
    return listener[listener != heard], heard[listener != heard]


def _rank(listener: Array, heard: Array, part: Array) -> Array:
    """Within a part, put together the entities that hear the same hubs: they can share axons."""
    entities = len(part)
    fame = np.argsort(np.argsort(np.bincount(heard, minlength=entities), kind="stable"))
    first, second = np.full(entities, -1), np.full(entities, -1)
    np.maximum.at(first, listener, fame[heard])
    np.maximum.at(second, listener, np.where(fame[heard] < first[listener], fame[heard], -1))
    return np.argsort(np.lexsort((second, first, part)))


def _cores_per_entity(network: Network, packing: Packing) -> Array:
    shares = np.zeros(network.layers[-1].nodes)
    for layer, core in zip(network.layers, packing.cores, strict=True):
        np.add.at(
            shares, layer.entity, np.where(core >= 0, 1 / packing.use[core, 0], 0).sum(axis=1)
        )
    return shares


def _partition(listener: Array, heard: Array, size: Array, parts: int) -> Array:
    import pymetis
    from scipy import sparse

    # A hub's axons are shared by many listeners, so cutting one of its edges costs little.
    cost = np.ceil(64 / np.sqrt(np.bincount(heard)[heard])).astype(np.int64)
    matrix = sparse.csr_matrix((cost, (listener, heard)), (len(size), len(size)))
    matrix = matrix + matrix.T
    _, membership = pymetis.part_graph(
        parts,
        pymetis.CSRAdjacency(matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64)),
        vweights=np.ceil(size * 1000).astype(np.int64),
        eweights=matrix.data,
        options=pymetis.Options(seed=0),
    )
    return np.asarray(membership, np.int64)


def _chips_in_order(network: Network, packing: Packing, rank: Array, chip: Chip) -> Array:
    """Fill one chip after another, keeping an entity's layers together."""
    earliest = np.full(len(packing.use), len(rank))
    for layer, core in zip(network.layers, packing.cores, strict=True):
        ranks = np.broadcast_to(rank[layer.entity, None], core.shape)
        np.minimum.at(earliest, core[layer.used], ranks[layer.used])
    return np.argsort(np.argsort(earliest, kind="stable")) // chip.cores


def _chips_by_part(part_of_core: Array, chip: Chip) -> Array:
    """A part is a chip. The cores that it has too many go where there is room."""
    chips = part_of_core.copy()
    load = np.bincount(chips, minlength=math.ceil(len(chips) / chip.cores))
    excess = [
        core
        for p in np.flatnonzero(load > chip.cores)
        for core in np.flatnonzero(chips == p)[chip.cores :]
    ]
    chips[excess] = np.repeat(np.arange(len(load)), np.maximum(chip.cores - load, 0))[: len(excess)]
    return chips


def _does_not_fit(packing: Packing, chip: Chip, max_chips: int) -> str:
    budget = np.array([chip.budget(resource) for resource in LIMITS])
    scarce = int(np.bincount((packing.use / budget).argmax(axis=1)).argmax())
    cores = len(packing.use)
    return (
        f"the program needs {cores:,} cores ({math.ceil(cores / chip.cores)} {chip.name} chips), "
        f"and --max-chips {max_chips} allows {max_chips * chip.cores:,}. Most cores run out of "
        f"{LIMITS[scarce].replace('_', ' ')}: it needs {packing.use[:, scarce].sum():,}, and the "
        f"limit is {budget[scarce]:,} a core with headroom. {SHRINK}"
    )
