"""Numba kernels for first spikes and their gradients.

With z = exp(t / tau), a neuron's potential is charge - moment / z, where charge = sum(w) and
moment = sum(w * z_in) over the inputs so far. It fires at z = moment / (charge - 1), hence

    dt/dw = tau * (z_in - z_out) / moment        dt/dt_in = w * z_in / moment

for each causal input. Forward kernels return the step (`steps` if silent), z_out and 1 / moment.
A silent neuron gets the gradient of a spike at the end of the window, so that it can come back.
"""

import numpy as np
from numba import prange

from kgc.jit import kernel

Array = np.ndarray
ONE = np.float32(1)
ZERO = np.float32(0)
# The least slope that a gradient divides by: a neuron that barely fires would otherwise explode it.
LEAST_SLOPE = 0.1
# Nodes that share one scratch histogram.
BLOCK = 16


@kernel(inline="always")
def _scan(arrivals: Array, growth: Array, step: Array, z_out: Array, inverse: Array) -> None:
    """Find one node's first spikes from its steps x width histogram of weights."""
    steps, width = len(growth) - 2, len(step)
    charge, moment = z_out, inverse
    charge[:] = 0
    moment[:] = 0
    step[:] = 0
    waiting = np.ones(width, np.float32)
    for now in range(steps):
        row, z_now, decay = arrivals[now], growth[now], ONE / growth[now + 1]
        for i in range(width):
            weight = row[i] * waiting[i]
            charge[i] += weight
            moment[i] += weight * z_now
            waiting[i] = ZERO if charge[i] - moment[i] * decay > ONE else waiting[i]
            step[i] += waiting[i]
    for i in range(width):
        z = growth[steps] if waiting[i] else moment[i] / max(charge[i] - ONE, np.float32(1e-6))
        z = max(z, ONE)
        inverse[i] = ONE / max(moment[i], np.float32(LEAST_SLOPE) * z)
        z_out[i] = z


@kernel(parallel=True, error_model="numpy")
def input_forward(weights: Array, unit: float, input_steps: Array, growth: Array) -> tuple:
    """First layer: `weights` (nodes x inputs x width) times `unit` on fixed input spikes."""
    nodes, inputs, width = weights.shape
    step = np.empty((nodes, width), np.float32)
    z_out, inverse = np.empty_like(step), np.empty_like(step)
    scale = np.float32(unit)
    for block in prange((nodes + BLOCK - 1) // BLOCK):
        arrivals = np.zeros((len(growth), width), np.float32)
        for node in range(block * BLOCK, min(nodes, (block + 1) * BLOCK)):
            for j in range(inputs):
                arrivals[input_steps[j] + 1] = 0
            for j in range(inputs):
                row, incoming = arrivals[input_steps[j] + 1], weights[node, j]
                for i in range(width):
                    row[i] += incoming[i] * scale
            _scan(arrivals, growth, step[node], z_out[node], inverse[node])
    return step, z_out, inverse


@kernel(parallel=True)
def input_backward(
    pull: Array, step: Array, z_out: Array, input_steps: Array, growth: Array
) -> Array:
    """Gradient of the weights, given pull = tau * unit * gradient / moment."""
    nodes, width = step.shape
    gradient = np.empty((nodes, len(input_steps), width), np.float32)
    for node in prange(nodes):
        fired, z, force = step[node], z_out[node], pull[node]
        for j in range(len(input_steps)):
            row, sent, z_in = gradient[node, j], input_steps[j], growth[input_steps[j] + 1]
            for i in range(width):
                row[i] = force[i] * (z_in - z[i]) if np.float32(sent) < fired[i] else ZERO
    return gradient


@kernel(parallel=True, error_model="numpy")
def convolution_forward(
    sent: Array, edges: tuple, bank: tuple, pace: tuple, growth: Array
) -> tuple:
    """One add per synapse: neuron i hears neuron (i + shift) % width of each source.

    `pace` is the step of one more spike, and its weights (nodes x width; or no rows, for none).
    """
    pace_step, drives = pace
    starts, source, filters, gain = edges
    shifts, levels, scales = bank
    nodes, width = len(starts) - 1, sent.shape[1]
    step = np.empty((nodes, width), np.float32)
    z_out, inverse = np.empty_like(step), np.empty_like(step)
    # An odd number of cache lines per row keeps the rows from evicting one another.
    pitch = ((width + 15) // 16 | 1) * 16
    for block in prange((nodes + BLOCK - 1) // BLOCK):
        arrivals = np.empty((len(growth), pitch), np.float32)
        flat = arrivals.reshape(-1)
        weight, bins = np.empty(width, np.float32), np.empty(2 * width, np.uint32)
        for node in range(block * BLOCK, min(nodes, (block + 1) * BLOCK)):
            flat[:] = 0
            for i in range(width if len(drives) else 0):
                arrivals[pace_step + 1, i] = drives[node, i]
            for edge in range(starts[node], starts[node + 1]):
                spikes, f, share = sent[source[edge]], filters[edge], gain[edge]
                again, scale = bins[width:], scales[f]
                for i in range(width):
                    bins[i] = again[i] = (np.int32(spikes[i]) + 1) * pitch
                for tap in range(shifts.shape[1]):
                    level, shifted = levels[f, tap], bins[shifts[f, tap] :]
                    for i in range(width):
                        weight[i] = np.rint(level[i] * share) * scale
                    for i in range(width):
                        flat[shifted[i] + np.uint64(i)] += weight[i]
            _scan(arrivals, growth, step[node], z_out[node], inverse[node])
    return step, z_out, inverse


@kernel(parallel=True)
def convolution_backward(pull: Array, step: Array, sent: Array, edges: tuple, bank: tuple) -> Array:
    """Sum weight * pull over each source's causal synapses. Edges are sorted by source."""
    starts, target, filters, gain = edges
    shifts, levels, scales = bank
    nodes, width = sent.shape
    gradient = np.empty((nodes, width), np.float32)
    for node in prange(nodes):
        # Doubled, so that a shifted view needs no wrap-around.
        spikes, total = np.concatenate((sent[node], sent[node])), np.zeros(2 * width, np.float32)
        for edge in range(starts[node], starts[node + 1]):
            fired, force, f = step[target[edge]], pull[target[edge]], filters[edge]
            share, scale = gain[edge], scales[f]
            for tap in range(shifts.shape[1]):
                level, shift = levels[f, tap], shifts[f, tap]
                when, into = spikes[shift:], total[shift:]
                for i in range(width):
                    push = np.rint(level[i] * share) * scale * force[i]
                    into[i] += push if when[i] < fired[i] else ZERO
        for i in range(width):
            gradient[node, i] = total[i] + total[width + i]
    return gradient
