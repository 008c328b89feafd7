"""Energy and latency estimates from one set of published Loihi 1 figures.

No per-operation figures are public for Loihi 2, nor for the links between chips.
"""

from dataclasses import dataclass

import numpy as np

from kgc.hardware.chips.activity import Activity

BASIS = "estimate from Loihi 1 figures in SANA-FE's arch/loihi.yaml; not measured on a chip"


@dataclass(frozen=True)
class Price:
    joules: float
    seconds: float


SYNAPSE = Price(33.6e-12, 4.7e-9)
# Access plus update: every neuron is charged as active in every step.
NEURON = Price(51.2e-12 + 21.6e-12, 6.0e-9 + 3.7e-9)
SPIKE = Price(69.3e-12, 30.0e-9)
MESSAGE_OUT = Price(111e-12, 5.1e-9)
MESSAGE_IN = Price(0, 16.0e-9)
HOP_JOULES = (3.0e-12, 4.2e-12)
BARRIER_SECONDS = 1.8e-6


def core_energy(activity: Activity) -> np.ndarray:
    """Dynamic energy in joules by core, without the hops between cores."""
    by_step = (
        activity.events * SYNAPSE.joules
        + activity.neurons[:, None] * NEURON.joules
        + activity.spikes * SPIKE.joules
        + activity.sent * MESSAGE_OUT.joules
    )
    return by_step.sum(axis=1)


def energy(activity: Activity) -> float:
    return float(core_energy(activity).sum() + np.dot(activity.hops, HOP_JOULES))


def latency(activity: Activity) -> float:
    """A step lasts as long as the busiest core sends or receives, plus the barrier.

    Congestion on the mesh is left out.
    """
    sending = (
        activity.neurons[:, None] * NEURON.seconds
        + activity.spikes * SPIKE.seconds
        + activity.sent * MESSAGE_OUT.seconds
    )
    receiving = activity.received * MESSAGE_IN.seconds + activity.events * SYNAPSE.seconds
    return float((np.maximum(sending, receiving).max(axis=0) + BARRIER_SECONDS).sum())
