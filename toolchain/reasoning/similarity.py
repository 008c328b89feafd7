"""How alike entities are: in their facts, in their roles, and in their vectors."""

import numpy as np
from scipy.sparse import csr_array

from kgc.models.graph.answers import as_queries, role_counts
from kgc.models.graph.graph import Graph

Array = np.ndarray
# Of a usual member's share of members in its roles, an entity needs this much to be like them.
ALIKE = 0.25


def similarities(graph: Graph, vectors: Array | None, entity: int) -> Array:
    """Compare an entity with all: the mean of the cosines of their roles, facts and any vectors."""
    owner, role, other = as_queries(graph.known, len(graph.relations)).T
    fact = np.unique(role * len(graph.entities) + other, return_inverse=True)[1]
    facts = csr_array((np.ones(len(fact)), (owner, fact)), (len(graph.entities), fact.max() + 1))
    tables = [role_counts(graph.known, *graph.shape).sign(), facts]
    if vectors is not None:
        tables.append(vectors - vectors.mean(axis=0))
    return np.mean([_cosines(table, entity) for table in tables], axis=0)


def _cosines(table: Array | csr_array, row: int) -> Array:
    lengths = np.sqrt((table * table).sum(axis=1)).clip(min=1e-9)
    own = table.T @ (np.arange(len(lengths)) == row).astype(table.dtype)
    return (table @ own / (lengths * lengths[row])).clip(-1, 1)


def alike_in_roles(graph: Graph, members: Array) -> Array:
    """Tell for each entity whether `members` are about as common in its roles as in their own."""
    has = role_counts(graph.known, *graph.shape).sign()
    by_role = has[members].sum(axis=0) / has.sum(axis=0).clip(min=1)
    share = has @ by_role / has.sum(axis=1).clip(min=1)
    return share >= min(ALIKE * np.median(share[members]), np.quantile(share[members], 0.02))
