"""The `event` engine: Lava's integer arithmetic in Numba, step by step for any network."""

from collections.abc import Iterator

import numpy as np

from kgc.hardware.engines import windows
from kgc.hardware.engines.windows import SUMMARY_COLUMNS, Trace, watch_step
from kgc.hardware.host.jit import kernel
from kgc.hardware.host.threads import over_nodes
from kgc.hardware.network.formats import STATE_SHIFT, synapse_weight
from kgc.hardware.network.ir import SILENT, Network, Population, Stimulus
from kgc.hardware.network.neurons import next_current, next_potential

Array = np.ndarray


def simulate(network: Network, stimulus: Stimulus, watch: bool = False) -> dict[str, Trace]:
    """Run a checked network, and give each population's trace. `watch` asks for its extremes."""
    network.check_stimulus(stimulus)
    if windows.feeds_forward(network):
        return windows.simulate_windows(network, stimulus, watch)
    return simulate_steps(network, stimulus)


def simulate_steps(network: Network, stimulus: Stimulus) -> dict[str, Trace]:
    *_, states = _stepping(network, stimulus)
    return {name: Trace.of(state.output, state.summary) for name, state in states.items()}


def membranes(network: Network, stimulus: Stimulus) -> Array:
    """Trace the last population's currents and potentials: 2 x steps x nodes x width."""
    network.check_stimulus(stimulus)
    last = network.populations[-1]
    seen = [states[last.name].lif[:2].copy() for states in _stepping(network, stimulus)]
    return np.stack(seen, axis=1).reshape(2, network.steps, *last.used.shape)


def _stepping(network: Network, stimulus: Stimulus) -> Iterator[dict[str, _State]]:
    """Yield every population's state after each step."""
    states = {population.name: _State(population) for population in network.populations}
    sent: dict[str, Array] = {}
    for step in range(network.steps):
        before = sent
        sent = {name: raster[step] for name, raster in stimulus.items() if step < len(raster)}
        for name, state in states.items():
            heard = [p for p in network.into(state.population) if p.sender in before]
            if heard or state.population.spiking:
                arriving, gate = np.zeros((2, *state.output.shape), np.int64)
                for projection in heard:
                    values = before[projection.sender].astype(np.int64, copy=False)
                    total = gate if projection.gate else arriving
                    over_nodes(_deliver, total.shape, projection.arguments, values, total)
                sent[name] = state.advance(step, arriving * state.population.used, gate)
        yield states


class _State:
    def __init__(self, population: Population) -> None:
        self.population = population
        self.output = np.full(population.used.shape, population.blank)
        self.summary = np.zeros(SUMMARY_COLUMNS, np.int64)
        # Each neuron's current, potential, latest spike and count of spikes.
        self.lif = np.zeros((4, population.size if population.spiking else 0), np.int32)

    def advance(self, step: int, arriving: Array, gate: Array) -> Array:
        """Take one step, and give what the population sends in it."""
        neuron = self.population.neuron
        if not neuron.spiking:
            self.summary[1:3] = np.maximum(self.summary[1:3], (-arriving.min(), arriving.max()))
            values = neuron.respond(arriving.astype(np.int32), gate.astype(np.int32))
            self.output += values
            return values
        used = self.population.used.ravel()
        fired = _advance_lif(arriving.ravel(), used, neuron.arguments, self.lif, self.summary)
        fired = fired.reshape(arriving.shape)
        self.output[(fired != 0) & (self.output == SILENT)] = step
        return fired


@kernel()
def _advance_lif(
    arriving: Array, used: Array, neuron: tuple, state: Array, summary: Array
) -> Array:
    decay, threshold, inhibition = neuron
    current, potential, fired, count = state[0], state[1], state[2], state[3]
    watch_step(arriving - inhibition * fired, current, decay, used, summary)
    for i in range(len(used)):
        current[i] = next_current(current[i], decay, arriving[i] - inhibition * fired[i])
        reached = next_potential(potential[i], current[i])
        fired[i] = reached > threshold << STATE_SHIFT
        potential[i] = 0 if fired[i] else reached
        count[i] += fired[i]
    summary[0] = count.max()
    return fired.copy()


@kernel(nogil=True)
def _deliver(first: int, end: int, projection: tuple, values: Array, total: Array) -> None:
    starts, source, filters, gain, shifts, levels, offset, span, quantum, exponent = projection
    width = total.shape[1]
    for node in range(first, end):
        summed, repeated = np.zeros(width, np.int64), np.empty(width + span, np.int64)
        for edge in range(starts[node], starts[node + 1]):
            for j in range(width + span):
                repeated[j] = values[source[edge], offset + j % span]
            for diagonal in range(shifts.shape[1]):
                level = levels[filters[edge], diagonal]
                heard = repeated[shifts[filters[edge], diagonal] :]
                for i in range(width):
                    summed[i] += synapse_weight(level[i], gain[edge], quantum) * heard[i]
        for i in range(width):
            total[node, i] += summed[i] << exponent if exponent > 0 else summed[i] >> -exponent
