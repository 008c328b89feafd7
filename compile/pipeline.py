"""From a trained model to a program: its two networks, and the accuracy that they keep."""

from dataclasses import replace

import numpy as np

from kgc.compile.accuracy import (
    RoundingLoss,
    fewest_steps,
    finer_steps,
    require_accuracy,
    with_mrrs,
)
from kgc.compile.answering.compiling import compile_answering
from kgc.compile.embedding.layers import Lowered, lower
from kgc.compile.options import Job, Options
from kgc.compile.passes import ranges, tiling
from kgc.compile.passes.sequence import run_passes
from kgc.compile.program import Program
from kgc.compile.summaries import CompileSummary, Saving
from kgc.hardware.chips.target import Target
from kgc.hardware.errors import ChipError
from kgc.hardware.network.neurons import Graded
from kgc.hardware.synapses import SIMULATED_BYTES, require_expansion_memory
from kgc.models.embedding.spec import Embedding
from kgc.models.model import TrainedModel


def compile_program(
    model: TrainedModel, target: Target, options: Options, spread: tiling.Spread = tiling.one_by_one
) -> Program:
    job = Job(target, [], options)
    computed = model.embedding if model.embedding and model.embedding.table is None else None
    if not computed:
        _check_possible({Graded.kind}, False, target, options)
    # Only this network can be too large, and the user should hear of that soon.
    answering, about_answers = compile_answering(model, job)
    lowered, exact, tiles = Lowered.nothing(), None, []
    sizes: CompileSummary = {"steps": 0, "steps_run": 0, "neurons": 0, "synapses": 0}
    sizes |= {"cores": 0, "chips": 0, "tiles": 0, "passes": []}
    if computed:
        lowered, sizes, exact = _compile_embedding(model, computed, job)
        tiles = tiling.cut_tiles(lowered.network, job, spread)
        sizes |= tiling.tiled_size(tiles)
    summary: CompileSummary = {
        "target": options.target,
        "chip": target.name,
        **sizes,
        **about_answers,
    }
    summary["passes"] = summary.pop("passes")
    summary["ranges_checked"] = ranges.COVERAGE + (ranges.QUERY_COVERAGE if answering else "")
    program = Program(
        target,
        lowered.network,
        lowered.stimulus,
        lowered.readout,
        replace(model, resume_state=None),
        options,
        summary,
        lowered.fingerprint,
        answering,
        tiles,
    )
    program = with_mrrs(program, exact)
    require_accuracy(program)
    return replace(program, summary=program.summary | CompileSummary(ran=program.parts("chip")))


def _compile_embedding(
    model: TrainedModel, embedding: Embedding, job: Job
) -> tuple[Lowered, CompileSummary, np.ndarray]:
    """Give the network after its passes, its steps and savings, and the floating-point vectors."""
    target, options = job.target, job.options
    trained = lower(embedding, model.wiring, target.formats, embedding.steps)
    kinds = {population.neuron.kind for population in trained.network.populations}
    _check_possible(kinds, bool(trained.readout.times), target, options)
    # The whole network's synapses are expanded only a slice at a time.
    require_expansion_memory(trained.network, "compiling", 0, bytes_per_neuron=SIMULATED_BYTES)

    def compiled(steps: int | None) -> tuple[Lowered, list[Saving]]:
        lowered = trained
        if steps != embedding.steps:
            lowered = lower(embedding, model.wiring, target.formats, steps)
        network, savings = run_passes(lowered.network, replace(job, stimuli=[lowered.stimulus]))
        return replace(lowered, network=network), savings

    rounding, steps = RoundingLoss(model, target), options.steps or embedding.steps
    if isinstance(steps, str):
        steps = fewest_steps(rounding, options.tolerance)
    lowered, savings = compiled(steps)
    shortfall = rounding.shortfall(rounding.on_chip(lowered), options.tolerance)
    if shortfall and not isinstance(options.steps, int):
        steps = finer_steps(rounding, options.tolerance, *shortfall)
        lowered, savings = compiled(steps)
    run = lowered.network.steps
    return lowered, {"steps": steps or run, "steps_run": run, "passes": savings}, rounding.vectors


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
