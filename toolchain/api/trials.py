"""What `tune` and `sweep` share: trainings on one graph, judged on validation facts, in time."""

import math
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from kgc.api.training import chosen_settings, open_graph
from kgc.hardware.errors import InputError
from kgc.models.graph.graph import Graph
from kgc.models.model import TrainedModel
from kgc.models.settings.defaults import choose_settings
from kgc.models.settings.fields import Settings
from kgc.models.training.control import Control
from kgc.models.training.memory import require_training_memory
from kgc.readers.text import Layout
from kgc.readers.triples import TripleSource
from kgc.storage.outputs import PathLike

TOO_SHORT = "one training takes longer than --minutes. Raise it, or lower --epochs."


@dataclass(frozen=True)
class Trials:
    """Trainings that end by a deadline. The settings that the user has `given` hold in each.

    `end` is by the wall clock, which other machines share.
    """

    graph: Graph
    preset: str
    given: dict[str, Any]
    end: float
    device: str

    @classmethod
    def of(
        cls,
        source: TripleSource,
        minutes: float,
        preset: str | None,
        config: PathLike | None,
        device: str,
        options: dict[str, Any],
    ) -> Trials:
        """Read the graph, and start the clock. `options` are settings, or for reading a table."""
        if not 0 < minutes < math.inf:
            raise InputError(f"--minutes must be positive, not {minutes}.")
        layout = Layout.taken_from(options)
        preset, given = chosen_settings(preset, config, options)
        graph = open_graph(source, given.get("seed", 0), layout)
        if not len(graph.valid):
            raise InputError("the graph is too small to spare validation triples to judge on.")
        require_training_memory(graph, choose_settings(graph, preset, given))
        # Loading torch is not part of the budget.
        import kgc.models.training.stages  # noqa: F401

        return cls(graph, preset, given, time.time() + 60 * minutes, device)

    def over(self) -> bool:
        return time.time() > self.end

    def settings(self, changes: Mapping[str, Any]) -> Settings:
        return choose_settings(self.graph, self.preset, {**self.given, **changes})

    def train(self, changes: Mapping[str, Any]) -> TrainedModel | None:
        """Train as `kgc train` would with this trial's config. Give None if the time runs out."""
        from kgc.models.training.stages import train_model

        if self.over():
            return None
        settings = self.settings(changes)
        require_training_memory(self.graph, settings)
        model = train_model(self.graph, settings, Control(self.device, should_stop=self.over))
        return None if model.resume_state else model

    def config(self, changes: Mapping[str, Any]) -> dict[str, Any]:
        """Give a trial's settings, for `kgc train --config`."""
        return {"preset": self.preset, **self.given, **changes}
