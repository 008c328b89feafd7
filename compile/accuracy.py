"""What compiling costs in MRR, and the steps that keep that small."""

from functools import cached_property

import numpy as np

from kgc.compile.lowering import Lowered, lower
from kgc.compile.options import AUTO_STEPS, STEP_RANGE, Options
from kgc.compile.passes.inhibition import fire_once
from kgc.compile.readback import read_vectors
from kgc.hardware.engines.event import simulate
from kgc.hardware.errors import ChipError
from kgc.models.encoders.inference import float_vectors
from kgc.models.graph.wiring import Wiring
from kgc.models.scoring.ranking import KnownAnswers, filtered_ranks, leads
from kgc.models.scoring.scorer import Scorer
from kgc.models.trained import TrainedModel

# The MRR that a compile may lose unasked, beside one query's worth.
ACCEPTED_LOSS = 0.02


class Judge:
    """Compares a model's floating-point ranks with those of its lowered networks."""

    def __init__(self, model: TrainedModel, wiring: Wiring) -> None:
        self.model, self.wiring = model, wiring
        self._known = KnownAnswers(model.graph.known, len(model.graph.relations))
        self._exact = Scorer(float_vectors(model, wiring), model.decoder)
        self._on_chip: dict[int, list[float]] = {}

    @cached_property
    def _trials(self) -> list[tuple[np.ndarray, np.ndarray | None]]:
        """Facts to rank, and their handicaps. The first trial gives the MRR that is reported.

        A learned fact leads its rivals by so much that it hides the chip's rounding. So the facts
        that were set aside are ranked too, each with the lead that it had while unseen.
        """
        aside, trials = self.model.set_aside, [(self.model.graph.held_out, None)]
        if not (aside and len(aside.facts)):
            return [*trials]
        handicap = leads(self._exact, aside.facts, self._known) - aside.leads.ravel()
        return [*trials, (aside.facts, handicap)]

    def _mrrs(self, scorer: Scorer) -> list[float]:
        return [
            float((1 / filtered_ranks(scorer, facts, self._known, handicap)).mean())
            for facts, handicap in self._trials
        ]

    @cached_property
    def floating(self) -> list[float]:
        return self._mrrs(self._exact)

    def on_chip(self, lowered: Lowered) -> list[float]:
        if lowered.window not in self._on_chip:
            output = simulate(lowered.network)[-1].output
            if lowered.network.spiking and (output < 0).all():
                raise ChipError(
                    f"no output neuron fires within {lowered.window} steps. Use more --steps."
                )
            vectors = read_vectors(self.model, output, lowered.window, lowered.scale, self.wiring)
            self._on_chip[lowered.window] = self._mrrs(Scorer(vectors, self.model.decoder))
        return self._on_chip[lowered.window]

    def at(self, steps: int) -> list[float]:
        if steps in self._on_chip:
            return self._on_chip[steps]
        lowered = lower(self.model, self.wiring, steps)
        return self.on_chip(Lowered(fire_once(lowered.network), lowered.window, lowered.scale))

    def shortfall(self, mrrs: list[float], tolerance: float) -> tuple[float, float] | None:
        """The floating-point MRR and the chip's, if they lie too far apart."""
        for (facts, _), exact, chip in zip(self._trials, self.floating, mrrs, strict=True):
            if exact - chip > max(tolerance, ACCEPTED_LOSS) + 1 / (2 * len(facts)):
                return exact, chip
        return None


def fewest_steps(judge: Judge, tolerance: float) -> int:
    """Go down from the steps of training for as long as the MRR holds."""
    best = judge.model.settings.steps
    least = np.array(judge.at(best)) - tolerance
    for steps in sorted((s for s in AUTO_STEPS if s < best), reverse=True):
        if (judge.at(steps) < least).any():
            break
        best = steps
    return best


def finer_steps(judge: Judge, options: Options, exact: float, chip: float) -> int:
    """More steps than in training that hold the MRR, which those do not; or else a refusal."""
    settings = judge.model.settings
    for steps in (2 * settings.steps, 4 * settings.steps) if settings.spiking_input else ():
        if steps <= STEP_RANGE[1] and not judge.shortfall(judge.at(steps), options.tolerance):
            return steps
    raise ChipError(
        f"the chip's rounding would lower the MRR from {exact:.3f} to {chip:.3f}. Train with "
        "fewer --neighbours or --layers; or accept that, by compiling the model.pt with "
        f"--tolerance {min(exact - chip + 0.005, 1):.2f}."
    )
