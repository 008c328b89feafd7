"""A loaded model or program with its runs and scorers: the one place that picks an engine."""

import logging
import os
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import Any, Self, Unpack

import numpy as np

from kgc import results, verification
from kgc.answers import Reading
from kgc.compile.answering.layout import after_change
from kgc.compile.options import Job
from kgc.compile.program import Program
from kgc.files import Source, load
from kgc.hardware.engines.engine import Engine
from kgc.hardware.errors import EngineError
from kgc.hardware.fixed_point import STATE_SHIFT
from kgc.hardware.lava.installation import lava_available
from kgc.jobs import Workers
from kgc.keywords import known_keywords
from kgc.locks import Lock, in_turn
from kgc.models.errors import InputError
from kgc.models.excerpt import Excerpt
from kgc.models.graph.difference import Difference
from kgc.models.graph.graph import Triples
from kgc.models.graph.readers import TripleSource, is_path, read_triples
from kgc.models.graph.text import Layout
from kgc.models.graph.wiring import Wiring
from kgc.models.reasoner import Reasoner
from kgc.models.reasoning.calibration import Calibration
from kgc.models.reasoning.fitting import calibrate
from kgc.models.scoring.scorer import Scorer, VectorScorer
from kgc.models.trained import TrainedModel
from kgc.outputs import PathLike
from kgc.runs import load_network, run_embedding, run_once
from kgc.schema_files import read_rulings
from kgc.spikes import Spikes, saved_spikes, traced_part

VERIFIED_QUERIES = 8
PICKLED = (
    *("model", "_compiled", "_answering", "_saved", "_latest"),
    *("_name", "_chosen", "_deadline", "_workers"),
)
WITHOUT_LAVA = (
    "kgc: Lava is not installed, so the event engine runs this, with the same spikes. "
    "`kgc setup` installs Lava."
)
WITHOUT_CALIBRATION = (
    "kgc: this model has no stored probabilities, so they are fitted now. "
    "`kgc update FILE -o FILE` stores them."
)


@dataclass
class Embedded:
    """All entities' vectors, what computed them, and the match that they give."""

    vectors: np.ndarray
    engine: str
    match: VectorScorer


class Runner:
    """A program is run once, when an answer first needs it; torch computes a trained model.

    Its answer network then stays loaded until `close`, or the end of a `with` block.

    `engine` overrules each call's usual one, `spikes` is an earlier run to answer from, and
    `deadline` the seconds that Lava may take. Tiles and batches of queries go to so many `jobs`, or
    to the `dask` scheduler at an address.

    Scorers keep scratch memory, so calls from several threads take turns.
    """

    @known_keywords()
    def __init__(
        self,
        source: Source,
        *,
        engine: str | None = None,
        spikes: PathLike | Spikes | None = None,
        deadline: float | None = None,
        jobs: int = 1,
        dask: str | None = None,
    ) -> None:
        loaded = load(source)
        self.model = loaded.model if isinstance(loaded, Program) else loaded
        # After an update, this lags behind the model until its tiles or cores are asked for.
        self._compiled = loaded if isinstance(loaded, Program) else None
        self._answering = self._compiled.answering if self._compiled else None
        self._chosen, self._deadline, self._workers = engine, deadline, Workers(jobs, dask)
        self._name = source if is_path(source) else "this"
        if not self._compiled and (engine or spikes):
            raise InputError("--engine and --spikes are for a compiled program, not a model.")
        self._start_afresh()
        self._saved = self._latest = None if spikes is None else saved_spikes(self.program, spikes)

    def _start_afresh(self) -> None:
        """Set what belongs to one process, and is worked out again in another."""
        self._embedded: Embedded | None = None
        self._earlier: Reasoner | None = None
        self._lock = Lock()
        self._process = os.getpid()
        self._engines = ExitStack()
        weakref.finalize(self, self._engines.close)

    @in_turn
    def __getstate__(self) -> dict[str, Any]:
        return {name: vars(self)[name] for name in PICKLED}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._start_afresh()

    @property
    @contextmanager
    def _turn(self) -> Iterator[None]:
        with self._lock:
            if self._process != os.getpid():
                # The fork may have come in the middle of another thread's call.
                self._process = os.getpid()
                self._forget_scorers()
            try:
                yield
            except EngineError, KeyboardInterrupt:
                # A scorer that was stopped halfway would spoil the next call.
                self._forget_scorers()
                raise

    def _forget_scorers(self) -> None:
        for cached in ("scorer", "_reasoner", "_host"):
            vars(self).pop(cached, None)
        self._engines.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: Any) -> None:
        self.close()

    @in_turn
    def close(self) -> None:
        """Stop Lava, if it is running. A later call starts it again."""
        self._forget_scorers()

    @property
    @in_turn
    def source(self) -> TrainedModel | Program:
        return self.program if self._compiled else self.model

    @property
    @in_turn
    def program(self) -> Program:
        if self._compiled and self._compiled.model is not self.model:
            from kgc.compile.updating import update_program

            self._compiled = update_program(self._compiled, self.model)
            self.model, self._answering = self._compiled.model, self._compiled.answering
        return self._constants

    @property
    def _constants(self) -> Program:
        """The program, for what no update changes."""
        if not self._compiled:
            raise InputError(f"{self._name} is a trained model. Compile it first: `kgc compile`.")
        return self._compiled

    @in_turn
    def summary(self) -> results.CompileSummary:
        """The program's figures. After an update, its MRR is measured first."""
        if "valid_mrr_chip" not in self.program.summary:
            from kgc.compile.accuracy import with_mrrs

            self._compiled = with_mrrs(self.program)
        return self.program.summary

    def _engine(self, job: str) -> Engine:
        """A program for a board is run there, except to report or to explain."""
        usual = "lava" if job == "verify" or (job == "run" and lava_available()) else "event"
        if self._constants.options.target == "loihi" and job != "inspect":
            usual = "loihi"
        return Engine(self._chosen or usual, self._constants.target.board, self._deadline)

    def _run(self, engine: Engine) -> Spikes:
        self.require_embedding()
        return run_embedding(self.program, engine, self._workers)

    @in_turn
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

    @in_turn
    def match(self, job: str = "answer") -> VectorScorer | None:
        """The embeddings with their decoder; None for a wave alone."""
        return self._embedding(job).match if self.model.layers else None

    def _embedding(self, job: str = "answer") -> Embedded:
        if not self._embedded:
            if self._compiled:
                spikes, readout = self.spikes(job), self.program.readout
                vectors = readout.vectors(spikes.first_spike, lambda: self.model.wiring)
            else:
                vectors = self._vectors(self.model, self.model.wiring)
            engine = spikes.engine if self._compiled else "torch"
            self._embedded = Embedded(vectors, engine, self.model.match(vectors))
        return self._embedded

    @cached_property
    def scorer(self) -> Scorer:
        chip = None
        if self._compiled:
            match = self.match()
            draft = replace(self._compiled, model=self.model, answering=self._answering)
            chip = draft.chip_scorer(match)
        if not chip:
            return self._host()
        engine = self._engine("answer")
        loaded = self._engines.enter_context(load_network(engine, chip.network))
        if engine.on_board:
            verification.require_agreement(chip, loaded)
        chip.run = loaded.run_many
        return chip

    @property
    @in_turn
    def embedded_by(self) -> str:
        return self._embedding().engine

    @property
    @in_turn
    def ran(self) -> results.Ran:
        """What computes each part of a score."""
        where = {"embeddings": self.embedded_by} if self.model.layers else {}
        if not self._compiled:
            parts = ["match"] * bool(self.model.decoder) + ["wave"] * bool(self.model.wave)
            return {"engine": "torch", "ran": where | dict.fromkeys(parts, "host")}
        engine = self._engine("answer").name if self._answering else self.embedded_by
        return {"engine": engine, "ran": where | self._compiled.parts(engine)}

    def _in_shares[T](self, work: Callable[[Self, Any], T], items: Any) -> list[T]:
        """`work` on shares of the items, each with a session of its own; or here, on all."""
        if not (self._workers.elsewhere and len(items)):
            return [work(self, items)]
        spikes = self.spikes() if self._compiled and self.model.layers else None
        options: Any = {"engine": self._chosen, "spikes": spikes, "deadline": self._deadline}
        opening = partial(type(self), self.source, **options)
        return self._workers.in_shares(partial(_in_session, opening, work), items)

    @cached_property
    def _host(self) -> Callable[[], Scorer]:
        """The host's scorer, which a program seldom needs."""
        return cache(partial(self.model.scorer, self.match()))

    @cached_property
    def _reasoner(self) -> Reasoner:
        earlier, self._earlier = self._earlier, None
        if not (self.model.calibration or "_calibration" in vars(self)):
            logging.getLogger("kgc").warning(WITHOUT_CALIBRATION)
        return Reasoner(self.model, self._calibration, self.scorer, self._host, earlier)

    @cached_property
    def _calibration(self) -> Calibration:
        return self.model.calibration or calibrate(self.model.graph, self._host())

    @known_keywords()
    @in_turn
    def run(self) -> Spikes:
        """Run on the program's target: for `loihi-sim`, in Lava where that is installed."""
        engine = self._engine("run")
        if engine.name == "event" and not (self._chosen or self._saved):
            logging.getLogger("kgc").warning(WITHOUT_LAVA)
        spikes = self._saved or self._run(engine)
        self._latest = self._latest or spikes
        return spikes

    @known_keywords()
    @in_turn
    def verify(self, queries: int | None = None) -> results.Verification:
        """Compare every population's spikes on the target, or those given, with `event`'s.

        So too for the answer network, on some validation queries; none by default beside `spikes`.
        """
        if queries is not None and queries < 0:
            raise InputError(f"--queries must be 0 or more, not {queries}.")
        count = VERIFIED_QUERIES * (not self._saved) if queries is None else queries
        engine = self._engine("verify")
        event = run_embedding(self.program, Engine("event")) if self.model.layers else None
        return verification.verify(self.program, event, self._saved, count, engine, self._workers)

    @known_keywords()
    @in_turn
    def traces(
        self, entity: str | int, neurons: Sequence[int] | None = None, layer: int | None = None
    ) -> results.Traces:
        """The current and the potential of an entity's neurons after each step, as on the chip.

        By default, of all its neurons in the last layer. A neuron fires above the threshold.
        """
        self.require_embedding()
        engine, number = self._engine("inspect"), self.model.graph.entity.number(entity)
        network, chosen = traced_part(self.program.network, number, neurons, layer)
        with load_network(engine, network) as loaded:
            current, potential = loaded.membranes(self.program.stimulus)[:, :, 0, chosen]
        return {
            "engine": engine.name,
            "neurons": chosen,
            "threshold": network.populations[-1].neuron.threshold << STATE_SHIFT,
            "current": current,
            "potential": potential,
        }

    def _vectors(self, model: TrainedModel, wiring: Wiring, checked: bool = False) -> np.ndarray:
        """A variant of our model, computed the way that this session computes."""
        if not self._compiled:
            from kgc.models.encoders.stack import float_vectors

            return float_vectors(model, wiring)
        from kgc.compile.embedding import check_ranges
        from kgc.compile.lowering import lower_to_run

        target, times = self._compiled.target, self._compiled.readout.times
        lowered = lower_to_run(model, wiring, target, times.steps if times else None)
        if checked:
            check_ranges(lowered.network, Job(target, [lowered.stimulus]))
        outputs, _ = run_once(self._engine("inspect"), lowered.network, lowered.stimulus)
        return lowered.readout.vectors(outputs[lowered.readout.population], lambda: wiring)

    @known_keywords()
    @in_turn
    def update(
        self,
        *,
        add: TripleSource = None,
        remove: TripleSource = None,
        reject: TripleSource = None,
        schema: PathLike | None = None,
        **reading: Unpack[Reading],
    ) -> results.Changes:
        """Change the graph without retraining. `source` becomes the new model or program.

        The triples of `reject` are removed, and recorded as false until they are added. A `schema`
        file replaces what an earlier one said. A model without stored probabilities gets them.
        """
        from kgc.models.changes import update_model

        given = add, remove, reject
        if self.model.calibration and all(each is None for each in (*given, schema)):
            raise InputError("nothing to change: give --add, --remove, --reject or --schema.")
        graph, layout = self.model.graph, Layout(**reading)
        facts = [Triples([]) if x is None else read_triples(x, layout, graph) for x in given]
        model, counts = update_model(self.model, *facts)
        if schema is not None:
            model = replace(model, rulings=read_rulings(schema, model.graph))
        if not model.calibration:
            model = replace(model, calibration=self._calibration)
        if model is self.model:
            return counts
        compiled, answering, embedded = self._compiled, self._answering, None
        change = Difference(graph, model.graph)
        if compiled and not self._follows_locally(compiled):
            from kgc.compile.updating import update_program

            compiled = update_program(compiled, model)
            model, answering = compiled.model, compiled.answering
        else:
            answering = answering and after_change(answering, model.wave, change)
            if self._embedded and not self.model.has_older_updates:
                # Its vectors change in place.
                old, self._embedded = self._embedded, None
                embedded = self._embedded_anew(old, model, change)
        self._earlier = vars(self).get("_reasoner", self._earlier)
        self._forget_scorers()
        # One step, so that neither Ctrl-C nor another thread's fork finds half an update.
        state = {"model": model, "_compiled": compiled, "_answering": answering}
        vars(self).update(state, _embedded=embedded, _saved=None, _latest=None)
        return counts

    def _follows_locally(self, program: Program) -> bool:
        """Whether answers need no placement: `event` has no cores, and a vector few neurons.

        Spikes that were given may be of a faulty chip, and are not mixed with others.
        """
        simulated = self._engine("answer").name == "event" and not self._saved
        return simulated and program.network.spiking

    def _embedded_anew(self, old: Embedded, model: TrainedModel, change: Difference) -> Embedded:
        changed, entities = change.embedded_anew(model.convolutions), len(model.graph.entities)
        vectors = old.vectors
        if len(vectors) != entities:
            vectors = np.resize(vectors, (entities, vectors.shape[1]))
        if len(changed):
            excerpt = Excerpt(model, changed)
            (vectors[changed],) = excerpt.vectors(
                [excerpt.edges()], partial(self._vectors, checked=True)
            )
        engine = "event" if self._compiled else "torch"
        return Embedded(vectors, engine, model.match(vectors))


def _in_session[T](opening: Callable[[], Runner], work: Callable[[Any, Any], T], items: Any) -> T:
    with opening() as session:
        return work(session, items)
