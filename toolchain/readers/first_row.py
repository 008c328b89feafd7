"""Judging by the rows below it whether a table's first row, in unknown words, could be a header."""

import re
from collections.abc import Callable

import numpy as np

from kgc.readers.rows import Rows

# Whether the graph that a table is about has this name.
type Knows = Callable[[str], bool]
# Rows whose cells show what a column looks like.
SAMPLE = 1000
# A relation that no other row has is telling only if at most one row in so many is like that.
ONE_IN = 20
_NUMBER_OR_DATE = re.compile(r"[-+$€£]?[.,]?\d[-+\d\s.,:/eETZ%]*")


def header_doubt(rows: Rows, at: list[int], knows: Knows) -> str:
    """Say why the first row may be a header; or "" if it is a fact, for all that the table tells.

    `at` has the columns of the subject, the relation (or -1) and the object.
    """
    first = rows.row(0)[1]
    below = rows[~rows.equal_to(first)]
    if not below or len(first) <= max(at):
        return ""
    sample = [below[:SAMPLE].texts_in(k) for k in range(len(first))]
    ends = at[0], at[2]
    if any(_shape(first[k]) in {*map(_shape, sample[k])} - {""} for k in ends):
        return ""
    used = [k for k in at if k >= 0]
    counts = np.bincount(np.concatenate([*map(below.column, used)]), minlength=len(rows.texts))
    counts[0] = 0
    again = [k for k in used if counts[rows.column(k)[0]] or knows(first[k])]
    shared = counts.max() > 1 or any(knows(cell) for k in used for cell in sample[k])
    if shared and not again:
        return "none of its names occurs again, while the other rows share theirs"
    for k in ends:
        above_shapes = len(sample[k]) > 1 and all(map(_shape, sample[k]))
        if not again and above_shapes and not _shape(first[k]):
            return f"{first[k]!r} stands above numbers, dates or identifiers"
    worded = [k for k, cell in enumerate(first) if _word_above_numbers(cell, sample[k])]
    # A word among numeric objects, under their relation, is only an odd value.
    if worded and (not again or (again == [at[1]] and worded != [at[2]])):
        return f"{first[worded[0]]!r} stands above numbers or dates"
    if len(again) == 1 and _names_a_class(rows, below, at[1], again[0], counts):
        return f"no other row has the relation {first[at[1]]!r}"
    return ""


def _shape(cell: str) -> str:
    """Give what identifiers of one kind share, such as an IRI's namespace; "" for plain words."""
    if _NUMBER_OR_DATE.fullmatch(cell):
        return "a number"
    if namespace := re.match(r"\S*[/#:](?=\S+$)", cell):
        return namespace[0]
    return re.sub(r"\d", "0", cell) if re.search(r"\d", cell) else ""


def _word_above_numbers(cell: str, below: list[str]) -> bool:
    numbers = len(below) > 1 and all(map(_NUMBER_OR_DATE.fullmatch, below))
    return numbers and bool(cell) and not _NUMBER_OR_DATE.fullmatch(cell)


def _names_a_class(rows: Rows, below: Rows, relation: int, column: int, counts: np.ndarray) -> bool:
    """Tell whether a shared name may still head its column, as `Person` is a title and a class.

    It then stands only in other columns, and the first row's relation is its own.
    """
    if relation in (-1, column):
        return False
    cell = rows.column(column)[0]
    elsewhere = counts[cell] > 0 and cell not in below.column(column)
    unique = 1 + int((counts[below.column(relation)] == 1).sum())
    return bool(elsewhere) and ONE_IN * unique <= len(below)
