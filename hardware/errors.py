"""The errors that kgc raises."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """A file, name or setting is at fault; the message says which, and what to do."""


def unknown_name(kind: str, name: str, known: Iterable[str], where: str = "") -> InputError:
    """Build the error for a name that is not among `known`, suggesting the nearest."""
    names = list(known)
    prefix = f"{where}: " if where else ""
    if not names:
        return InputError(f"{prefix}there is no {kind} at all, so none called {name!r}.")
    folded = name.casefold()
    containing = sorted((other for other in names if folded in other.casefold()), key=len)
    nearest = list(dict.fromkeys(difflib.get_close_matches(name, names, 3) + containing))[:3]
    hint = "Did you mean" if nearest else "Known names include"
    listed = ", ".join(map(repr, nearest or names[:5]))
    return InputError(f"{prefix}unknown {kind} {name!r}. {hint} {listed}{'?' if nearest else '.'}")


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
