"""Numba kernels for first spikes and their gradients.

With z = exp(t / tau), a neuron's potential is charge - moment / z, where charge = sum(w) and
moment = sum(w * z_in) over the inputs so far. It fires at z = moment / (charge - 1), hence

    dt/dw = tau * (z_in - z_out) / moment        dt/dt_in = w * z_in / moment

for each causal input. Forward kernels return the step (`steps` if silent), z_out and 1 / moment.
A silent neuron gets the gradient of a spike at the end of the window, so that it can come back.
"""

import numpy as np
from numba import prange

from kgc.hardware.host.jit import kernel, parallel_kernel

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
    _settle(waiting, growth[steps], z_out, inverse)


@kernel(inline="always")
def _settle(waiting: Array, z_end: float, z_out: Array, inverse: Array) -> None:
    """Turn the charge in `z_out` and the moment in `inverse` into what their names say."""
    for i in range(len(waiting)):
        charge, moment = z_out[i], inverse[i]
        z = z_end if waiting[i] else moment / max(charge - ONE, np.float32(1e-6))
        z_out[i] = z = max(z, ONE)
        inverse[i] = ONE / max(moment, np.float32(LEAST_SLOPE) * z)


def input_forward(weights: Array, unit: float, input_steps: Array, growth: Array) -> tuple:
    """Find first spikes on fixed inputs, through `unit` * `weights` (nodes x inputs x width)."""
    steps = len(growth) - 2
    order = np.argsort(input_steps, kind="stable")
    arrivals = np.append(input_steps[order] + 1, steps)
    silent, z_out, inverse = _input_crossings(weights, np.float32(unit), order, arrivals, growth)
    step = np.log(z_out)
    step *= np.float32((steps + 1) / np.log(float(growth[-1])))
    np.minimum(np.floor(step, out=step), steps - 1, out=step)
    return np.maximum(step, silent * np.float32(steps), out=step), z_out, inverse


@parallel_kernel(error_model="numpy")
def _input_crossings(
    weights: Array, unit: np.float32, order: Array, arrivals: Array, growth: Array
) -> tuple:
    """Find each threshold crossing. Between two arrivals a potential only rises or only falls."""
    nodes, inputs, width = weights.shape
    silent = np.ones((nodes, width), np.float32)
    z_out, inverse = np.zeros_like(silent), np.zeros_like(silent)
    for node in prange(nodes):
        for k in range(inputs):
            j, z_in, decay = order[k], growth[arrivals[k]], ONE / growth[arrivals[k + 1]]
            scale = unit if arrivals[k] < arrivals[-1] else ZERO
            for i in range(np.uint64(width)):
                weight = weights[node, j, i] * scale * silent[node, i]
                charge, moment = z_out[node, i] + weight, inverse[node, i] + weight * z_in
                z_out[node, i], inverse[node, i] = charge, moment
                silent[node, i] = ZERO if charge - moment * decay > ONE else silent[node, i]
        _settle(silent[node], growth[-2], z_out[node], inverse[node])
    return silent, z_out, inverse


@parallel_kernel()
def input_backward(
    upstream: Array, step: Array, z_out: Array, input_steps: Array, growth: Array
) -> Array:
    """Compute the weights' gradient, given upstream = tau * unit * gradient / moment."""
    nodes, width = step.shape
    gradient = np.empty((nodes, len(input_steps), width), np.float32)
    for node in prange(nodes):
        fired, z, force = step[node], z_out[node], upstream[node]
        for j in range(len(input_steps)):
            row, sent, z_in = gradient[node, j], input_steps[j], growth[input_steps[j] + 1]
            for i in range(width):
                row[i] = force[i] * (z_in - z[i]) if np.float32(sent) < fired[i] else ZERO
    return gradient


@parallel_kernel(error_model="numpy")
def convolution_forward(
    sent: Array, edges: tuple, bank: tuple, pace: tuple, growth: Array
) -> tuple:
    """Find first spikes. Neuron i hears neuron i + shift of each source, whose row repeats.

    `pace` is the step of one more spike, and its weights (nodes x width; or no rows, for none).
    """
    pace_step, drives = pace
    starts, source, filters, gain = edges
    shifts, levels, scales = bank
    nodes, width, heard = len(starts) - 1, levels.shape[2], sent.shape[1]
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
                scale = scales[f]
                for begin in range(0, 2 * width, heard):
                    again = bins[begin:]
                    for i in range(heard):
                        again[i] = (np.int32(spikes[i]) + 1) * pitch
                for tap in range(shifts.shape[1]):
                    level, shifted = levels[f, tap], bins[shifts[f, tap] :]
                    for i in range(width):
                        weight[i] = np.rint(level[i] * share) * scale
                    for i in range(width):
                        flat[shifted[i] + np.uint64(i)] += weight[i]
            _scan(arrivals, growth, step[node], z_out[node], inverse[node])
    return step, z_out, inverse


@parallel_kernel()
def convolution_backward(
    upstream: Array, step: Array, sent: Array, edges: tuple, bank: tuple
) -> Array:
    """Sum weight * upstream over each source's causal synapses. Edges are sorted by source."""
    starts, target, filters, gain = edges
    shifts, levels, scales = bank
    (nodes, heard), width = sent.shape, levels.shape[2]
    gradient = np.zeros((nodes, heard), np.float32)
    for node in prange(nodes):
        # Repeated, so that a shifted view needs no wrap-around.
        spikes, total = np.empty(2 * width, np.float32), np.zeros(2 * width, np.float32)
        for begin in range(0, 2 * width, heard):
            again, row = spikes[begin:], sent[node]
            for i in range(heard):
                again[i] = row[i]
        for edge in range(starts[node], starts[node + 1]):
            fired, force, f = step[target[edge]], upstream[target[edge]], filters[edge]
            share, scale = gain[edge], scales[f]
            for tap in range(shifts.shape[1]):
                level, shift = levels[f, tap], shifts[f, tap]
                when, into = spikes[shift:], total[shift:]
                for i in range(width):
                    push = np.rint(level[i] * share) * scale * force[i]
                    into[i] += push if when[i] < fired[i] else ZERO
        for begin in range(0, 2 * width, heard):
            part, row = total[begin:], gradient[node]
            for i in range(heard):
                row[i] += part[i]
    return gradient
