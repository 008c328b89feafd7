"""The commands that are one call on a new `Session`, whose methods describe them."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import TypedDict, Unpack

import numpy as np

from kgc import results
from kgc.compile.program import Program
from kgc.hardware.engines.faults import Faults
from kgc.hardware.errors import InputError
from kgc.hardware.synapses import require_expansion_memory
from kgc.keywords import known_keywords
from kgc.models.model import TrainedModel
from kgc.readers.candidates import NameSource
from kgc.readers.text import Reading
from kgc.readers.triples import TripleSource
from kgc.runtime.session import Session
from kgc.runtime.snapshot import Snapshot
from kgc.runtime.spikes import Spikes
from kgc.storage.fact_files import answer_rows, check_fact_output, write_rows
from kgc.storage.files import Source, load, save
from kgc.storage.outputs import PathLike, check_output, updating


class Running(TypedDict, total=False):
    engine: str | None
    spikes: PathLike | Spikes | None
    deadline: float | None
    jobs: int
    dask: str | None


class Asking(Running, Reading, total=False):
    pass


def open_session(source: Source, options: Asking) -> tuple[Session, Reading]:
    """Open a session with the options that are its own, and give back those for reading."""
    running = {key: options.pop(key) for key in Running.__annotations__.keys() & options}  # type: ignore[misc]
    return Session(source, **running), options


@known_keywords()
def run(program: Source, output: PathLike | None = None, **running: Unpack[Running]) -> Spikes:
    check_output(output, program, running.get("spikes"))
    spikes = Session(program, **running).run()
    if output:
        spikes.save(output)
    return spikes


@known_keywords()
def verify(
    program: Source, *, queries: int | None = None, **running: Unpack[Running]
) -> results.Verification:
    return Session(program, **running).verify(queries)


@known_keywords()
def traces(
    program: Source,
    entity: str | int,
    *,
    neurons: Sequence[int] | None = None,
    layer: int | None = None,
    **running: Unpack[Running],
) -> results.Traces:
    return Session(program, **running).traces(entity, neurons, layer)


@known_keywords()
def embeddings(source: Source, **running: Unpack[Running]) -> tuple[list[str], np.ndarray]:
    return Session(source, **running).embeddings()


@known_keywords()
def evaluate(
    source: Source,
    graph: TripleSource,
    *,
    split: str | None = None,
    candidates: NameSource = None,
    dead: float = 0.0,
    jitter: float = 0.0,
    weight_noise: float = 0.0,
    seed: int = 0,
    **options: Unpack[Asking],
) -> results.Evaluation:
    """Rank facts. `dead`, `jitter` and `weight_noise` give the embedding network `Faults`."""
    faults = Faults(dead, jitter, weight_noise, seed)
    source = load(source)
    if faulty := dead or jitter or weight_noise:
        if options.get("spikes") is not None:
            raise InputError("faults happen inside a new run. Leave out --spikes.")
        options["spikes"] = _faulty_run(Session(source).snapshot, faults)
    session, reading = open_session(source, options)
    with session:
        result = session.evaluate(graph, split=split, candidates=candidates, **reading)
    if faulty:
        result["faults"] = asdict(faults)
    return result


def _faulty_run(snapshot: Snapshot, faults: Faults) -> Spikes:
    program = snapshot.program
    snapshot.require_embedding_network()
    if faults.weight_noise:
        require_expansion_memory(program.network, "a weight for every synapse")
    return Spikes(program, faults.run(program.network, program.stimulus), "event")


@known_keywords()
def query(
    source: Source,
    *,
    subject: str | int | None = None,
    relation: str | int | None = None,
    object: str | int | None = None,
    file: TripleSource = None,
    top: int = 10,
    include_known: bool = False,
    candidates: NameSource = None,
    output: PathLike | None = None,
    **options: Unpack[Asking],
) -> results.Answers:
    check_fact_output(output, source, file, candidates, options.get("spikes"))
    session, reading = open_session(source, options)
    with session:
        result = session.query(
            subject=subject,
            relation=relation,
            object=object,
            file=file,
            top=top,
            include_known=include_known,
            candidates=candidates,
            **reading,
        )
    if output:
        write_rows(output, session.model.graph, answer_rows(result["results"]))
    return result


@known_keywords()
def score(
    source: Source,
    triples: TripleSource = None,
    *,
    negatives: TripleSource = None,
    relation: str | int | None = None,
    least_plausible_first: bool = False,
    top: int = 0,
    progress: bool = False,
    output: PathLike | None = None,
    **options: Unpack[Asking],
) -> results.Scores:
    check_fact_output(output, source, triples, negatives, options.get("spikes"))
    session, reading = open_session(source, options)
    with session:
        result = session.score(
            triples,
            negatives=negatives,
            relation=relation,
            least_plausible_first=least_plausible_first,
            top=top,
            progress=progress,
            **reading,
        )
    if output:
        write_rows(output, session.model.graph, result["results"])
    return result


@known_keywords()
def suggest(
    source: Source,
    *,
    top: int = 20,
    relation: str | int | None = None,
    progress: bool = False,
    output: PathLike | None = None,
    **running: Unpack[Running],
) -> results.Suggestions:
    check_fact_output(output, source, running.get("spikes"))
    with Session(source, **running) as session:
        result = session.suggest(top=top, relation=relation, progress=progress)
    if output:
        write_rows(output, session.model.graph, result["results"])
    return result


@known_keywords()
def similar(
    source: Source, entity: str | int, *, top: int = 10, **running: Unpack[Running]
) -> results.Similar:
    return Session(source, **running).similar(entity, top=top)


@known_keywords()
def explain(
    source: Source,
    subject: str | int,
    relation: str | int,
    object: str | int,
    *,
    top: int = 0,
    **running: Unpack[Running],
) -> results.Explanation:
    with Session(source, **running) as session:
        return session.explain(subject, relation, object, top=top)


@known_keywords()
def update(
    source: Source,
    output: PathLike | None = None,
    *,
    add: TripleSource = None,
    remove: TripleSource = None,
    reject: TripleSource = None,
    schema: PathLike | None = None,
    **reading: Unpack[Reading],
) -> tuple[TrainedModel | Program, results.Changes]:
    check_output(output, add, remove, reject, schema)
    with updating(source, output):
        session = Session(source)
        counts = session.update(add=add, remove=remove, reject=reject, schema=schema, **reading)
        if output:
            save(session.source, output)
    return session.source, counts
