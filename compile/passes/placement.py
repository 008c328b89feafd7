"""Assigning neurons to cores, numbered as Lava numbers them: one full chip after another."""

import math
from dataclasses import replace

import numpy as np

from kgc.compile.options import Job
from kgc.compile.passes.packing import LIMITS, Packing, pack
from kgc.hardware.chips.target import Target
from kgc.hardware.network.ir import Network

Array = np.ndarray
# Lava needs a process for each population in each section, and one for each pair that touch.
MOST_SECTIONS = 8


def place(network: Network, job: Job, rank: Array) -> tuple[Network, Packing]:
    """Put neurons on cores by their entities' `rank`, so that an entity stays in one section.

    A section is a chip, or several where there are many. In it, cores go by population.
    """
    packing = pack(network, job, rank)
    per_chip = job.target.cores
    # Each core's lowest rank, and its population.
    earliest = np.full(len(packing.use), np.inf)
    owner = np.zeros(len(packing.use), np.int64)
    for number, population in enumerate(network.populations):
        core = packing.cores[number]
        ranks = np.broadcast_to(rank[population.entity, None].astype(float), core.shape)
        np.minimum.at(earliest, core[population.used], ranks[population.used])
        owner[core[population.used]] = number
    position = np.argsort(np.argsort(earliest, kind="stable"))
    section = position // (per_chip * math.ceil(len(position) / per_chip / MOST_SECTIONS))
    # The last entry keeps an unused neuron's -1.
    numbers = np.append(np.argsort(np.lexsort((position, owner, section))), -1).astype(np.int32)
    for population, core in zip(network.populations, packing.cores, strict=True):
        network = network.changed(population, core=numbers[core])
    chips = np.arange(len(position), dtype=np.int32) // per_chip
    return replace(network, chip_of_core=chips), packing


def shortage(packing: Packing, target: Target, max_chips: int) -> str:
    """Say how far a packing exceeds `max_chips`, and which resource is to blame."""
    scarce = int(np.bincount((packing.use / packing.budget).argmax(axis=1)).argmax())
    cores = len(packing.use)
    return (
        f"needs {cores:,} cores ({math.ceil(cores / target.cores)} chips), "
        f"and --max-chips {max_chips} allows {max_chips * target.cores:,}. Most cores run out of "
        f"{LIMITS[scarce].replace('_', ' ')}: it needs {packing.use[:, scarce].sum():,}, and the "
        f"limit is {packing.budget[scarce]:,} a core with headroom."
    )
