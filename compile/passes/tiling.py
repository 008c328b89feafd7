"""Cutting the embedding network into tiles that each fit the chips, and the host's link."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from kgc.compile.options import Job
from kgc.compile.passes.ordering import entity_rank, least_cores
from kgc.compile.passes.placement import place, shortage
from kgc.compile.summaries import CompileSummary
from kgc.hardware.chips.target import Target
from kgc.hardware.chips.usage import placed_size
from kgc.hardware.errors import ChipError
from kgc.hardware.network import readers
from kgc.hardware.network.ir import Network
from kgc.hardware.network.neurons import Graded
from kgc.hardware.network.tiles import Nodes, Tile, needed_nodes, part_of, without_unheard
from kgc.hardware.synapses import require_expansion_memory

Array = np.ndarray
# Runs jobs, and gives their results in order.
type Spread = Callable[[Iterable[Callable[[], list[Tile]]]], Iterable[list[Tile]]]
# Output neurons of one such job.
REGION = 2**24
# A Kapoho Point board's.
USUAL_CHIPS = 8
# A stretch aims to be this full, and is tried again if it is emptier than that.
AIM, TOO_EMPTY = 0.98, 0.88


def stretches[T](
    order: Array, size: Array, capacity: float, attempt: Callable[[Array], tuple[float, T]]
) -> Iterator[T]:
    """Cut `order` into long stretches that `attempt` finds at most 1 full; or into single ones.

    `size` guesses what each in turn takes of the `capacity`, and is corrected with every attempt.
    """
    before = np.append(0, size.cumsum())
    begin = 0
    while begin < len(order):
        may_grow = True
        while True:
            fitting = int(np.searchsorted(before, before[begin] + capacity, "right")) - 1
            end = max(fitting, begin + 1)
            fullness, result = attempt(order[begin:end])
            capacity = (before[end] - before[begin]) * AIM / fullness
            too_short = may_grow and fullness < TOO_EMPTY and end < len(order)
            too_long = fullness > 1 and end > begin + 1
            if not (too_short or too_long):
                break
            may_grow = False
        yield result
        begin = end


def one_by_one[T](jobs: Iterable[Callable[[], T]]) -> Iterator[T]:
    return (job() for job in jobs)


def cut_tiles(whole: Network, job: Job, spread: Spread = one_by_one) -> list[Tile]:
    """Cut a network into placed tiles. Each region of it is one job for `spread`."""
    last = whole.populations[-1]
    rank = entity_rank(whole, job)
    size = least_cores(whole, job.target)
    regions = np.array_split(np.argsort(rank[: last.nodes]), math.ceil(last.size / REGION))
    jobs = (_region_job(whole, job, order, rank, size[order]) for order in regions)
    return [tile for tiles in spread(jobs) for tile in tiles]


def cut_again(whole: Network, job: Job, order: Array) -> list[Tile]:
    """Place entities that were one tile. They stay one if they fit."""
    rank = np.zeros(whole.populations[-1].nodes)
    rank[order] = np.arange(len(order))
    size = np.full(len(order), _tile_cores(job) / (len(order) + 1))
    return _region_job(whole, job, order, rank, size)()


def _tile_cores(job: Job) -> int:
    return (job.options.max_chips or USUAL_CHIPS) * job.target.cores


def _region_job(
    whole: Network, job: Job, order: Array, rank: Array, size: Array
) -> Callable[[], list[Tile]]:
    last = whole.populations[-1].name
    nodes = needed_nodes(whole, last, order)
    places = np.searchsorted(nodes[last], order)
    return partial(_cut_region, part_of(whole, nodes), nodes, job, places, rank, size)


def _cut_region(
    region: Network, in_whole: Nodes, job: Job, order: Array, rank: Array, size: Array
) -> list[Tile]:
    target = job.target

    def attempt(entities: Array) -> tuple[float, Tile]:
        nodes = needed_nodes(region, region.populations[-1].name, entities)
        part = part_of(region, nodes)
        if job.options.uses("drop-unused"):
            part = without_unheard(part)
        part = _readable(part, target)
        require_expansion_memory(part, "compiling a tile")
        placed, packing = place(part, job, _beside_listeners(part, rank))
        fullness = len(packing.use) / _tile_cores(job)
        if fullness > 1 and len(entities) == 1 and (chips := job.options.max_chips):
            raise ChipError(f"one entity {shortage(packing, target, chips)} {job.advice}")
        outputs = sum(each.used.sum() for each in readers.sending_to_host(placed))
        return max(fullness, outputs / target.board.link.outputs), Tile.of(placed, nodes)

    return [
        replace(
            tile,
            nodes={name: in_whole[name][nodes] for name, nodes in tile.nodes.items()},
            size=placed_size(tile.network(region), target),
        )
        for tile in stretches(order, size, _tile_cores(job), attempt)
    ]


def _readable(part: Network, target: Target) -> Network:
    """Add a reader if the outputs exceed the link's."""
    link = target.board.link
    if not part.spiking or part.populations[-1].used.sum() <= link.outputs:
        return part
    # Collectors are a fifteenth as many as latches, but still too many for adapters.
    collects = Graded.kind in target.neuron_kinds and not link.adapters
    return readers.with_reader(part, readers.COLLECTORS if collects else readers.LATCHES)


def _beside_listeners(part: Network, rank: Array) -> Array:
    """Move each entity that is copied from another tile to the mean rank of its listeners."""
    rank = rank.astype(float)
    settled = np.zeros(len(rank), bool)
    settled[part.populations[-1].entity] = True
    for listener, heard in reversed([*part.entity_edges()]):
        counts = np.bincount(heard, minlength=len(rank))
        copied = (counts > 0) & ~settled
        rank[copied] = np.bincount(heard, rank[listener], len(rank))[copied] / counts[copied]
        settled |= copied
    return rank


def tiled_size(tiles: list[Tile]) -> CompileSummary:
    """Sum the neurons and synapses of all tiles, and give the largest tile's other sizes."""
    sizes: list[Any] = [tile.size for tile in tiles]
    totals: Any = {key: max(size[key] for size in sizes) for key in sizes[0]}
    totals |= {key: sum(size[key] for size in sizes) for key in ("neurons", "synapses")}
    return totals | {"tiles": len(tiles), "read_through": tiles[0].reader or "spikes"}
