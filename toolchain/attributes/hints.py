"""What the training values around an entity suggest about its own. Its own never takes part."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from kgc.hardware.host.runs import run_members, run_starts
from kgc.hardware.network.edges import Edges
from kgc.models.graph.graph import Graph
from kgc.models.graph.wiring import NeighbourRule, select_edges

FEATURES = 6


@dataclass(frozen=True)
class Hints:
    """Each hint has a `value`, and is about row `owner` of the entities asked for.

    It is a neighbour's value, or the mean over the other entities that share the edge's relation
    and neighbour. `kind` numbers that choice and the relation; `features` tell how far to trust it.
    """

    owner: Tensor
    kind: Tensor
    value: Tensor
    features: Tensor


class Neighbourhoods:
    """Up to `most` edges are followed from an entity; relations take turns."""

    def __init__(self, graph: Graph, most: int) -> None:
        self._most = most
        everything = Graph(graph.entities, graph.relations, graph.known, graph.valid[:0])
        edges = select_edges(everything, NeighbourRule())
        self._all = edges[edges.target != edges.source]
        self.degree = self._all.counts
        self.kinds = 4 * len(graph.relations)
        shared = self._all.source * self.kinds + self._all.filter
        self._group = np.unique(shared, return_inverse=True)[1]

    def _rows(self, entities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return run_members(
            self._all.starts[entities], np.minimum(self.degree[entities], self._most)
        )

    def edges(self) -> Edges:
        return self._all[self._rows(np.arange(len(self.degree)))[1]]

    def hints(self, entities: np.ndarray, known: np.ndarray, values: np.ndarray) -> Hints:
        """Gather hints about `entities` from the encoded `values` of the `known` ones."""
        from scipy import sparse

        # Per entity: 1, its value's squared length, and its value; all zero where unknown.
        table = np.zeros((len(self.degree), 2 + values.shape[1]))
        table[known] = np.column_stack([np.ones(len(known)), (values**2).sum(axis=1), values])
        cells = self._group, self._all.target
        groups = self._group.max(initial=0) + 1
        members = sparse.csr_matrix((np.ones(len(self._group)), cells), (groups, len(table)))
        owner, rows = self._rows(entities)
        source = self._all.source[rows]
        role = self._all.filter[rows]
        of_others = (members @ table)[self._group[rows]] - table[entities[owner]]
        sums = np.concatenate([table[source], of_others])
        kind = np.concatenate([role, role + self.kinds // 2])
        kept = sums[:, 0] > 0.5
        owner, via = np.tile(owner, 2)[kept], np.tile(source, 2)[kept]
        sums, kind = sums[kept], kind[kept]
        value = sums[:, 2:] / sums[:, :1]
        spread = np.sqrt(np.maximum(sums[:, 1] / sums[:, 0] - (value**2).sum(axis=1), 0))
        direct = kind < self.kinds // 2
        apart = np.abs(value - _consensus(owner, value, direct, len(entities))[owner]).sum(axis=1)
        degrees = self.degree[via], self.degree[entities][owner]
        sizes = sums[:, 0], spread + 0.02, apart + 0.02, *degrees
        features = np.column_stack([*map(np.log, sizes), direct])
        floats = torch.tensor(value).float(), torch.tensor(features).float()
        return Hints(torch.tensor(owner), torch.tensor(kind), *floats)


def _consensus(owner: np.ndarray, value: np.ndarray, direct: np.ndarray, owners: int) -> np.ndarray:
    """Find each owner's median number or mean class, from its direct hints if it has any."""
    voting = direct | (np.bincount(owner[direct], minlength=owners) == 0)[owner]
    owner, value = owner[voting], value[voting]
    starts = run_starts(owner, owners)
    result = np.zeros((owners, value.shape[1]))
    counts = np.diff(starts)
    if value.shape[1] > 1:
        np.add.at(result, owner, value / counts[owner, None])
    else:
        ordered = value[np.lexsort((value[:, 0], owner))]
        result[counts > 0] = ordered[(starts[:-1] + counts // 2)[counts > 0]]
    return result
