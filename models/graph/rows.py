"""Many rows of text as arrays of numbers: each distinct cell is held, and worked on, once."""

from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import Any, overload

import numpy as np

Array = np.ndarray
type Triple = tuple[str, str, str]
# A line number, and cells.
type Row = tuple[int, list[str]]
# Rows that become Python objects at a time.
BLOCK = 2**14


def _numbering() -> dict[str, int]:
    """Gives each new text the next number. The empty one is 0."""
    return defaultdict(count(1).__next__, {"": 0})


@dataclass(frozen=True, eq=False)
class Rows:
    """Row k is on line lines[k], and has sizes[k] of the `cells` from begins[k] on.

    A cell is the number of one of the `texts`, and 0 if it is empty.
    """

    texts: list[str]
    cells: Array
    begins: Array
    sizes: Array
    lines: Array

    @classmethod
    def of(cls, rows: Iterable[Row]) -> Rows:
        numbers, cells, ends, lines = _numbering(), array("i"), array("i", [0]), array("i")
        number = numbers.__getitem__
        for line, row in rows:
            cells.extend(map(number, row))
            ends.append(len(cells))
            lines.append(line)
        # A last empty cell gives a row without any somewhere to point.
        cells.append(0)
        flat, bounds, numbered = (np.frombuffer(x, np.int32) for x in (cells, ends, lines))
        return cls(list(numbers), flat, bounds[:-1], np.diff(bounds), numbered)

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, chosen: slice | Array) -> Rows:
        begins, sizes, lines = (x[chosen] for x in (self.begins, self.sizes, self.lines))
        return replace(self, begins=begins, sizes=sizes, lines=lines)

    def __iter__(self) -> Iterator[Row]:
        return map(self.row, range(len(self)))

    def row(self, index: int) -> Row:
        cells = self.cells[self.begins[index] :][: self.sizes[index]]
        return int(self.lines[index]), [self.texts[cell] for cell in cells.tolist()]

    def column(self, index: int) -> Array:
        """Empty where a row is too short, and everywhere for the index -1."""
        present = (self.sizes > index) & (index >= 0)
        return self.cells[np.where(present, self.begins + index, -1)]

    def rewritten(self, rewrite: Callable[[str], str]) -> Rows:
        texts = [*map(rewrite, self.texts)]
        if texts == self.texts:
            return self
        numbers = _numbering()
        number = np.fromiter(map(numbers.__getitem__, texts), np.int32, len(texts))
        return replace(self, texts=list(numbers), cells=number[self.cells])

    def trimmed(self) -> Rows:
        """Without the empty cells that end a row, and the rows that have no others."""
        sizes, rows = self.sizes.copy(), np.flatnonzero(self.sizes)
        while len(rows := rows[self.cells[self.begins[rows] + sizes[rows] - 1] == 0]):
            sizes[rows] -= 1
            rows = rows[sizes[rows] > 0]
        return replace(self, sizes=sizes)[sizes > 0]

    def equal_to(self, cells: list[str]) -> Array:
        """For each row, whether it has just these cells, which must be among the texts."""
        equal = self.sizes == len(cells)
        for index, cell in enumerate(cells):
            equal[equal] = self[equal].column(index) == self.texts.index(cell)
        return equal

    def holds(self, cell: str) -> bool:
        places = np.flatnonzero(self.cells == self.texts.index(cell))
        rows = np.searchsorted(self.begins, places, side="right") - 1
        places, rows = places[rows >= 0], rows[rows >= 0]
        return bool((places < self.begins[rows] + self.sizes[rows]).any())


class Facts(Sequence[Triple]):
    """Triples of names, held as `numbers` into `names`."""

    def __init__(self, names: list[str], numbers: Array) -> None:
        self.names, self.numbers = names, numbers

    @classmethod
    def of(cls, triples: Iterable[Triple]) -> Facts:
        if isinstance(triples, Facts):
            return triples
        rows = Rows.of((0, [subject, relation, target]) for subject, relation, target in triples)
        return cls(rows.texts, rows.cells[:-1].reshape(-1, 3))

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
        """Each once, in the order in which they appear."""
        return [self.names[k] for k in self._appearing(columns).tolist()]

    def looked_up(self, columns: int | slice, find: Callable[[str], int]) -> Array:
        """What `find` gives for each cell of these columns."""
        found, used = np.zeros(len(self.names), np.int32), self._appearing(columns)
        found[used] = [find(self.names[k]) for k in used.tolist()]
        return found[self.numbers[:, columns]]

    def _appearing(self, columns: int | slice) -> Array:
        cells = self.numbers[:, columns].ravel()
        return cells[first_places(cells, len(self.names))]


def first_places(keys: Array, count: int) -> Array:
    """Where each of the keys below `count` first appears, in rising order."""
    first = np.full(count, len(keys), np.int32)
    np.minimum.at(first, keys, np.arange(len(keys), dtype=np.int32))
    return np.sort(first[first < len(keys)])
