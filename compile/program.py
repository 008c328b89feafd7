"""A compiled program: all that a run and its answers need, as values, and no output of a run."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from kgc.compile.answering.asking import QueryEncoder
from kgc.compile.answering.network import AnswerNetwork
from kgc.compile.embedding.readout import Readout
from kgc.compile.options import Options
from kgc.compile.summaries import CompileSummary
from kgc.hardware.chips.target import Target
from kgc.hardware.engines.event import simulate
from kgc.hardware.engines.pushing import Pushing
from kgc.hardware.host.records import require, within
from kgc.hardware.network.ir import Network, Stimulus
from kgc.hardware.network.tiles import Tile, check_tiles
from kgc.models.model import TrainedModel
from kgc.models.scoring.scorer import DecoderWeights, Scorer
from kgc.models.terms.term import Sum, TermScorer


@dataclass(frozen=True, eq=False)
class Program:
    """`model` gives the names and the decoder; an update keeps to the `options`.

    `network` is the whole embedding network, which its `tiles` place on chips; a table or a wave
    alone has an empty one. `fingerprint` is equal among programs whose runs of it are
    interchangeable. Without `answering`, the host answers queries.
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

    def vectors(self, output: np.ndarray) -> np.ndarray:
        """Read the entities' vectors from the output of a run."""
        return self.readout.vectors(output, lambda: self.model.wiring)

    def simulated_vectors(self) -> np.ndarray | None:
        """Give the entities' vectors, if there are any, with `event` for any network."""
        if not self.network.populations:
            return self.model.embedding.table if self.model.embedding else None
        return self.vectors(simulate(self.network, self.stimulus)[self.readout.population].output)

    def encoder(self, host: Sum[TermScorer]) -> QueryEncoder:
        assert self.answering
        return QueryEncoder(self.answering, host, self.target.formats, self.readout.grid)

    def simulated_scorer(self, host: Sum[TermScorer]) -> Scorer:
        """Give the whole score, with `event` for the terms that are on the chip."""
        if not self.answering:
            return host
        encoder = self.encoder(host)
        return encoder.scorer(Pushing(encoder.network).run_many)

    def parts(self, chip: str) -> dict[str, str]:
        """Tell where each term is computed: on the host, or by `chip`."""
        answering = self.answering
        return {
            x.tag: chip if answering and answering.computes(x) else "host" for x in self.model.terms
        }

    def check(self) -> None:
        require({"steps", "chips"} <= {*self.summary}, "the summary is missing")
        match = self.model.match
        if match and match.embedding.table is None:
            self._check_embedding(match.decoder)
        else:
            require(not self.network.groups, "the networks do not fit the model")
        if self.answering:
            self.answering.check_against(self.model)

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
