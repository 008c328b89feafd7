"""Triples from Python objects."""

import sys
from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from kgc.hardware.errors import InputError
from kgc.models.graph.facts import Facts
from kgc.models.graph.graph import ONLY_RELATION, Triples
from kgc.models.graph.names import clean
from kgc.readers.rdf import sort_statements
from kgc.readers.rows import Row, Rows
from kgc.readers.tables import pick_columns
from kgc.readers.text import Layout
from kgc.readers.titles import ROLES, match


def from_networkx(network: Any, columns: Any, file: str = "") -> Triples:
    """Read edges as a table's rows. A text key is the vaguest relation, unless it is an id."""
    edges = network.edges(data=True, keys=True) if network.is_multigraph() else network.edges.data()
    keys_are_ids = file and len({str(edge[-2]) for edge in edges}) == len(edges)
    records = []
    for subject, target, *key, data in edges:
        given: dict = {"r": key[0]} if key and isinstance(key[0], str) and not keys_are_ids else {}
        given |= network.graph.get("edge_default", {}) | {str(k): v for k, v in data.items()}
        if not (file or columns):  # An object is not asked about.
            given = {"relation": given.get(_relation_title(*given), ONLY_RELATION)}
        elif not columns:
            # The ends are the edge's own, whatever its attributes are called.
            given = {title: value for title, value in given.items() if not _names_an_end(title)}
        records.append(given | {"source": subject, "target": target})
    if columns and len(columns) == 1:
        columns = ["source", *columns, "target"]
    read = from_python(records, Layout(columns), file or "the edges")
    isolated = sum(not degree for _, degree in network.degree)
    read = replace(read, notes=read.notes | {"isolated_entities": isolated})
    return read if network.is_directed() else _both_ways(read)


def _both_ways(edges: Triples) -> Triples:
    facts = Facts.of(edges.facts)
    turned = np.flatnonzero(facts.numbers[:, 0] != facts.numbers[:, 2])
    numbers = np.concatenate([facts.numbers, facts.numbers[turned, ::-1]])
    lines = [*edges.lines, *(edges.lines[k] for k in turned.tolist())]
    notes = edges.notes | {"undirected_edges": len(facts)}
    return replace(edges, facts=Facts(facts.names, numbers), lines=lines, notes=notes)


@lru_cache
def _names_an_end(title: str) -> bool:
    return match([title])[::2] != [-1, -1]


@lru_cache
def _relation_title(*titles: str) -> str | None:
    label_first = sorted(titles, key=lambda title: title != "label")
    at = match(label_first)[1]
    return label_first[at] if at >= 0 else None


def from_python(source: Any, layout: Layout, origin: str = "the rows") -> Triples:
    """Read a graph of rdflib or networkx, a PyKEEN factory, a frame, an array, or any rows."""
    if hasattr(source, "namespace_manager"):
        return sort_statements(sorted(source), source.namespaces())
    if hasattr(source, "is_multigraph"):
        return from_networkx(source, layout.columns)
    # PyKEEN's factories have their triples by name, or else by number.
    source = getattr(source, "triples", getattr(source, "mapped_triples", source))
    labels = list(getattr(source, "columns", ()))
    if hasattr(source, "itertuples"):
        source = source.astype(object).where(source.notna(), None).itertuples(index=False)
    elif labels or not isinstance(source, Iterable):
        raise InputError(f"cannot read triples from a {type(source).__name__}. Give its rows.")
    listed = source.tolist() if hasattr(source, "tolist") else list(source)
    if listed and all(isinstance(row, dict) for row in listed):
        labels = list(dict.fromkeys(key for row in listed for key in row))
        listed = [map(row.get, labels) for row in listed]
    cells = ([] if isinstance(r, str) or not isinstance(r, Iterable) else r for r in listed)
    rdflib = sys.modules.get("rdflib")
    literals: dict[str, Any] = {}

    def text(cell: Any) -> str:
        if type(cell) is str or not rdflib or not isinstance(cell, rdflib.Literal | rdflib.BNode):
            return clean(cell)
        written = clean(cell.n3())
        if isinstance(cell, rdflib.Literal):
            literals[written] = cell
        return written

    rows = [(k, [*map(text, row)]) for k, row in enumerate(cells, 1)]
    read = _from_rows(rows, labels, layout, origin)
    return _without_literals(read, literals) if literals else read


def _without_literals(read: Triples, literals: dict[str, Any]) -> Triples:
    """Treat rdflib's `literals`, which the facts have as text, like those of an RDF file."""
    for index, fact in enumerate(read.facts):
        if fact[0] in literals or fact[1] in literals:
            raise InputError(f"{read.where(index)}: in {fact}, only the object may be a literal.")
    parted = sort_statements((s, r, literals.get(o, o)) for s, r, o in read.facts)
    return replace(parted, origin=read.origin, notes=read.notes | parted.notes)


def _from_rows(rows: list[Row], labels: list, layout: Layout, origin: str) -> Triples:
    header = [*map(str, labels)]
    if header and (layout.by_name or not all(isinstance(label, int) for label in labels)):
        rows = [(0, header), *rows]
        layout = replace(layout, header=True)
    if labels or layout.columns or layout.header:
        return pick_columns(Rows.of(rows), ROLES, layout, origin)
    for k, row in rows:
        if len(row) not in (2, 3) or not all(row) or row[-1].startswith(("{'", "{}")):
            raise InputError(f"triple number {k} is {row}; expected (subject, relation, object).")
    return Triples([(r[0], r[1] if len(r) == 3 else ONLY_RELATION, r[-1]) for _, r in rows])
