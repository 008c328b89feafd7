"""The `event` engine's fast path, for LIF populations that hear only those before them.

Each node is simulated through the whole run at once, from a histogram of what arrives. A synapse is
touched only when a spike crosses it.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from kgc.hardware.host.jit import kernel
from kgc.hardware.host.threads import over_nodes
from kgc.hardware.network.formats import STATE_SHIFT, i32, synapse_weight
from kgc.hardware.network.ir import SILENT, Network, Population, Stimulus
from kgc.hardware.network.neurons import next_current, next_potential

Array = np.ndarray
# A summary has a neuron's most spikes, then the largest -input, input, -current and current.
SUMMARY_COLUMNS = 5


@dataclass(frozen=True)
class Trace:
    """`output` holds first-spike steps, or the sums of graded spikes.

    The extremes are those of a neuron's input in one step, and of its current before wrapping.
    """

    output: Array
    most_spikes: int
    input_extremes: tuple[int, int]
    current_extremes: tuple[int, int]

    @classmethod
    def of(cls, output: Array, summary: Array) -> Trace:
        most, less_input, more_input, less_current, more_current = summary.tolist()
        return cls(output, most, (-less_input, more_input), (-less_current, more_current))


def feeds_forward(network: Network) -> bool:
    whole_weights = all(projection.exponent >= 0 for projection in network.projections)
    return network.spiking and whole_weights and not network.feedback()


def simulate_windows(
    network: Network,
    stimulus: Stimulus,
    watch: bool,
    disturbed: Callable[[Array], Array] = lambda steps: steps,
) -> dict[str, Trace]:
    """Run each population in turn. Its spike steps are `disturbed` before others hear them."""
    sent = {name: _rounds(raster[: network.steps]) for name, raster in stimulus.items()}
    traces = {}
    for population in network.populations:
        spikes, summary = _run_population(network, population, sent, 1, watch)
        trace = Trace.of(spikes[0], summary.max(axis=0))
        if trace.most_spikes > 1 and network.out_of(population):
            spikes, _ = _run_population(network, population, sent, trace.most_spikes, False)
        sent[population.name] = spikes = disturbed(spikes)
        traces[population.name] = replace(trace, output=spikes[0])
    return traces


def _rounds(raster: Array) -> Array:
    """Give spike steps (rounds x nodes x width): round r holds each neuron's r-th spike."""
    step, node, neuron = np.nonzero(raster)
    rounds = np.full((max(raster.sum(axis=0).max(), 1), *raster.shape[1:]), SILENT, np.int16)
    rounds[raster.cumsum(axis=0)[step, node, neuron] - 1, node, neuron] = step
    return rounds


def _run_population(
    network: Network, population: Population, sent: dict[str, Array], rounds: int, watch: bool
) -> tuple[Array, Array]:
    assert population.neuron.spiking
    used = population.used
    lif = population.neuron.arguments
    spikes = np.full((rounds, *used.shape), SILENT, np.int16)
    summary = np.zeros((population.nodes, SUMMARY_COLUMNS), np.int64)
    heard = tuple((each.arguments, sent[each.sender]) for each in network.into(population))
    over_nodes(_run_nodes, used.shape, heard, network.steps, (used, lif, watch), (spikes, summary))
    return spikes, summary


@kernel(nogil=True)
def _run_nodes(first: int, end: int, heard: tuple, steps: int, neurons: tuple, out: tuple) -> None:
    used, lif, watch = neurons
    spikes, summary = out
    # An odd number of cache lines per row keeps the rows from evicting one another.
    arrivals = np.empty((steps + 1, ((used.shape[1] + 15) // 16 | 1) * 16), np.int32)
    flat = arrivals.reshape(-1)
    for node in range(first, end):
        flat[:] = 0
        begin = steps
        for projection, sent in heard:
            begin = min(begin, _deliver(projection, node, sent, arrivals))
        _integrate(arrivals, begin, (used[node], lif, watch), spikes[:, node], summary[node])


@kernel()
def _deliver(projection: tuple, node: int, sent: Array, arrivals: Array) -> int:
    """Add each spike's weights to the row of its arrival, and return the earliest row.

    Nothing can arrive in step 0, so that row takes what silent neurons would have sent.
    """
    starts, source, filters, gain, shifts, levels, offset, span, quantum, exponent = projection
    width, pitch, flat = levels.shape[2], arrivals.shape[1], arrivals.reshape(-1)
    weight, bins = np.empty(width, np.int32), np.empty(width + span, np.uint32)
    earliest, scale = np.uint16(2**15), i32(quantum << exponent)
    for edge in range(starts[node], starts[node + 1]):
        f, share = filters[edge], gain[edge]
        for round_ in range(len(sent)):
            spikes = sent[round_, source[edge], offset : offset + span]
            for j in range(span):
                earliest = min(earliest, np.uint16(spikes[j]))
            if span == 1:
                bins[:] = (spikes[0] + 1) * pitch
            else:
                for copy in range(0, width + span, span):
                    part = bins[copy : copy + span]
                    for j in range(len(part)):
                        part[j] = (spikes[j] + 1) * pitch
            for diagonal in range(shifts.shape[1]):
                level, shifted = levels[f, diagonal], bins[shifts[f, diagonal] :]
                for i in range(width):
                    weight[i] = synapse_weight(level[i], share, scale)
                for i in range(width):
                    flat[shifted[i] + np.uint64(i)] += weight[i]
    return int(earliest) + 1


@kernel()
def _integrate(arrivals: Array, begin: int, neurons: tuple, spikes: Array, summary: Array) -> None:
    used, lif, watch = neurons
    decay, limit, inhibition = i32(lif[0]), i32(lif[1] << STATE_SHIFT), i32(lif[2])
    width = len(used)
    current, potential = np.zeros(width, np.int32), np.zeros(width, np.int32)
    fired, count = np.zeros(width, np.int32), np.zeros(width, np.int32)
    first = np.full(width, begin, np.int32)
    for step in range(begin, len(arrivals) - 1):
        row = arrivals[step]
        if watch:
            watch_step(row[:width] - inhibition * fired, current, decay, used, summary)
        for i in range(width):
            u = next_current(current[i], decay, i32(row[i] - (inhibition if fired[i] else i32(0))))
            v = next_potential(potential[i], u)
            spike = i32(v > limit)
            current[i], potential[i], fired[i] = u, i32(0) if spike else v, spike
            total = i32(count[i] + spike)
            count[i] = total
            first[i] += total == 0
        if len(spikes) > 1:
            for i in range(width):
                if fired[i] and used[i]:
                    spikes[count[i] - 1, i] = step
    for i in range(width):
        if count[i] and used[i]:
            spikes[0, i], summary[0] = first[i], max(summary[0], count[i])


@kernel()
def watch_step(row: Array, current: Array, decay: int, used: Array, summary: Array) -> None:
    """Keep the largest -input, input, -current and current in summary[1:]."""
    least_input, most_input, least_current, most_current = 0, 0, 0, 0
    for i in range(len(used)):
        arriving = row[i] * used[i]
        unwrapped = (next_current(current[i], decay, 0) + (arriving << STATE_SHIFT)) * used[i]
        least_input, most_input = min(least_input, arriving), max(most_input, arriving)
        least_current, most_current = min(least_current, unwrapped), max(most_current, unwrapped)
    for slot, value in enumerate((-least_input, most_input, -least_current, most_current)):
        summary[slot + 1] = max(summary[slot + 1], value)
