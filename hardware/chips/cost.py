"""Energy and latency estimates from a run's activity and a target's prices."""

from typing import TypedDict

import numpy as np

from kgc.hardware.chips.activity import Traffic
from kgc.hardware.chips.target import Prices


class Costs(TypedDict, total=False):
    """Estimates. The operations add up to `energy_joules`, and the static energy comes on top."""

    energy_joules: float
    energy_by_operation: dict[str, float]
    static_joules: float
    latency_seconds: float


def core_energy(traffic: Traffic, prices: Prices) -> dict[str, np.ndarray]:
    """Give the dynamic energy in joules, by operation and core."""
    packets = (traffic.sent.sum(axis=1) + traffic.from_host) * prices.send_joules
    return {
        "neuron_updates": traffic.neurons * traffic.events.shape[1] * prices.neuron_joules,
        "synaptic_events": traffic.events.sum(axis=1) * prices.synapse_joules,
        "spikes": traffic.spikes.sum(axis=1) * prices.spike_joules,
        "messages": packets + traffic.hops @ prices.hop_joules,
    }


def costs(traffic: Traffic, prices: Prices) -> dict[str, float]:
    """Give a run's joules by operation, its static joules and its seconds."""
    seconds = latency(traffic, prices)
    joules = {name: float(each.sum()) for name, each in core_energy(traffic, prices).items()}
    static = seconds * len(traffic.neurons) * prices.static_watts
    return joules | {"static": static, "seconds": seconds}


def cost_figures(parts: list[dict[str, float]], share: float = 1.0) -> Costs:
    """Add up some runs' `costs`, and take a `share` of them."""
    joules = {name: share * sum(part[name] for part in parts) for name in parts[0]}
    static, seconds = joules.pop("static"), joules.pop("seconds")
    return {
        "energy_joules": sum(joules.values()),
        "energy_by_operation": joules,
        "static_joules": static,
        "latency_seconds": seconds,
    }


def latency(traffic: Traffic, prices: Prices) -> float:
    """Estimate a run's seconds, without congestion on the mesh.

    A step lasts as long as the busiest core sends or receives, plus the barrier.
    """
    sending = (
        traffic.neurons[:, None] * prices.neuron_seconds
        + traffic.spikes * prices.spike_seconds
        + traffic.sent * prices.send_seconds
    )
    receiving = traffic.received * prices.receive_seconds
    receiving += traffic.events * prices.synapse_seconds
    return float((np.maximum(sending, receiving).max(axis=0) + prices.barrier_seconds).sum())
