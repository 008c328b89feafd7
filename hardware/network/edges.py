"""The one container of edges, for convolutions, waves and a network's projections."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kgc.hardware.host.records import require, within
from kgc.hardware.host.runs import run_members, run_order, run_starts, spliced

Array = np.ndarray


@dataclass(frozen=True, eq=False)
class Edges:
    """Edges in compressed rows: node n hears along starts[n]:starts[n + 1].

    An edge comes from the node `source`. It is heard through the weights of its relation, which
    `filter` numbers, times its edge norm, `gain`. While neighbours are being chosen, `fact` has the
    training row behind each edge.
    """

    starts: Array
    source: Array
    filter: Array
    gain: Array
    fact: Array | None = None

    @classmethod
    def of(cls, nodes: int, target: Array, *columns: Array) -> Edges:
        """Group edges by their `target`, and else keep their order."""
        starts = run_starts(target, nodes)
        order = run_order(target, starts)
        return cls(starts, *(column[order] for column in columns))

    @classmethod
    def plain(cls, starts: Array, source: Array) -> Edges:
        """Make edges that share one filter, with gains of 1."""
        return cls(starts, source, np.zeros_like(source), np.ones(len(source), np.float32))

    @classmethod
    def one_each(cls, source: Array) -> Edges:
        """Make plain edges, so that node n hears source[n] alone."""
        return cls.plain(np.arange(len(source) + 1), source)

    @classmethod
    def joined(cls, parts: Sequence[Edges]) -> Edges:
        """Put the parts' nodes one after another. Sources keep their numbers."""
        counts = np.concatenate([part.counts for part in parts])
        columns = zip(*(part._columns for part in parts), strict=True)
        return cls(np.append(0, counts.cumsum()), *map(np.concatenate, columns))

    @property
    def nodes(self) -> int:
        return len(self.starts) - 1

    @property
    def counts(self) -> Array:
        return np.diff(self.starts)

    @property
    def target(self) -> Array:
        return np.arange(self.nodes).repeat(self.counts)

    @property
    def _columns(self) -> list[Array]:
        return [x for x in (self.source, self.filter, self.gain, self.fact) if x is not None]

    def arrays(self, numbers: type = np.int64) -> tuple:
        """Give the starts, sources, filters and gains, as kernels take them."""
        indices: Any = (
            np.ascontiguousarray(x, numbers) for x in (self.starts, self.source, self.filter)
        )
        return *indices, np.ascontiguousarray(self.gain, np.float32)

    def __getitem__(self, chosen: Array) -> Edges:
        """Keep some edges, by a mask or by numbers that leave their targets in order."""
        starts = run_starts(self.target[chosen], self.nodes)
        return Edges(starts, *(column[chosen] for column in self._columns))

    def into(self, nodes: Array) -> Edges:
        """Keep the edges into these nodes, which are numbered by their places in the list."""
        begins = self.starts[nodes]
        counts = self.starts[nodes + 1] - begins
        _, chosen = run_members(begins, counts)
        return Edges(np.append(0, counts.cumsum()), *(column[chosen] for column in self._columns))

    def turned(self, senders: int) -> Edges:
        """Turn every edge round, so that each of the `senders` lists the nodes that hear it."""
        return Edges.of(senders, self.source, self.target, self.filter, self.gain)

    def with_loops(self, loop: int, own: Array | None = None) -> Edges:
        """Let each node last hear itself, or its `own` source, through the filter `loop`."""
        ends = self.starts[1:]
        return Edges(
            self.starts + np.arange(len(self.starts)),
            np.insert(self.source, ends, np.arange(self.nodes) if own is None else own),
            np.insert(self.filter, ends, loop),
            np.insert(self.gain, ends, 1),
        )

    def replaced(self, nodes: Array, theirs: Edges, total: int) -> Edges:
        """Give other edges to the sorted `nodes`, which include any new ones of the `total`."""
        counts = np.zeros(total, np.int64)
        counts[: self.nodes] = self.counts[:total]
        counts[nodes] = theirs.counts
        columns = (
            spliced(old, self.starts, nodes, (new, theirs.starts), total)
            for old, new in zip(self._columns, theirs._columns, strict=True)
        )
        return Edges(np.append(0, counts.cumsum()), *columns)

    def check(self) -> None:
        ordered = self.starts[0] == 0 and within(self.counts, 0, 2**31)
        whole = all(column.shape == (self.starts[-1],) for column in self._columns)
        require(ordered and whole, "the edges' arrays differ")
