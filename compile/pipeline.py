"""From a trained model to a program: its two networks, and the accuracy that they keep."""

from dataclasses import replace

from kgc.compile import embedding
from kgc.compile.accuracy import Judge, fewest_steps, finer_steps, require_accuracy, with_mrrs
from kgc.compile.answering.lowering import compile_answering
from kgc.compile.lowering import Lowered, lower
from kgc.compile.options import Job, Options
from kgc.compile.passes import ranges, tiling
from kgc.compile.program import Program
from kgc.compile.readout import Readout
from kgc.hardware.chips.target import Target
from kgc.hardware.errors import ChipError
from kgc.hardware.network import Graded, Network
from kgc.memory import SIMULATED_BYTES, require_expansion_memory
from kgc.models.scoring.scorer import VectorScorer
from kgc.models.trained import TrainedModel
from kgc.results import CompileSummary, Saving


def compile_program(
    model: TrainedModel, target: Target, options: Options, spread: tiling.Spread = tiling.one_by_one
) -> Program:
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
        tiles = tiling.cut_tiles(lowered.network, job, spread)
        sizes = {**sizes, **embedding.tiled_size(tiles)}
    summary: CompileSummary = {"target": options.target, "chip": target.name, **sizes, **about}
    summary["passes"] = summary.pop("passes")
    summary["ranges_checked"] = ranges.COVERAGE + ranges.QUERY_COVERAGE * bool(answering)
    parts = lowered.network, lowered.stimulus, lowered.readout, replace(model, resume_state=None)
    program = Program(
        target, *parts, options, summary, embedding.fingerprint(lowered), answering, tiles
    )
    program = with_mrrs(program, exact)
    require_accuracy(program)
    program.summary["ran"] = program.parts("chip")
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
    job = Job(target, [lowered.stimulus], options)
    network, savings = embedding.run_passes(lowered.network, job)
    embedding.check_ranges(network, job)
    return replace(lowered, network=network), savings
