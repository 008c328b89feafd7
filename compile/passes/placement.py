"""Assigning entities to chips so that most packets stay on theirs, and neurons to cores."""

import math
from dataclasses import replace

import numpy as np

from kgc.compile.options import Job
from kgc.compile.passes.packing import LIMITS, NEURONS, Packing, pack
from kgc.hardware.chips.target import Target
from kgc.hardware.errors import ChipError
from kgc.hardware.network import Network

Array = np.ndarray


def place(network: Network, job: Job) -> Network:
    """Without "partition", entities lie in the file's order."""
    target, max_chips = job.target, job.options.max_chips
    by_structure = job.options.uses("partition")
    entities = max(int(population.entity.max()) for population in network.populations) + 1
    rank, part = np.arange(entities), np.zeros(entities, np.int64)
    listener, heard = _entity_edges(network, entities)
    if by_structure:
        rank = _rank(listener, heard, part)
    packing = pack(network, job, rank, part)
    chips = _chips_in_order(network, packing, rank, target)
    if by_structure and chips.max() > 0 and len(heard):
        parts = min(
            math.ceil(len(chips) / (job.fill * target.cores)), max_chips or entities, entities
        )
        part = _partition(listener, heard, _cores_per_entity(network, packing, entities), parts)
        grouped = pack(network, job, _rank(listener, heard, part), part)
        # Parts cost a few half-empty cores, which a model that only just fits cannot spare.
        fits = len(grouped.use) <= (max_chips or math.inf) * target.cores
        if fits or len(grouped.use) < len(chips):
            packing, chips = grouped, _chips_by_part(grouped.part_of_core, target)
    if max_chips and chips.max() >= max_chips:
        raise ChipError(f"{_does_not_fit(packing, target, max_chips)} {job.advice}")
    for population, core in zip(network.populations, packing.cores, strict=True):
        network = network.changed(population, core=core)
    return replace(network, chip_of_core=np.unique(chips, return_inverse=True)[1].astype(np.int32))


def _entity_edges(network: Network, entities: int) -> tuple[Array, Array]:
    """The distinct pairs of different entities in which one hears the other."""
    keys = [np.empty(0, np.int64)]
    for p in network.from_populations():
        sender, receiver = network.population(p.sender), network.population(p.receiver)
        keys.append(receiver.entity[p.target] * entities + sender.entity[p.source])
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


def _cores_per_entity(network: Network, packing: Packing, entities: int) -> Array:
    shares = np.zeros(entities)
    for population, core in zip(network.populations, packing.cores, strict=True):
        by_neuron = np.where(core >= 0, 1 / packing.use[core, NEURONS], 0)
        np.add.at(shares, population.entity, by_neuron.sum(axis=1))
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


def _chips_in_order(network: Network, packing: Packing, rank: Array, target: Target) -> Array:
    """Fill one chip after another, keeping an entity's layers together."""
    earliest = np.full(len(packing.use), len(rank))
    for population, core in zip(network.populations, packing.cores, strict=True):
        ranks = np.broadcast_to(rank[population.entity, None], core.shape)
        np.minimum.at(earliest, core[population.used], ranks[population.used])
    return np.argsort(np.argsort(earliest, kind="stable")) // target.cores


def _chips_by_part(part_of_core: Array, target: Target) -> Array:
    """A part is a chip. The cores that it has too many go where there is room."""
    chips = part_of_core.copy()
    load = np.bincount(chips, minlength=math.ceil(len(chips) / target.cores))
    full = np.flatnonzero(load > target.cores)
    excess = [core for chip in full for core in np.flatnonzero(chips == chip)[target.cores :]]
    free = np.repeat(np.arange(len(load)), np.maximum(target.cores - load, 0))
    chips[excess] = free[: len(excess)]
    return chips


def _does_not_fit(packing: Packing, target: Target, max_chips: int) -> str:
    budget = np.array([target.budget(resource) for resource in LIMITS])
    scarce = int(np.bincount((packing.use / budget).argmax(axis=1)).argmax())
    cores = len(packing.use)
    return (
        f"the program needs {cores:,} cores ({math.ceil(cores / target.cores)} chips), "
        f"and --max-chips {max_chips} allows {max_chips * target.cores:,}. Most cores run out of "
        f"{LIMITS[scarce].replace('_', ' ')}: it needs {packing.use[:, scarce].sum():,}, and the "
        f"limit is {budget[scarce]:,} a core with headroom."
    )
