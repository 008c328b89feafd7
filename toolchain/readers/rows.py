"""Many rows of text as arrays of numbers: each distinct cell is held, and worked on, once."""

from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import count

import numpy as np

Array = np.ndarray
# A line number, and cells.
type Row = tuple[int, list[str]]


def _numbering() -> dict[str, int]:
    """Make a dictionary that gives each new text the next number. The empty one is 0."""
    return defaultdict(count(1).__next__, {"": 0})


@dataclass(frozen=True, eq=False)
class Rows:
    """A table. Row k is on line lines[k], and has sizes[k] of the `cells` from begins[k] on.

    A cell is the number of one of the `texts`, and 0 if it is empty.
    """

    texts: list[str]
    cells: Array
    begins: Array
    sizes: Array
    lines: Array

    @classmethod
    def of(cls, rows: Iterable[Row]) -> Rows:
        numbers = _numbering()
        number = numbers.__getitem__
        cells, ends, lines = array("i"), array("i", [0]), array("i")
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
        """Give a column's cells: empty where a row is too short, and everywhere for -1."""
        present = (self.sizes > index) & (index >= 0)
        return self.cells[np.where(present, self.begins + index, -1)]

    def texts_in(self, index: int) -> list[str]:
        """List the texts of a column's cells that are not empty."""
        return [self.texts[cell] for cell in self.column(index).tolist() if cell]

    def rewritten(self, rewrite: Callable[[str], str]) -> Rows:
        texts = [*map(rewrite, self.texts)]
        if texts == self.texts:
            return self
        numbers = _numbering()
        number = np.fromiter(map(numbers.__getitem__, texts), np.int32, len(texts))
        return replace(self, texts=list(numbers), cells=number[self.cells])

    def trimmed(self) -> Rows:
        """Drop the empty cells that end a row, and the rows that have no others."""
        sizes = self.sizes.copy()
        rows = np.flatnonzero(sizes)
        while len(rows := rows[self.cells[self.begins[rows] + sizes[rows] - 1] == 0]):
            sizes[rows] -= 1
            rows = rows[sizes[rows] > 0]
        return replace(self, sizes=sizes)[sizes > 0]

    def equal_to(self, cells: list[str]) -> Array:
        """Mark the rows that have just these cells, which must be among the texts."""
        equal = self.sizes == len(cells)
        for index, cell in enumerate(cells):
            equal[equal] = self[equal].column(index) == self.texts.index(cell)
        return equal

    def holds(self, cell: str) -> bool:
        places = np.flatnonzero(self.cells == self.texts.index(cell))
        rows = np.searchsorted(self.begins, places, side="right") - 1
        places, rows = places[rows >= 0], rows[rows >= 0]
        return bool((places < self.begins[rows] + self.sizes[rows]).any())
