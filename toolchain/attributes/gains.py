"""The thesis's plots: how much the graph network gains over the feed-forward one."""

from collections import defaultdict
from typing import Any

import numpy as np

from kgc.reporting.plots import new_plot, plain, plot_files


def gain_plots(rows: list[dict[str, Any]]) -> dict[str, bytes]:
    """One plot each by training share, optimiser and embedding, averaged over the other two."""
    axes_of_grid = ("graph", "attribute", "embedding", "train_size", "optimiser")
    pairs: dict[tuple, dict[str, dict[str, Any]]] = defaultdict(dict)
    for row in rows:
        pairs[tuple(row[key] for key in axes_of_grid)][row["head"]] = row
    both = (pair for pair in pairs.values() if len(pair) == 2)
    gains = [(pair["gnn"], _gain(pair["gnn"], pair["mlp"])) for pair in both]
    if not gains:
        return {}
    figures = {}
    for key in axes_of_grid[2:]:
        grouped = defaultdict(list)
        for row, gain in gains:
            grouped[f"{plain(row['graph'])}\n{plain(row['attribute'], 20)}", row[key]].append(gain)
        tasks, series = (list(dict.fromkeys(part)) for part in zip(*grouped, strict=True))
        figure, axes = new_plot("", "gain of the graph network, %", width=3.5 + 1.7 * len(tasks))
        for k, label in enumerate(series):
            heights = [np.mean(grouped.get((task, label), np.nan)) for task in tasks]
            shift = (k + 0.5) * 0.8 / len(series) - 0.4
            places, width = np.arange(len(tasks)) + shift, 0.8 / len(series)
            axes.bar(places, heights, width, label=plain(str(label)), color=f"C{k}")
        axes.axhline(0, color="black", linewidth=0.8)
        axes.set_xticks(range(len(tasks)), tasks, fontsize=8)
        figure.legend(title=key.replace("_", " "), frameon=False, loc="outside right upper")
        figures[f"gain_by_{key}"] = figure
    return plot_files(figures)


def _gain(graph: dict[str, Any], plain_row: dict[str, Any]) -> float:
    """The fall in MAE, or the rise in accuracy, in percent."""
    metric, sign = ("mae", -1) if graph.get("mae") is not None else ("accuracy", 1)
    return 100 * sign * (graph[metric] - plain_row[metric]) / max(plain_row[metric], 1e-12)
