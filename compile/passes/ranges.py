"""A range check on every chip field. Lava clips, wraps or ignores what does not fit, silently."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from kgc.compile.options import Job
from kgc.hardware.engines.event import simulate
from kgc.hardware.errors import ChipError
from kgc.hardware.network.formats import Formats, Range
from kgc.hardware.network.ir import Network, Projection
from kgc.hardware.synapses import expand_in_slices

COVERAGE = "stored fields: any input; sums, currents and spike counts: the program's own stimulus"
QUERY_COVERAGE = "; the answer network: every query"
FEWER = "Train with fewer --neighbours, or sparse --filters."


def check_ranges(network: Network, job: Job) -> Network:
    """Check what a chip stores, which holds for any input; then a run on each of the stimuli."""
    formats = job.target.formats
    for population in network.populations:
        name = population.name
        for field in population.neuron.fields(formats):
            require_range(f"{name}: {field.name}", [field.value], field.allowed, field.advice)
        exponents = [projection.exponent for projection in network.into(population)]
        # Lava's model rounds a sum where nengo-loihi's rounds each weight, so none may be negative.
        require_range(f"{name}: a weight exponent", exponents, (0, formats.exponent[1]))
    for projection in network.projections:
        _check_weights(network, projection, formats)
    for stimulus in job.stimuli:
        for name, trace in simulate(network, stimulus, watch=True).items():
            what = f"{name}, on the program's stimulus: a neuron's"
            require_range(f"{what} input in one step", trace.input_extremes, formats.input, FEWER)
            require_range(f"{what} current", trace.current_extremes, formats.state, FEWER)
            require_range(f"{what} spike count", [trace.most_spikes], (0, 1), FEWER)
    return network


def _check_weights(network: Network, projection: Projection, formats: Formats) -> None:
    # Lava's matrices add up parallel synapses, whether or not we have merged them.
    merged = replace(network, storage=replace(network.storage, merge_edges=True))
    low = high = bits = 0
    for weights in (synapses.weight for synapses in expand_in_slices(merged, projection)):
        low, high = int(weights.min(initial=low)), int(weights.max(initial=high))
        bits |= int(np.bitwise_or.reduce(weights))
    mixed = low < 0 < high
    what = f"{projection.receiver}: a {projection.name} weight"
    allowed = formats.mixed_sign_weight if mixed else formats.single_sign_weight
    require_range(what, [low, high], allowed, "Train the model again on its present graph.")
    if mixed and bits & (formats.quantum - 1):
        raise ChipError(f"{what} is no multiple of {formats.quantum}, as mixed signs need.")


def require_range(what: str, values: Iterable[int], allowed: Range, advice: str = "") -> None:
    for value in values:
        if not allowed[0] <= value <= allowed[1]:
            span = f"{allowed[0]:,} to {allowed[1]:,}"
            raise ChipError(f"{what} is {value:,}; the chip allows {span}. {advice}".strip())
