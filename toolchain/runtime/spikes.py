"""One run of a program, and the `spikes.npz` that keeps it."""

from dataclasses import dataclass, field
from typing import IO, Any

import numpy as np

from kgc.compile.program import Program
from kgc.hardware.errors import InputError
from kgc.hardware.host.records import require, within
from kgc.hardware.network.ir import SILENT, Outputs
from kgc.results import RunSummary
from kgc.storage.files import read_stored
from kgc.storage.outputs import PathLike, atomic_write


@dataclass(frozen=True)
class Spikes:
    """One run of a program's embedding network.

    `outputs` has each population's first spikes, or graded values; from a board, only the last's.
    """

    program: Program = field(repr=False)
    outputs: Outputs
    engine: str
    seconds: float = 0.0

    @property
    def entities(self) -> list[str]:
        return self.program.model.graph.entities

    @property
    def layers(self) -> list[np.ndarray]:
        return [values for name, values in self.outputs.items() if name.startswith("layer")]

    @property
    def first_spike(self) -> np.ndarray:
        """Entities x dimension: the step, or -1 if silent. A graded layer's values otherwise."""
        return self.outputs[self.program.readout.population]

    @property
    def summary(self) -> RunSummary:
        network = self.program.network
        sent = (values != network.population(name).blank for name, values in self.outputs.items())
        return {
            "engine": self.engine,
            "steps": self.program.summary["steps"],
            "steps_run": network.steps,
            "spikes": int(sum(map(np.count_nonzero, sent))),
            "seconds": self.seconds,
        }

    def save(self, path: PathLike) -> None:
        arrays: Any = {_keys(self.program)[name]: values for name, values in self.outputs.items()}
        arrays |= {"entities": self.entities, "program": self.program.fingerprint}
        with atomic_write(path) as file:
            np.savez(file, engine=self.engine, **arrays)


def _keys(program: Program) -> dict[str, str]:
    """Give each population's name in the file."""
    last = "first_spike" if program.readout.times else "values"
    keys = {population.name: population.name for population in program.network.populations}
    return keys | {program.readout.population: last}


def saved_spikes(program: Program, saved: PathLike | Spikes) -> Spikes:
    """Take an earlier run, which must be of this very program."""

    def require_same(fingerprint: str) -> None:
        if fingerprint != program.fingerprint:
            raise InputError("these spikes are from another program. Leave out --spikes.")

    def read(file: IO[bytes]) -> Spikes:
        with np.load(file, allow_pickle=False) as archive:
            require_same(str(archive["program"]))
            outputs = {name: archive[key] for name, key in _keys(program).items() if key in archive}
            require(program.readout.population in outputs, "no output")
            for each in map(program.network.population, outputs):
                span = (SILENT, program.network.steps) if each.spiking else (-(2**31), 2**31)
                values = outputs[each.name]
                require(values.shape == each.used.shape and within(values, *span), "other spikes")
            return Spikes(program, outputs, str(archive["engine"]))

    if not isinstance(saved, Spikes):
        return read_stored(saved, "a spikes file from `kgc run -o`", read)
    require_same(saved.program.fingerprint)
    return Spikes(program, saved.outputs, saved.engine, saved.seconds)
