"""NetX and NIR store weights densely, so a network goes to them in tiles, a file for each."""

from collections.abc import Callable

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
FORMATS: dict[str, tuple[str, Callable[[Network], float]]] = {
    "netx": ("NetX", lambda network: netx.widest_layer(network) / netx.MOST_NEURONS),
    "nir": ("NIR", lambda x: (nir_graph.weights_in_nir(x) / nir_graph.MOST_WEIGHTS) ** 0.5),
}


def dense_tiles(whole: Network, job: Job, format: str) -> list[Network]:
    """Each tile's entities keep their order."""
    (name, fullness), last = FORMATS[format], whole.populations[-1]
    require_spiking(whole, name)

    def attempt(entities: np.ndarray) -> tuple[float, Network]:
        part = without_unheard(part_of(whole, needed_nodes(whole, last.name, entities)))
        if (full := fullness(part)) > 1 and len(entities) == 1:
            raise ChipError(f"{name} stores weights densely, and one entity has too many. {SPARSE}")
        return full, part

    order, tiles = np.argsort(entity_rank(whole, job)[: last.nodes]), []
    for tile in stretches(order, np.full(last.nodes, last.width), netx.MOST_NEURONS, attempt):
        tiles.append(tile)
        if len(tiles) > MOST_FILES:
            raise ChipError(
                f"{name} stores weights densely, and this network needs more than "
                f"{MOST_FILES:,} files. {SPARSE}"
            )
    return tiles
