"""From a model to its checked and placed answer network."""

from dataclasses import replace

from kgc.compile.answering import bounds, layout
from kgc.compile.answering.layout import AnswerNetwork
from kgc.compile.options import Job
from kgc.compile.passes import ordering, placement, ranges
from kgc.hardware.chips.usage import placed_size
from kgc.hardware.errors import ChipError, CoreError
from kgc.hardware.network import Graded
from kgc.memory import require_expansion_memory
from kgc.models.scoring.decoders import DECODERS, Bilinear
from kgc.models.settings import Settings
from kgc.models.trained import TrainedModel
from kgc.results import CompileSummary

SHRINK = "Train with fewer --channels, a smaller --dimension, or --no-wave."


def compile_answering(model: TrainedModel, job: Job) -> tuple[AnswerNetwork | None, CompileSummary]:
    """The network, or None if the host must answer; its size, and why any part is on the host."""
    decoder, reason, answering = model.decoder, "", None
    summary: CompileSummary = {"query": {"neurons": 0, "synapses": 0, "cores": 0, "chips": 0}}
    dimension = len(decoder.offset) if decoder else 0
    if decoder and not isinstance(DECODERS[decoder.name], Bilinear):
        dimension, reason = 0, f"{decoder.name} is no dot product"
    if Graded.kind not in job.target.neuron_kinds:
        reason = f"{job.target.name} has no graded spikes"
    elif model.wave or dimension:
        try:
            answering = _placed(model, dimension, job)
            summary["query"] = placed_size(answering.network, job.target)
            answering = replace(answering, network=layout.without_match(answering.network))
        except ChipError as error:
            if not (decoder and isinstance(error, CoreError)):
                raise ChipError(f"in the answer network, {error}") from None
            answering, reason = None, str(error)
    if reason:
        summary["on_the_host_because"] = reason
    return answering, summary


def _placed(model: TrainedModel, dimension: int, job: Job) -> AnswerNetwork:
    wave, formats = model.wave, job.target.formats
    weight = bounds.evidence_weight(wave, formats) if wave else 0
    linked = bool(model.mix and model.mix.link.any())
    network = layout.answer_network(model.graph, wave, dimension, linked, weight)
    network = replace(network, storage=job.options.storage)
    require_expansion_memory(network, "compiling the answer network", advice=SHRINK)
    ranges.check_fields(network, job)
    if wave:
        bounds.check_wave(network, wave, weight, formats)
    network = layout.with_any_match(network, dimension) if dimension else network
    job = replace(job, advice=SHRINK)
    placed, packing = placement.place(network, job, ordering.entity_rank(network, job))
    if (chips := job.options.max_chips) and placed.core_chips.max() >= chips:
        from kgc.compile.answering import fitting  # It needs torch.

        sizes = fitting.fitting_sizes(model.graph, Settings.of(**model.settings), job)
        advice = "No sizes would fit."
        if sizes:
            advice = f"Train with {fitting.as_options(sizes)}, or with --max-chips {chips}."
        raise ChipError(f"the whole {placement.shortage(packing, job.target, chips)} {advice}")
    return AnswerNetwork(placed, weight)
