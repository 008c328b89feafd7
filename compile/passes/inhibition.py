"""One spike per neuron, though Lava's fixed-point LIF has no refractory period."""

import math

import numpy as np

from kgc.hardware.fixed_point import EXPONENT_RANGE, SINGLE_SIGN_RANGE
from kgc.hardware.network import Network
from kgc.hardware.synapses import expand
from kgc.jit import kernel


def fire_once(network: Network) -> Network:
    """Let each spike inhibit its own neuron by at least all the excitation it can receive.

    The inhibition arrives before whatever excitation is still to come, so the potential stays
    below its reset value. Where the chip's largest weight falls short, the range check decides.
    """
    largest = SINGLE_SIGN_RANGE[1]
    for depth, layer in enumerate(network.layers):
        if not layer.spiking:
            continue
        excitation = np.zeros(layer.used.size, np.int64)
        for projection in layer.projections:
            synapses = expand(network, depth, projection)
            excitation += _positive_sums(synapses.starts, synapses.weight) << projection.exponent
        needed = max(int(excitation.max()), 1)
        exponent = min(math.ceil(math.log2(max(needed / largest, 1))), EXPONENT_RANGE[1])
        mantissa = min(math.ceil(needed / 2**exponent), largest)
        network = network.with_layer(depth, inhibition=mantissa, inhibition_exponent=exponent)
    return network


@kernel()
def _positive_sums(starts: np.ndarray, weight: np.ndarray) -> np.ndarray:
    sums = np.zeros(len(starts) - 1, np.int64)
    for neuron in range(len(sums)):
        for value in weight[starts[neuron] : starts[neuron + 1]]:
            sums[neuron] += max(value, 0)
    return sums
