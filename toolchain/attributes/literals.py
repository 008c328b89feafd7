"""Attribute values, from an entity, attribute, value table or from RDF literals."""

import datetime
from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kgc.attributes.numbers import MISSING, TWO_READINGS, decimal_year, parse_numbers
from kgc.hardware.errors import InputError
from kgc.models.graph.graph import Graph, Triples
from kgc.models.graph.names import Vocabulary, clean, essence, spelled_alike
from kgc.readers.text import PLAIN, Layout
from kgc.readers.triples import is_path, read_triples

LITERAL_ROLES = {
    "entity": "entity subject | node head | id name | source",
    "attribute": "attribute predicate property | relation key feature",
    "value": "value literal | object number | tail target",
}


@dataclass(frozen=True)
class Column:
    """One attribute: sorted entity numbers, and a number or a class name for each."""

    entities: np.ndarray
    values: np.ndarray
    notes: dict[str, Any]

    @property
    def numeric(self) -> bool:
        return self.values.dtype.kind == "f"


class Literals:
    def __init__(self, table: Triples, graph: Graph, decimal: str = "auto") -> None:
        self._origin = table.origin
        self._graph = graph
        self._decimal = decimal
        self._rows: dict[str, list[tuple[str, str, str]]] = defaultdict(list)
        for index, (entity, attribute, value) in enumerate(table.facts):
            self._rows[graph.entity.expand(attribute)].append((table.where(index), entity, value))
        self._names = Vocabulary("attribute", list(self._rows), graph.prefixes, {})

    def name(self, attribute: str) -> str:
        return self._names.names[self._names.number(attribute, self._origin)]

    def refuse_near_spellings(self, attribute: str) -> None:
        """Refuse `Height` beside `height`, as its values would be lost without a word."""
        name = self.name(attribute)
        for other, rows in self._rows.items():
            if other != name and essence(other) == essence(name):
                alike = f"{other!r} and {name!r} look like one attribute"
                raise InputError(f"{rows[0][0]}: {alike}. Spell them alike, or rename one.")

    def column(self, attribute: str, task: str = "auto") -> Column:
        """Read an attribute as numbers or as classes. Of several numbers, the median counts."""
        places, names, cells = zip(*self._rows[self.name(attribute)], strict=True)
        numbers = None
        if task != "classification":
            numbers = parse_numbers(cells, places.__getitem__, self._decimal)
        elif all(cell.lower() in MISSING or cell[-1].isdigit() for cell in cells):
            cells = tuple("" if cell.lower() in MISSING else cell for cell in cells)
        if numbers is None and task == "regression":
            raise InputError(f"{places[0]}: regression needs numbers, and this is {cells[0]!r}.")
        entities = np.array([self._graph.entity.find(name) for name in names])
        values = np.array(cells) if numbers is None else numbers
        given = values != "" if numbers is None else np.isfinite(numbers)
        grouped = defaultdict(list)
        for k in np.flatnonzero(given & (entities >= 0)):
            grouped[entities[k]].append(k)
            if numbers is None and values[k] != values[grouped[entities[k]][0]]:
                raise InputError(f"{places[k]}: {names[k]!r} has a second class. Keep one.")
        order = sorted(grouped)
        chosen = [
            values[rows[0]] if numbers is None or len(rows) == 1 else np.median(values[rows])
            for rows in (grouped[entity] for entity in order)
        ]
        outside = [name for name, entity in zip(names, entities, strict=True) if entity < 0]
        notes = {
            "names_spelled_alike": spelled_alike(outside, self._graph.entities),
            "values_missing": int((~given).sum()),
            "values_outside_graph": int((given & (entities < 0)).sum()),
            "values_repeated": sum(map(len, grouped.values())) - len(order),
        }
        return Column(np.array(order, np.int64), np.array(chosen, values.dtype), notes)

    def matrix(self, without: str) -> np.ndarray:
        """Tabulate entities x the other numeric attributes, as quantiles; NaN where unknown.

        No embedding sees any value of the attribute to be predicted, so none can leak.
        """
        from scipy.stats import rankdata

        unknown = np.full(len(self._graph.entities), np.nan, np.float32)
        columns = []
        for attribute in self._rows:
            if attribute == self.name(without):
                continue
            try:
                column = self.column(attribute, "regression")
            except InputError:  # Words, which these embeddings have no use for.
                continue
            if len(column.values):
                quantiles = unknown.copy()
                quantiles[column.entities] = (rankdata(column.values) - 0.5) / len(column.values)
                columns.append(quantiles)
        return np.stack(columns or [unknown], axis=1)


def read_literals(
    source: Any, graph: Graph, layout: Layout = PLAIN, decimal: str = "auto"
) -> Literals:
    """Read (entity, attribute, value) rows from a file, rdflib graph, pandas frame or list."""
    if is_path(source) or hasattr(source, "namespace_manager"):
        table = read_triples(
            source, replace(layout, columns=None, header=None), graph, LITERAL_ROLES
        )
        rows = table.facts if table.lines else [[*map(_cell, row)] for row in table.literals]
    else:
        table = Triples([], "the literals")
        listed = source.itertuples(index=False) if hasattr(source, "itertuples") else source
        rows = [[*map(_cell, row)] for row in listed]
    if not rows or any(len(cells) != 3 for cells in rows):
        raise InputError(f"{table.origin}: expected (entity, attribute, value) rows.")
    return Literals(replace(table, facts=[(e, a, v) for e, a, v in rows]), graph, decimal)


def _cell(value: Any) -> str:
    """Write a value as text that has one reading."""
    value = value.astype("M8[D]").item() if isinstance(value, np.datetime64) else value
    if isinstance(value, datetime.date):
        value = decimal_year(value) if value == value else None  # NaT is not itself.
    text = clean(value)
    return text + "0" if not isinstance(value, str) and TWO_READINGS.fullmatch(text) else text
