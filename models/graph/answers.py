"""Facts as queries, and an index that gives any query's answers."""

import copy
from collections.abc import Iterator
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from kgc.hardware.errors import InputError
from kgc.hardware.host.jit import kernel
from kgc.hardware.host.runs import among, run_members
from kgc.models.graph.links import Links

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Array = np.ndarray


def as_queries(triples: Array, relations: int) -> Array:
    """Give rows of (anchor, role, answer): each triple for its object, then for its subject."""
    return np.concatenate([triples, triples[:, ::-1] + [0, relations, 0]])


def as_facts(queries: Array, relations: int) -> Array:
    """Give the triple that each row of `as_queries` stands for."""
    return np.where(queries[:, 1:2] < relations, queries, queries[:, ::-1] - [0, relations, 0])


def opposite(roles: Any, relations: int) -> Any:
    """Give the roles at the other end of the same facts."""
    return (roles + relations) % (2 * relations)


def role_counts(triples: Array, entities: int, relations: int) -> csr_array:
    """Count the triples that each entity has in each role, as entities x roles."""
    from scipy.sparse import csr_array

    entity, role, _ = as_queries(triples, relations).T
    return csr_array((np.ones(len(role), np.float32), (entity, role)), (entities, 2 * relations))


def in_batches(queries: Array, size: int) -> Iterator[tuple[Array, Array, Array]]:
    """Group rows of (anchor, role, ...) into batches of `size` distinct queries.

    Yields the batch's (anchor, role), the numbers of its rows, and the query of each of those.
    """
    order = np.lexsort((queries[:, 1], queries[:, 0]))
    fresh = np.ones(len(order), bool)
    fresh[1:] = (queries[order[1:], :2] != queries[order[:-1], :2]).any(axis=1)
    query = fresh.cumsum() - 1
    bounds = [*np.flatnonzero(fresh)[::size].tolist(), len(order)]
    for begin, end in pairwise(bounds):
        rows = order[begin:end]
        yield queries[rows[fresh[begin:end]], :2], rows, query[begin:end] - query[begin]


class KnownAnswers:
    """The rows of `as_queries`, each as one number, sorted. A row's relation is also its role."""

    def __init__(self, triples: Array, relations: int) -> None:
        self.relations = relations
        self._roles = 2 * relations
        self._bits = (62 - self._roles.bit_length()) // 2
        self._codes = self._sorted_codes(triples)

    def __len__(self) -> int:
        """Count the facts."""
        return len(self._codes) // 2

    def _sorted_codes(self, triples: Array) -> Array:
        if triples.max(initial=0) >> self._bits:
            raise InputError(f"with so many relations, kgc takes {2**self._bits:,} entities.")
        subjects, relations, objects = triples.astype(np.int64, copy=False).T
        forth = self._first_codes(subjects, relations) + objects
        codes = np.append(forth, self._first_codes(objects, relations + self.relations) + subjects)
        codes.sort()
        return codes

    def _first_codes(self, anchors: Array, roles: Array | int) -> Array:
        return (anchors.astype(np.int64, copy=False) * self._roles + roles) << self._bits

    def changed(self, gone: Array, fresh: Array) -> KnownAnswers:
        """Give the index without some of its triples, and with others. Nothing is sorted again."""
        changed = copy.copy(self)
        codes = self._codes
        arriving = self._sorted_codes(fresh)
        if len(gone):
            codes = np.delete(codes, np.searchsorted(codes, self._sorted_codes(gone)))
        changed._codes = np.insert(codes, np.searchsorted(codes, arriving), arriving)
        return changed

    def cells(self, anchors: Array, relations: Array) -> tuple[Array, Array]:
        """List the (query, entity) of all known answers to these queries."""
        queries, positions = run_members(*self._runs(anchors, relations, 1))
        return queries, self._codes[positions] & (2**self._bits - 1)

    def counts(self, anchors: Array, relations: Array) -> Array:
        return self._runs(anchors, relations, 1)[1]

    def holds(self, triples: Array) -> Array:
        codes = self._first_codes(triples[:, 0], triples[:, 1]) + triples[:, 2]
        return among(codes, self._codes)

    def rows_of(self, anchors: Array) -> tuple[Array, Array, Array]:
        """List all rows of these anchors, in order: the anchor's place, the role and the answer."""
        places, positions = run_members(*self._runs(anchors, 0, self._roles))
        codes = self._codes[positions]
        roles = (codes >> self._bits) - anchors[places] * self._roles
        return places, roles, codes & (2**self._bits - 1)

    def neighbours(self, anchors: Array) -> tuple[Array, Array]:
        """List the (place, entity) at the other end of each of the anchors' facts, loops apart."""
        places, _, others = self.rows_of(anchors)
        apart = others != anchors[places]
        return places[apart], others[apart]

    def queries(self) -> tuple[Array, Array, Array]:
        """List the anchor, role and number of answers of every query that has any, by anchor."""
        keys, counts = _distinct_keys(self._codes, self._bits)
        anchors = keys // self._roles
        return anchors, keys - anchors * self._roles, counts

    def links(self, entities: int) -> Links:
        """Give the same rows in the form that kernels walk."""
        starts = np.searchsorted(self._codes, self._first_codes(np.arange(entities + 1), 0))
        return Links(self._codes, starts, self._bits, self._roles)

    def _runs(self, anchors: Array, roles: Array | int, span: int) -> tuple[Array, Array]:
        first = self._first_codes(anchors, roles)
        begins = np.searchsorted(self._codes, first)
        return begins, np.searchsorted(self._codes, first + (span << self._bits)) - begins


@kernel()
def _distinct_keys(codes: Array, bits: int) -> tuple[Array, Array]:
    keys, ends = np.empty(len(codes) + 1, np.int64), np.zeros(len(codes) + 1, np.int64)
    count, last = 0, -1
    for k, code in enumerate(codes):
        count += code >> bits != last
        keys[count] = last = code >> bits
        ends[count] = k + 1
    return keys[1 : count + 1], ends[1 : count + 1] - ends[:count]
