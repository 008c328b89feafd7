"""An order of the entities in which those that hear each other lie close together.

Tiles and chips are stretches of it, so most packets stay on their chip, and few neurons are copied.
"""

import math

import numpy as np

from kgc.compile.options import Job
from kgc.hardware.chips.target import Target
from kgc.hardware.network.ir import Network

Array = np.ndarray
# METIS cuts the graph in halves, down to parts of about this share of a chip.
PART = 0.4
# With parts of fewer entities, METIS finds some empty, and says so on standard output.
FEWEST_ENTITIES = 8


def entity_rank(network: Network, job: Job) -> Array:
    """Give each entity its place. Without "partition", they lie in the file's order."""
    size = least_cores(network, job.target)
    if not job.options.uses("partition"):
        return np.arange(len(size))
    listener, heard = _distinct_pairs(network, len(size))
    parts = min(math.ceil(size.sum() / job.target.cores / PART), len(size) // FEWEST_ENTITIES)
    part = np.zeros(len(size), np.int64)
    if parts > 1 and len(heard):
        part = _partition(listener, heard, size.clip(max=size.sum() / parts / 4), parts)
    return _rank(listener, heard, part)


def least_cores(network: Network, target: Target) -> Array:
    """Estimate the cores that each entity would take, if axons and tiles cost nothing."""
    cores = np.zeros(max(int(population.entity.max()) for population in network.populations) + 1)
    for population in network.populations:
        neurons = population.used.sum(axis=1)
        fan_in = sum(p.edges.counts * p.shifts.shape[1] for p in network.into(population))
        entries = neurons * fan_in / target.synapses_per_entry
        shares = neurons / target.budget("neurons"), entries / target.budget("synapse_entries")
        cores += np.bincount(population.entity, np.maximum(*shares), len(cores))
    return cores.clip(min=1e-9)


def _distinct_pairs(network: Network, entities: int) -> tuple[Array, Array]:
    """List the distinct pairs of different entities in which one hears the other."""
    keys = [np.empty(0, np.int64)]
    keys += [listener * entities + heard for listener, heard in network.entity_edges()]
    listener, heard = np.divmod(np.unique(np.concatenate(keys)), entities)
    return listener[listener != heard], heard[listener != heard]


def _rank(listener: Array, heard: Array, part: Array) -> Array:
    """Order by part, and then by the two largest hubs heard, whose listeners can share axons."""
    entities = len(part)
    fame = np.argsort(np.argsort(np.bincount(heard, minlength=entities), kind="stable"))
    first, second = np.full(entities, -1), np.full(entities, -1)
    np.maximum.at(first, listener, fame[heard])
    np.maximum.at(second, listener, np.where(fame[heard] < first[listener], fame[heard], -1))
    return np.argsort(np.lexsort((second, first, part)))


def _partition(listener: Array, heard: Array, size: Array, parts: int) -> Array:
    """Give each entity its part, by METIS. Parts of one half have neighbouring numbers."""
    import pymetis
    from scipy import sparse

    # A hub's axons are shared by many listeners, so cutting one of its edges costs little.
    cost = np.ceil(64 / np.sqrt(np.bincount(heard)[heard])).astype(np.int64)
    matrix = sparse.csr_matrix((cost, (listener, heard)), (len(size), len(size)))
    matrix = matrix + matrix.T
    _, membership = pymetis.part_graph(
        parts,
        pymetis.CSRAdjacency(matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64)),
        vweights=np.ceil(size / size.mean() * 20).astype(np.int64),
        eweights=matrix.data,
        recursive=True,
        options=pymetis.Options(seed=0),
    )
    return np.asarray(membership, np.int64)
