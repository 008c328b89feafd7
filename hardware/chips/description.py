"""Chip limits, read from TOML files."""

import math
from dataclasses import dataclass, field, fields
from pathlib import Path

import tomli

from kgc.hardware.errors import ChipError

BUILT_IN = ("loihi2", "loihi1")
RESOURCES = ("neurons", "synapse_entries", "input_axons", "output_axons", "thresholds")


@dataclass(frozen=True)
class Chip:
    """Limits are per core, and 0 where none is known.

    An input axon with n synapses takes ceil(n / synapses_per_entry) entries of synapse memory.
    Placement leaves the share `headroom` of each limit free, as Intel's compiler has the last word.
    """

    name: str
    cores: int
    neurons: int
    synapse_entries: int
    synapses_per_entry: float
    input_axons: int
    output_axons: int
    thresholds: int
    generation: int = 2
    headroom: float = 0.1
    sources: dict[str, str] = field(default_factory=dict)

    def budget(self, resource: str) -> int:
        """How much of a core's resource a placement may use."""
        limit = getattr(self, resource)
        return max(1, math.floor(limit * (1 - self.headroom))) if limit else 2**62


def load_chip(name: str | Path) -> Chip:
    """A built-in chip by name, or a user's description by path."""
    path = Path(__file__).with_name(f"{name}.toml") if name in BUILT_IN else Path(name)
    if not path.is_file():
        raise ChipError(
            f"--chip {name}: give {' or '.join(BUILT_IN)}, or the path of a TOML description."
        )
    try:
        chip = Chip(**tomli.loads(path.read_text(encoding="utf-8-sig")))
    except (ValueError, TypeError) as error:
        raise ChipError(f"{path} is not a chip description: {error}") from error
    for spec in fields(Chip):
        value = getattr(chip, spec.name)
        if spec.type in (int, float) and (
            not isinstance(value, int | spec.type) or not 0 <= value < math.inf
        ):
            raise ChipError(
                f"{path}: {spec.name} must be a non-negative {spec.type.__name__}, not {value!r}."
            )
    if not (chip.cores and chip.synapses_per_entry and chip.headroom < 1):
        raise ChipError(
            f"{path}: cores and synapses_per_entry must be positive, and headroom below 1."
        )
    if chip.generation not in (1, 2):
        raise ChipError(f"{path}: generation must be 1 or 2, not {chip.generation}.")
    return chip
