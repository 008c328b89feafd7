"""A network that fires as its compiled program would, without the passes that only save costs."""

from dataclasses import replace

from kgc.compile.lowering import Lowered, lower
from kgc.compile.options import Options
from kgc.compile.passes.inhibition import fire_once
from kgc.compile.passes.job import Job
from kgc.hardware.chips.target import Target
from kgc.models.graph.wiring import Wiring
from kgc.models.trained import TrainedModel


def lower_unplaced(
    model: TrainedModel, wiring: Wiring, target: Target, steps: int | None
) -> Lowered:
    lowered = lower(model, wiring, target.formats, steps)
    return replace(lowered, network=fire_once(lowered.network, Job(target, [], Options())))
