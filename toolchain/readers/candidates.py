"""Reading a list of a graph's entities, one a row."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from kgc.formatting import from_text
from kgc.hardware.errors import InputError
from kgc.models.graph.graph import Graph
from kgc.models.graph.names import essence
from kgc.readers.text import Layout
from kgc.readers.triples import is_path, only_file, read_table

# A file's path, or names.
type NameSource = Any
TITLES = {"entity", "entities", "candidate", "candidates", "name", "names", "id", "iri", "uri"}
TITLES |= {"node", "label", "subject", "object"}


def read_candidates(source: NameSource, graph: Graph, layout: Layout) -> np.ndarray:
    """Mark the entities that `source` names; all of them if it is None."""
    if source is None:
        return np.ones(len(graph.entities), bool)
    if is_path(source):
        numbers = _from_file(source, graph, layout)
    elif isinstance(source, Iterable):
        numbers = [graph.entity.number(name, "--candidates") for name in source]
    else:
        raise InputError(f"candidates must be a path or names, not a {type(source).__name__}.")
    if not numbers:
        raise InputError("--candidates names no entity. Give one name a row.")
    return np.isin(np.arange(len(graph.entities)), numbers)


def _from_file(path: Any, graph: Graph, layout: Layout) -> list[int]:
    # A name may have spaces and commas, so text is not split at those.
    one_column = Layout(encoding=layout.encoding, delimiter="tab", sheet=layout.sheet)
    rows, read_as, _ = read_table(only_file(path), one_column, lambda cells: False)
    numbers = []
    for index, (line, cells) in enumerate(rows):
        where = f"{path}, line {line}"
        if len(cells) > 1:
            raise InputError(f"{where}: expected one name, found {cells!s:.120}. Keep one column.")
        name = cells[0] if graph.entity.meanings(cells[0]) else from_text(cells[0])
        if index or graph.entity.meanings(name):
            numbers.append(graph.entity.number(name, where))
        elif not (layout.header or read_as.header or essence(name) in TITLES):
            # Any other first row may be a misspelled name, which must not be dropped in silence.
            try:
                graph.entity.number(name, where)
            except InputError as error:
                raise InputError(f"{error} If it is a header, change it to 'entity'.") from None
    return numbers
