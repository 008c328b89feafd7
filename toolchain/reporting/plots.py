"""The report's plots, drawn once for the page and for papers."""

import io
import math
import warnings
from collections import Counter, defaultdict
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
CURVE_FACTS, CURVE_SCORES, FEWEST_ON_CURVE = 1000, 2 * 10**7, 100
LABELLED_ENTITIES, TRIED_LABELS = 14, 60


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
    """The accuracy of all programs; the rest of the first, named if there are several."""
    first, plots = reports[0], {}
    if first.timed:
        plots["spike_times"] = _spike_times(first)
    if first.network.populations:
        plots["float_against_chip"] = _float_against_chip(first)
        plots |= {"entity_map": _entity_map(first), "core_use": _core_use(first)}
    names = [plain(name) for name in names_of([each.figures for each in reports])]
    for figure in plots.values() if len(reports) > 1 else ():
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
    """Each figure as PDF and as SVG, by file name."""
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


def accuracy_by_step(report: Report) -> tuple[np.ndarray, list[float]]:
    """The MRR if the run ended after a step, with later spikes as silence, or to come next."""
    spikes, known = report.spikes.first_spike, report.known
    triples, last = _curve_facts(report), report.network.steps - 1
    steps = np.linspace(spikes[spikes >= 0].min(initial=last), last, CURVE_POINTS)
    steps, scores = np.unique(steps.round().astype(int)), []
    neutral = report.program.readout.times and report.program.readout.times.neutral
    for step in steps:
        waiting = ((spikes < 0) | (spikes > step)) & (step < last)
        so_far = np.where(waiting, SILENT if neutral else step + 1, spikes)
        scorer = report.match(report.program.vectors(so_far))
        scores.append(mean_reciprocal(filtered_ranks(scorer, triples, known)))
    return steps, scores


def _accuracy(reports: dict[str, Report]) -> Figure:
    ranked = " or ".join(dict.fromkeys(each.figures["mrr_facts"] for each in reports.values()))
    figure, axes = new_plot("run ended after step", f"the match's MRR, {ranked} facts")
    for name, report in reports.items():
        (curve,) = axes.plot(*accuracy_by_step(report), marker="o", markersize=3, label=name)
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
    graph, vectors = report.program.model.graph, np.asarray(report.snapshot.vectors(), float)
    centred = vectors - vectors.mean(axis=0)
    variance, directions = np.linalg.eigh(centred.T @ centred)
    points, share = centred @ directions[:, :-3:-1], variance[::-1] / max(variance.sum(), 1e-12)
    figure, axes = new_plot(f"component 1 ({share[0]:.0%})", f"component 2 ({share[1]:.0%})")
    facts = np.bincount(graph.train[:, [0, 2]].ravel(), minlength=len(points))
    size = float(np.clip(4000 / len(points), 2, 22))
    axes.scatter(points[:, 0], points[:, 1], s=size, alpha=0.55, linewidths=0, rasterized=True)
    for entity in np.argsort(-facts, kind="stable")[:TRIED_LABELS]:
        name = plain(graph.entity.shown(graph.entities[entity]), 22)
        side = (
            "right" if points[entity, 0] > np.ptp(points[:, 0]) / 2 + points[:, 0].min() else "left"
        )
        label = axes.annotate(
            name, points[entity], (0, 3), textcoords="offset points", size=7, ha=side
        )
        label.set_in_layout(False)
    return figure


def _drop_covered_labels(figure: Figure) -> None:
    """Earlier labels win. Each is given room, as the viewer's font may be wider than ours."""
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
    tiled = report.figures["tiles"] > 1
    figure, axes = new_plot("core", "tile, chip" if tiled else "chip", width=10.4)
    figure.set_figheight(min(1.5 + 0.15 * len(grid), 4.5))
    # No colour of the scale is near white, so that a core in use never looks free.
    colours = matplotlib.colormaps["viridis_r"].with_extremes(bad="white")
    image = axes.imshow(grid, colours, vmin=0, vmax=100, aspect="auto", interpolation="nearest")
    ticks, places = range(0, len(grid), math.ceil(len(grid) / 10)), list(chips)
    axes.set_yticks(ticks, [", ".join(map(str, places[k][not tiled :])) for k in ticks])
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
