"""A loaded model or program that answers many calls, by name."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any, Self, Unpack, cast

import numpy as np

from kgc import results
from kgc.compile.program import Program
from kgc.hardware.errors import InputError
from kgc.hardware.host.locks import Lock
from kgc.keywords import known_keywords
from kgc.models.graph.answers import KnownAnswers
from kgc.models.graph.graph import Triples
from kgc.models.model import TrainedModel
from kgc.models.scoring.ranking import ranks_and_ties
from kgc.models.terms.match import Match
from kgc.readers.candidates import NameSource, read_candidates
from kgc.readers.streams import stream_triples
from kgc.readers.text import Layout, Reading
from kgc.readers.triples import TripleSource, is_path, read_triples
from kgc.reasoning import answers, claims, suggestion
from kgc.reasoning.calibration import Calibration
from kgc.reasoning.rulings import Rulings
from kgc.reasoning.schema import Schema
from kgc.runtime import checking, verification
from kgc.runtime.evaluation import facts_to_rank, ranking, with_a_candidate
from kgc.runtime.explaining import explain
from kgc.runtime.jobs import Workers
from kgc.runtime.labels import with_labels
from kgc.runtime.shares import in_shares
from kgc.runtime.snapshot import Runtime, Snapshot
from kgc.runtime.spikes import Spikes, saved_spikes
from kgc.runtime.traces import traces
from kgc.storage.files import Source, load
from kgc.storage.outputs import PathLike
from kgc.storage.schema_files import describe, read_rulings

VERIFIED_QUERIES = 8
WITHOUT_LAVA = (
    "kgc: Lava is not installed, so the event engine runs this, with the same spikes. "
    "`kgc setup` installs Lava."
)


class Session:
    """A loaded model or program. A program runs when an answer first needs it.

    Its answer network then stays loaded until `close`, or the end of a `with` block. `engine`
    overrules each call's usual one, `spikes` is an earlier run to answer from, and `deadline` the
    seconds that Lava may take. Tiles and batches of queries go to so many `jobs`, or to the `dask`
    scheduler at an address.

    Each call reads `snapshot` once, and an update replaces it whole. So calls run side by side.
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
        runtime = Runtime(
            str(source) if is_path(source) else "this", engine, deadline, Workers(jobs, dask)
        )
        if isinstance(loaded, Program):
            saved = None if spikes is None else saved_spikes(loaded, spikes)
            self.snapshot = Snapshot(loaded.model, loaded, runtime, saved)
        elif engine or spikes is not None:
            raise InputError("--engine and --spikes are for a compiled program, not a model.")
        else:
            self.snapshot = Snapshot(loaded, None, runtime)
        self._updating = Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: Any) -> None:
        self.close()

    def close(self) -> None:
        """Stop Lava, if it is running. A later call starts it again."""
        self.snapshot.close()

    @property
    def source(self) -> TrainedModel | Program:
        return self.snapshot.source

    @property
    def model(self) -> TrainedModel:
        return self.snapshot.model

    @known_keywords()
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

        with self._updating:
            before, given = self.snapshot, (add, remove, reject)
            calibrated = before.model.part(Calibration)
            if calibrated and all(each is None for each in (*given, schema)):
                raise InputError("nothing to change: give --add, --remove, --reject or --schema.")
            graph, layout = before.model.graph, Layout(**reading)
            facts = [Triples([]) if x is None else read_triples(x, layout, graph) for x in given]
            model, counts = update_model(before.model, *facts)
            if schema is not None:
                model = model.with_part(read_rulings(schema, model.graph))
            if not calibrated:
                model = model.with_part(before.calibration)
            if model is not before.model:
                self.snapshot = before.updated(model)
                before.close()
        return counts

    @known_keywords()
    def run(self) -> Spikes:
        """Run on the program's target: for `loihi-sim`, in Lava where that is installed."""
        snapshot = self.snapshot
        engine = snapshot.engine("run")
        if engine.name == "event" and not (snapshot.runtime.engine or snapshot.saved):
            logging.getLogger("kgc").warning(WITHOUT_LAVA)
        return snapshot.saved or snapshot.run(engine)

    @known_keywords()
    def verify(self, queries: int | None = None) -> results.Verification:
        """Compare every population's spikes on the target, or those given, with `event`'s.

        So too for the answer network, on some validation queries; none by default beside `spikes`.
        """
        snapshot = self.snapshot
        if queries is None:
            queries = 0 if snapshot.saved else VERIFIED_QUERIES
        if queries < 0:
            raise InputError(f"--queries must be 0 or more, not {queries}.")
        engine, workers = snapshot.engine("verify"), snapshot.runtime.workers
        return verification.verify(snapshot.program, snapshot.saved, queries, engine, workers)

    @known_keywords()
    def traces(
        self, entity: str | int, neurons: Sequence[int] | None = None, layer: int | None = None
    ) -> results.Traces:
        """Give the currents and potentials of an entity's neurons after each step, as on the chip.

        By default, of all its neurons in the last layer. A neuron fires above the threshold.
        """
        snapshot = self.snapshot
        snapshot.require_embedding_network()
        number = snapshot.model.graph.entity.number(entity)
        return traces(snapshot.program, snapshot.engine("inspect"), number, neurons, layer)

    @known_keywords()
    def embeddings(self) -> tuple[list[str], np.ndarray]:
        """Give the entities' names, and the vectors that the decoder scores."""
        snapshot = self.snapshot
        snapshot.require_embedding()
        return list(snapshot.model.graph.entities), np.asarray(snapshot.vectors(), np.float32)

    @known_keywords()
    def relation_embeddings(self) -> tuple[list[str], np.ndarray]:
        """Give the relations' names, and the decoder's parameters: for objects, then subjects."""
        snapshot = self.snapshot
        snapshot.require_embedding()
        table = cast(Match, snapshot.model.match).decoder.table
        return list(snapshot.model.graph.relations), np.stack(np.split(table, 2), axis=1)

    @known_keywords()
    def evaluate(
        self,
        graph: TripleSource,
        *,
        split: str | None = None,
        candidates: NameSource = None,
        **reading: Unpack[Reading],
    ) -> results.Evaluation:
        """Rank the facts of a folder's split (its test file by default), or of one file."""
        snapshot = self.snapshot
        own, layout = snapshot.model.graph, Layout(**reading)
        allowed = read_candidates(candidates, own, layout)
        facts, known, notes = facts_to_rank(own, graph, split, layout)
        if candidates is not None:
            facts, notes = with_a_candidate(facts, notes, allowed)
        shares = in_shares(snapshot, partial(_ranked, known, np.flatnonzero(~allowed)), facts)
        ranks, tied = np.concatenate(shares, axis=-1).reshape(2, -1)
        return _result(snapshot, **ranking(own, facts, ranks, tied, notes, allowed), **snapshot.ran)

    @known_keywords()
    def query(
        self,
        *,
        subject: str | int | None = None,
        relation: str | int | None = None,
        object: str | int | None = None,
        file: TripleSource = None,
        top: int = 10,
        include_known: bool = False,
        candidates: NameSource = None,
        **reading: Unpack[Reading],
    ) -> results.Answers:
        """Rank the answers to one query, or to each triple of `file` with "?" for the unknown."""
        snapshot = self.snapshot
        _check_top(top)
        graph = snapshot.model.graph
        if file is None:
            asked = [answers.one_query(graph, subject, relation, object)]
        elif subject is relation is object is None:
            asked = answers.file_queries(graph, read_triples(file, Layout(**reading), graph))
        else:
            raise InputError("give --file without --subject, --relation and --object.")
        if candidates is not None and any(triple[1] == answers.ASKED for triple in asked):
            raise InputError("--candidates are entities, so give every query its relation.")
        allowed = read_candidates(candidates, graph, Layout(**reading))
        shares = in_shares(
            snapshot,
            partial(_answered, top, include_known, allowed),
            np.array(asked).reshape(-1, 3),
        )
        return _result(snapshot, **snapshot.ran, results=[*chain(*shares)])

    @known_keywords()
    def score(
        self,
        triples: TripleSource = None,
        *,
        negatives: TripleSource = None,
        relation: str | int | None = None,
        least_plausible_first: bool = False,
        top: int = 0,
        progress: bool = False,
        **reading: Unpack[Reading],
    ) -> results.Scores:
        """Judge claims. Without `triples`, audit the graph's own facts, least plausible first."""
        snapshot = self.snapshot
        _check_top(top)
        graph, layout = snapshot.model.graph, Layout(**reading)
        if triples is None:
            if negatives is not None:
                raise InputError("--negatives is for given claims. An audit takes none.")
            rows = checking.audit(snapshot, relation, top, progress)
            ran = snapshot.ran["ran"] | {term.tag: "host" for term in snapshot.model.terms}
            return _result(snapshot, engine=snapshot.embedded_by, ran=ran, results=rows)
        if relation is not None:
            raise InputError("--relation is for an audit. Leave it out, or leave out the claims.")
        false = checking.read_negatives(graph, negatives, layout)
        rows = checking.judged(snapshot, read_triples(triples, layout, graph).facts, false)
        rows = claims.least_plausible(rows) if least_plausible_first else rows
        return _result(snapshot, **snapshot.ran, results=rows[: top or None])

    @known_keywords()
    def score_stream(
        self,
        lines: Iterable[str | bytes],
        *,
        negatives: TripleSource = None,
        **reading: Unpack[Reading],
    ) -> Iterator[results.ScoredFact]:
        """Judge a table's lines, each before the next is read, and by the graph as it then is."""
        if is_path(lines):
            raise InputError("a stream is an open file or other lines. For a path, call `score`.")
        layout = Layout(**reading)
        false = checking.read_negatives(self.model.graph, negatives, layout)
        triples = stream_triples(lines, layout, lambda name: self.model.graph.knows(name))
        return checking.judged_in_turn(lambda: self.snapshot, triples, false)

    @known_keywords()
    def suggest(
        self, *, top: int = 20, relation: str | int | None = None, progress: bool = False
    ) -> results.Suggestions:
        """List the most probable missing facts; with `top` 0, all that are more likely than not."""
        snapshot = self.snapshot
        _check_top(top)
        graph = snapshot.model.graph
        number = None if relation is None else graph.relation.number(relation)
        queries = suggestion.open_queries(snapshot.reasoner.evidence, len(graph.known), number)
        found = in_shares(snapshot, partial(_searched, progress), queries)
        triples, chances = suggestion.likeliest(
            snapshot.reasoner, top, *map(np.concatenate, zip(*found, strict=True))
        )
        rows = zip(triples, chances.tolist(), strict=True)
        named = [{**answers.named(graph, fact), "probability": chance} for fact, chance in rows]
        return _result(snapshot, **snapshot.ran, results=named)

    @known_keywords()
    def schema(self) -> results.Schema:
        """Tell what kgc believes of each relation, with the counts behind it."""
        snapshot = self.snapshot
        rulings = snapshot.model.part(Rulings) or Rulings()
        return _result(snapshot, **describe(Schema(snapshot.model.graph, rulings)))

    @known_keywords()
    def similar(self, entity: str | int, *, top: int = 10) -> results.Similar:
        """List the entities most like this one in their roles, their facts and their vectors."""
        from kgc.reasoning.similarity import similarities  # It needs SciPy.

        snapshot = self.snapshot
        _check_top(top)
        graph = snapshot.model.graph
        number = graph.entity.number(entity)
        alike = similarities(graph, snapshot.vectors(), number)
        order = np.argsort(-alike, kind="stable")
        others = order[order != number][: top or None]
        rows = [{"entity": graph.entities[k], "similarity": float(alike[k])} for k in others]
        return _result(snapshot, engine=snapshot.embedded_by, results=rows)

    @known_keywords()
    def explain(
        self, subject: str | int, relation: str | int, object: str | int, *, top: int = 0
    ) -> results.Explanation:
        """List the chains of facts behind a triple, and how much its score falls without each."""
        snapshot = self.snapshot
        _check_top(top)
        graph, entity = snapshot.model.graph, snapshot.model.graph.entity.number
        triple = np.array([entity(subject), graph.relation.number(relation), entity(object)])
        return _result(snapshot, **explain(snapshot, triple, top))


def _result(snapshot: Snapshot, **parts: Any) -> Any:
    return with_labels(snapshot.model.graph, parts)


def _ranked(
    known: KnownAnswers, excluded: np.ndarray, snapshot: Snapshot, facts: np.ndarray
) -> np.ndarray:
    """Give the ranks and ties, by direction and fact."""
    return np.reshape(ranks_and_ties(snapshot.scorer, facts, known, excluded=excluded), (2, 2, -1))


def _answered(
    top: int, include_known: bool, allowed: np.ndarray, snapshot: Snapshot, asked: np.ndarray
) -> list[results.AnsweredQuery]:
    return answers.answer_queries(snapshot.reasoner, asked, top, include_known, allowed)


def _searched(
    progress: bool, snapshot: Snapshot, queries: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    return suggestion.best_answers(snapshot.reasoner, snapshot.host(), queries, progress)


def _check_top(top: int) -> None:
    if top < 0:
        raise InputError(f"--top must be 0, for all, or more, not {top}.")
