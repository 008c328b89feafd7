"""A loaded model or program that answers many calls, and the one place that picks an engine."""

import weakref
from contextlib import AbstractContextManager, ExitStack
from functools import cached_property
from typing import Any, cast

import numpy as np
from typing_extensions import Unpack

from kgc import answers, results
from kgc.answers import Reading
from kgc.compile.program import Program
from kgc.files import Source, load
from kgc.hardware.engines.engine import Engine, Loaded, lava_installed
from kgc.hardware.network import Network, Outputs, Stimulus
from kgc.memory import LAVA_BYTES, require_expansion_memory
from kgc.models.errors import InputError
from kgc.models.explanation import fact_effects
from kgc.models.graph.graph import Triples
from kgc.models.graph.readers import TripleSource, is_path, read_triples
from kgc.models.graph.text import Layout
from kgc.models.graph.wiring import Wiring
from kgc.models.scoring.calibration import Calibration, Examples
from kgc.models.scoring.ranking import KnownAnswers, evenly, filtered_ranks, mean_reciprocal
from kgc.models.scoring.scorer import Scorer, VectorScorer, as_queries
from kgc.models.trained import TrainedModel
from kgc.outputs import PathLike
from kgc.spikes import Spikes, saved_spikes
from kgc.verification import differences, query_differences

VERIFIED_QUERIES = 8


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
        vars(self).pop("scorer", None)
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
            return self.model.scorer(self.match())
        loaded = self._engines.enter_context(_load(self._engine("answer"), chip.network))
        chip.run = loaded.run_many
        return chip

    @property
    def embedded_by(self) -> str:
        return "torch" if self.source is self.model else self.spikes().engine

    @property
    def _ran(self) -> results.Ran:
        where = {"embeddings": self.embedded_by} if self.model.layers else {}
        if self.source is self.model:
            parts = ["match"] * bool(self.model.decoder) + ["wave"] * bool(self.model.wave)
            return {"engine": "torch", "ran": where | dict.fromkeys(parts, "host")}
        engine = self._engine("answer").name if self.program.answering else self.embedded_by
        return {"engine": engine, "ran": where | self.program.parts(engine)}

    @cached_property
    def known(self) -> KnownAnswers:
        return KnownAnswers(self.model.graph.known, len(self.model.graph.relations))

    @cached_property
    def _examples(self) -> Examples:
        """For probabilities. They are many queries, so the host scores those that are not kept."""
        model = self.model
        return model.examples or Examples.of(
            model.scorer(self.match()), model.graph, model.set_aside
        )

    @cached_property
    def _calibration(self) -> Calibration:
        return Calibration(self._examples, len(self.model.graph.relations))

    def run(self) -> Spikes:
        """Run on the program's target: for `loihi-sim`, in Lava where that is installed."""
        spikes = self._saved or self._run(self._engine("run"))
        self._latest = self._latest or spikes
        return spikes

    def verify(self, queries: int | None = None) -> results.Verification:
        """Compare every population's spikes on the target, or those given, with `event`'s.

        So too for the answer network, on some validation queries; none by default beside `spikes`.
        """
        program, engine = self.program, self._engine("verify")
        found: list[dict[str, Any]] = []
        if queries is not None and queries < 0:
            raise InputError(f"--queries must be 0 or more, not {queries}.")
        name, match, graph = engine.name, None, self.model.graph
        if self.model.layers:
            theirs, ours = self._saved or self._run(engine), self._run(Engine("event"))
            name, match = theirs.engine, program.match(ours.first_spike)
            labels = range(1, len(ours.outputs) + 1)
            found += differences(program.network, labels, graph, theirs.outputs, ours.outputs)
        count = VERIFIED_QUERIES * (not self._saved) if queries is None else queries
        chip = program.chip_scorer(match) if count else None
        asked = evenly(as_queries(graph.held_out, len(graph.relations)), count)[
            : count if chip else 0
        ]
        if chip:
            network = chip.network.showing_all()
            with _load(engine, network) as target, Engine("event").load(network) as event:
                found += query_differences(chip, asked, target, event)
        counts = {
            "neurons": program.network.neurons,
            "queries": len(asked),
            "differing": len(found),
        }
        return cast(Any, {"engine": name, **counts, "differences": found})

    def embeddings(self) -> tuple[list[str], np.ndarray]:
        """The entities' names, and the vectors that the decoder scores."""
        self.require_embedding()
        return list(self.model.graph.entities), cast(VectorScorer, self.match()).vectors.copy()

    def evaluate(
        self, graph: TripleSource, *, split: str | None = None, **reading: Unpack[Reading]
    ) -> results.Evaluation:
        """Filtered ranking of a folder's split (its test file by default), or of one file."""
        layout = Layout(**reading)
        triples, known, notes = answers.facts_to_rank(self.model.graph, graph, split, layout)
        ranks = filtered_ranks(self.scorer, triples, known)
        hits = {f"hits@{k}": float((ranks <= k).mean()) for k in (1, 3, 10)}
        return cast(Any, {"mrr": mean_reciprocal(ranks), **hits, **notes, **self._ran})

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
        graph, layout = self.model.graph, Layout(**reading)
        if file is None:
            asked = answers.one_query(graph, subject, relation, object)
        elif subject is relation is object is None:
            asked = answers.file_queries(graph, read_triples(file, layout, graph))
        else:
            raise InputError("give --file without --subject, --relation and --object.")
        found = answers.answer_queries(graph, self.scorer, self.known, asked, top, include_known)
        return {**self._ran, "results": list(found)}

    def score(
        self,
        triples: TripleSource,
        *,
        negatives: TripleSource = None,
        least_plausible_first: bool = False,
        **reading: Unpack[Reading],
    ) -> results.Scores:
        """Score facts, with probabilities calibrated on unseen facts against `negatives`."""
        graph, layout = self.model.graph, Layout(**reading)
        facts = read_triples(triples, layout, graph).numbered(graph)
        if negatives is None:
            calibration = self._calibration
        elif len(false := read_triples(negatives, layout, graph).numbered(graph)):
            calibration = Calibration(
                self._examples.against(self.scorer, false), len(graph.relations)
            )
        else:
            raise InputError("--negatives holds no triples.")
        scores = self.scorer.facts(facts)
        chances = calibration.probability(scores, facts[:, 1])
        order = np.lexsort((scores, chances)) if least_plausible_first else slice(None)
        rows = zip(*(column[order].tolist() for column in (facts, scores, chances)), strict=True)
        scored: list[results.ScoredFact] = [
            {**answers.named(graph, fact), "score": score, "probability": chance}
            for fact, score, chance in rows
        ]
        return {**self._ran, "results": scored}

    def explain(
        self, subject: str | int, relation: str | int, object: str | int, *, top: int = 0
    ) -> results.Explanation:
        """The facts that reach the two entities, by how much the score falls without each."""
        _check_top(top)
        graph, entity = self.model.graph, self.model.graph.entity.number
        triple = np.array([entity(subject), graph.relation.number(relation), entity(object)])
        if not (self.model.convolutions or self.model.wave):
            raise InputError("no fact enters a model without a convolution. Use --model sr-gcn.")
        match = self.match("inspect")
        effects = fact_effects(self.model, match, triple, self._vectors)
        edges: list[results.Effect] = [
            {**answers.named(graph, graph.train[row]), "effect": effects[row]}
            for row in sorted(effects, key=lambda row: (-effects[row], row))[: top or None]
        ]
        on_board = self.source is not self.model and self._engine("answer").name == "loihi"
        scorer = self.model.scorer(match) if on_board else self.scorer
        score = float(scorer.facts(triple[None])[0])
        engine = "torch" if self.source is self.model else self._engine("inspect").name
        return {**answers.named(graph, triple), "score": score, "engine": engine, "edges": edges}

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
        for cached in ("known", "_examples", "_calibration"):
            vars(self).pop(cached, None)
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
