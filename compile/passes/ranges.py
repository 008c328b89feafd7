"""A range check on every chip field. Lava clips, wraps or ignores what does not fit, silently."""

from dataclasses import replace

from kgc.hardware import fixed_point
from kgc.hardware.engines.event import simulate
from kgc.hardware.errors import ChipError
from kgc.hardware.network import Network, Projection
from kgc.hardware.synapses import expand

FEWER_INPUTS = "Train with fewer --neighbours, or sparse --filters."


def check_ranges(network: Network) -> Network:
    """Fields are checked as stored; state as it moves in the one run that a network has."""
    for depth, layer in enumerate(network.layers):
        where = f"layer {depth + 1}"
        _require(
            f"{where}: the threshold",
            [layer.threshold],
            fixed_point.THRESHOLD_RANGE,
            "Use fewer --steps.",
        )
        _require(
            f"{where}: the decay", [layer.decay], fixed_point.DECAY_RANGE, "Use other --steps."
        )
        _require(f"{where}: the inhibition", [layer.inhibition], fixed_point.SINGLE_SIGN_RANGE)
        exponents = [layer.inhibition_exponent, *(p.exponent for p in layer.projections)]
        _require(f"{where}: a weight exponent", exponents, fixed_point.EXPONENT_RANGE)
        for projection in layer.projections:
            _check_weights(network, depth, projection)
    for depth, trace in enumerate(simulate(network, watch_ranges=True), 1):
        allowed = fixed_point.INPUT_RANGE if network.spiking else fixed_point.STATE_RANGE
        _require(
            f"layer {depth}: a neuron's input in one step",
            list(trace.input_extremes),
            allowed,
            FEWER_INPUTS,
        )
        _require(
            f"layer {depth}: a neuron's current",
            list(trace.current_extremes),
            fixed_point.STATE_RANGE,
            FEWER_INPUTS,
        )
        _require(
            f"layer {depth}: a neuron's spike count", [trace.most_spikes], (0, 1), FEWER_INPUTS
        )
    return network


def _check_weights(network: Network, depth: int, projection: Projection) -> None:
    # Lava's matrices add up parallel synapses, whether or not we have merged them.
    weights = expand(replace(network, merge_parallel=True), depth, projection).weight
    low, high = int(weights.min(initial=0)), int(weights.max(initial=0))
    mixed = low < 0 < high
    what = f"layer {depth + 1}: a {projection.name} weight"
    _require(
        what,
        [low, high],
        fixed_point.MIXED_SIGN_RANGE if mixed else fixed_point.SINGLE_SIGN_RANGE,
        "Train the model again on its present graph.",
    )
    if mixed and (weights & 1).any():
        raise ChipError(f"{what} is odd, and a matrix with both signs holds only even weights.")


def _require(what: str, values: list[int], allowed: tuple[int, int], advice: str = "") -> None:
    for value in values:
        if not allowed[0] <= value <= allowed[1]:
            span = f"{allowed[0]:,} to {allowed[1]:,}"
            raise ChipError(f"{what} is {value:,}; the chip allows {span}. {advice}".strip())
