"""A program after a change of its graph: only the tiles and cores that it touches are compiled."""

from dataclasses import replace
from operator import attrgetter
from typing import Any

import numpy as np

from kgc.compile.embedding.layers import lower
from kgc.compile.mending import mend_answering
from kgc.compile.options import Job
from kgc.compile.passes import hubs, tiling
from kgc.compile.passes.ranges import check_ranges
from kgc.compile.passes.sequence import run_passes
from kgc.compile.program import Program
from kgc.compile.summaries import CompileSummary, Saving
from kgc.hardware.network.ir import Network
from kgc.hardware.network.tiles import Tile, needed_nodes, part_of
from kgc.models.graph.change import Change
from kgc.models.model import TrainedModel

Array = np.ndarray
# They tell of the graph as it was.
STALE = ("valid_mrr_float", "valid_mrr_chip", "mrr_facts", "on_the_host_because")


def update_program(program: Program, model: TrainedModel) -> Program:
    """Follow the program's own `model`, which was updated. The window keeps its steps."""
    # Graded layers are scaled to fit all their values, so one fact may change every neuron.
    if not program.network.spiking or program.model.has_early_updates:
        from kgc.compile.pipeline import compile_program

        return compile_program(model, program.target, program.options)
    change = Change(program.model.graph, model.graph)
    job = Job(program.target, [program.stimulus], program.options)
    answering, about = mend_answering(program, model, change, job)
    summary: Any = {key: value for key, value in program.summary.items() if key not in STALE}
    updated = replace(program, model=model, answering=answering, summary=summary | about)
    if program.network.populations:
        updated = _with_embedding(updated, program, change.embedded_anew(model.convolutions), job)
    return replace(updated, summary=updated.summary | CompileSummary(ran=updated.parts("chip")))


def _with_embedding(updated: Program, old: Program, changed: Array, job: Job) -> Program:
    model = updated.model
    times = old.readout.times
    assert times and model.embedding
    lowered = lower(model.embedding, model.wiring, job.target.formats, times.steps)
    whole = replace(lowered.network, storage=job.options.storage)
    kept, touched = _sort_tiles(old, whole, changed, job)
    savings: list[Saving] = []
    if kept:
        whole = _passes_beside(kept, touched, whole, old.network, job)
        tiles = kept + [tile for order in touched for tile in tiling.cut_again(whole, job, order)]
    else:
        whole, savings = run_passes(whole, job)
        tiles = tiling.cut_tiles(whole, job)
    sizes = {**tiling.tiled_size(tiles), "steps_run": whole.steps, "passes": savings}
    summary: Any = {**updated.summary, **sizes}
    return replace(
        updated,
        network=whole,
        stimulus=lowered.stimulus,
        readout=lowered.readout,
        summary=summary,
        fingerprint=replace(lowered, network=whole).fingerprint,
        tiles=tiles,
    )


def _sort_tiles(
    old: Program, whole: Network, changed: Array, job: Job
) -> tuple[list[Tile], list[Array]]:
    """Give the tiles that stay as they are, and each other one's entities in order of cores.

    New entities join the last of those.
    """
    last = whole.populations[-1]
    had = len(old.model.graph.entities)
    copied = any(each.nodes != had for each in old.network.populations)
    if copied or hubs.split_hubs(whole, job) is not whole or not all(x.size for x in old.tiles):
        return [], []
    same = np.arange(max(had, last.nodes)) < last.nodes
    same[changed] = False
    kept, touched = [], []
    for tile in old.tiles:
        entities = tile.nodes[last.name]
        if same[entities].all():
            kept.append(tile)
        else:
            entities = entities[np.argsort(tile.cores[last.name].max(axis=1), kind="stable")]
            touched.append(entities[entities < last.nodes])
    if last.nodes > had:
        if kept and not touched:
            touched.append(kept.pop().nodes[last.name])
        joined = touched.pop() if touched else np.arange(0)
        touched.append(np.append(joined, np.arange(had, last.nodes)))
    return kept, [entities for entities in touched if len(entities)]


def _passes_beside(
    kept: list[Tile], touched: list[Array], whole: Network, old: Network, job: Job
) -> Network:
    """Run the passes on the touched entities alone, and join the result to the kept tiles.

    All tiles share the steps and the inhibition. If those must grow, all are checked again.
    """
    last = whole.populations[-1].name
    # One entity stands in where none is touched.
    nodes = needed_nodes(whole, last, np.concatenate(touched or [np.zeros(1, np.int64)]))
    part, _ = run_passes(part_of(whole, nodes), job)
    whole = replace(whole, steps=max(old.steps, part.steps))
    grown = part.steps > old.steps
    for population, before, now in zip(
        whole.populations, old.populations, part.populations, strict=True
    ):
        neuron: Any = max(before.neuron, now.neuron, key=attrgetter("scaled_inhibition"))
        used = np.full(population.used.shape, not job.options.uses("drop-unused"))
        used[nodes[population.name]] = now.used
        for tile in kept:
            used[tile.nodes[population.name]] |= tile.cores[population.name] >= 0
        whole = whole.changed(population, neuron=neuron, used=used)
        grown = grown or neuron != before.neuron
    check_ranges(whole if grown else part_of(whole, nodes), job)
    return whole
