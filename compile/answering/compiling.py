"""From a model to its checked and placed answer network."""

from dataclasses import replace

from kgc.compile.answering.network import AnswerNetwork, lowerings_of
from kgc.compile.options import Job
from kgc.compile.passes import ordering, placement
from kgc.compile.passes.sequence import run_passes
from kgc.compile.summaries import CompileSummary
from kgc.hardware.chips.usage import placed_size
from kgc.hardware.errors import ChipError, CoreError
from kgc.hardware.network.neurons import Graded
from kgc.hardware.synapses import require_expansion_memory
from kgc.models.model import TrainedModel
from kgc.models.settings.fields import Settings

SHRINK = "Train with fewer --channels, a smaller --dimension, or --no-wave."


def compile_answering(model: TrainedModel, job: Job) -> tuple[AnswerNetwork | None, CompileSummary]:
    """Give the network, or None if the host must answer; its size, and why any term stays off."""
    lowerings, reasons = lowerings_of(model, job.target.formats)
    answering = None
    summary: CompileSummary = {"query": {"neurons": 0, "synapses": 0, "cores": 0, "chips": 0}}
    if Graded.kind not in job.target.neuron_kinds:
        reasons = [f"{job.target.name} has no graded spikes"]
    elif lowerings:
        try:
            answering = _placed(AnswerNetwork.of(model, lowerings), model, job)
            summary["query"] = placed_size(answering.network, job.target)
        except ChipError as error:
            if not (model.match and isinstance(error, CoreError)):
                raise ChipError(f"in the answer network, {error}") from None
            reasons = [str(error)]
    if reasons:
        summary["on_the_host_because"] = "; ".join(reasons)
    return answering, summary


def _placed(answering: AnswerNetwork, model: TrainedModel, job: Job) -> AnswerNetwork:
    require_expansion_memory(answering.network, "compiling the answer network", advice=SHRINK)
    job = replace(job, stimuli=[], advice=SHRINK)
    network, _ = run_passes(answering.network, job)
    answering.check_ranges(network, model, job.target.formats)
    placed, packing = placement.place(network, job, ordering.entity_rank(network, job))
    if (chips := job.options.max_chips) and placed.core_chips.max() >= chips:
        from kgc.compile.answering import sizing  # It needs torch.

        sizes = sizing.fitting_sizes(model.graph, Settings.stored(model.settings), job)
        advice = "No sizes would fit."
        if sizes:
            advice = f"Train with {sizing.as_options(sizes)}, or with --max-chips {chips}."
        raise ChipError(f"the whole {placement.shortage(packing, job.target, chips)} {advice}")
    return replace(answering, network=placed)
