"""The report's plots, drawn once for the page and for papers."""

import io
import math
import warnings
from collections import defaultdict
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator, NullFormatter
from matplotlib.transforms import Bbox

from kgc.hardware.chips.target import RESOURCES
from kgc.hardware.host.locks import Lock
from kgc.hardware.network.ir import SILENT
from kgc.models.scoring.ranking import affordable, evenly, filtered_ranks, mean_reciprocal
from kgc.models.settings.fields import Architecture
from kgc.reporting.figures import Report
from kgc.reporting.lines import names_of

BLUE, RED, GREY = "#2563a8", "#c8412f", "#a9b0b8"
PALETTE = (BLUE, RED, "#2e8b57", "#b8860b", "#7a4fa3")
CURVE_POINTS = 16
# Among very many entities, a point ranks fewer facts: for about so many scores, down to so many.
CURVE_FACTS = 1000
CURVE_SCORES = 2 * 10**7
FEWEST_ON_CURVE = 100
LABELLED_ENTITIES = 14
TRIED_LABELS = 60


def new_plot(x_label: str, y_label: str, width: float = 5.2) -> tuple[Figure, Axes]:
    figure = Figure((width, 3.6), layout="constrained")
    axes = figure.subplots()
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.set_prop_cycle(color=PALETTE)
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def plain(name: str, most: int = 28) -> str:
    """Shorten a name to a label that Matplotlib takes neither for mathematics nor for hidden."""
    name = "".join(c for c in name if c.isprintable())
    short = name if len(name) <= most else "…" + name[1 - most :]
    return (" " if short.startswith("_") else "") + short.replace("$", r"\$")


def draw_plots(reports: list[Report]) -> dict[str, Figure]:
    """Plot the accuracy of all programs, and everything else for the first."""
    first = reports[0]
    plots = {}
    if first.timed:
        plots["spike_times"] = _spike_times(first)
    if first.network.populations:
        plots["float_against_chip"] = _float_against_chip(first)
        plots |= {"entity_map": _entity_map(first), "core_use": _core_use(first)}
    names = [plain(name) for name in names_of([each.figures for each in reports])]
    if len(reports) > 1:
        for figure in plots.values():
            figure.axes[0].set_title(names[0], loc="left", size=9)
    if "entity_map" in plots:
        _drop_covered_labels(plots["entity_map"])
    if timed := {name: each for name, each in zip(names, reports, strict=True) if each.timed}:
        plots["accuracy_by_step"] = _accuracy(timed)
    return plots


_GLOBAL_SETTINGS = Lock()


def as_bytes(figure: Figure, kind: str) -> bytes:
    buffer = io.BytesIO()
    with (
        _GLOBAL_SETTINGS,
        warnings.catch_warnings(),
        matplotlib.rc_context({"svg.fonttype": "none", "pdf.fonttype": 42}),
    ):
        # In SVG the viewer's fonts draw the scripts that Matplotlib's own lacks.
        warnings.filterwarnings("ignore", "Glyph")
        figure.savefig(buffer, format=kind, dpi=170)
    return buffer.getvalue()


def plot_files(figures: dict[str, Figure]) -> dict[str, bytes]:
    """Render each figure as PDF and as SVG, by file name."""
    kinds = "pdf", "svg"
    return {f"{name}.{kind}": as_bytes(x, kind) for name, x in figures.items() for kind in kinds}


def _spike_times(report: Report) -> Figure:
    figure, axes = new_plot("time step", "spikes")
    for depth, steps in enumerate(report.spikes.layers, 1):
        counts = np.bincount(steps[steps >= 0], minlength=report.network.steps)
        axes.stairs(counts, fill=True, alpha=0.75, label=f"layer {depth}", color=PALETTE[depth - 1])
    axes.legend(frameon=False)
    return figure


def _curve_facts(report: Report) -> np.ndarray:
    graph = report.program.model.graph
    return affordable(report.facts, graph, CURVE_SCORES, FEWEST_ON_CURVE, CURVE_FACTS)


def _accuracy_by_step(report: Report) -> tuple[np.ndarray, list[float]]:
    """Compute the MRR if the run ended early. Later spikes count as silence, or as due next."""
    spikes = report.spikes.first_spike
    triples = _curve_facts(report)
    last = report.network.steps - 1
    first = spikes[spikes >= 0].min(initial=last)
    steps = np.unique(np.linspace(first, last, CURVE_POINTS).round().astype(int))
    neutral = report.program.readout.times and report.program.readout.times.neutral
    scores = []
    for step in steps:
        waiting = ((spikes < 0) | (spikes > step)) & (step < last)
        so_far = np.where(waiting, SILENT if neutral else step + 1, spikes)
        scorer = report.match(report.program.vectors(so_far))
        scores.append(mean_reciprocal(filtered_ranks(scorer, triples, report.known)))
    return steps, scores


def _accuracy(reports: dict[str, Report]) -> Figure:
    ranked = " or ".join(dict.fromkeys(each.figures["mrr_facts"] for each in reports.values()))
    figure, axes = new_plot("run ended after step", f"the match's MRR, {ranked} facts")
    for name, report in reports.items():
        (curve,) = axes.plot(*_accuracy_by_step(report), marker="o", markersize=3, label=name)
        ranks = filtered_ranks(report.float_match, _curve_facts(report), report.known)
        style = {"color": curve.get_color(), "linestyle": "--", "linewidth": 1}
        axes.axhline(mean_reciprocal(ranks), label=f"{name}, floating point", **style)  # type: ignore[arg-type]
    axes.set_ylim(bottom=0)
    axes.legend(frameon=False, fontsize=8)
    return figure


def _float_against_chip(report: Report) -> Figure:
    figure, axes = new_plot("score in floating point", "score on the chip")
    triples = evenly(report.facts, 2000)
    exact = report.float_match.facts(triples)
    axes.axline((exact.mean(), exact.mean()), slope=1, color=GREY, linewidth=1)
    chip = report.match(report.snapshot.embedded().vectors).facts(triples)
    axes.scatter(exact, chip, s=8, alpha=0.6, linewidths=0, zorder=3, rasterized=True)
    return figure


def _entity_map(report: Report) -> Figure:
    graph = report.program.model.graph
    vectors = np.asarray(report.snapshot.vectors(), float)
    centred = vectors - vectors.mean(axis=0)
    variance, directions = np.linalg.eigh(centred.T @ centred)
    # The largest components come last.
    points = centred @ directions[:, [-1, -2]]
    share = variance[::-1] / max(variance.sum(), 1e-12)
    figure, axes = new_plot(f"component 1 ({share[0]:.0%})", f"component 2 ({share[1]:.0%})")
    facts = np.bincount(graph.train[:, [0, 2]].ravel(), minlength=len(points))
    size = float(np.clip(4000 / len(points), 2, 22))
    axes.scatter(points[:, 0], points[:, 1], s=size, alpha=0.55, linewidths=0, rasterized=True)
    middle = (points[:, 0].min() + points[:, 0].max()) / 2
    for entity in np.argsort(-facts, kind="stable")[:TRIED_LABELS]:
        name = plain(graph.entity.shown(graph.entities[entity]), 22)
        side = "right" if points[entity, 0] > middle else "left"
        label = axes.annotate(
            name, points[entity], (0, 3), textcoords="offset points", size=7, ha=side
        )
        label.set_in_layout(False)
    return figure


def _drop_covered_labels(figure: Figure) -> None:
    """Remove labels that overlap earlier ones, with a margin for a viewer's wider font."""
    figure.draw_without_rendering()
    axes = figure.axes[0]
    kept: dict[Any, Bbox] = {}
    for label in list(axes.texts):
        box = label.get_window_extent().expanded(1.5, 1.3)
        if len(kept) < LABELLED_ENTITIES and not box.count_overlaps([*kept.values()]):
            kept[label] = box
        else:
            label.remove()
    across, up = np.transpose([label.xy for label in kept])
    axes.scatter(across, up, s=12, color=RED, linewidths=0)


def _core_use(report: Report) -> Figure:
    """Plot how full each core is, in the resource that it has least of, with a row for a chip."""
    target = report.program.target
    use_by_chip = defaultdict(list)
    for core in report.figures["by_core"]:
        limited = [name for name in RESOURCES if name in core and getattr(target, name)]
        use = max((100 * core[name] / getattr(target, name) for name in limited), default=0)
        use_by_chip[core["tile"], core["chip"]].append(use)
    width = max(*map(len, use_by_chip.values()), min(target.cores, 128))
    grid = np.full((len(use_by_chip), width), np.nan)
    for row, uses in zip(grid, use_by_chip.values(), strict=True):
        row[: len(uses)] = uses
    tiled = report.figures["tiles"] > 1
    figure, axes = new_plot("core", "tile, chip" if tiled else "chip", width=10.4)
    figure.set_figheight(min(1.5 + 0.15 * len(grid), 4.5))
    # No colour of the scale is near white, so that a core in use never looks free.
    colours = matplotlib.colormaps["viridis_r"].with_extremes(bad="white")
    image = axes.imshow(grid, colours, vmin=0, vmax=100, aspect="auto", interpolation="nearest")
    labels = [f"{tile}, {chip}" if tiled else str(chip) for tile, chip in use_by_chip]
    ticks = range(0, len(grid), math.ceil(len(grid) / 10))
    axes.set_yticks(ticks, [labels[k] for k in ticks])
    axes.vlines(np.arange(grid.shape[1]) + 0.5, -0.5, len(grid) - 0.5, color=GREY, linewidth=0.3)
    figure.colorbar(image, ax=axes, label="% used", pad=0.01, aspect=4 * figure.get_figheight())
    return figure


def frontier_plot(points: list[Any], cost: str, facts: str) -> Figure:
    """Plot a sweep's MRR against the energy named `cost`, by which the `points` are sorted."""
    work = "an embedding run" if cost == "energy_joules" else "a query"
    figure, axes = new_plot(f"energy of {work}, estimated", f"MRR of {facts} facts", 7.5)
    by_model = defaultdict(list)
    for point in points:
        by_model[point["settings"].get("model", Architecture.model)].append(point)
    for model, own in by_model.items():
        mrrs = [point["mrr"] for point in own]
        if not own[0][cost]:
            # Zero has no place on a logarithmic axis.
            axes.axhline(max(mrrs), color=GREY, linestyle="--", label=f"{model}, at no energy")
            continue
        label = f"{model}, without the host's work" if own[0]["host_macs"] else model
        axes.scatter([point[cost] for point in own], mrrs, 18, label=label)
    if frontier := [point for point in points if point["frontier"]]:
        energies = [point[cost] for point in [*frontier, points[-1]]]
        mrrs = [point["mrr"] for point in [*frontier, frontier[-1]]]
        axes.step(energies, mrrs, where="post", color=GREY, zorder=0, label="frontier")
    axes.set_xscale("log")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter(EngFormatter("J"))
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.legend(frameon=False, fontsize=8)
    return figure
