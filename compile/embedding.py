"""The order of the embedding network's passes, in one place, and what is said of its result."""

import hashlib
import json
from dataclasses import replace
from typing import Any

import numpy as np

from kgc.compile.lowering import Lowered
from kgc.compile.options import Job
from kgc.compile.passes import hubs, inhibition, ranges, shrink
from kgc.hardware.network import Network
from kgc.hardware.tiles import Tile
from kgc.results import CompileSummary, Saving
from kgc.stored import flatten

PASSES = {
    "split-hubs": hubs.split_hubs,
    "drop-unused": shrink.drop_unused,
    "fire-once": inhibition.fire_once,
    "stop-early": shrink.stop_early,
}


def run_passes(network: Network, job: Job) -> tuple[Network, list[Saving]]:
    network = replace(network, storage=job.options.storage)
    savings: list[Saving] = []
    for name in filter(job.options.uses, PASSES):
        before, network = network, PASSES[name](network, job)
        for unit in ("neurons", "steps"):
            sizes = getattr(before, unit), getattr(network, unit)
            if sizes[0] != sizes[1]:
                savings.append({"pass": name, "unit": unit, "before": sizes[0], "after": sizes[1]})
    return network, savings


def check_ranges(network: Network, job: Job) -> None:
    ranges.check_fields(network, job)
    ranges.check_state(network, job)


def tiled_size(tiles: list[Tile]) -> CompileSummary:
    """Neurons and synapses of all tiles, copies included; the rest of the largest tile."""
    sizes: list[Any] = [tile.size for tile in tiles]
    totals: Any = {key: max(size[key] for size in sizes) for key in sizes[0]}
    totals |= {key: sum(size[key] for size in sizes) for key in ("neurons", "synapses")}
    return totals | {"tiles": len(tiles), "read_through": tiles[0].reader or "spikes"}


def fingerprint(lowered: Lowered) -> str:
    header, arrays = flatten({"network": lowered.network, "stimulus": lowered.stimulus})
    digest = hashlib.sha256(json.dumps(header).encode())
    for array in arrays.values():
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()
