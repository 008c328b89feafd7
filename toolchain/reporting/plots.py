"""The report's plots, drawn once for the page and for papers."""

import io
import math
import warnings
from collections import Counter
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from kgc.hardware.chips.target import RESOURCES
from kgc.models.encoders.stack import float_vectors
from kgc.models.scoring.ranking import (
    KnownAnswers,
    evenly,
    filtered_ranks,
    mean_reciprocal,
    validation_mrr,
)
from kgc.outputs import atomic_write
from kgc.reporting.figures import Report

BLUE, RED, GREY = "#2563a8", "#c8412f", "#a9b0b8"
PALETTE = (BLUE, RED, "#2e8b57", "#b8860b", "#7a4fa3")
CURVE_POINTS = 16
CURVE_TRIPLES = 1000
LABELLED_ENTITIES = 14


def new_plot(x_label: str, y_label: str, width: float = 5.2) -> tuple[Figure, Axes]:
    figure = Figure((width, 3.6), layout="constrained")
    axes = figure.subplots()
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.set_prop_cycle(color=PALETTE)
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def plain(name: str, most: int = 28) -> str:
    """A name as a short label, which Matplotlib takes neither for mathematics nor for hidden."""
    name = "".join(c for c in name if c.isprintable())
    short = name if len(name) <= most else "…" + name[1 - most :]
    return (" " if short.startswith("_") else "") + short.replace("$", r"\$")


def draw_plots(reports: list[Report]) -> dict[str, Figure]:
    first = reports[0]
    timed: dict[str, Figure] = {}
    if not first.network.populations:
        return timed
    if first.timed:
        timed = {"spike_times": _spike_times(first), "accuracy_by_step": _accuracy(reports)}
    return timed | {
        "float_against_chip": _float_against_chip(first),
        "entity_map": _entity_map(first),
        "core_use": _core_use(first),
    }


def as_bytes(figure: Figure, kind: str) -> bytes:
    buffer = io.BytesIO()
    with (
        warnings.catch_warnings(),
        matplotlib.rc_context({"svg.fonttype": "none", "pdf.fonttype": 42}),
    ):
        # In SVG the viewer's fonts draw the scripts that Matplotlib's own lacks.
        warnings.filterwarnings("ignore", "Glyph")
        figure.savefig(buffer, format=kind, dpi=170)
    return buffer.getvalue()


def save_plots(figures: dict[str, Figure], folder: Path) -> None:
    for name, figure in figures.items():
        for kind in ("pdf", "svg"):
            with atomic_write(folder / f"{name}.{kind}") as file:
                file.write(as_bytes(figure, kind))


def _spike_times(report: Report) -> Figure:
    figure, axes = new_plot("time step", "spikes")
    for depth, steps in enumerate(report.spikes.layers, 1):
        counts = np.bincount(steps[steps >= 0], minlength=report.network.steps)
        axes.stairs(counts, fill=True, alpha=0.75, label=f"layer {depth}", color=PALETTE[depth - 1])
    axes.legend(frameon=False)
    return figure


def accuracy_by_step(report: Report) -> tuple[np.ndarray, list[float]]:
    """The MRR if the run ended after a step, with later spikes taken to come next."""
    graph, spikes = report.program.model.graph, report.spikes.first_spike
    known = KnownAnswers(graph.known, len(graph.relations))
    triples, last = evenly(graph.held_out, CURVE_TRIPLES), report.network.steps - 1
    steps = np.linspace(spikes[spikes >= 0].min(initial=last), last, CURVE_POINTS)
    steps, scores = np.unique(steps.round().astype(int)), []
    for step in steps:
        waiting = ((spikes < 0) | (spikes > step)) & (step < last)
        scorer = report.program.match(np.where(waiting, step + 1, spikes))
        scores.append(mean_reciprocal(filtered_ranks(scorer, triples, known)))
    return steps, scores


def _accuracy(reports: list[Report]) -> Figure:
    ranked = " or ".join(dict.fromkeys(report.figures["mrr_facts"] for report in reports))
    figure, axes = new_plot("run ended after step", f"the match's MRR, {ranked} facts")
    for report in (each for each in reports if each.timed):
        label = plain(report.figures["program"])
        axes.plot(*accuracy_by_step(report), marker="o", markersize=3, label=label)
    model = reports[0].program.model
    exact = validation_mrr(model.match(float_vectors(model)), model.graph, CURVE_TRIPLES)
    axes.axhline(exact, color=GREY, linestyle="--", label="floating point, whole run")
    axes.set_ylim(bottom=0)
    axes.legend(frameon=False)
    return figure


def _float_against_chip(report: Report) -> Figure:
    figure, axes = new_plot("score in floating point", "score on the chip")
    model = report.program.model
    triples = model.graph.held_out[:2000]
    exact = model.match(float_vectors(model)).facts(triples)
    axes.axline((exact.mean(), exact.mean()), slope=1, color=GREY, linewidth=1)
    chip = report.program.match(report.spikes.first_spike).facts(triples)
    axes.scatter(exact, chip, s=8, alpha=0.6, linewidths=0, zorder=3, rasterized=True)
    return figure


def _entity_map(report: Report) -> Figure:
    graph, vectors = report.program.model.graph, report.session.embeddings()[1].astype(float)
    centred = vectors - vectors.mean(axis=0)
    variance, directions = np.linalg.eigh(centred.T @ centred)
    points, share = centred @ directions[:, :-3:-1], variance[::-1] / max(variance.sum(), 1e-12)
    figure, axes = new_plot(f"component 1 ({share[0]:.0%})", f"component 2 ({share[1]:.0%})")
    facts = np.bincount(graph.train[:, [0, 2]].ravel(), minlength=len(points))
    size = float(np.clip(4000 / len(points), 2, 22))
    axes.scatter(points[:, 0], points[:, 1], s=size, alpha=0.55, linewidths=0, rasterized=True)
    scaled = (points - points.min(axis=0)) / np.maximum(np.ptp(points, axis=0), 1e-12)
    labelled: list[int] = []
    for entity in np.argsort(-facts, kind="stable")[:500]:
        crowded = (abs(scaled[entity] - scaled[labelled]) < (0.45, 0.06)).all(axis=1).any()
        if not crowded and len(labelled) < LABELLED_ENTITIES:
            labelled.append(entity)
            name = plain(graph.entities[entity], 22)
            side = "right" if scaled[entity, 0] > 0.6 else "left"
            axes.annotate(name, points[entity], (0, 3), textcoords="offset points", size=7, ha=side)
    axes.scatter(points[labelled, 0], points[labelled, 1], s=12, color=RED, linewidths=0)
    return figure


def _core_use(report: Report) -> Figure:
    chip, cores = report.program.target, report.figures["by_core"]
    limited = [name for name in RESOURCES if name in cores[0] and getattr(chip, name)]
    chips = Counter((core["tile"], core["chip"]) for core in cores)
    row = {place: k for k, place in enumerate(chips)}
    grid = np.full((len(chips), max(*chips.values(), min(chip.cores, 128))), np.nan)
    filled = np.zeros(len(grid), int)
    for core in cores:
        shares, k = (
            (100 * core[x] / getattr(chip, x) for x in limited),
            row[core["tile"], core["chip"]],
        )
        grid[k, filled[k]] = max(shares, default=0)
        filled[k] += 1
    figure, axes = new_plot("core", "chip", width=10.4)
    figure.set_figheight(min(1.5 + 0.15 * len(grid), 4.5))
    colours = matplotlib.colormaps["Blues"].with_extremes(bad="#f1f2f4")
    image = axes.imshow(grid, colours, vmin=0, vmax=100, aspect="auto", interpolation="nearest")
    axes.set_yticks(range(0, len(grid), math.ceil(len(grid) / 10)))
    axes.vlines(np.arange(grid.shape[1]) + 0.5, -0.5, len(grid) - 0.5, color="white", linewidth=0.5)
    figure.colorbar(image, ax=axes, label="% used", pad=0.01, aspect=4 * figure.get_figheight())
    return figure
