"""Tiles: parts of a network without loops that run on their own, and give the same spikes.

A tile has some nodes of the last population, and copies of every neuron that those depend on.
"""

from dataclasses import dataclass, replace
from typing import TypedDict

import numpy as np

from kgc.hardware.host.records import require, within
from kgc.hardware.network.ir import Network, Outputs, Projection
from kgc.hardware.network.readers import COLLECTORS, LATCHES, with_reader

type Nodes = dict[str, np.ndarray]


class NetworkSize(TypedDict, total=False):
    """`inputs` and `outputs` are neurons that face the host, which reads them in `batches`."""

    neurons: int
    synapses: int
    cores: int
    chips: int
    inputs: int
    outputs: int
    batches: int


def needed_nodes(whole: Network, name: str, nodes: np.ndarray) -> Nodes:
    """List these nodes of a population, and those of each earlier one that they depend on."""
    needed = {name: np.sort(nodes)}
    for population in reversed(whole.populations):
        heard = [
            p.edges.into(needed[p.receiver]).source
            for p in whole.out_of(population)
            if p.receiver in needed
        ]
        if heard:
            sources = np.unique(np.concatenate(heard))
            needed[population.name] = sources if len(sources) else np.zeros(1, np.int64)
    return needed


def part_of(whole: Network, nodes: Nodes) -> Network:
    """Make the network of these nodes alone, unplaced. Its inputs are the whole's."""
    populations = [
        replace(p, entity=p.entity[nodes[p.name]], used=p.used[nodes[p.name]], core=None)
        for p in whole.populations
        if p.name in nodes
    ]
    projections = [_between(whole, p, nodes) for p in whole.projections if p.receiver in nodes]
    outputs = [populations[-1].name]
    return Network(whole.steps, whole.inputs, populations, projections, outputs, whole.storage)


def _between(whole: Network, projection: Projection, nodes: Nodes) -> Projection:
    cut = projection.of_nodes(nodes[projection.receiver])
    if cut.sender in nodes:
        cut = cut.with_sources(np.searchsorted(nodes[cut.sender], cut.edges.source))
    if np.array_equal(projection.edges.filter, whole.population(cut.receiver).entity):
        # Each entity has a filter of its own, and the others' would be ballast.
        return cut.with_own_filters()
    return cut


def without_unheard(part: Network) -> Network:
    """Keep only those neurons of a copied node that the part's projections reach."""
    for population in reversed(part.populations[:-1]):
        heard = np.zeros_like(population.used)
        for p in part.out_of(population):
            listening = part.population(p.receiver).used.any(axis=1)[p.edges.target]
            heard[p.edges.source[listening], p.offset : p.offset + p.span] = True
        used = population.used & heard
        if not used.any():  # No engine takes an empty population.
            used.flat[0] = True
        part = part.changed(population, used=used)
    return part


@dataclass(frozen=True, eq=False)
class Tile:
    """By population: its `nodes` in the whole, and its neurons' `cores`, -1 for those left out."""

    nodes: Nodes
    cores: dict[str, np.ndarray]
    chip_of_core: np.ndarray
    reader: str = ""
    size: NetworkSize | None = None

    @classmethod
    def of(cls, placed: Network, nodes: Nodes) -> Tile:
        narrow = np.int16 if len(placed.core_chips) < 2**15 else np.int32
        cores = {
            p.name: np.where(p.used, p.cores.reshape(p.used.shape), -1).astype(narrow)
            for p in placed.populations
        }
        return cls(nodes, cores, placed.core_chips, placed.reader)

    def network(self, whole: Network) -> Network:
        part = part_of(whole, self.nodes)
        part = with_reader(part, self.reader) if self.reader else part
        for population in part.populations:
            core = self.cores[population.name].astype(np.int32)
            part = part.changed(population, used=core >= 0, core=core)
        return replace(part, chip_of_core=self.chip_of_core)

    def share(self, whole: Network, outputs: Outputs) -> Outputs:
        """Pick what this tile gives from the whole's `outputs`."""
        return {
            name: np.where(self.cores[name] >= 0, x[self.nodes[name]], whole.population(name).blank)
            for name, x in outputs.items()
        }

    def enter(self, whole: Network, given: Outputs, outputs: Outputs) -> None:
        """Write what this tile has `given` into the whole's `outputs`."""
        for name, values in given.items():
            population, nodes = whole.population(name), self.nodes[name]
            merged = outputs.setdefault(name, np.full(population.used.shape, population.blank))
            ours = (self.cores[name] >= 0) & population.used[nodes]
            merged[nodes] = np.where(ours, values, merged[nodes])


def check_tiles(tiles: list[Tile], whole: Network) -> None:
    last = whole.populations[-1]
    covered = np.sort(np.concatenate([tile.nodes[last.name] for tile in tiles]))
    require(np.array_equal(covered, np.arange(last.nodes)), "the tiles do not cover the network")
    for tile in tiles:
        needed = needed_nodes(whole, last.name, tile.nodes[last.name])
        for p in whole.populations:
            nodes = tile.nodes[p.name]
            fits = within(nodes, 0, p.nodes) and (np.diff(nodes) > 0).all()
            fits = fits and np.isin(needed[p.name], nodes).all()
            require(fits and tile.cores[p.name].shape == (len(nodes), p.width), "a tile differs")
        require(tile.reader in ("", COLLECTORS, LATCHES), "a tile's reader is unknown")
        if tile.reader:
            reader = with_reader(part_of(whole, tile.nodes), tile.reader).populations[-1]
            require(tile.cores[tile.reader].shape == reader.used.shape, "a tile's reader differs")
        cores = len(tile.chip_of_core)
        placed = all(within(each, -1, cores) for each in tile.cores.values())
        require(placed and within(tile.chip_of_core, 0, cores), "a tile's core is unknown")
        neurons = sum(int((each >= 0).sum()) for each in tile.cores.values())
        require(not tile.size or tile.size["neurons"] == neurons, "a tile's neuron has no core")
