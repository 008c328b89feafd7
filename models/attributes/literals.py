"""Attribute values, from an entity, attribute, value table or from RDF literals."""

import datetime
import decimal
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from kgc.models.attributes.numbers import MISSING, decimal_year, parse_numbers
from kgc.models.errors import InputError
from kgc.models.graph.graph import Graph, Vocabulary
from kgc.models.graph.rdf import rdf_format, read_rdf
from kgc.models.graph.readers import is_path
from kgc.models.graph.tables import Role, pick_columns
from kgc.models.graph.text import Row, clean, essence, read_rows

LITERAL_ROLES = (
    Role.called("entity subject node id name head source"),
    Role.called("attribute predicate property relation key feature"),
    Role.called("value literal object number tail target"),
)


@dataclass(frozen=True)
class Column:
    """One attribute: sorted entity numbers, and a number or a class name for each."""

    entities: np.ndarray
    values: np.ndarray
    notes: dict[str, int]

    @property
    def numeric(self) -> bool:
        return self.values.dtype.kind == "f"


class Literals:
    def __init__(self, rows: Iterable[Row], origin: str, graph: Graph) -> None:
        self._origin, self._graph = origin, graph
        self._rows: dict[str, list[tuple[int, str, str]]] = defaultdict(list)
        for line, (entity, attribute, value) in rows:
            self._rows[graph.entity.expand(attribute)].append((line, entity, value))
        self._names = Vocabulary("attribute", list(self._rows), graph.prefixes)

    def name(self, attribute: str) -> str:
        return self._names.names[self._names.number(attribute, self._origin)]

    def refuse_near_spellings(self, attribute: str) -> None:
        """Values under `Height` would otherwise be lost to `height` without a word."""
        name = self.name(attribute)
        for other, rows in self._rows.items():
            if other != name and essence(other) == essence(name):
                raise InputError(
                    f"{self._origin}, line {rows[0][0]}: {other!r} and {name!r} look like one "
                    "attribute. Spell them alike, or rename one."
                )

    def column(self, attribute: str, task: str = "auto") -> Column:
        """Numbers unless the values are words or `task` says so. Of several, the median counts."""
        lines, names, cells = zip(*self._rows[self.name(attribute)], strict=True)
        numbers = (
            None
            if task == "classification"
            else parse_numbers(cells, lambda k: f"{self._origin}, line {lines[k]}")
        )
        if numbers is None and task == "regression":
            raise InputError(
                f"{self._origin}, line {lines[0]}: regression needs numbers, and {attribute} has "
                f"{cells[0]!r}."
            )
        entities = np.array([self._graph.entity.find(name) for name in names])
        values = np.array(cells) if numbers is None else numbers
        given = values != "" if numbers is None else np.isfinite(numbers)
        grouped = defaultdict(list)
        for k in np.flatnonzero(given & (entities >= 0)):
            grouped[entities[k]].append(k)
            if numbers is None and values[k] != values[grouped[entities[k]][0]]:
                raise InputError(
                    f"{self._origin}, line {lines[k]}: {names[k]!r} has a second class for "
                    f"{attribute}. Keep one."
                )
        order = sorted(grouped)
        chosen = [
            values[rows[0]] if numbers is None or len(rows) == 1 else np.median(values[rows])
            for rows in (grouped[entity] for entity in order)
        ]
        notes = {
            "values_missing": int((~given).sum()),
            "values_outside_graph": int((given & (entities < 0)).sum()),
            "values_repeated": sum(map(len, grouped.values())) - len(order),
        }
        return Column(np.array(order, np.int64), np.array(chosen, values.dtype), notes)

    def matrix(self, without: str) -> np.ndarray:
        """Entities x the other numeric attributes, as quantiles in (0, 1); NaN where unknown.

        No embedding sees any value of the attribute to be predicted, so none can leak.
        """
        from scipy.stats import rankdata

        columns = []
        for attribute in self._rows:
            try:
                column = (
                    None
                    if attribute == self.name(without)
                    else self.column(attribute, "regression")
                )
            except InputError:  # Words, which these embeddings have no use for.
                continue
            if column and len(column.values):
                columns.append(np.full(len(self._graph.entities), np.nan, np.float32))
                columns[-1][column.entities] = (rankdata(column.values) - 0.5) / len(column.values)
        return np.stack(columns or [np.full(len(self._graph.entities), np.nan, np.float32)], axis=1)


def read_literals(source: Any, graph: Graph) -> Literals:
    """From a file, a three-column pandas frame, or (entity, attribute, value) tuples."""
    if is_path(source) and not rdf_format(Path(source)):
        table = pick_columns(read_rows(Path(source)), LITERAL_ROLES, None, str(source), "value")
        return Literals(table.rows, str(source), graph)
    origin = str(source) if is_path(source) else "the literals"
    if is_path(source):
        source = read_rdf(Path(source)).literals
    elif hasattr(source, "itertuples"):
        source = source.itertuples(index=False)
    rows = [(number, [_cell(part) for part in row]) for number, row in enumerate(source, 1)]
    if not rows or any(len(cells) != 3 for _, cells in rows):
        raise InputError(f"{origin}: expected (entity, attribute, value) rows.")
    return Literals(rows, origin, graph)


def _cell(value: Any) -> str:
    if isinstance(value, datetime.date):
        return repr(decimal_year(value))
    if value is None or (
        isinstance(value, float | decimal.Decimal) and str(value).lower() in MISSING
    ):
        return ""
    return clean(str(value))
