"""The `event` engine: Lava's integer arithmetic, touching a synapse only when a spike crosses it.

Layers feed forward and neurons inhibit only themselves, so each population is simulated through
the whole window at once, from a histogram of what arrives.
"""

from dataclasses import dataclass

import numpy as np

from kgc.hardware.fixed_point import STATE_SHIFT, i32, next_current, next_potential, synapse_weight
from kgc.hardware.network import SILENT, Layer, Network
from kgc.hardware.threads import over_nodes
from kgc.jit import kernel

Array = np.ndarray


@dataclass(frozen=True)
class LayerTrace:
    """`output` holds first-spike steps, or a graded layer's values.

    The extremes are those of a neuron's input in one step, and of its current before wrapping.
    """

    output: Array
    most_spikes: int = 0
    input_extremes: tuple[int, int] = (0, 0)
    current_extremes: tuple[int, int] = (0, 0)


def simulate(network: Network, watch_ranges: bool = False) -> list[LayerTrace]:
    network.check_shapes()
    if not network.spiking:
        return _simulate_graded(network)
    traces = []
    sent = np.where(network.stimulus < network.steps, network.stimulus, SILENT).astype(np.int16)[
        None
    ]
    for layer in network.layers:
        spikes, summary = _run_layer(layer, sent, network.steps, 1, watch_ranges)
        most, *extremes = summary.max(axis=0).tolist()
        if most > 1 and layer is not network.layers[-1]:
            spikes, _ = _run_layer(layer, sent, network.steps, most, False)
        sent = spikes
        traces.append(
            LayerTrace(spikes[0], most, (-extremes[0], extremes[1]), (-extremes[2], extremes[3]))
        )
    return traces


def _run_layer(
    layer: Layer, sent: Array, steps: int, rounds: int, watch: bool
) -> tuple[Array, Array]:
    """Spike steps (rounds x nodes x width): round r holds each neuron's r-th spike."""
    spikes = np.full((rounds, *layer.used.shape), SILENT, np.int16)
    summary = np.zeros((layer.nodes, 5), np.int64)
    neuron = (
        int(layer.decay),
        int(layer.threshold),
        int(layer.inhibition) << layer.inhibition_exponent,
    )
    projections = tuple(projection.arguments for projection in layer.projections)
    over_nodes(
        _spiking_layer,
        layer.used.shape,
        projections,
        sent,
        layer.used,
        neuron,
        int(steps),
        watch,
        spikes,
        summary,
    )
    return spikes, summary


@kernel(nogil=True)
def _spiking_layer(
    first: int,
    end: int,
    projections: tuple,
    sent: Array,
    used: Array,
    neuron: tuple,
    steps: int,
    watch: bool,
    spikes: Array,
    summary: Array,
) -> None:
    # An odd number of cache lines per row keeps the rows from evicting one another.
    arrivals = np.empty((steps + 1, ((used.shape[1] + 15) // 16 | 1) * 16), np.int32)
    flat = arrivals.reshape(-1)
    for node in range(first, end):
        flat[:] = 0
        begin = steps
        for projection in projections:
            begin = min(begin, _deliver(projection, node, sent, arrivals))
        _integrate(arrivals, begin, used[node], neuron, watch, spikes[:, node], summary[node])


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
    return earliest + 1


@kernel()
def _integrate(
    arrivals: Array,
    begin: int,
    used: Array,
    neuron: tuple,
    watch: bool,
    spikes: Array,
    summary: Array,
) -> None:
    decay, limit, inhibition = i32(neuron[0]), i32(neuron[1] << STATE_SHIFT), i32(neuron[2])
    width = len(used)
    current, potential = np.zeros(width, np.int32), np.zeros(width, np.int32)
    fired, count = np.zeros(width, np.int32), np.zeros(width, np.int32)
    first = np.full(width, begin, np.int32)
    for step in range(begin, len(arrivals) - 1):
        row = arrivals[step]
        if watch:
            _watch(row, fired, inhibition, current, decay, used, summary)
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
def _watch(
    row: Array,
    fired: Array,
    inhibition: int,
    current: Array,
    decay: int,
    used: Array,
    summary: Array,
) -> None:
    """Keep the largest -input, input, -current and current in summary[1:]."""
    least_input, most_input, least_current, most_current = 0, 0, 0, 0
    for i in range(len(used)):
        arriving = (row[i] - inhibition * fired[i]) * used[i]
        unwrapped = (next_current(current[i], decay, 0) + (arriving << STATE_SHIFT)) * used[i]
        least_input, most_input = min(least_input, arriving), max(most_input, arriving)
        least_current, most_current = min(least_current, unwrapped), max(most_current, unwrapped)
    for slot, value in enumerate((-least_input, most_input, -least_current, most_current)):
        summary[slot + 1] = max(summary[slot + 1], value)


def _simulate_graded(network: Network) -> list[LayerTrace]:
    traces, values = [], network.stimulus.astype(np.int64)
    for step, layer in enumerate(network.layers, 1):
        total = np.zeros(layer.used.shape, np.int64)
        for projection in layer.projections if step < network.steps else []:
            over_nodes(_add_graded, total.shape, projection.arguments, values, total)
        total *= layer.used
        values = np.maximum(total, 0) if layer.kind == "rectified" else total
        traces.append(
            LayerTrace(values.astype(np.int32), input_extremes=(int(total.min()), int(total.max())))
        )
    return traces


@kernel(nogil=True)
def _add_graded(first: int, end: int, projection: tuple, values: Array, total: Array) -> None:
    starts, source, filters, gain, shifts, levels, offset, span, quantum, exponent = projection
    width = total.shape[1]
    for node in range(first, end):
        summed, repeated = np.zeros(width, np.int64), np.empty(width + span, np.int64)
        for edge in range(starts[node], starts[node + 1]):
            for j in range(width + span):
                repeated[j] = values[source[edge], offset + j % span]
            for diagonal in range(shifts.shape[1]):
                level, heard = (
                    levels[filters[edge], diagonal],
                    repeated[shifts[filters[edge], diagonal] :],
                )
                for i in range(width):
                    summed[i] += synapse_weight(level[i], gain[edge], quantum) * heard[i]
        for i in range(width):
            total[node, i] += summed[i] << exponent if exponent > 0 else summed[i] >> -exponent
