"""A loaded model or program that answers many calls, and the one place that picks an engine."""

import weakref
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack
from functools import cached_property, partial
from typing import Any, cast

import numpy as np
from typing_extensions import Unpack

from kgc import answers, claims, results
from kgc.answers import Reading
from kgc.compile.program import Program
from kgc.evaluation import ranking
from kgc.files import Source, load
from kgc.hardware.engines.engine import Engine, Loaded, lava_installed
from kgc.hardware.network import Network, Outputs, Stimulus
from kgc.labels import with_labels
from kgc.memory import LAVA_BYTES, require_expansion_memory
from kgc.models.errors import InputError
from kgc.models.explanation import chain_effects, fact_effects
from kgc.models.graph.graph import Triples
from kgc.models.graph.readers import TripleSource, is_path, read_triples
from kgc.models.graph.streams import stream_triples
from kgc.models.graph.text import Layout
from kgc.models.graph.wiring import Wiring
from kgc.models.reasoner import Reasoner
from kgc.models.scoring.calibration import probability
from kgc.models.scoring.scorer import DecoderWeights, Scorer, VectorScorer
from kgc.models.suggestion import suggest
from kgc.models.trained import TrainedModel
from kgc.outputs import PathLike
from kgc.spikes import Spikes, saved_spikes
from kgc.verification import verify

VERIFIED_QUERIES, SHOWN_CHAINS = 8, 10


class Session:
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

    def __enter__(self) -> "Session":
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
        return Engine(self._chosen or usual, self.program.target.generation, self._deadline)

    def _run(self, engine: Engine) -> Spikes:
        self.require_embedding()
        network = self.program.network.showing_all()
        outputs, seconds = _run_once(engine, network, self.program.stimulus)
        return Spikes(self.program, outputs, engine.name, seconds)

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
            return self._host
        loaded = self._engines.enter_context(_load(self._engine("answer"), chip.network))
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
    def _host(self) -> Scorer:
        return self.model.scorer(self.match())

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
        engine, runs = self._engine("verify"), None
        if self.model.layers:
            runs = self._saved or self._run(engine), self._run(Engine("event"))
        count = VERIFIED_QUERIES * (not self._saved) if queries is None else queries
        return verify(self.program, runs, count, engine.name, partial(_load, engine))

    def embeddings(self) -> tuple[list[str], np.ndarray]:
        """The entities' names, and the vectors that the decoder scores."""
        self.require_embedding()
        return list(self.model.graph.entities), cast(VectorScorer, self.match()).vectors.copy()

    def relation_embeddings(self) -> tuple[list[str], np.ndarray]:
        """The relations' names, and the decoder's parameters: to ask for objects, then subjects."""
        self.require_embedding()
        names, table = self.model.graph.relations, cast(DecoderWeights, self.model.decoder).table
        return list(names), np.stack(np.split(table, 2), axis=1)

    def evaluate(
        self, graph: TripleSource, *, split: str | None = None, **reading: Unpack[Reading]
    ) -> results.Evaluation:
        """Filtered ranking of a folder's split (its test file by default), or of one file."""
        figures = ranking(self.scorer, self.model.graph, graph, split, Layout(**reading))
        return self._result(**figures, **self.ran)

    def _result(self, **parts: Any) -> Any:
        return with_labels(self.model.graph, parts)

    def query(
        self,
        *,
        subject: str | int | None = None,
        relation: str | int | None = None,
        object: str | int | None = None,
        file: TripleSource = None,
        top: int = 10,
        include_known: bool = False,
        **reading: Unpack[Reading],
    ) -> results.Answers:
        """Rank the answers to one query, or to each triple of `file` with "?" for the unknown."""
        _check_top(top)
        graph, listing = self.model.graph, (top, include_known)
        if file is None:
            asked = [answers.one_query(graph, subject, relation, object)]
        elif subject is relation is object is None:
            asked = answers.file_queries(graph, read_triples(file, Layout(**reading), graph))
        else:
            raise InputError("give --file without --subject, --relation and --object.")
        found = answers.answer_queries(self._reasoner, np.array(asked).reshape(-1, 3), *listing)
        return self._result(**self.ran, results=found)

    def score(
        self,
        triples: TripleSource = None,
        *,
        negatives: TripleSource = None,
        least_plausible_first: bool = False,
        top: int = 0,
        progress: bool = False,
        **reading: Unpack[Reading],
    ) -> results.Scores:
        """Judge claims. Without `triples`, audit the graph's own facts, least plausible first."""
        _check_top(top)
        graph, layout = self.model.graph, Layout(**reading)
        if triples is None:
            if negatives is not None:
                raise InputError("--negatives is for given claims. An audit takes none.")
            rows = claims.audited(self.model, self.match("inspect"), top, progress)
            ran = self.ran["ran"] | {"wave": "host"} | ({"match": "host"} if self._match else {})
            engine = self.embedded_by if self.model.layers else "host"
            return self._result(engine=engine, ran=ran, results=rows)
        judge = self._reasoner.claim_judge(self._negatives(negatives, layout))
        rows = claims.judged(
            self._reasoner.schema, judge, read_triples(triples, layout, graph).facts
        )
        rows = claims.least_plausible(rows) if least_plausible_first else rows
        return self._result(**self.ran, results=rows[: top or None])

    def score_stream(
        self,
        lines: Iterable[str | bytes],
        *,
        negatives: TripleSource = None,
        **reading: Unpack[Reading],
    ) -> Iterator[results.ScoredFact]:
        """Judge a table's lines, each before the next is read."""
        schema, layout = self._reasoner.schema, Layout(**reading)
        judge = self._reasoner.claim_judge(self._negatives(negatives, layout))
        return (claims.judged(schema, judge, [each])[0] for each in stream_triples(lines, layout))

    def _negatives(self, source: TripleSource, layout: Layout) -> np.ndarray | None:
        if source is None:
            return None
        false = read_triples(source, layout, self.model.graph).numbered(self.model.graph)
        if not len(false):
            raise InputError("--negatives holds no triples.")
        return false

    def suggest(
        self, *, top: int = 20, relation: str | int | None = None, progress: bool = False
    ) -> results.Suggestions:
        """The most probable missing facts; with `top` 0, all that are more likely than not."""
        _check_top(top)
        graph = self.model.graph
        number = None if relation is None else graph.relation.number(relation)
        triples, log_odds = suggest(self._reasoner, top, number, progress)
        rows = zip(triples, probability(log_odds).tolist(), strict=True)
        found = [{**answers.named(graph, fact), "probability": chance} for fact, chance in rows]
        return self._result(**self.ran, results=found)

    def similar(self, entity: str | int, *, top: int = 10) -> results.Similar:
        """The entities most like this one in their roles, their facts and their vectors."""
        from kgc.models.scoring.similarity import similarities

        _check_top(top)
        graph = self.model.graph
        number, match = graph.entity.number(entity), self.match()
        alike = similarities(graph, match.vectors if match else None, number)
        order = np.argsort(-alike, kind="stable")
        others = order[order != number][: top or None]
        rows = [{"entity": graph.entities[k], "similarity": float(alike[k])} for k in others]
        return self._result(engine=self.embedded_by if match else "host", results=rows)

    def explain(
        self, subject: str | int, relation: str | int, object: str | int, *, top: int = 0
    ) -> results.Explanation:
        """The chains of facts behind a triple; and how much its score falls without each fact."""
        _check_top(top)
        graph, entity = self.model.graph, self.model.graph.entity.number
        triple = np.array([entity(subject), graph.relation.number(relation), entity(object)])
        if not (self.model.convolutions or self.model.wave):
            raise InputError("no fact enters a model without a convolution. Use --model sr-gcn.")
        self.match("inspect")
        effects = fact_effects(self.model, self._host, triple, self._vectors)
        chains = chain_effects(self.model, self._host, triple, effects)[: top or SHOWN_CHAINS]

        def fact(row: int) -> results.Fact:
            return answers.named(graph, graph.train[row])

        rows = sorted(effects, key=lambda row: (-effects[row], row))[: top or None]
        on_board = self.source is not self.model and self._engine("answer").name == "loihi"
        return self._result(
            **answers.named(graph, triple),
            score=float((self._host if on_board else self.scorer).facts(triple[None])[0]),
            engine="torch" if self.source is self.model else self._engine("inspect").name,
            paths=[{"edges": [*map(fact, chain)], "effect": effect} for chain, effect in chains],
            edges=[{**fact(row), "effect": effects[row]} for row in rows],
        )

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


def _check_top(top: int) -> None:
    if top < 0:
        raise InputError(f"--top must be 0, for all, or more, not {top}.")
