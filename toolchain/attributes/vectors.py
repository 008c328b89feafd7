"""Vectors for a graph's entities from a model, a program or a user's table."""

from pathlib import Path
from typing import Any

import numpy as np

from kgc.attributes.numbers import parse_numbers
from kgc.attributes.options import EMBEDDINGS
from kgc.formatting import from_text
from kgc.hardware.errors import InputError, unknown_name
from kgc.models.graph.graph import Graph
from kgc.readers.rows import Row
from kgc.readers.text import PLAIN, Layout, read_rows
from kgc.readers.triples import is_path, only_file
from kgc.runtime.session import Session
from kgc.storage.files import archive_kind


def given_vectors(
    source: Any, graph: Graph, layout: Layout = PLAIN, **running: Any
) -> tuple[np.ndarray, dict[str, Any]]:
    """Give each entity's vector, or the mean if the source has none; and notes on the source."""
    if is_path(source) and not Path(source).exists():
        raise unknown_name("embedding or file", str(source), EMBEDDINGS)
    if is_path(source) and not archive_kind(source):
        names, rows, notes = _read_table(Path(source), graph, layout)
    else:
        session = Session(source, **running)
        names, rows = session.embeddings()
        notes = {"engine": session.snapshot.embedded().engine}
    numbers = np.array([graph.entity.find(name) for name in names])
    found = numbers >= 0
    if not found.any():
        raise InputError("the embedding has none of the graph's entities. Is it of this graph?")
    vectors = np.tile(rows[found].mean(axis=0), (len(graph.entities), 1))
    vectors[numbers[found]] = rows[found]
    notes["entities_without_vector"] = len(graph.entities) - int(found.sum())
    return vectors, {name: note for name, note in notes.items() if note}


def _read_table(
    path: Path, graph: Graph, layout: Layout
) -> tuple[list[str], np.ndarray, dict[str, Any]]:
    """Read rows of an entity and its numbers. Other rows and columns of text are left out."""
    every = read_rows(only_file(path), layout, lambda cells: False)[0]
    rows: dict[str, Row] = {}
    for line, cells in every:
        name = cells[0] if graph.entity.find(cells[0]) >= 0 else from_text(cells[0])
        ours = graph.entity.find(name) >= 0
        if ours and rows.setdefault(name, (line, cells[1:]))[1] != cells[1:]:
            raise InputError(f"{path}, line {line}: {name!r} has a second vector. Keep one.")
    if not rows:
        raise InputError(f"{path} has no row that begins with one of the graph's entities.")
    lines, table = zip(*rows.values(), strict=True)
    for line, cells in rows.values():
        if len(cells) != len(table[0]) or not cells:
            expected = f"expected an entity and {len(table[0]) or 'its'} numbers"
            raise InputError(f"{path}, line {line}: {expected}, found {len(cells)}.")
    columns = [_numbers(cells, lines, path) for cells in zip(*table, strict=True)]
    numeric = [column for column in columns if column is not None]
    if not numeric:
        raise InputError(f"{path} has no column of numbers.")
    notes = {
        "vector_rows_left_out": len(every) - len(rows),
        "text_columns_left_out": len(columns) - len(numeric),
    }
    return list(rows), np.stack(numeric, axis=1), notes


def _numbers(cells: tuple[str, ...], lines: tuple[int, ...], path: Path) -> np.ndarray | None:
    try:
        values: np.ndarray | None = np.array(cells, float)
    except ValueError:
        values = parse_numbers(cells, lambda k: f"{path}, line {lines[k]}")
    if values is not None and not np.isfinite(values).all():
        raise InputError(f"{path}, line {lines[np.isfinite(values).argmin()]} lacks a number.")
    return values
