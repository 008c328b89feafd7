"""The thesis's plots: how much the graph network gains over the feed-forward one."""

from collections import defaultdict
from typing import Any

import numpy as np

from kgc.reporting.plots import new_plot, plain, plot_files

PLOTTED = ("embedding", "train_size", "optimiser")


def gain_plots(rows: list[dict[str, Any]]) -> dict[str, bytes]:
    """Plot the gain by embedding, training share and optimiser, each averaged over the others."""
    pairs: dict[tuple, dict[str, dict[str, Any]]] = defaultdict(dict)
    for row in rows:
        pairs[tuple(row[key] for key in ("graph", "attribute", *PLOTTED))][row["head"]] = row
    both = (pair for pair in pairs.values() if len(pair) == 2)
    gains = [(pair["gnn"], _gain(pair["gnn"], pair["mlp"])) for pair in both]
    if not gains:
        return {}
    figures = {}
    for key in PLOTTED:
        grouped = defaultdict(list)
        for row, gain in gains:
            grouped[f"{plain(row['graph'])}\n{plain(row['attribute'], 20)}", row[key]].append(gain)
        tasks, series = (list(dict.fromkeys(part)) for part in zip(*grouped, strict=True))
        figure, axes = new_plot("", "gain of the graph network, %", width=3.5 + 1.7 * len(tasks))
        width = 0.8 / len(series)
        for k, label in enumerate(series):
            heights = [np.mean(grouped.get((task, label), np.nan)) for task in tasks]
            places = np.arange(len(tasks)) + (k + 0.5) * width - 0.4
            axes.bar(places, heights, width, label=plain(str(label)), color=f"C{k}")
        axes.axhline(0, color="black", linewidth=0.8)
        axes.set_xticks(range(len(tasks)), tasks, fontsize=8)
        figure.legend(title=key.replace("_", " "), frameon=False, loc="outside right upper")
        figures[f"gain_by_{key}"] = figure
    return plot_files(figures)


def _gain(gnn: dict[str, Any], mlp: dict[str, Any]) -> float:
    """Compute the fall in MAE, or the rise in accuracy, in percent."""
    if gnn.get("mae") is not None:
        return 100 * (mlp["mae"] - gnn["mae"]) / max(mlp["mae"], 1e-12)
    return 100 * (gnn["accuracy"] - mlp["accuracy"]) / max(mlp["accuracy"], 1e-12)
