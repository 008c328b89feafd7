"""A model or a program as it stands between two updates, with all that is worked out from it."""

import logging
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from kgc.compile.answering.network import AnswerNetwork
from kgc.compile.options import Job
from kgc.compile.program import Program
from kgc.compile.summaries import CompileSummary
from kgc.hardware.engines.engine import Engine
from kgc.hardware.errors import InputError
from kgc.hardware.host.locks import Once
from kgc.hardware.lava.installation import lava_available
from kgc.hardware.network.edges import Edges
from kgc.models.embedding.excerpt import Excerpt
from kgc.models.embedding.spec import Embedding
from kgc.models.graph.change import Change
from kgc.models.model import TrainedModel
from kgc.models.scoring.scorer import Scorer
from kgc.models.terms.term import Sum, TermScorer
from kgc.reasoning import fitting
from kgc.reasoning.calibration import Calibration
from kgc.reasoning.evidence import Evidence
from kgc.reasoning.reasoner import Reasoner
from kgc.results import Ran
from kgc.runtime.connection import Connection
from kgc.runtime.jobs import Workers
from kgc.runtime.runs import HERE, run_embedding, run_once
from kgc.runtime.spikes import Spikes

WITHOUT_CALIBRATION = (
    "kgc: this model has no stored probabilities, so they are fitted now. "
    "`kgc update FILE -o FILE` stores them."
)


@dataclass(frozen=True)
class Runtime:
    """The user's choice of what runs a program. `name` is what messages call the file."""

    name: str = "this"
    engine: str | None = None
    deadline: float | None = None
    workers: Workers = HERE


class Embedded(NamedTuple):
    """All entities' vectors, and what computed them."""

    vectors: np.ndarray
    engine: str


class Derived(NamedTuple):
    """What an update has worked out from the snapshot before it. The rest waits until needed."""

    answering: AnswerNetwork | None = None
    embedded: Embedded | None = None
    host: Sum[TermScorer] | None = None
    evidence: Evidence | None = None


class Snapshot:
    """Nothing in it ever changes: each part is worked out once, when a call first needs it.

    `compiled` is the program of this model, or of the same model before some updates. `saved` is a
    run of it that the user gave.
    """

    def __init__(
        self,
        model: TrainedModel,
        compiled: Program | None,
        runtime: Runtime,
        saved: Spikes | None = None,
        derived: Derived = Derived(),  # noqa: B008  (It is immutable.)
        spikes: Spikes | None = None,
    ) -> None:
        self.model = model
        self.runtime = runtime
        self.saved = saved
        self._compiled = compiled
        self._answering = derived.answering or (compiled.answering if compiled else None)
        self._evidence = derived.evidence
        self._program = Once(compiled if compiled and compiled.model is model else None)
        self._spikes = Once(saved or spikes)
        self._embedded = Once(derived.embedded)
        self._host = Once(derived.host)
        self._summary: Once[CompileSummary] = Once()
        self._connection: Once[Connection] = Once()
        self._calibration = Once(model.part(Calibration))
        self._reasoner: Once[Reasoner] = Once()

    def __reduce__(self) -> tuple:
        """Pickle what cannot be worked out again, and the run that answers come from."""
        compiled = self._program.value or self._compiled
        derived = Derived(self._answering)
        return Snapshot, (
            self.model,
            compiled,
            self.runtime,
            self.saved,
            derived,
            self._spikes.value,
        )

    def close(self) -> None:
        if connection := self._connection.value:
            connection.close()

    @property
    def source(self) -> TrainedModel | Program:
        return self.program if self._compiled else self.model

    @property
    def is_compiled(self) -> bool:
        return self._compiled is not None

    @property
    def _unplaced(self) -> Program:
        """The program, for its target, options and readout, which need no placement."""
        if not self._compiled:
            raise InputError(
                f"{self.runtime.name} is a trained model. Compile it first: `kgc compile`."
            )
        return self._compiled

    @property
    def program(self) -> Program:
        """The program, with its tiles and cores. After an update, those are compiled first."""

        def updated() -> Program:
            from kgc.compile.updating import update_program

            return update_program(self._unplaced, self.model)

        return self._program.get(updated)

    @property
    def summary(self) -> CompileSummary:
        """The program's figures. After an update, its MRR is measured first."""
        if "valid_mrr_chip" in self.program.summary:
            return self.program.summary
        from kgc.compile.accuracy import with_mrrs

        return self._summary.get(lambda: with_mrrs(self.program).summary)

    def engine(self, job: str) -> Engine:
        """Pick the engine for a job. A program for a board runs there, except to be inspected."""
        usual = "lava" if job == "verify" or (job == "run" and lava_available()) else "event"
        if self._unplaced.options.target == "loihi" and job != "inspect":
            usual = "loihi"
        return Engine(
            self.runtime.engine or usual, self._unplaced.target.board, self.runtime.deadline
        )

    @property
    def embeds_on_chip(self) -> bool:
        return bool(self._compiled and self._compiled.network.populations)

    def require_embedding(self) -> Embedding:
        if not self.model.embedding:
            raise InputError(
                f"{self.runtime.name} is a wave alone, and has no embeddings or first spikes. "
                "Ask it queries, or train with another --model."
            )
        return self.model.embedding

    def require_embedding_network(self) -> None:
        if self.require_embedding().table is not None:
            raise InputError(
                f"{self.runtime.name} has a table of vectors, so it has no embedding network or "
                "first spikes. Ask it queries, or train with --model spike."
            )

    def run(self, engine: Engine) -> Spikes:
        """Run the embedding network. Answers come from the first run."""
        self.require_embedding_network()
        spikes = run_embedding(self.program, engine, self.runtime.workers)
        self._spikes.get(lambda: spikes)
        return spikes

    def spikes(self, job: str = "answer") -> Spikes:
        """Give the run that answers come from, which this `job` makes if it is the first."""
        return self._spikes.get(lambda: self.run(self.engine(job)))

    def embedded(self, job: str = "answer") -> Embedded:
        def embed() -> Embedded:
            if self.embeds_on_chip:
                spikes = self.spikes(job)
                return Embedded(self.program.vectors(spikes.first_spike), spikes.engine)
            embedding = self.require_embedding()
            if embedding.table is not None:
                return Embedded(embedding.table, "host" if self._compiled else "torch")
            return Embedded(self.embed(embedding, self.model.wiring), "torch")

        return self._embedded.get(embed)

    @property
    def embedded_by(self) -> str:
        return self.embedded().engine if self.model.match else "host"

    def vectors(self, job: str = "answer") -> np.ndarray | None:
        """Give the vectors that the decoder scores, if the model has any."""
        match = self.model.match
        return self.embedded(job).vectors + match.decoder.offset if match else None

    def embed(self, embedding: Embedding, wiring: Edges, checked: bool = False) -> np.ndarray:
        """Compute a variant of the embedding in the way that this snapshot computes its own."""
        if embedding.table is not None:
            return embedding.table
        if not self._compiled:
            from kgc.models.nn.stack import float_vectors

            return float_vectors(embedding, wiring)
        from kgc.compile.embedding.layers import lower_to_run
        from kgc.compile.passes.ranges import check_ranges

        target, times = self._compiled.target, self._compiled.readout.times
        lowered = lower_to_run(embedding, wiring, target, times.steps if times else None)
        if checked:
            check_ranges(lowered.network, Job(target, [lowered.stimulus]))
        outputs, _ = run_once(self.engine("inspect"), lowered.network, lowered.stimulus)
        return lowered.readout.vectors(outputs[lowered.readout.population], lambda: wiring)

    def host(self, job: str = "answer") -> Sum[TermScorer]:
        """Give the whole score as the host computes it, from this snapshot's vectors."""
        model = self.model
        return self._host.get(
            lambda: model.scorer(self.embedded(job).vectors if model.match else None)
        )

    @property
    def scorer(self) -> Scorer:
        """The whole score, from the answer network if there is one."""
        if not self._answering:
            return self.host()

        def connect() -> Connection:
            program = replace(self._unplaced, model=self.model, answering=self._answering)
            return Connection(self.engine("answer"), program.encoder(self.host()))

        connection = self._connection.get(connect)
        return connection.encoder.scorer(connection.run_many)

    @property
    def ran(self) -> Ran:
        """What computes each part of a score."""
        where = {"embeddings": self.embedded().engine} if self.model.match else {}
        if not self._compiled:
            return {
                "engine": "torch",
                "ran": where | {term.tag: "host" for term in self.model.terms},
            }
        engine = self.engine("answer").name if self._answering else self.embedded_by
        return {"engine": engine, "ran": where | self._compiled.parts(engine)}

    @property
    def calibration(self) -> Calibration:
        return self._calibration.get(lambda: fitting.calibrate(self.model.graph, self.host()))

    @property
    def reasoner(self) -> Reasoner:
        def build() -> Reasoner:
            if not self._calibration.value:
                logging.getLogger("kgc").warning(WITHOUT_CALIBRATION)
            return Reasoner(self.model, self.calibration, self.scorer, self._evidence)

        return self._reasoner.get(build)

    def updated(self, model: TrainedModel) -> Snapshot:
        """Give the snapshot of this model after an update. Only what that touches is worked out."""
        compiled, reasoner = self._program.value or self._compiled, self._reasoner.value
        derived = Derived(evidence=reasoner.evidence if reasoner else self._evidence)
        if compiled and not self._follows_locally(compiled):
            from kgc.compile.updating import update_program

            compiled = update_program(compiled, model)
            return Snapshot(compiled.model, compiled, self.runtime, derived=derived)
        change = Change(self.model.graph, model.graph)
        embedded, host = self._embedded_after(change, model), None
        if self._host.value and (embedded or not model.match):
            context = model.context(embedded.vectors if embedded else None)
            pairs = zip(self._host.value.summands, model.terms, strict=True)
            host = Sum([scorer.after(change, term, context) for scorer, term in pairs])
        answering = self._answering.after(change, model) if self._answering else None
        derived = derived._replace(answering=answering, embedded=embedded, host=host)
        return Snapshot(model, compiled, self.runtime, derived=derived)

    def _follows_locally(self, program: Program) -> bool:
        """Tell whether answers need no placement: `event` has no cores, and a vector few neurons.

        Spikes that were given may be of a faulty chip, and are not mixed with others.
        """
        simulated = self.engine("answer").name == "event" and not self.saved
        return simulated and program.network.spiking and not self.model.has_early_updates

    def _embedded_after(self, change: Change, model: TrainedModel) -> Embedded | None:
        old, embedding = self._embedded.value, model.embedding
        if not (old and embedding) or self.model.has_early_updates:
            return None
        vectors = np.empty((len(model.graph.entities), embedding.width), np.float32)
        vectors[: len(old.vectors)] = old.vectors[: len(vectors)]
        changed = change.embedded_anew(embedding.convolutions)
        if len(changed):
            excerpt = Excerpt(embedding, model.graph, changed)
            (vectors[changed],) = excerpt.vectors(
                [excerpt.variant()], partial(self.embed, checked=True)
            )
        return Embedded(vectors, "event" if self.embeds_on_chip else old.engine)
