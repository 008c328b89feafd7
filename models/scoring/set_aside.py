"""Facts that validated a model, and that it has learned since."""

from dataclasses import dataclass

import numpy as np

from kgc.hardware.host.records import require
from kgc.models.graph.graph import Graph
from kgc.models.scoring.ranking import margins
from kgc.models.scoring.scorer import Scorer

Array = np.ndarray


@dataclass(frozen=True)
class SetAside:
    """Facts that a model has since learned, and how its match judged them while they were unseen.

    `margins` has two rows, for the object's query and the subject's: the answer's score less its
    best rival's.
    """

    facts: Array
    margins: Array

    @classmethod
    def of(cls, match: Scorer, graph: Graph) -> SetAside:
        known, facts = graph.known_answers, graph.valid
        return cls(facts, margins(match, facts, known).reshape(2, -1))

    def check(self) -> None:
        require(self.margins.shape == (2, len(self.facts)), "sizes differ")

    def __getitem__(self, rows: Array) -> SetAside:
        return SetAside(self.facts[rows], self.margins[:, rows])
