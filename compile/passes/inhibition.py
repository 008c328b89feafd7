"""One spike per neuron, though Lava's fixed-point LIF has no refractory period."""

import math
from dataclasses import replace

import numpy as np

from kgc.compile.options import Job
from kgc.hardware.host.jit import kernel
from kgc.hardware.network.ir import Network
from kgc.hardware.synapses import expand_in_slices


def fire_once(network: Network, job: Job) -> Network:
    """Let each spike inhibit its own neuron by at least all the excitation it can receive.

    The inhibition arrives before whatever excitation is still to come, so the potential stays
    below its reset value. Where the chip's largest weight falls short, the range check decides.
    """
    formats = job.target.formats
    largest = formats.single_sign_weight[1]
    for population in network.populations:
        if not population.neuron.spiking:
            continue
        excitation = np.zeros(population.size, np.int64)
        for projection in network.into(population):
            slices = expand_in_slices(network, projection)
            sums = [_positive_sums(synapses.starts, synapses.weight) for synapses in slices]
            excitation += np.concatenate(sums) << projection.exponent
        needed = max(int(excitation.max()), 1)
        exponent = min(math.ceil(math.log2(max(needed / largest, 1))), formats.exponent[1])
        mantissa = min(math.ceil(needed / 2**exponent), largest)
        neuron = replace(population.neuron, inhibition=mantissa, inhibition_exponent=exponent)
        network = network.changed(population, neuron=neuron)
    return network


@kernel()
def _positive_sums(starts: np.ndarray, weight: np.ndarray) -> np.ndarray:
    sums = np.zeros(len(starts) - 1, np.int64)
    for neuron in range(len(sums)):
        for value in weight[starts[neuron] : starts[neuron + 1]]:
            sums[neuron] += max(value, 0)
    return sums
