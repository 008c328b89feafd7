"""Describing graphs, models and programs, and reporting on runs."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from kgc import results
from kgc.api.calls import Asking, open_session
from kgc.api.training import graph_summary
from kgc.compile.constants import constants
from kgc.compile.program import Program
from kgc.hardware.errors import InputError
from kgc.keywords import known_keywords
from kgc.models.scoring.ranking import validation_mrr
from kgc.readers.text import Layout, Reading
from kgc.readers.triples import TripleSource, is_path, read_graph
from kgc.reasoning.rulings import Rulings
from kgc.reasoning.schema import Schema
from kgc.results import Figures, Info
from kgc.runtime.labels import with_labels
from kgc.runtime.session import Session
from kgc.storage.files import Source, is_stored
from kgc.storage.outputs import PathLike, check_output, check_unnamed, output_folder, write_files
from kgc.storage.schema_files import describe, write_schema


@known_keywords()
def info(source: TripleSource | Source, **reading: Unpack[Reading]) -> Info:
    """Describe a graph, a model or a program."""
    if not is_stored(source):
        graph = read_graph(source, layout=Layout(**reading))
        facts = np.bincount((graph.known if graph.set_aside else graph.train)[:, [0, 2]].ravel())
        return {
            "kind": "graph",
            **graph_summary(graph),
            "median_facts_per_entity": float(np.median(facts)),
            "largest_hub": graph.entities[facts.argmax()],
            "largest_hub_facts": int(facts.max()),
        }
    session = Session(source)
    model = session.model
    counts = graph_summary(model.graph)
    if model.set_aside:
        counts["valid_triples"] = len(model.set_aside.facts)
    described: Info = {"kind": "model", **model.summary, **counts}
    described["triples_rejected"] = len(model.graph.rejected)
    if isinstance(session.source, Program):
        described = {**described, "kind": "program", **session.snapshot.summary}
        described["constants"] = constants(session.source)
    elif "valid_mrr" not in described:
        described["valid_mrr"] = validation_mrr(session.snapshot.scorer, model.graph)
        described["valid_mrr_facts"] = model.graph.held_out_name
    if model.resume_state:
        described["interrupted"] = True
    return {**described, "settings": model.settings}


@known_keywords()
def schema(
    source: TripleSource | Source, output: PathLike | None = None, **reading: Unpack[Reading]
) -> results.Schema:
    """Tell what kgc believes of each relation of a graph, a model or a program.

    `output` gets it as a TOML file, which `train` and `update` take as their `schema`.
    """
    check_output(output, source)
    if is_stored(source):
        described = Session(source).schema()
    else:
        graph = read_graph(source, layout=Layout(**reading))
        described = with_labels(graph, describe(Schema(graph, Rulings())))
    if output:
        write_schema(described, output)
    return described


@known_keywords()
def report(
    program: Source | Sequence[Source],
    output: PathLike | None = None,
    *,
    plots: PathLike | None = None,
    entity: str | None = None,
    graph: TripleSource = None,
    split: str | None = None,
    force: bool = False,
    **options: Unpack[Asking],
) -> Figures:
    """Measure accuracy, sparsity and cost. With several programs, `programs` lists each one's.

    `output` is an HTML page, and `plots` a folder for PDF and SVG figures. `entity` picks the
    raster and the query that are shown. With a `graph`, the accuracy is that of `evaluate`.
    """
    from kgc.reporting.figures import measure

    sources: list[Any] = [*program] if isinstance(program, list | tuple) else [program]
    if options.get("spikes") is not None and len(sources) > 1:
        raise InputError("--spikes belongs to one program, and several are given.")
    if split and graph is None:
        raise InputError("--split chooses a file of --graph. Give that too.")
    inputs = *sources, options.get("spikes"), graph
    check_output(output, *inputs)
    folder = None if plots is None else output_folder(plots)
    reports = []
    for k, source in enumerate(sources, 1):
        session, reading = open_session(source, options.copy())
        ranked = None if graph is None else (graph, split, Layout(**reading))
        name = str(source) if is_path(source) else f"program {k}"
        reports.append(measure(name, session.snapshot, entity if k == 1 else None, ranked))
    first = reports[0]
    if output or folder:
        from kgc.reporting.page import render_page
        from kgc.reporting.plots import draw_plots, plot_files
        from kgc.reporting.raster import raster_plot

        shown = 0 if entity is None else first.program.model.graph.entity.number(entity)
        figures = draw_plots(reports)
        files = {}
        if folder and not figures:
            raise InputError("--plots draws an embedding network, and this program has none.")
        if folder:
            raster = {"raster": raster_plot(first, shown)} if first.timed else {}
            files = {folder / name: x for name, x in plot_files(figures | raster).items()}
            check_unnamed(files, *inputs, force=force)
        if output:
            if Path(output).resolve() in map(Path.resolve, files):
                raise InputError(f"{output} is also the name of a plot. Choose another -o.")
            files[Path(output)] = render_page(reports, figures, shown).encode()
        write_files(files)
    if len(reports) == 1:
        return first.figures
    return {**first.figures, "programs": [each.figures for each in reports]}
