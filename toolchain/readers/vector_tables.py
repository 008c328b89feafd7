"""Reading a vector for each of a graph's entities or relations."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from kgc.formatting import from_text
from kgc.hardware.errors import InputError
from kgc.models.graph.names import Vocabulary, clean
from kgc.readers.text import Layout
from kgc.readers.triples import is_path, only_file, read_table

Array = np.ndarray
# A file's path; or names and an array, as `kgc.embeddings` gives them.
type VectorSource = Any
# Where a row is, such as "line 3"; its name; and its other cells.
type NamedRow = tuple[str, str, Any]
LARGEST = float(np.finfo(np.float32).max)


class VectorTable(NamedTuple):
    """`vectors` are in the graph's order, and the first that was read is at the place `first`.

    `others` has the place and the name of each row that is not of the graph.
    """

    vectors: Array
    first: str
    others: list[tuple[str, str]]


def read_vectors(
    source: VectorSource, names: Vocabulary, encoding: str | None = None
) -> VectorTable:
    """Read rows of a name and its numbers. Each of the `names` must have exactly one."""
    origin = str(source) if is_path(source) else f"the {names.kind} vectors"
    rows = _from_file(source, names, encoding) if is_path(source) else _from_pair(source, origin)
    places: dict[int, str] = {}
    vectors: list[Array] = []
    others = []
    for place, name, cells in rows:
        where = f"{origin}, {place}"
        if not names.meanings(name):
            others.append((where, name))
            continue
        number = names.number(name, where)
        if number in places:
            raise InputError(
                f"{where}: {name!r} already has a vector, in {places[number]}. Keep one."
            )
        if vectors and len(cells) != len(vectors[0]):
            expected = f"{len(vectors[0])} numbers, as in {next(iter(places.values()))}"
            raise InputError(f"{where}: expected {expected}, found {len(cells)}.")
        places[number] = place
        vectors.append(_numbers(cells, where))
    if missing := [name for number, name in enumerate(names.names) if number not in places]:
        raise _lacking(origin, names, missing, others)
    first = f"{origin}, {next(iter(places.values()))}"
    return VectorTable(np.stack(vectors)[np.argsort([*places])], first, others)


def _from_file(path: Any, names: Vocabulary, encoding: str | None) -> Iterator[NamedRow]:
    """Yield a table's rows, less its header."""
    rows, layout, _ = read_table(only_file(path), Layout(encoding=encoding), lambda cells: False)
    for index, (line, (name, *cells)) in enumerate(rows):
        if not names.meanings(name):
            name = from_text(name)
        if index == 0:
            worded = cells and not any(map(_is_number, cells))
            if layout.header or worded or not name:
                continue
        yield f"line {line}", name, cells


def _from_pair(source: Any, origin: str) -> Iterator[NamedRow]:
    try:
        names, rows = source
        named = list(zip(map(clean, names), np.asarray(rows), strict=True))
    except TypeError, ValueError:
        raise InputError(
            f"{origin} must be a table's path, or a pair of names and an array with a row for each."
        ) from None
    for number, (name, row) in enumerate(named, 1):
        if np.iscomplexobj(row):
            raise InputError(f"{origin} are complex. Give the real parts, then the imaginary ones.")
        yield f"row {number}", name, np.ravel(row).tolist()


def _is_number(cell: Any) -> bool:
    try:
        float(cell)
    except TypeError, ValueError:
        return False
    return True


def _numbers(cells: list, where: str) -> Array:
    if not cells:
        raise InputError(f"{where}: expected a name and its numbers, found one cell.")
    try:
        values = np.array(cells, float)
    except TypeError, ValueError:
        values = np.array([float(cell) if _is_number(cell) else np.nan for cell in cells])
    usable = np.abs(values) <= LARGEST
    if not usable.all():
        wrong = int(usable.argmin())
        raise InputError(
            f"{where}, column {wrong + 2}: expected a finite number, found {cells[wrong]!r:.40}."
        )
    return values.astype(np.float32)


def _lacking(
    origin: str, names: Vocabulary, missing: list[str], others: list[tuple[str, str]]
) -> InputError:
    count = f"{len(missing)} of the graph's {len(names.names)}"
    message = f"{origin} has no vector for the {names.kind} {missing[0]!r}, and lacks {count}."
    if others:
        where, name = others[-1]
        message += f" {where} begins with {name!r:.60}, which is no {names.kind} of the graph."
    return InputError(f"{message} Give each a row that begins with its name.")
