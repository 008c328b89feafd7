"""Describing graphs, models and programs, and reporting on runs."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from kgc.api.running import Opened, Spikes
from kgc.api.training import graph_summary
from kgc.files import (
    PathLike,
    Source,
    archive_kind,
    atomic_write,
    check_output,
    load,
    load_program,
    make_folder,
    model_of,
)
from kgc.hardware.program import Program
from kgc.memory import require_expansion_memory
from kgc.models.errors import InputError
from kgc.models.graph.readers import TripleSource, is_path, read_graph
from kgc.models.graph.text import Layout
from kgc.models.scoring.ranking import validation_mrr
from kgc.models.trained import TrainedModel


def info(
    source: "TripleSource | Source",
    *,
    columns: Sequence[str] | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
) -> dict[str, Any]:
    """Describe a graph, a model or a program."""
    stored = isinstance(source, TrainedModel | Program) or (
        is_path(source) and archive_kind(source)
    )
    if not stored:
        graph = read_graph(source, layout=Layout(columns, encoding, delimiter))
        facts = np.bincount((graph.known if graph.set_aside else graph.train)[:, [0, 2]].ravel())
        return {
            "kind": "graph",
            **graph_summary(graph),
            "median_facts_per_entity": float(np.median(facts)),
            "largest_hub": graph.entities[facts.argmax()],
            "largest_hub_facts": int(facts.max()),
        }
    loaded = load(source)
    model = model_of(loaded)
    described = {"kind": "model", **model.summary, **graph_summary(model.graph)}
    if isinstance(loaded, Program):
        described |= {"kind": "program", **loaded.host["summary"]}
    elif "valid_mrr" not in described:
        described["valid_mrr"] = validation_mrr(Opened(model, None, None).scorer, model.graph)
        described["valid_mrr_facts"] = model.graph.held_out_name
    elif model.resume_state:
        described["interrupted"] = True
    return {**described, "settings": asdict(model.settings)}


def report(
    program: "Source | Sequence[Source]",
    output: PathLike | None = None,
    *,
    plots: PathLike | None = None,
    entity: str | None = None,
    engine: str | None = None,
    spikes: PathLike | Spikes | None = None,
) -> dict[str, Any]:
    """Sparsity and cost of one run. With several programs, `programs` lists each one's figures.

    `output` is an HTML page, and `plots` a folder for PDF and SVG figures. `entity` picks the
    raster that both show first.
    """
    from kgc.reporting.figures import measure

    sources = list(program) if isinstance(program, list | tuple) else [program]
    if spikes is not None and len(sources) > 1:
        raise InputError("--spikes belongs to one program, and several are given.")
    check_output(output, *sources, spikes)
    reports = []
    for number, source in enumerate(sources, 1):
        loaded = load_program(source)  # type: ignore[arg-type]
        require_expansion_memory(loaded.network, "the report")
        reports.append(
            measure(
                str(source) if is_path(source) else f"program {number}",
                Opened(loaded, engine or "event", spikes),
            )
        )
    if output or plots is not None:
        from kgc.reporting.page import render_page
        from kgc.reporting.plots import draw_plots, save_plots
        from kgc.reporting.raster import raster_plot

        first = reports[0]
        shown = first.opened.model.graph.entity.number(entity) if entity else 0
        figures = draw_plots(reports)
        if plots is not None:
            save_plots(
                figures | ({"raster": raster_plot(first, shown)} if first.network.spiking else {}),
                make_folder(plots),
            )
        if output:
            with atomic_write(output) as file:
                file.write(render_page(reports, figures, shown).encode())
    if len(reports) == 1:
        return reports[0].figures
    return {**reports[0].figures, "programs": [each.figures for each in reports]}
