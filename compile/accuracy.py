"""What compiling costs in MRR, and the steps that keep that small."""

from dataclasses import replace

import numpy as np

from kgc.compile.embedding.layers import Lowered, lower_to_run
from kgc.compile.options import AUTO_STEPS, STEP_RANGE
from kgc.compile.program import Program
from kgc.hardware.chips.target import Target
from kgc.hardware.engines.event import simulate
from kgc.hardware.errors import ChipError
from kgc.models.model import TrainedModel
from kgc.models.nn.stack import float_vectors
from kgc.models.scoring.ranking import (
    evenly,
    filtered_ranks,
    judged_facts,
    margins,
    mean_reciprocal,
    validation_mrr,
)
from kgc.models.scoring.scorer import Scorer

# The MRR that a compile may lose unasked, beside one query's worth.
ACCEPTED_LOSS = 0.02
JUDGED_FACTS = 3000


class RoundingLoss:
    """Compares the match's floating-point ranks with those that its lowered networks give."""

    def __init__(self, model: TrainedModel, target: Target) -> None:
        assert model.match
        self.model = model
        self.embedding = model.match.embedding
        self.vectors = float_vectors(self.embedding, model.wiring)
        self._match = model.match
        self._target = target
        self._known = model.graph.known_answers
        exact = self._scorer(self.vectors)
        # Facts to rank, and by how much each one's score is lowered first.
        self._trials: list[tuple[np.ndarray, np.ndarray | None]]
        self._trials = [(judged_facts(model.graph, JUDGED_FACTS), None)]
        if aside := model.set_aside:
            aside = aside[model.graph.contains(model.graph.train, aside.facts)]
        if aside and len(aside.facts):
            aside = aside[evenly(np.arange(len(aside.facts)), len(judged_facts(model.graph)))]
            # A learned fact's margin is so wide that it hides the chip's rounding. So the facts
            # that were set aside are ranked too, each with the margin that it had while unseen.
            gained = margins(exact, aside.facts, self._known) - aside.margins.ravel()
            self._trials.append((aside.facts, gained))
        self.floating = self._mrrs(exact)
        self._on_chip: dict[int | None, list[float]] = {}

    def _scorer(self, vectors: np.ndarray) -> Scorer:
        return self._match.scorer(self.model.context(vectors))

    def _mrrs(self, scorer: Scorer) -> list[float]:
        ranks = (filtered_ranks(scorer, facts, self._known, lost) for facts, lost in self._trials)
        return list(map(mean_reciprocal, ranks))

    def on_chip(self, lowered: Lowered) -> list[float]:
        readout = lowered.readout
        steps = readout.times.steps if readout.times else None
        if steps not in self._on_chip:
            output = simulate(lowered.network, lowered.stimulus)[readout.population].output
            if steps and (output < 0).all():
                raise ChipError(f"no output neuron fires within {steps} steps. Use more --steps.")
            vectors = readout.vectors(output, lambda: self.model.wiring)
            self._on_chip[steps] = self._mrrs(self._scorer(vectors))
        return self._on_chip[steps]

    def at(self, steps: int) -> list[float]:
        return self.on_chip(lower_to_run(self.embedding, self.model.wiring, self._target, steps))

    def shortfall(self, mrrs: list[float], tolerance: float) -> tuple[float, float] | None:
        """Give the floating-point MRR and the chip's, if they lie too far apart."""
        for (facts, _), exact, chip in zip(self._trials, self.floating, mrrs, strict=True):
            if _too_far(exact, chip, len(facts), tolerance):
                return exact, chip
        return None


def _too_far(exact: float, chip: float, facts: int, tolerance: float) -> bool:
    return exact - chip > max(tolerance, ACCEPTED_LOSS) + 1 / (2 * facts)


def with_mrrs(program: Program, exact: np.ndarray | None = None) -> Program:
    """Measure the whole score's MRR in floating point, and from the simulated program.

    An update leaves those out of the summary. `exact` are the floating-point vectors, if at hand.
    """
    if "valid_mrr_chip" in program.summary:
        return program
    model = program.model
    summary = program.summary.copy()
    if model.embedding and exact is None:
        exact = float_vectors(model.embedding, model.wiring)
    simulated = program.simulated_scorer(model.scorer(program.simulated_vectors()))
    summary["valid_mrr_float"] = validation_mrr(model.scorer(exact), model.graph, JUDGED_FACTS)
    summary["valid_mrr_chip"] = validation_mrr(simulated, model.graph, JUDGED_FACTS)
    summary["mrr_facts"] = model.graph.held_out_name
    return replace(program, summary=summary)


def require_accuracy(program: Program) -> None:
    """Refuse a program that loses too much MRR, unless the user has chosen the steps."""
    floating, simulated = program.summary["valid_mrr_float"], program.summary["valid_mrr_chip"]
    facts = len(judged_facts(program.model.graph, JUDGED_FACTS))
    chosen = isinstance(program.options.steps, int)
    if not chosen and _too_far(floating, simulated, facts, program.options.tolerance):
        raise _refusal(floating, simulated)


def fewest_steps(rounding: RoundingLoss, tolerance: float) -> int:
    """Go down from the steps of training for as long as the MRR holds."""
    best = rounding.embedding.steps or 0
    least = np.array(rounding.at(best)) - tolerance
    for steps in sorted((s for s in AUTO_STEPS if s < best), reverse=True):
        if (rounding.at(steps) < least).any():
            break
        best = steps
    return best


def finer_steps(rounding: RoundingLoss, tolerance: float, exact: float, chip: float) -> int:
    """Try twice and four times the steps of training. Refuse if neither holds the MRR."""
    trained = rounding.embedding.steps
    for steps in (2 * trained, 4 * trained) if trained else ():
        if steps <= STEP_RANGE[1] and not rounding.shortfall(rounding.at(steps), tolerance):
            return steps
    raise _refusal(exact, chip)


def _refusal(exact: float, chip: float) -> ChipError:
    return ChipError(
        f"the chip's rounding would lower the MRR from {exact:.3f} to {chip:.3f}. Train with "
        "fewer --neighbours or --layers; or accept that, by compiling the model.pt with "
        f"--tolerance {min(exact - chip + 0.005, 1):.2f}."
    )
