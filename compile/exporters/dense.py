"""NetX and NIR store weights densely, so a network goes to them in tiles, a file for each."""

import numpy as np

from kgc.compile.exporters import netx, nir_graph
from kgc.compile.exporters.matrices import require_spiking
from kgc.compile.options import Job
from kgc.compile.passes.ordering import entity_rank
from kgc.compile.passes.tiling import stretches
from kgc.hardware.errors import ChipError
from kgc.hardware.network.ir import Network
from kgc.hardware.network.tiles import needed_nodes, part_of, without_unheard

# Each takes a second or two to write.
MOST_FILES = 1000
SPARSE = "--format brian2 and pynn are sparse; or train with a smaller --dimension."
# Each format's name, and how full a network makes one file.
FORMATS = {"netx": ("NetX", netx.fullness), "nir": ("NIR", nir_graph.fullness)}


def dense_tiles(whole: Network, job: Job, format: str) -> list[Network]:
    """Cut a network into tiles that each fit a file. A tile's entities keep their order."""
    name, fullness = FORMATS[format]
    last = whole.populations[-1]
    require_spiking(whole, name)

    def attempt(entities: np.ndarray) -> tuple[float, Network]:
        part = without_unheard(part_of(whole, needed_nodes(whole, last.name, entities)))
        if (full := fullness(part)) > 1 and len(entities) == 1:
            raise ChipError(f"{name} stores weights densely, and one entity has too many. {SPARSE}")
        return full, part

    order = np.argsort(entity_rank(whole, job)[: last.nodes])
    tiles = []
    for tile in stretches(order, np.full(last.nodes, last.width), netx.MOST_NEURONS, attempt):
        tiles.append(tile)
        if len(tiles) > MOST_FILES:
            raise ChipError(
                f"{name} stores weights densely, and this network needs more than "
                f"{MOST_FILES:,} files. {SPARSE}"
            )
    return tiles
