"""One entity's spikes in the last two layers: as data for the page, and as a plot."""

import base64
import zlib
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from kgc.hardware.network import Population, Projection, first_steps
from kgc.hardware.synapses import expand
from kgc.reporting.figures import Report
from kgc.reporting.plots import BLUE, GREY, RED, new_plot, plain

# Characters that the rasters may add to the page.
BUDGET = 8_500_000


def raster_data(report: Report, first: int) -> dict[str, Any]:
    """As many entities as fit the budget, `first` among them."""
    entities = len(report.spikes.entities)
    # Packed spikes take some 0.8 characters each, and an entity brings its sources along.
    shown = min(entities, BUDGET // report.spikes.first_spike.shape[1])
    while True:
        data = _pack(report, np.append(np.arange(shown - 1), max(first, shown - 1)))
        size = sum(len(array["data"]) for array in data["arrays"].values())
        size += sum(len(name.encode()) + 3 for name in data["names"])
        if size <= BUDGET or shown == 1:
            return {**data, "first": report.spikes.entities[first], "entities": entities}
        shown = max(1, min(shown * 2 // 3, shown * BUDGET // size))


def _inputs_of(report: Report, nodes: np.ndarray) -> tuple[list[Projection], np.ndarray]:
    """The projections into these nodes of the last population, and when their sender fired."""
    last, program = report.network.population(report.program.readout.population), report.program
    projections = [projection.of_nodes(nodes) for projection in report.network.into(last)]
    sender = projections[0].sender
    if sender in program.stimulus:
        return projections, first_steps(program.stimulus[sender])
    return projections, report.spikes.outputs[sender]


def _pack(report: Report, nodes: np.ndarray) -> dict[str, Any]:
    network, spikes = report.network, report.spikes
    projections, sent = _inputs_of(report, nodes)
    heard = np.unique(np.concatenate([projection.source for projection in projections]))
    sender = network.groups[projections[0].sender]
    owners = sender.entity[heard] if isinstance(sender, Population) else nodes[:0]
    named = np.concatenate([nodes, np.setdiff1d(owners, nodes)])
    position = np.zeros(len(spikes.entities), np.int64)
    position[named] = np.arange(len(named))
    # Steps are stored plus one, so that silence is zero.
    arrays = {"fired": spikes.first_spike[nodes] + 1, "sent": sent[heard] + 1}
    arrays["owners"] = position[owners]
    for k, p in enumerate(projections):
        arrays |= {f"starts{k}": p.starts, f"source{k}": np.searchsorted(heard, p.source)}
        arrays |= {f"filter{k}": p.filter, f"shifts{k}": p.shifts}
    return {
        "steps": network.steps,
        "layer": len(network.populations),
        "width": spikes.first_spike.shape[1],
        "sentWidth": sent.shape[1],
        "shown": len(nodes),
        "names": [spikes.entities[entity] for entity in named],
        "relations": report.program.model.graph.relations,
        "projections": [
            {"name": p.name, "offset": p.offset, "span": p.span, "diagonals": p.shifts.shape[1]}
            for p in projections
        ],
        "arrays": {name: _encode(array) for name, array in arrays.items()},
    }


def _encode(array: np.ndarray) -> dict[str, Any]:
    small = array.astype(np.min_scalar_type(int(array.max(initial=0))).newbyteorder("<"))
    packed = base64.b64encode(zlib.compress(small.tobytes(), 4))
    return {"bytes": small.itemsize, "data": packed.decode()}


def raster_plot(report: Report, entity: int) -> Figure:
    """The paper's Figure 6: an entity's neurons, and the inputs of its earliest neuron."""
    network, spikes = report.network, report.spikes
    depth, fired = len(network.populations) - 1, spikes.first_spike[entity]
    chosen = int(np.where(fired < 0, network.steps, fired).argmin())
    projections, sent = _inputs_of(report, np.array([entity]))
    last = network.population(report.program.readout.population)
    synapses = [expand(network.changed(last, used=last.used[[entity]]), p) for p in projections]
    heard = np.unique(np.concatenate([each.source for each in synapses]))
    by_chosen = [each.source[each.starts[chosen] : each.starts[chosen + 1]] for each in synapses]
    inputs, sent = np.isin(heard, np.concatenate(by_chosen)), sent.ravel()[heard]
    causal = (sent < fired[chosen]) | (fired[chosen] < 0)
    figure, axes = new_plot("time step", "")
    height = np.linspace(0, 1.9, len(heard))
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
