"""What can go wrong between a program and a chip."""


class ChipError(ValueError):
    """A program, chip description or installation does not allow what was asked."""


class CoreError(ChipError):
    """A single neuron needs more than a core has, so no number of chips would do."""


class EngineError(RuntimeError):
    """A simulation failed or got stuck."""


NO_EXTENSION = (
    "running on Loihi needs Intel's Lava extension, in the Python 3.10 that KGC_LAVA_PYTHON names. "
    "Intel gives it, and access to boards, to members of its Neuromorphic Research Community "
    "(INRC). Until then, --engine lava or --engine event simulates this program."
)
