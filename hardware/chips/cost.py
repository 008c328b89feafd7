"""Energy and latency estimates from a run's activity and a target's prices."""

import numpy as np

from kgc.hardware.chips.activity import Traffic
from kgc.hardware.chips.target import Prices


def core_energy(traffic: Traffic, prices: Prices) -> np.ndarray:
    """Dynamic energy in joules by core, without the hops between cores and the host's packets."""
    by_step = (
        traffic.events * prices.synapse_joules
        + traffic.neurons[:, None] * prices.neuron_joules
        + traffic.spikes * prices.spike_joules
        + traffic.sent * prices.send_joules
    )
    return by_step.sum(axis=1)


def energy(traffic: Traffic, prices: Prices) -> float:
    off_cores = np.dot(traffic.hops, prices.hop_joules) + traffic.from_host * prices.send_joules
    return float(core_energy(traffic, prices).sum() + off_cores)


def latency(traffic: Traffic, prices: Prices) -> float:
    """A step lasts as long as the busiest core sends or receives, plus the barrier.

    Congestion on the mesh is left out.
    """
    sending = (
        traffic.neurons[:, None] * prices.neuron_seconds
        + traffic.spikes * prices.spike_seconds
        + traffic.sent * prices.send_seconds
    )
    receiving = traffic.received * prices.receive_seconds
    receiving += traffic.events * prices.synapse_seconds
    return float((np.maximum(sending, receiving).max(axis=0) + prices.barrier_seconds).sum())
