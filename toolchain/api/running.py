"""Running programs, and getting vectors from a model or a program alike."""

from dataclasses import dataclass
from functools import cached_property
from typing import IO, TYPE_CHECKING, Any

import numpy as np

from kgc.compile.readback import read_vectors
from kgc.files import (
    PathLike,
    Source,
    atomic_write,
    check_output,
    load,
    load_program,
    model_of,
    read_stored,
)
from kgc.hardware.engines.run import Run, lava_installed, require_lava, run_network
from kgc.hardware.network import Network
from kgc.hardware.program import Program
from kgc.memory import LAVA_BYTES, require_expansion_memory
from kgc.models.errors import InputError
from kgc.models.scoring.scorer import Scorer

if TYPE_CHECKING:
    from kgc.hardware.lava.graph import LavaGraph


@dataclass(frozen=True)
class Spikes:
    """One run of a program. `layers` has every layer's first spikes, or graded values."""

    entities: list[str]
    layers: list[np.ndarray]
    fingerprint: str
    summary: dict[str, Any]

    @property
    def first_spike(self) -> np.ndarray:
        """Entities x dimension: the step, or -1 if silent. A graded layer's values otherwise."""
        return self.layers[-1]


def run(
    program: Source,
    output: PathLike | None = None,
    *,
    engine: str | None = None,
    spikes: "PathLike | Spikes | None" = None,
    deadline: float | None = None,
) -> Spikes:
    """Run a program on its target: for `loihi-sim`, in Lava where that is installed."""
    check_output(output, program)
    loaded = load_program(program)
    result = spikes_of(loaded, engine or _target_engine(loaded), spikes, deadline)
    if output:
        last = "first_spike" if loaded.network.spiking else "values"
        hidden = {f"layer{depth}": layer for depth, layer in enumerate(result.layers[:-1], 1)}
        arrays: dict[str, Any] = {"entities": result.entities, last: result.first_spike, **hidden}
        with atomic_write(output) as file:
            np.savez(file, program=result.fingerprint, engine=result.summary["engine"], **arrays)
    return result


def verify(
    program: Source,
    *,
    engine: str | None = None,
    spikes: "PathLike | Spikes | None" = None,
    deadline: float | None = None,
) -> dict[str, Any]:
    """Compare every layer's spikes on the target, or those of a saved run, with `event`'s."""
    loaded = load_program(program)
    theirs = spikes_of(
        loaded, engine or ("loihi" if loaded.target == "loihi" else "lava"), spikes, deadline
    )
    ours = spikes_of(loaded, "event")
    differences = [
        {
            "layer": depth + 1,
            "entity": ours.entities[layer.entity[node]],
            "neuron": neuron,
            "target": int(theirs.layers[depth][node, neuron]),
            "event": int(ours.layers[depth][node, neuron]),
        }
        for depth, layer in enumerate(loaded.network.layers)
        for node, neuron in np.argwhere(theirs.layers[depth] != ours.layers[depth]).tolist()
    ]
    return {
        "engine": theirs.summary["engine"],
        "neurons": loaded.network.neurons,
        "differing": len(differences),
        "differences": differences,
    }


def lava_graph(program: Source, **options: Any) -> "LavaGraph":
    """The program as Lava processes, for your own Lava code. See `hardware.lava.graph`."""
    require_lava()
    from kgc.hardware.lava.graph import build_graph

    network = load_program(program).network
    require_expansion_memory(network, "building the Lava graph", LAVA_BYTES)
    return build_graph(network, **options)


def embeddings(
    source: Source, *, engine: str | None = None, spikes: "PathLike | Spikes | None" = None
) -> tuple[list[str], np.ndarray]:
    """The entities' names, and the vectors that the decoder scores."""
    opened = Opened(source, engine, spikes)
    return opened.model.graph.entities, opened.scorer.vectors


class Opened:
    """A model or a program, with its vectors computed when first needed."""

    def __init__(
        self, source: Source, engine: str | None, spikes: "PathLike | Spikes | None"
    ) -> None:
        loaded = load(source)
        self.model = model_of(loaded)
        self.program = loaded if isinstance(loaded, Program) else None
        if not self.program and (engine or spikes):
            raise InputError(
                "--engine and --spikes are for a compiled program; torch computes a trained model."
            )
        self._engine, self._spikes = engine, spikes

    @cached_property
    def spikes(self) -> Spikes:
        program = load_program(self.program or self.model)
        return spikes_of(
            program,
            self._engine or ("loihi" if program.target == "loihi" else "event"),
            self._spikes,
        )

    @property
    def engine(self) -> str:
        return self.spikes.summary["engine"] if self.program else "torch"

    @cached_property
    def scorer(self) -> Scorer:
        if self.program:
            host = self.program.host
            return Scorer(
                read_vectors(self.model, self.spikes.first_spike, host["window"], host["scale"]),
                self.model.decoder,
            )
        from kgc.models.encoders.inference import float_vectors

        return Scorer(float_vectors(self.model), self.model.decoder)


def spikes_of(
    program: Program,
    engine: str,
    saved: "PathLike | Spikes | None" = None,
    deadline: float | None = None,
) -> Spikes:
    """Run the program, unless a saved run of this very program is given."""
    if saved is None:
        return _describe(
            program, run_on(program.network, engine, program.chip.generation, deadline)
        )
    if not isinstance(saved, Spikes):
        return read_stored(
            saved, "a spikes file from `kgc run -o`", lambda file: _read_spikes(program, file)
        )
    _require_same_program(saved.fingerprint, program)
    return saved


def run_on(network: Network, engine: str, generation: int, deadline: float | None = None) -> Run:
    if engine != "event":
        require_expansion_memory(network, "running Lava", LAVA_BYTES)
    return run_network(network, engine, deadline, generation)


def _target_engine(program: Program) -> str:
    return "loihi" if program.target == "loihi" else "lava" if lava_installed() else "event"


def _describe(program: Program, result: Run) -> Spikes:
    network = program.network
    summary = {
        "engine": result.engine,
        "steps": program.host["window"],
        "steps_run": network.steps,
        "spikes": sum(
            int((layer >= 0 if network.spiking else layer != 0).sum()) for layer in result.outputs
        ),
        "seconds": result.seconds,
    }
    return Spikes(
        program.host["model"]["graph"]["entities"], result.outputs, program.fingerprint, summary
    )


def _require_same_program(fingerprint: str, program: Program) -> None:
    if fingerprint != program.fingerprint:
        raise InputError(
            "these spikes are from another program. Run this one again, or leave out --spikes."
        )


def _read_spikes(program: Program, file: IO[bytes]) -> Spikes:
    network = program.network
    with np.load(file, allow_pickle=False) as archive:
        _require_same_program(str(archive["program"]), program)
        names = [f"layer{depth}" for depth in range(1, len(network.layers))]
        layers = [
            archive[name] for name in (*names, "first_spike" if network.spiking else "values")
        ]
        engine = str(archive["engine"])
    for layer, values in zip(network.layers, layers, strict=True):
        in_window = not network.spiking or (values.min() >= -1 and values.max() < network.steps)
        if values.shape != layer.used.shape or values.dtype.kind != "i" or not in_window:
            raise ValueError("these are not this program's spikes")
    return _describe(program, Run(engine, layers, 0.0))
