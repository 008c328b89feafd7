"""A run on an imperfect chip. What goes wrong in one population reaches the next."""

from dataclasses import dataclass, replace

import numpy as np

from kgc.hardware.engines.event import simulate
from kgc.hardware.engines.windows import simulate_windows
from kgc.hardware.errors import ChipError
from kgc.hardware.network.ir import SILENT, Network, Outputs, Projection, Stimulus


@dataclass(frozen=True)
class Faults:
    """The share of each population that is `dead`, and the standard deviations of two noises.

    `jitter` is in steps, and `weight_noise` a share of each synapse's weight. Both are rounded.
    """

    dead: float = 0.0
    jitter: float = 0.0
    weight_noise: float = 0.0
    seed: int = 0

    def __post_init__(self) -> None:
        limits = {"dead": 1, "jitter": 1024, "weight_noise": 10, "seed": 2**32 - 1}
        for name, most in limits.items():
            if not 0 <= (value := getattr(self, name)) <= most:
                raise ChipError(
                    f"--{name.replace('_', '-')} must be from 0 to {most}, not {value}."
                )

    def run(self, network: Network, stimulus: Stimulus) -> Outputs:
        killing, weighing, timing = np.random.default_rng(self.seed).spawn(3)
        for population in network.populations:
            used = population.used.copy()
            neurons = np.flatnonzero(population.used)
            used.flat[killing.permutation(neurons)[: round(self.dead * len(neurons))]] = False
            network = network.changed(population, used=used)
        if self.weight_noise:
            noisy = [self._noisy(projection, weighing) for projection in network.projections]
            network = replace(network, projections=noisy)

        def jittered(steps: np.ndarray) -> np.ndarray:
            moved = steps + np.rint(timing.normal(0, self.jitter, steps.shape)).astype(np.int16)
            return np.where(steps == SILENT, steps, moved.clip(0, network.steps - 1))

        if not self.jitter:
            traces = simulate(network, stimulus)
        elif network.spiking:
            traces = simulate_windows(network, stimulus, watch=False, disturbed=jittered)
        else:
            raise ChipError("--jitter moves spike times, and this model sends graded spikes.")
        return {name: trace.output for name, trace in traces.items()}

    def _noisy(self, projection: Projection, rng: np.random.Generator) -> Projection:
        """Scatter a projection's weights. Edges that shared a filter each get their own."""
        own = projection.with_own_filters()
        weights = np.rint(own.levels * own.edges.gain[:, None, None]) * np.float32(own.quantum)
        weights *= 1 + self.weight_noise * rng.standard_normal(weights.shape, np.float32)
        edges = replace(own.edges, gain=np.ones_like(own.edges.gain))
        levels = np.rint(weights).clip(-(2**15), 2**15 - 1).astype(np.int16)
        return replace(own, edges=edges, levels=levels, quantum=1)
