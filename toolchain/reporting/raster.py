"""One entity's spikes in the last two layers: as data for the page, and as a plot."""

import base64
import zlib
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from kgc.hardware.network.ir import Population, Projection, first_steps
from kgc.hardware.synapses import expand
from kgc.reporting.figures import Report
from kgc.reporting.plots import BLUE, GREY, RED, new_plot, plain

# Characters that the rasters may add to the page.
BUDGET = 8_500_000


def raster_data(report: Report, first: int) -> dict[str, Any]:
    """Pack the spikes of as many entities as fit the budget, `first` among them."""
    entities = len(report.spikes.entities)
    # Packed spikes take some 0.8 characters each, and an entity brings its sources along.
    shown = min(entities, BUDGET // report.spikes.first_spike.shape[1])
    while True:
        data = _pack(report, np.append(np.arange(shown - 1), max(first, shown - 1)))
        size = sum(len(array["data"]) for array in data["arrays"].values())
        size += sum(len(name.encode()) + 3 for name in data["names"])
        if size <= BUDGET or shown == 1:
            return {**data, "first": data["names"][min(first, shown - 1)], "entities": entities}
        shown = max(1, min(shown * 2 // 3, shown * BUDGET // size))


def _inputs_of(report: Report, nodes: np.ndarray) -> list[tuple[Projection, np.ndarray]]:
    """List the projections into these nodes of the last layer, and when their senders fired."""
    last = report.network.population(report.program.readout.population)
    sent = {name: first_steps(raster) for name, raster in report.program.stimulus.items()}
    sent |= report.spikes.outputs
    return [(p.of_nodes(nodes), sent[p.sender]) for p in report.network.into(last)]


def _pack(report: Report, nodes: np.ndarray) -> dict[str, Any]:
    network, spikes = report.network, report.spikes
    graph = report.program.model.graph
    inputs = _inputs_of(report, nodes)
    owners = []
    # Steps are stored plus one, so that silence is zero.
    arrays = {"fired": spikes.first_spike[nodes] + 1}
    for k, (p, sent) in enumerate(inputs):
        heard, source = np.unique(p.edges.source, return_inverse=True)
        arrays |= {f"starts{k}": p.edges.starts, f"source{k}": source, f"filter{k}": p.edges.filter}
        arrays |= {f"shifts{k}": p.shifts, f"sent{k}": sent[heard, p.offset :][:, : p.span] + 1}
        sender = network.groups[p.sender]
        owners.append(sender.entity[heard] if isinstance(sender, Population) else nodes[:0])
    named = np.concatenate([nodes, np.setdiff1d(np.concatenate(owners), nodes)])
    position = np.zeros(len(spikes.entities), np.int64)
    position[named] = np.arange(len(named))
    arrays |= {f"owners{k}": position[each] for k, each in enumerate(owners)}
    return {
        "steps": network.steps,
        "layer": len(network.populations),
        "width": spikes.first_spike.shape[1],
        "shown": len(nodes),
        "names": [graph.entity.shown(spikes.entities[entity]) for entity in named],
        "relations": [*map(graph.relation.shown, graph.relations)],
        "projections": [
            {"name": p.name, "span": p.span, "diagonals": p.shifts.shape[1]} for p, _ in inputs
        ],
        "arrays": {name: _encode(array) for name, array in arrays.items()},
    }


def _encode(array: np.ndarray) -> dict[str, Any]:
    small = array.astype(np.min_scalar_type(int(array.max(initial=0))).newbyteorder("<"))
    packed = base64.b64encode(zlib.compress(small.tobytes(), 4))
    return {"bytes": small.itemsize, "data": packed.decode()}


def raster_plot(report: Report, entity: int) -> Figure:
    """Plot an entity's neurons and the inputs of its earliest one, as in the paper's Figure 6."""
    network, spikes = report.network, report.spikes
    depth = len(network.populations) - 1
    fired = spikes.first_spike[entity]
    chosen = int(np.where(fired < 0, network.steps, fired).argmin())
    last = network.population(report.program.readout.population)
    alone = network.changed(last, used=last.used[[entity]])
    parts = []
    for projection, steps in _inputs_of(report, np.array([entity])):
        synapses = expand(alone, projection)
        heard = np.unique(synapses.source)
        own = synapses.source[synapses.starts[chosen] : synapses.starts[chosen + 1]]
        parts.append((np.isin(heard, own), steps.ravel()[heard]))
    inputs, sent = map(np.concatenate, zip(*parts, strict=True))
    causal = (sent < fired[chosen]) | (fired[chosen] < 0)
    figure, axes = new_plot("time step", "")
    height = np.linspace(0, 1.9, len(sent))
    groups = (
        (~inputs, GREY, 3, "other inputs"),
        (inputs & causal, BLUE, 18, "causal inputs"),
        (inputs & ~causal, "black", 18, "late inputs"),
    )
    for group, colour, size, label in groups:
        shown = group & (sent >= 0)
        axes.scatter(sent[shown], height[shown], size, colour, linewidths=0, label=label)
    rows = np.linspace(2.1, 3, len(fired))
    axes.scatter(fired[fired >= 0], rows[fired >= 0], 6, RED, linewidths=0)
    axes.axvline(fired[chosen], color=RED, linewidth=0.8)
    axes.set_yticks([1, 2.55], [f"layer {depth}" if depth else "input", f"layer {depth + 1}"])
    axes.set(xlim=(-0.5, network.steps), title=f"{plain(spikes.entities[entity])}, neuron {chosen}")
    axes.legend(frameon=False, loc="lower right", fontsize=8)
    return figure
