"""The order of the compiler's passes, in one place."""

import hashlib
import json
from dataclasses import replace
from typing import Any

import numpy as np

from kgc.compile.accuracy import Judge, fewest_steps, final_mrrs, finer_steps
from kgc.compile.answering.lowering import compile_answering
from kgc.compile.lowering import Lowered, lower
from kgc.compile.options import Job, Options
from kgc.compile.passes import hubs, inhibition, ranges, shrink, tiling
from kgc.compile.program import Program
from kgc.compile.readout import Readout
from kgc.hardware.chips.target import Target
from kgc.hardware.chips.usage import placed_size
from kgc.hardware.errors import ChipError
from kgc.hardware.network import Graded, Network
from kgc.hardware.tiles import Tile
from kgc.memory import SIMULATED_BYTES, require_expansion_memory
from kgc.models.scoring.scorer import VectorScorer
from kgc.models.trained import TrainedModel
from kgc.results import CompileSummary, Saving
from kgc.stored import flatten

PASSES = {
    "split-hubs": hubs.split_hubs,
    "drop-unused": shrink.drop_unused,
    "fire-once": inhibition.fire_once,
    "stop-early": shrink.stop_early,
    "check-fields": ranges.check_fields,
    "check-state": ranges.check_state,
}


def compile_program(model: TrainedModel, target: Target, options: Options) -> Program:
    lowered, exact = Lowered(Network(1, [], [], [], []), {}, Readout("")), None
    sizes: CompileSummary = {"steps": 0, "steps_run": 0, "neurons": 0, "synapses": 0}
    sizes |= {"cores": 0, "chips": 0, "tiles": 0, "passes": []}
    job, tiles = Job(target, [], options), []
    if not model.layers:
        _check_possible({Graded.kind}, False, target, options)
    # Only this network can be too large, and the user should hear of that soon.
    answering, about = compile_answering(model, job)
    if model.layers:
        lowered, sizes, exact = _compile_embedding(model, target, options)
        tiles = tiling.cut_tiles(lowered.network, job)
        sizes = {**sizes, **_tiled_size(lowered.network, tiles, target)}
    summary: CompileSummary = {"target": options.target, "chip": target.name, **sizes, **about}
    summary["passes"] = summary.pop("passes")
    summary["ranges_checked"] = ranges.COVERAGE + ranges.QUERY_COVERAGE * bool(answering)
    parts = lowered.network, lowered.stimulus, lowered.readout, replace(model, resume_state=None)
    program = Program(target, *parts, options, summary, _fingerprint(lowered), answering, tiles)
    summary["valid_mrr_float"], summary["valid_mrr_chip"] = final_mrrs(program, exact)
    summary["mrr_facts"], summary["ran"] = model.graph.held_out_name, program.parts("chip")
    return program


def _compile_embedding(
    model: TrainedModel, target: Target, options: Options
) -> tuple[Lowered, CompileSummary, VectorScorer]:
    lowered = lower(model, model.wiring, target.formats, model.steps)
    kinds = {population.neuron.kind for population in lowered.network.populations}
    _check_possible(kinds, bool(lowered.readout.times), target, options)
    # The whole network's synapses are expanded only a slice at a time.
    require_expansion_memory(lowered.network, "compiling", 0, bytes_per_neuron=SIMULATED_BYTES)
    judge, steps = Judge(model, target), options.steps or model.steps
    if isinstance(steps, str):
        steps = fewest_steps(judge, options.tolerance)
    if steps != model.steps:
        lowered = lower(model, model.wiring, target.formats, steps)
    lowered, savings = _run_passes(lowered, target, options)
    shortfall = judge.shortfall(judge.on_chip(lowered), options.tolerance)
    if shortfall and not isinstance(options.steps, int):
        steps = finer_steps(judge, options.tolerance, *shortfall)
        lowered = lower(model, model.wiring, target.formats, steps)
        lowered, savings = _run_passes(lowered, target, options)
    network = lowered.network
    sizes: CompileSummary = {
        "steps": steps or network.steps,
        "steps_run": network.steps,
        "passes": savings,
    }
    return lowered, sizes, judge.exact


def _tiled_size(whole: Network, tiles: list[Tile], target: Target) -> CompileSummary:
    """Neurons and synapses of all tiles, copies included; the rest of the largest tile."""
    sizes: list[Any] = [placed_size(tile.network(whole), target) for tile in tiles]
    totals: Any = {key: max(size[key] for size in sizes) for key in sizes[0]}
    totals |= {key: sum(size[key] for size in sizes) for key in ("neurons", "synapses")}
    return totals | {"tiles": len(tiles), "read_through": tiles[0].reader or "spikes"}


def _check_possible(kinds: set[str], timed: bool, target: Target, options: Options) -> None:
    if lacking := kinds - {*target.neuron_kinds}:
        raise ChipError(
            f"this model needs {min(lacking)} neurons, and {target.name} has none. Use --chip "
            "loihi2, or another --model."
        )
    if options.steps is not None and not timed:
        raise ChipError(
            "--steps divides a window of spike times, and this model sends graded spikes, in one "
            "step for each layer. Leave the option out."
        )


def _run_passes(lowered: Lowered, target: Target, options: Options) -> tuple[Lowered, list[Saving]]:
    network = replace(lowered.network, storage=options.storage)
    savings: list[Saving] = []
    for name in filter(options.uses, PASSES):
        before, network = network, PASSES[name](network, Job(target, [lowered.stimulus], options))
        for unit in ("neurons", "steps"):
            sizes = getattr(before, unit), getattr(network, unit)
            if sizes[0] != sizes[1]:
                savings.append({"pass": name, "unit": unit, "before": sizes[0], "after": sizes[1]})
    return replace(lowered, network=network), savings


def _fingerprint(lowered: Lowered) -> str:
    header, arrays = flatten({"network": lowered.network, "stimulus": lowered.stimulus})
    digest = hashlib.sha256(json.dumps(header).encode())
    for array in arrays.values():
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()
