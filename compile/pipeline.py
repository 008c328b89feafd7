"""The order of the compiler's passes, in one place."""

import hashlib
import json
from dataclasses import replace

import numpy as np

from kgc.compile.accuracy import Judge, fewest_steps, finer_steps
from kgc.compile.lowering import Lowered, lower
from kgc.compile.options import Job, Options
from kgc.compile.passes import hubs, inhibition, placement, ranges, shrink
from kgc.compile.program import Program
from kgc.hardware.chips.target import Target
from kgc.hardware.chips.usage import check_placement
from kgc.hardware.errors import ChipError
from kgc.hardware.network import Storage
from kgc.memory import require_expansion_memory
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
    "place": placement.place,
}


def compile_program(model: TrainedModel, target: Target, options: Options) -> Program:
    lowered = lower(model, model.wiring, target.formats, model.steps)
    _check_possible(lowered, target, options)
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
    summary: CompileSummary = {
        "target": options.target,
        "chip": target.name,
        "steps": steps or network.steps,
        "steps_run": network.steps,
        "neurons": network.neurons,
        "synapses": int(check_placement(network, target)["synapses"].sum()),
        "cores": len(network.core_chips),
        "chips": int(network.core_chips.max()) + 1,
        "ranges_checked": ranges.COVERAGE,
        "valid_mrr_float": judge.floating[0],
        "valid_mrr_chip": judge.on_chip(lowered)[0],
        "mrr_facts": model.graph.held_out_name,
        "passes": savings,
    }
    parts = network, lowered.stimulus, lowered.readout, replace(model, resume_state=None)
    return Program(target, *parts, options, summary, _fingerprint(lowered))


def _check_possible(lowered: Lowered, target: Target, options: Options) -> None:
    if lacking := {p.neuron.kind for p in lowered.network.populations} - {*target.neuron_kinds}:
        raise ChipError(
            f"this model needs {min(lacking)} neurons, and {target.name} has none. Use --chip "
            "loihi2, or another --model."
        )
    if options.steps is not None and not lowered.readout.times:
        raise ChipError(
            "--steps divides a window of spike times, and this model sends graded spikes, in one "
            "step for each layer. Leave the option out."
        )
    require_expansion_memory(lowered.network, "compiling")


def _run_passes(lowered: Lowered, target: Target, options: Options) -> tuple[Lowered, list[Saving]]:
    storage = Storage(*map(options.uses, ("merge-edges", "drop-zeros", "share-axons")))
    network = replace(lowered.network, storage=storage)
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
