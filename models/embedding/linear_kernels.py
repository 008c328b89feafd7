"""Numba kernels for the graph convolution without spikes."""

import numpy as np
from numba import prange

from kgc.hardware.host.jit import kernel, parallel_kernel

Array = np.ndarray


@parallel_kernel()
def convolve(vectors: Array, edges: tuple, shifts: Array, weights: Array) -> Array:
    """Sum gain * filter(source) over each node's edges."""
    starts, source, filters, gain = edges
    nodes, width = len(starts) - 1, vectors.shape[1]
    result = np.zeros((nodes, width), np.float32)
    for node in prange(nodes):
        total = result[node]
        for edge in range(starts[node], starts[node + 1]):
            vector, f, share = vectors[source[edge]], filters[edge], gain[edge]
            for tap in range(shifts.shape[1]):
                weight, wrap = weights[f, tap], width - shifts[f, tap]
                head, tail_weight, tail_total = vector[width - wrap :], weight[wrap:], total[wrap:]
                for i in range(wrap):
                    total[i] += share * weight[i] * head[i]
                for i in range(width - wrap):
                    tail_total[i] += share * tail_weight[i] * vector[i]
    return result


@kernel()
def filter_gradient(gradient: Array, vectors: Array, edges: tuple, shifts: Array) -> Array:
    """Compute the gradient of `convolve` with respect to its weights."""
    starts, source, filters, gain = edges
    width = vectors.shape[1]
    result = np.zeros((*shifts.shape, width), np.float32)
    doubled = np.concatenate((vectors, vectors), axis=1)
    for node in range(len(starts) - 1):
        upstream = gradient[node]
        for edge in range(starts[node], starts[node + 1]):
            f, share = filters[edge], gain[edge]
            for tap in range(shifts.shape[1]):
                total, vector = result[f, tap], doubled[source[edge], shifts[f, tap] :]
                for i in range(width):
                    total[i] += share * upstream[i] * vector[i]
    return result


def transposed(shifts: Array, weights: Array) -> tuple[Array, Array]:
    """Give the diagonals of each filter's transpose."""
    width = weights.shape[2]
    columns = (np.arange(width) - shifts[..., None]) % width
    return -shifts % width, np.take_along_axis(weights, columns, axis=2)
