"""A loaded model or program that answers many calls, and the one place that picks an engine."""

from functools import cached_property
from typing import Any, cast

import numpy as np
from typing_extensions import Unpack

from kgc import answers, results
from kgc.answers import Reading
from kgc.compile.program import Program
from kgc.files import Source, load
from kgc.hardware.engines.engine import Engine, lava_installed
from kgc.hardware.network import Network, Outputs, Stimulus
from kgc.memory import LAVA_BYTES, require_expansion_memory
from kgc.models.errors import InputError
from kgc.models.explanation import fact_effects
from kgc.models.graph.graph import Triples
from kgc.models.graph.readers import TripleSource, is_path, read_triples
from kgc.models.graph.text import Layout
from kgc.models.graph.wiring import Wiring
from kgc.models.scoring.calibration import Calibration
from kgc.models.scoring.ranking import KnownAnswers, filtered_ranks, mean_reciprocal
from kgc.models.scoring.scorer import Scorer
from kgc.models.trained import TrainedModel
from kgc.outputs import PathLike
from kgc.spikes import Spikes, saved_spikes


class Session:
    """A program is run once, when an answer first needs it; torch computes a trained model.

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
        network = self.program.network.showing_all()
        outputs, seconds = _run_once(engine, network, self.program.stimulus)
        return Spikes(self.program, outputs, engine.name, seconds)

    def spikes(self, job: str = "answer") -> Spikes:
        """The run that answers come from."""
        self._latest = self._latest or self._run(self._engine(job))
        return self._latest

    @property
    def engine(self) -> str:
        return "torch" if self.source is self.model else self.spikes().engine

    @cached_property
    def scorer(self) -> Scorer:
        if self.source is self.model:
            return Scorer(self._vectors(self.model, self.model.wiring), self.model.decoder)
        return self.program.scorer(self.spikes().first_spike)

    @cached_property
    def known(self) -> KnownAnswers:
        return KnownAnswers(self.model.graph.known, len(self.model.graph.relations))

    @cached_property
    def _calibration(self) -> Calibration:
        return Calibration(self.scorer, self.model.graph, self.model.set_aside)

    def run(self) -> Spikes:
        """Run on the program's target: for `loihi-sim`, in Lava where that is installed."""
        spikes = self._saved or self._run(self._engine("run"))
        self._latest = self._latest or spikes
        return spikes

    def verify(self) -> results.Verification:
        """Compare every population's spikes on the target, or those given, with `event`'s."""
        theirs, ours = self._saved or self._run(self._engine("verify")), self._run(Engine("event"))
        network, differences = self.program.network, []
        for layer, population in enumerate(network.populations, 1):
            target, event = theirs.outputs[population.name], ours.outputs[population.name]
            for node, neuron in np.argwhere(target != event).tolist():
                where = {"layer": layer, "entity": ours.entities[population.entity[node]]}
                steps = {"target": int(target[node, neuron]), "event": int(event[node, neuron])}
                differences.append({**where, "neuron": neuron, **steps})
        counts = {"neurons": network.neurons, "differing": len(differences)}
        return cast(Any, {"engine": theirs.engine, **counts, "differences": differences})

    def embeddings(self) -> tuple[list[str], np.ndarray]:
        """The entities' names, and the vectors that the decoder scores."""
        return list(self.model.graph.entities), self.scorer.vectors.copy()

    def evaluate(
        self, graph: TripleSource, *, split: str | None = None, **reading: Unpack[Reading]
    ) -> results.Evaluation:
        """Filtered ranking of a folder's split (its test file by default), or of one file."""
        layout = Layout(**reading)
        triples, known, notes = answers.facts_to_rank(self.model.graph, graph, split, layout)
        ranks = filtered_ranks(self.scorer, triples, known)
        hits = {f"hits@{k}": float((ranks <= k).mean()) for k in (1, 3, 10)}
        return cast(Any, {"mrr": mean_reciprocal(ranks), **hits, **notes, "engine": self.engine})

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
        return {"engine": self.engine, "results": list(found)}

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
            calibration = Calibration(self.scorer, graph, self.model.set_aside, false)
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
        return {"engine": self.engine, "results": scored}

    def explain(
        self, subject: str | int, relation: str | int, object: str | int, *, top: int = 0
    ) -> results.Explanation:
        """The facts that reach the two entities, by how much the score falls without each."""
        _check_top(top)
        graph, entity = self.model.graph, self.model.graph.entity.number
        triple = np.array([entity(subject), graph.relation.number(relation), entity(object)])
        if not self.model.convolutions:
            raise InputError("no fact enters a model without a convolution. Use --model sr-gcn.")
        score, rows, effects = fact_effects(self.model, triple, self._vectors)
        edges: list[results.Effect] = [
            {**answers.named(graph, graph.train[rows[k]]), "effect": float(effects[k])}
            for k in np.argsort(-effects, kind="stable")[: top or None]
        ]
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
        self._saved = self._latest = None
        for cached in ("scorer", "known", "_calibration"):
            vars(self).pop(cached, None)
        return counts


def _run_once(engine: Engine, network: Network, stimulus: Stimulus) -> tuple[Outputs, float]:
    if engine.name != "event":
        require_expansion_memory(network, "running Lava", LAVA_BYTES)
    with engine.load(network) as loaded:
        outputs = loaded.run(stimulus)
    return outputs, loaded.seconds


def _check_top(top: int) -> None:
    if top < 0:
        raise InputError(f"--top must be 0, for all, or more, not {top}.")
