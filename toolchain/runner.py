"""A loaded model or program with its runs and scorers: the one place that picks an engine."""

import weakref
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
from typing_extensions import Self, Unpack

from kgc import results, verification
from kgc.answers import Reading
from kgc.compile.program import Program
from kgc.files import Source, load
from kgc.hardware.engines.engine import Engine, Loaded, lava_installed
from kgc.hardware.fixed_point import STATE_SHIFT
from kgc.hardware.network import Network, Outputs, Stimulus
from kgc.memory import LAVA_BYTES, require_expansion_memory
from kgc.models.errors import InputError
from kgc.models.graph.graph import Triples
from kgc.models.graph.readers import TripleSource, is_path, read_triples
from kgc.models.graph.text import Layout
from kgc.models.graph.wiring import Wiring
from kgc.models.reasoner import Reasoner
from kgc.models.scoring.scorer import Scorer, VectorScorer
from kgc.models.trained import TrainedModel
from kgc.outputs import PathLike
from kgc.spikes import Spikes, saved_spikes, traced_part

VERIFIED_QUERIES = 8


class Runner:
    """A program is run once, when an answer first needs it; torch computes a trained model.

    Its answer network then stays loaded until `close`, or the end of a `with` block.

    `engine` overrules each call's usual one, `spikes` is an earlier run to answer from, and
    `deadline` the seconds that Lava may take.
    """

    def __init__(
        self,
        source: Source,
        *,
        engine: str | None = None,
        spikes: PathLike | Spikes | None = None,
        deadline: float | None = None,
    ) -> None:
        self.source = load(source)
        self.model = self.source.model if isinstance(self.source, Program) else self.source
        self._chosen, self._deadline = engine, deadline
        self._name = source if is_path(source) else "this"
        if self.source is self.model and (engine or spikes):
            raise InputError("--engine and --spikes are for a compiled program, not a model.")
        self._saved = self._latest = None if spikes is None else saved_spikes(self.program, spikes)
        self._match: VectorScorer | None = None
        self._engines = ExitStack()
        weakref.finalize(self, self._engines.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: Any) -> None:
        for cached in ("scorer", "_reasoner"):
            vars(self).pop(cached, None)
        self._engines.__exit__(*error)

    def close(self) -> None:
        """Stop Lava, if it is running. A later call starts it again."""
        self.__exit__(None, None, None)

    @property
    def program(self) -> Program:
        if not isinstance(self.source, Program):
            raise InputError(f"{self._name} is a trained model. Compile it first: `kgc compile`.")
        return self.source

    def _engine(self, job: str) -> Engine:
        """A program for a board is run there, except to report or to explain."""
        usual = "lava" if job == "verify" or (job == "run" and lava_installed()) else "event"
        if self.program.options.target == "loihi" and job != "inspect":
            usual = "loihi"
        return Engine(self._chosen or usual, self.program.target.board, self._deadline)

    def _run(self, engine: Engine) -> Spikes:
        """`event` takes the network whole. A board is asked for the last population alone."""
        self.require_embedding()
        program, seconds = self.program, 0.0
        outputs: Outputs = {}
        if engine.name == "event":
            outputs, seconds = _run_once(engine, program.network.showing_all(), program.stimulus)
        for tile, network in program.placed() if engine.name != "event" else ():
            shown = network if engine.on_board else network.showing_all()
            given, taken = _run_once(engine, shown, program.stimulus)
            tile.enter(program.network, given, outputs)
            seconds += taken
        return Spikes(program, outputs, engine.name, seconds)

    def spikes(self, job: str = "answer") -> Spikes:
        """The run that answers come from."""
        self._latest = self._latest or self._run(self._engine(job))
        return self._latest

    def require_embedding(self) -> None:
        if not self.model.layers:
            raise InputError(
                f"{self._name} is a wave alone, and has no embeddings or first spikes. "
                "Ask it queries, or train with another --model."
            )

    def match(self, job: str = "answer") -> VectorScorer | None:
        """The embeddings with their decoder; None for a wave alone."""
        if self.model.layers and not self._match:
            if self.source is self.model:
                self._match = self.model.match(self._vectors(self.model, self.model.wiring))
            else:
                self._match = self.program.match(self.spikes(job).first_spike)
        return self._match

    @cached_property
    def scorer(self) -> Scorer:
        chip = None if self.source is self.model else self.program.chip_scorer(self.match())
        if not chip:
            return self._host()
        engine = self._engine("answer")
        loaded = self._engines.enter_context(_load(engine, chip.network))
        if engine.on_board:
            verification.require_agreement(chip, loaded)
        chip.run = loaded.run_many
        return chip

    @property
    def embedded_by(self) -> str:
        return "torch" if self.source is self.model else self.spikes().engine

    @property
    def ran(self) -> results.Ran:
        """What computes each part of a score."""
        where = {"embeddings": self.embedded_by} if self.model.layers else {}
        if self.source is self.model:
            parts = ["match"] * bool(self.model.decoder) + ["wave"] * bool(self.model.wave)
            return {"engine": "torch", "ran": where | dict.fromkeys(parts, "host")}
        engine = self._engine("answer").name if self.program.answering else self.embedded_by
        return {"engine": engine, "ran": where | self.program.parts(engine)}

    @cached_property
    def _host(self) -> Callable[[], Scorer]:
        """The host's scorer, which a program seldom needs."""
        return cache(partial(self.model.scorer, self.match()))

    @cached_property
    def _reasoner(self) -> Reasoner:
        return Reasoner(self.model, self.scorer, self._host)

    def run(self) -> Spikes:
        """Run on the program's target: for `loihi-sim`, in Lava where that is installed."""
        spikes = self._saved or self._run(self._engine("run"))
        self._latest = self._latest or spikes
        return spikes

    def verify(self, queries: int | None = None) -> results.Verification:
        """Compare every population's spikes on the target, or those given, with `event`'s.

        So too for the answer network, on some validation queries; none by default beside `spikes`.
        """
        if queries is not None and queries < 0:
            raise InputError(f"--queries must be 0 or more, not {queries}.")
        count = VERIFIED_QUERIES * (not self._saved) if queries is None else queries
        engine = self._engine("verify")
        event = self._run(Engine("event")) if self.model.layers else None
        load = partial(_load, engine)
        return verification.verify(self.program, event, self._saved, count, engine, load)

    def traces(
        self, entity: str | int, neurons: Sequence[int] | None = None, layer: int | None = None
    ) -> results.Traces:
        """The current and the potential of an entity's neurons after each step, as on the chip.

        By default, of all its neurons in the last layer. A neuron fires above the threshold.
        """
        self.require_embedding()
        engine, number = self._engine("inspect"), self.model.graph.entity.number(entity)
        network, chosen = traced_part(self.program.network, number, neurons, layer)
        with _load(engine, network) as loaded:
            current, potential = loaded.membranes(self.program.stimulus)[:, :, 0, chosen]
        return {
            "engine": engine.name,
            "neurons": chosen,
            "threshold": network.populations[-1].neuron.threshold << STATE_SHIFT,
            "current": current,
            "potential": potential,
        }

    def _vectors(self, model: TrainedModel, wiring: Wiring) -> np.ndarray:
        """A variant of our model, computed the way that this session computes."""
        if self.source is self.model:
            from kgc.models.encoders.stack import float_vectors

            return float_vectors(model, wiring)
        from kgc.compile.lowering import lower_to_run

        times = self.program.readout.times
        lowered = lower_to_run(model, wiring, self.program.target, times.steps if times else None)
        outputs, _ = _run_once(self._engine("inspect"), lowered.network, lowered.stimulus)
        return lowered.readout.vectors(outputs[lowered.readout.population], lambda: wiring)

    def update(
        self, *, add: TripleSource = None, remove: TripleSource = None, **reading: Unpack[Reading]
    ) -> results.Changes:
        """Change the graph without retraining. `source` becomes the new model or program."""
        from kgc.models.changes import update_model

        if add is None and remove is None:
            raise InputError("nothing to change: give --add, --remove or both.")
        graph, layout = self.model.graph, Layout(**reading)
        facts = [
            Triples([]) if x is None else read_triples(x, layout, graph) for x in (add, remove)
        ]
        model, counts = update_model(self.model, *facts)
        if isinstance(self.source, Program):
            from kgc.compile.pipeline import compile_program

            self.source = compile_program(model, self.source.target, self.source.options)
            self.model = self.source.model
        else:
            self.source = self.model = model
        self.close()
        self._saved = self._latest = self._match = None
        vars(self).pop("_host", None)
        return counts


def _load(engine: Engine, network: Network) -> AbstractContextManager[Loaded]:
    if engine.name != "event":
        advice = "Use --engine event." if not network.spiking else ""
        require_expansion_memory(network, "running Lava", LAVA_BYTES, advice)
    return engine.load(network)


def _run_once(engine: Engine, network: Network, stimulus: Stimulus) -> tuple[Outputs, float]:
    with _load(engine, network) as loaded:
        outputs = loaded.run(stimulus)
    return outputs, loaded.seconds
