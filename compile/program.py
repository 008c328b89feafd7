"""A compiled program: all that a run and its answers need, as values, and no output of a run."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from kgc.compile.answering.asking import ChipScorer, check_answering
from kgc.compile.answering.layout import AnswerNetwork
from kgc.compile.options import Options
from kgc.compile.readout import Readout
from kgc.hardware.chips.target import Target
from kgc.hardware.engines.pushing import Pushing
from kgc.hardware.network import Network, Stimulus
from kgc.hardware.tiles import Tile, check_tiles
from kgc.models.scoring.scorer import DecoderWeights, Scorer, VectorScorer
from kgc.models.trained import TrainedModel
from kgc.results import CompileSummary
from kgc.stored import require, within


@dataclass(frozen=True, eq=False)
class Program:
    """`model` gives the names and the decoder; an update keeps to the `options`.

    `network` is the whole embedding network, which its `tiles` place on chips; a wave alone has an
    empty one. `fingerprint` is equal among programs whose runs of it are interchangeable. Without
    `answering`, the host answers queries.
    """

    target: Target
    network: Network
    stimulus: Stimulus
    readout: Readout
    model: TrainedModel
    options: Options
    summary: CompileSummary
    fingerprint: str
    answering: AnswerNetwork | None = None
    tiles: list[Tile] = field(default_factory=list)

    @property
    def all_tiles(self) -> list[Tile]:
        """A file without tiles has a placed network."""
        whole = self.network
        if self.tiles or not whole.populations:
            return self.tiles
        return [Tile.of(whole, {p.name: np.arange(p.nodes) for p in whole.populations})]

    def placed(self) -> Iterator[tuple[Tile, Network]]:
        return ((tile, tile.network(self.network)) for tile in self.all_tiles)

    def match(self, output: np.ndarray) -> VectorScorer:
        """From the output of a run."""
        return self.model.match(self.readout.vectors(output, lambda: self.model.wiring))

    def chip_scorer(self, match: VectorScorer | None) -> ChipScorer | None:
        if not self.answering:
            return None
        return ChipScorer(self.answering, self.model, match, self.readout.grid, self.target.formats)

    def simulated_scorer(self, match: VectorScorer | None) -> Scorer:
        """The whole score, with the `event` engine for the chip's part."""
        if not (chip := self.chip_scorer(match)):
            return self.model.scorer(match)
        chip.run = Pushing(chip.network).run_many
        return chip

    def parts(self, chip: str) -> dict[str, str]:
        """Where each part of a query is computed: on the host, or by `chip`."""
        answering, where = self.answering, {}
        if self.model.decoder:
            where["match"] = chip if answering and answering.matches else "host"
        if self.model.wave:
            where["wave"] = chip if answering and answering.waves else "host"
        return where

    def check(self) -> None:
        require({"steps", "chips"} <= {*self.summary}, "the summary is missing")
        if self.model.decoder:
            self._check_embedding(self.model.decoder)
        else:
            require(self.answering and not self.network.groups, "the networks do not fit the model")
        if self.answering:
            check_answering(self.answering, self.model)

    def _check_embedding(self, decoder: DecoderWeights) -> None:
        self.network.check_stimulus(self.stimulus)
        entities = len(self.model.graph.entities)
        last = self.network.population(self.readout.population)
        width, filters = last.width, len(decoder.table) + 1
        for layer in self.readout.convolutions:
            width = layer.width_after(width)
            require(len(layer.filters.shifts) == filters, "a relation has no filter")
        fits = (last.nodes, width) == (entities, len(decoder.offset))
        require(fits and last.spiking == bool(self.readout.times), "the readout does not fit")
        for each in self.network.populations:
            owned = each.entity.shape == (each.nodes,) and within(each.entity, 0, entities)
            require(owned, f"{each.name} belongs to entities that do not exist")
        if self.tiles:
            check_tiles(self.tiles, self.network)
