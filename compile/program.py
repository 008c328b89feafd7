"""A compiled program: all that a run and its answers need, as values, and no output of a run."""

from dataclasses import dataclass

import numpy as np

from kgc.compile.options import Options
from kgc.compile.readout import Readout
from kgc.hardware.chips.target import Target
from kgc.hardware.network import Network, Stimulus
from kgc.models.scoring.scorer import Scorer
from kgc.models.trained import TrainedModel
from kgc.results import CompileSummary
from kgc.stored import require, within


@dataclass(frozen=True, eq=False)
class Program:
    """`model` gives the names and the decoder; an update compiles it again with `options`.

    `fingerprint` is equal among programs whose runs are interchangeable.
    """

    target: Target
    network: Network
    stimulus: Stimulus
    readout: Readout
    model: TrainedModel
    options: Options
    summary: CompileSummary
    fingerprint: str

    def scorer(self, output: np.ndarray) -> Scorer:
        return Scorer(self.readout.vectors(output, lambda: self.model.wiring), self.model.decoder)

    def check(self) -> None:
        self.network.check_stimulus(self.stimulus)
        entities = len(self.model.graph.entities)
        last = self.network.population(self.readout.population)
        width, filters = last.width, len(self.model.decoder.table) + 1
        for layer in self.readout.convolutions:
            width = layer.width_after(width)
            require(len(layer.filters.shifts) == filters, "a relation has no filter")
        fits = (last.nodes, width) == (entities, len(self.model.decoder.offset))
        require(fits and last.spiking == bool(self.readout.times), "the readout does not fit")
        require({"steps", "chips", "valid_mrr_chip"} <= {*self.summary}, "the summary is missing")
        for each in self.network.populations:
            owned = each.entity.shape == (each.nodes,) and within(each.entity, 0, entities)
            require(owned, f"{each.name} belongs to entities that do not exist")
