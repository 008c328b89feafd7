"""What a user can tell the compiler. A program keeps these, to compile again after an update."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from kgc.hardware.errors import InputError, unknown_name

if TYPE_CHECKING:
    from kgc.hardware.chips.target import Target
    from kgc.hardware.network.ir import Stimulus, Storage

TARGETS = ("loihi-sim", "loihi")
# What `--without` can leave out: two passes, three ways to store synapses, and METIS.
OPTIONAL = ("drop-unused", "stop-early", "merge-edges", "drop-zeros", "share-axons", "partition")
EXPORTS = ("netx", "nir", "brian2", "pynn", "answers", "embeddings", "facts")
STEP_RANGE = (8, 1024)
AUTO_STEPS = (8, 12, 16, 20, 24, 28, 32, 40, 48, 56, 64, 96, 128, 192, 256, 384, 512, 768)


@dataclass(frozen=True)
class Options:
    """`steps` is a number, "auto", or None for as many as in training."""

    target: str = TARGETS[0]
    steps: int | str | None = None
    tolerance: float = 0.005
    max_chips: int | None = None
    without: tuple[str, ...] = ()

    def uses(self, name: str) -> bool:
        return name not in self.without

    @property
    def storage(self) -> Storage:
        from kgc.hardware.network.ir import Storage

        return Storage(self.uses("merge-edges"), self.uses("drop-zeros"), self.uses("share-axons"))

    def __post_init__(self) -> None:
        if self.target not in TARGETS:
            raise unknown_name("--target", self.target, TARGETS)
        low, high = STEP_RANGE
        numbered = isinstance(self.steps, int) and low <= self.steps <= high
        if self.steps not in (None, "auto") and not numbered:
            raise InputError(f"--steps must be auto, or from {low} to {high}, not {self.steps!r}.")
        if self.max_chips is not None and self.max_chips < 1:
            raise InputError(f"--max-chips must be at least 1, not {self.max_chips}.")
        if not 0 <= self.tolerance <= 1:
            raise InputError(f"--tolerance must be between 0 and 1, not {self.tolerance}.")
        for name in self.without:
            if name not in OPTIONAL:
                raise unknown_name("--without", name, OPTIONAL)


@dataclass(frozen=True)
class Job:
    """What every pass is told. `stimuli` are the inputs for which the program must be right.

    `advice` is for a network that does not fit.
    """

    target: Target
    stimuli: list[Stimulus]
    options: Options = Options()
    advice: str = (
        "Train with a smaller --dimension, fewer --neighbours or --layers, or sparse --filters."
    )

    @property
    def runs_once(self) -> bool:
        """Whether the stimuli are known, as the embedding network's are.

        The answer network must serve any query, and keeps the same neurons for every entity.
        """
        return bool(self.stimuli)
