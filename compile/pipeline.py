"""The order of the compiler's passes, in one place."""

from collections.abc import Callable
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from kgc.compile.lowering import Lowered, lower
from kgc.compile.options import AUTO_STEPS, Options
from kgc.compile.passes import shrink
from kgc.compile.passes.hubs import split_hubs
from kgc.compile.passes.inhibition import fire_once
from kgc.compile.passes.placement import pack_in_file_order, place
from kgc.compile.passes.ranges import check_ranges
from kgc.compile.readback import read_vectors
from kgc.hardware.chips.activity import count_activity
from kgc.hardware.chips.description import Chip
from kgc.hardware.chips.usage import check_placement
from kgc.hardware.engines.event import simulate
from kgc.hardware.errors import ChipError
from kgc.hardware.network import Network
from kgc.hardware.program import Program
from kgc.hardware.synapses import count_synapses
from kgc.models.encoders.inference import float_vectors
from kgc.models.graph.wiring import Wiring, wire_graph
from kgc.models.scoring.ranking import validation_mrr
from kgc.models.scoring.scorer import Scorer
from kgc.models.trained import TrainedModel


def compile_program(
    model: TrainedModel,
    chip: Chip,
    options: Options,
    before_expanding: Callable[[Network], None] = lambda network: None,
) -> Program:
    """`before_expanding` sees the lowered network, and may refuse one that is too large."""
    wiring = wire_graph(model.graph, model.settings)
    lowered = lower(model, wiring, model.settings.steps)
    before_expanding(lowered.network)
    steps = options.steps or model.settings.steps
    if steps == "auto":
        steps = _fewest_steps(model, wiring, options.tolerance)
    if steps != model.settings.steps:
        lowered = lower(model, wiring, int(steps))
    network, savings = _run_passes(lowered.network, chip, options)
    usage = check_placement(network, chip)
    summary = {
        "target": options.target,
        "chip": chip.name,
        "steps": lowered.window,
        "steps_run": network.steps,
        "neurons": network.neurons,
        "synapses": int(usage["synapses"].sum()),
        "cores": len(network.core_chips),
        "chips": int(network.core_chips.max()) + 1,
        "valid_mrr_float": validation_mrr(
            Scorer(float_vectors(model, wiring), model.decoder), model.graph
        ),
        "valid_mrr_chip": _chip_mrr(model, wiring, replace(lowered, network=network)),
        "passes": savings,
    }
    header, arrays = model.flatten()
    host = {
        "model": header,
        "options": asdict(options),
        "window": lowered.window,
        "scale": lowered.scale,
        "summary": summary,
    }
    return Program(options.target, chip, network, host, arrays)


def _run_passes(
    network: Network, chip: Chip, options: Options
) -> tuple[Network, list[dict[str, Any]]]:
    savings = []

    def optional(
        name: str,
        rewrite: Callable[[Network], Network],
        unit: str,
        measure: Callable[[Network], int],
    ) -> None:
        nonlocal network
        if name not in options.without:
            before, network = measure(network), rewrite(network)
            savings.append(
                {"pass": name, "unit": unit, "before": before, "after": measure(network)}
            )

    optional("merge-edges", shrink.merge_edges, "synapses", count_synapses)
    optional("drop-zeros", shrink.drop_zeros, "synapses", count_synapses)
    network = split_hubs(network, chip)
    optional("drop-unused", shrink.drop_unused, "neurons", lambda n: n.neurons)
    network = fire_once(network)
    optional("stop-early", shrink.stop_early, "steps", lambda n: n.steps)
    network = check_ranges(network)
    optional(
        "share-axons", shrink.share_axons, "cores", lambda n: len(pack_in_file_order(n, chip).use)
    )
    if "partition" in options.without:
        return place(network, chip, False, options.max_chips), savings
    network = place(network, chip, False, None)
    optional(
        "partition",
        lambda n: place(n, chip, True, options.max_chips),
        "axons between chips",
        axons_between_chips,
    )
    return network, savings


def axons_between_chips(network: Network) -> int:
    """The messages that would leave their chip if every neuron fired."""
    if network.core_chips.max() == 0:
        return 0
    at_once = [
        np.where(layer.used, 0 if layer.spiking else 1, -1 if layer.spiking else 0)
        for layer in network.layers
    ]
    return count_activity(
        replace(network, steps=len(network.layers) + 1), at_once
    ).messages_between_chips


def _chip_mrr(model: TrainedModel, wiring: Wiring, lowered: Lowered) -> float:
    output = simulate(lowered.network)[-1].output
    if lowered.network.spiking and (output < 0).all():
        raise ChipError(f"no output neuron fires within {lowered.window} steps. Use more --steps.")
    vectors = read_vectors(model, output, lowered.window, lowered.scale, wiring)
    return validation_mrr(Scorer(vectors, model.decoder), model.graph)


def _fewest_steps(model: TrainedModel, wiring: Wiring, tolerance: float) -> int:
    """Go down from the steps of training for as long as the validation MRR holds."""

    def mrr(steps: int) -> float:
        lowered = lower(model, wiring, steps)
        return _chip_mrr(model, wiring, replace(lowered, network=fire_once(lowered.network)))

    best = model.settings.steps
    if model.settings.spiking_input:
        least = mrr(best) - tolerance
        for steps in sorted((s for s in AUTO_STEPS if s < best), reverse=True):
            if mrr(steps) < least:
                break
            best = steps
    return best
