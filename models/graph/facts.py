"""Many facts by name, with each distinct name held once."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, count
from typing import Any, overload

import numpy as np

Array = np.ndarray
type Triple = tuple[str, str, str]
# Facts that become Python objects at a time.
BLOCK = 2**14


class Facts(Sequence[Triple]):
    """Triples of names, held as `numbers` into `names`."""

    def __init__(self, names: list[str], numbers: Array) -> None:
        self.names = names
        self.numbers = numbers

    @classmethod
    def of(cls, triples: Iterable[Triple]) -> Facts:
        if isinstance(triples, Facts):
            return triples
        numbers: dict[str, int] = defaultdict(count().__next__)
        cells = np.fromiter(map(numbers.__getitem__, chain.from_iterable(triples)), np.int32)
        return cls(list(numbers), cells.reshape(-1, 3))

    def __len__(self) -> int:
        return len(self.numbers)

    @overload
    def __getitem__(self, index: int) -> Triple: ...

    @overload
    def __getitem__(self, index: slice) -> list[Triple]: ...

    def __getitem__(self, index: Any) -> Any:
        names, rows = self.names, self.numbers[index].reshape(-1, 3).tolist()
        triples = [(names[s], names[r], names[o]) for s, r, o in rows]
        return triples if isinstance(index, slice) else triples[0]

    def __iter__(self) -> Iterator[Triple]:
        for begin in range(0, len(self), BLOCK):
            yield from self[begin : begin + BLOCK]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and [*self] == [*other]

    def names_in(self, columns: int | slice) -> list[str]:
        """List the names in these columns, each once, in the order in which they appear."""
        return [self.names[k] for k in self._appearing(columns).tolist()]

    def looked_up(self, columns: int | slice, find: Callable[[str], int]) -> Array:
        """Apply `find` to each cell of these columns."""
        found = np.zeros(len(self.names), np.int32)
        used = self._appearing(columns)
        found[used] = [find(self.names[k]) for k in used.tolist()]
        return found[self.numbers[:, columns]]

    def _appearing(self, columns: int | slice) -> Array:
        cells = self.numbers[:, columns].ravel()
        return cells[first_places(cells, len(self.names))]


def first_places(keys: Array, count: int) -> Array:
    """Find where each of the keys below `count` first appears, in rising order."""
    first = np.full(count, len(keys), np.int32)
    np.minimum.at(first, keys, np.arange(len(keys), dtype=np.int32))
    return np.sort(first[first < len(keys)])
