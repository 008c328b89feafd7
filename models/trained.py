"""A trained model as plain arrays: what files store and the compiler reads."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from typing import Any

import numpy as np

from kgc.models.filters import Filters
from kgc.models.graph.graph import Graph
from kgc.models.scoring.calibration import SetAside
from kgc.models.scoring.decoders import DECODERS
from kgc.models.scoring.scorer import DecoderWeights
from kgc.models.settings import Settings


@dataclass(frozen=True, eq=False)
class TrainedModel:
    """`own` holds each entity's integer input weights, or its vector if the model has no spikes.

    `blank` is the row of `own` for an entity that training never saw. `resume_state` is the
    optimiser's, kept only if training was interrupted.
    """

    settings: Settings
    graph: Graph
    own: np.ndarray
    blank: np.ndarray
    filters: list[Filters]
    decoder: DecoderWeights
    summary: dict[str, Any] = field(default_factory=dict)
    resume_state: dict[str, Any] | None = None
    set_aside: SetAside | None = None

    def flatten(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """Split into what JSON can hold and named arrays."""
        graph = {spec.name: getattr(self.graph, spec.name) for spec in fields(Graph)}
        arrays = {
            "train": graph.pop("train").astype(np.int32),
            "valid": graph.pop("valid").astype(np.int32),
            "own": self.own,
            "blank": self.blank,
            "table": self.decoder.table,
            "reflexive": self.decoder.reflexive,
            "offset": self.decoder.offset,
        }
        if self.set_aside:
            arrays |= {f"set_aside.{name}": array for name, array in vars(self.set_aside).items()}
        for depth, bank in enumerate(self.filters):
            arrays |= {f"filters{depth}.{name}": array for name, array in vars(bank).items()}
        return {"settings": asdict(self.settings), "graph": graph, "summary": self.summary}, arrays

    @classmethod
    def restore(
        cls,
        header: Mapping[str, Any],
        arrays: Mapping[str, np.ndarray],
        resume_state: dict[str, Any] | None = None,
    ) -> "TrainedModel":
        settings = Settings(**{"exact_means": False, **header["settings"]})
        train, valid = (arrays[name].astype(np.int64) for name in ("train", "valid"))
        filters = [
            Filters(*(arrays[f"filters{depth}.{spec.name}"] for spec in fields(Filters)))
            for depth in range(settings.convolutions)
        ]
        decoder = DecoderWeights(
            settings.decoder, arrays["table"], arrays["reflexive"], arrays["offset"]
        )
        graph = Graph(train=train, valid=valid, **header["graph"])
        model = cls(
            settings,
            graph,
            arrays["own"],
            arrays["blank"],
            filters,
            decoder,
            header["summary"],
            resume_state,
            SetAside(*(arrays[f"set_aside.{spec.name}"] for spec in fields(SetAside)))
            if "set_aside.facts" in arrays
            else None,
        )
        model._check()
        return model

    def _check(self) -> None:
        """The kernels do not check bounds, so a stored model must be consistent."""
        entities, relations = len(self.graph.entities), len(self.graph.relations)
        settings, width = self.settings, self.settings.dimension
        row = (settings.inputs,) * settings.spiking_input + (settings.first_width,)
        bank = 2 * relations + 1, settings.diagonals
        self.graph.check()
        numbers = [array for array in self.flatten()[1].values() if array.dtype.kind == "f"]
        consistent = (
            self.own.shape == (entities, *row)
            and self.blank.shape == (1, *row)
            and self.decoder.table.shape[0] == len(self.decoder.reflexive) == 2 * relations
            and self.decoder.table.shape[-1] == len(self.decoder.offset) == width
            and self.decoder.table.shape[1:] == DECODERS[settings.decoder].row_shape(width)
            and all(np.isfinite(array).all() for array in numbers)
            and not (
                self.set_aside
                and not self.graph.contains(self.graph.train, self.set_aside.facts).all()
            )
            and all(
                (f.shifts.shape, f.weights.shape, f.scales.shape)
                == (bank, (*bank, width), bank[:1])
                and 0 <= f.shifts.min() <= f.shifts.max() < width
                for f in self.filters
            )
        )
        if not consistent:
            raise ValueError("its arrays do not fit its graph and settings")
