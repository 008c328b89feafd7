"""Condensing the vectors that a head reads, so that a few hundred values can train it."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import svds

from kgc.models.graph.graph import Graph

COMPONENTS = 128
HOPS = (0, 1, 2, 4)
RIDGES = (0.03, 0.3, 3.0)


def prepare_vectors(
    vectors: np.ndarray, graph: Graph | None, known: np.ndarray, encoded: np.ndarray
) -> np.ndarray:
    """Keep the main components; with a graph, average them over as many hops as helps.

    What helps is judged on the training values `encoded` of the entities `known`.
    """
    vectors = vectors - vectors.mean(axis=0, dtype=float)
    if min(vectors.shape) > COMPONENTS and vectors.any():
        left, sizes, _ = svds(vectors, COMPONENTS, v0=np.cos(np.arange(min(vectors.shape))))
        vectors = left * sizes
    if graph is None:
        return vectors.astype(np.float32)
    subjects, _, objects = graph.known.T
    links = sparse.csr_matrix((np.ones(len(subjects)), (subjects, objects)), (len(vectors),) * 2)
    links = (links + links.T + sparse.identity(len(vectors))).sign()
    averaging = sparse.diags(1 / np.asarray(links.sum(axis=1)).ravel()) @ links
    smoothed = [vectors]
    for _ in range(HOPS[-1]):
        smoothed.append(averaging @ smoothed[-1])
    errors = {hops: _ridge_error(smoothed[hops][known], encoded) for hops in HOPS}
    return smoothed[min(errors, key=errors.__getitem__)].astype(np.float32)


def _ridge_error(inputs: np.ndarray, targets: np.ndarray) -> float:
    """Compute the leave-one-out error of ridge regression, which has a closed form."""
    left, sizes, _ = np.linalg.svd(inputs - inputs.mean(axis=0), full_matrices=False)
    centred = targets - targets.mean(axis=0)
    errors = []
    for ridge in RIDGES:
        kept = left * sizes**2 / (sizes**2 + ridge * (sizes**2).mean() + 1e-12)
        leverage = (kept * left).sum(axis=1, keepdims=True)
        errors.append((((centred - kept @ (left.T @ centred)) / (1 - leverage)) ** 2).mean())
    return float(min(errors))
