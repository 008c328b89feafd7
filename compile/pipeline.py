"""The order of the compiler's passes, in one place."""

from collections.abc import Callable
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from kgc.compile.accuracy import Judge, fewest_steps, finer_steps
from kgc.compile.lowering import Lowered, lower
from kgc.compile.options import Options
from kgc.compile.passes import shrink
from kgc.compile.passes.hubs import split_hubs
from kgc.compile.passes.inhibition import fire_once
from kgc.compile.passes.placement import pack_in_file_order, place
from kgc.compile.passes.ranges import check_ranges
from kgc.hardware.chips.activity import count_activity
from kgc.hardware.chips.description import Chip
from kgc.hardware.chips.usage import check_placement
from kgc.hardware.errors import ChipError
from kgc.hardware.network import Network
from kgc.hardware.program import Program
from kgc.hardware.synapses import count_synapses
from kgc.models.graph.wiring import wire_graph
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
    _check_target(lowered.network, chip, options)
    judge = Judge(model, wiring)

    def build(steps: int) -> tuple[Lowered, list[dict[str, Any]]]:
        lowered = lower(model, wiring, steps)
        network, savings = _run_passes(lowered.network, chip, options)
        return replace(lowered, network=network), savings

    steps = fewest_steps(judge, options.tolerance) if options.steps == "auto" else options.steps
    lowered, savings = build(int(steps or model.settings.steps))
    shortfall = judge.shortfall(judge.on_chip(lowered), options.tolerance)
    if shortfall and not isinstance(options.steps, int):
        lowered, savings = build(finer_steps(judge, options, *shortfall))
    network = lowered.network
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
        "valid_mrr_float": judge.floating[0],
        "valid_mrr_chip": judge.on_chip(lowered)[0],
        "mrr_facts": model.graph.held_out_name,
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


def _check_target(network: Network, chip: Chip, options: Options) -> None:
    if network.spiking:
        return
    if chip.generation == 1:
        raise ChipError(
            f"this model sends graded spikes, and {chip.name}, a Loihi 1, has none. Use --chip "
            "loihi2, or train a spiking --model."
        )
    if options.steps is not None:
        raise ChipError(
            "--steps divides a window of spike times, and this model sends graded spikes, in one "
            "step for each layer. Leave the option out."
        )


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
