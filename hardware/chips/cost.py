"""Energy and latency estimates from a run's activity and a target's prices."""

import numpy as np

from kgc.hardware.chips.activity import Activity
from kgc.hardware.chips.target import Prices


def core_energy(activity: Activity, prices: Prices) -> np.ndarray:
    """Dynamic energy in joules by core, without the hops between cores."""
    by_step = (
        activity.events * prices.synapse_joules
        + activity.neurons[:, None] * prices.neuron_joules
        + activity.spikes * prices.spike_joules
        + activity.sent * prices.send_joules
    )
    return by_step.sum(axis=1)


def energy(activity: Activity, prices: Prices) -> float:
    return float(core_energy(activity, prices).sum() + np.dot(activity.hops, prices.hop_joules))


def latency(activity: Activity, prices: Prices) -> float:
    """A step lasts as long as the busiest core sends or receives, plus the barrier.

    Congestion on the mesh is left out.
    """
    sending = (
        activity.neurons[:, None] * prices.neuron_seconds
        + activity.spikes * prices.spike_seconds
        + activity.sent * prices.send_seconds
    )
    receiving = activity.received * prices.receive_seconds
    receiving += activity.events * prices.synapse_seconds
    return float((np.maximum(sending, receiving).max(axis=0) + prices.barrier_seconds).sum())
