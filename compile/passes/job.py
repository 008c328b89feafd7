"""What every pass is told, beside the network that it rewrites."""

from dataclasses import dataclass

from kgc.compile.options import Options
from kgc.hardware.chips.target import Target
from kgc.hardware.network import Stimulus


@dataclass(frozen=True)
class Job:
    """`stimuli` are the inputs for which the program must be right."""

    target: Target
    stimuli: list[Stimulus]
    options: Options
