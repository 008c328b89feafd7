"""Triples from files, folders and Python objects."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from kgc.models.errors import InputError
from kgc.models.graph.graph import Graph, Triple, build_graph
from kgc.models.graph.rdf import rdf_format, read_rdf
from kgc.models.graph.tables import Role, find_header, pick_columns
from kgc.models.graph.text import clean, read_rows

# The relation of a graph given as two columns.
ONLY_RELATION = "related_to"
TRIPLE_ROLES = (
    Role.called("subject head source from subj src start entity1 node1 s h"),
    Role.called(
        "relation predicate relationship rel pred property edge edgetype relationtype type label p "
        "r",
        optional=True,
    ),
    Role.called("object tail target to obj dst destination end entity2 node2 o t"),
)
SPLITS = {
    "train": ("train", "training"),
    "valid": ("valid", "validation", "dev", "val"),
    "test": ("test", "testing"),
}

# A path, a folder, a networkx graph, a pandas frame, a PyKEEN triples factory, or tuples.
TripleSource = Any


@dataclass(frozen=True)
class Triples:
    facts: list[Triple]
    origin: str = "the triples"
    lines: list[int] = field(default_factory=list)
    prefixes: dict[str, str] = field(default_factory=dict)
    notes: dict[str, int] = field(default_factory=dict)

    def where(self, index: int) -> str:
        return (
            f"{self.origin}, line {self.lines[index]}"
            if self.lines
            else f"{self.origin}, number {index + 1}"
        )

    def numbered(self, graph: Graph) -> np.ndarray:
        """The triples as numbers; an unknown name is an error that suggests known ones."""
        numbers = graph.encode(self.facts)
        for index, column in np.argwhere(numbers < 0)[:1]:
            vocabulary = graph.relation if column == 1 else graph.entity
            vocabulary.number(self.facts[index][column], self.where(index))
        return numbers


def is_path(source: object) -> bool:
    return isinstance(source, str | os.PathLike)


def read_triples(source: TripleSource, columns: Sequence[str] | None = None) -> Triples:
    """`columns` names the subject's, relation's and object's, by header or by number from 1."""
    if not is_path(source):
        return _from_python(source, columns)
    path = Path(source)
    if rdf_format(path):
        content = read_rdf(path)
        return Triples(
            content.facts, str(path), [], content.prefixes, {"literals": len(content.literals)}
        )
    return _from_rows(read_rows(path), columns, str(path))


def _from_rows(
    rows: list[tuple[int, list[str]]], columns: Sequence[str] | None, origin: str
) -> Triples:
    table = pick_columns(rows, TRIPLE_ROLES, columns, origin)
    facts = [(s, r or ONLY_RELATION, o) for _, (s, r, o) in table.rows]
    return Triples(
        facts,
        origin,
        [line for line, _ in table.rows],
        notes={"heading_rows": table.skipped, "unused_columns": table.unused_columns},
    )


def _from_python(source: Any, columns: Sequence[str] | None) -> Triples:
    if hasattr(source, "mapped_triples"):
        source = source.triples.tolist()
    elif hasattr(source, "adj") and hasattr(source, "edges"):
        source = _networkx_edges(source, columns)
    elif hasattr(source, "itertuples"):
        return _from_frame(source, columns)
    if not isinstance(source, Iterable):
        raise InputError(f"cannot read triples from a {type(source).__name__}.")
    facts = []
    for number, row in enumerate(source, 1):
        cells = (
            [_text(cell) for cell in row]
            if isinstance(row, Iterable) and not isinstance(row, str)
            else []
        )
        if len(cells) not in (2, 3) or not all(cells):
            raise InputError(
                f"triple number {number} is {row!r}; expected (subject, relation, object)."
            )
        facts.append((cells[0], cells[1] if len(cells) == 3 else ONLY_RELATION, cells[-1]))
    return Triples(facts)


def _text(cell: object) -> str:
    return "" if cell is None or (isinstance(cell, float) and np.isnan(cell)) else clean(str(cell))


def _from_frame(frame: Any, columns: Sequence[str] | None) -> Triples:
    labels = [str(label) for label in frame.columns]
    cells = frame.astype(object).where(frame.notna(), None).itertuples(index=False)
    rows = [(number, [_text(cell) for cell in row]) for number, row in enumerate(cells, 1)]
    # A frame's labels are surely a header, even where they say nothing.
    if not columns and not find_header([(0, labels)], TRIPLE_ROLES):
        if len(labels) not in (2, 3):
            raise InputError(
                f"the frame has the columns {labels}. Choose three with columns=[...]."
            )
        labels = ["subject", *["relation"] * (len(labels) - 2), "object"]
    elif columns and not set(columns) <= set(labels):
        return _from_rows(rows, columns, "the frame")
    return _from_rows([(0, labels), *rows], columns, "the frame")


def _networkx_edges(graph: Any, columns: Sequence[str] | None) -> Iterable[tuple]:
    """An edge's relation is its attribute of such a name, or else its key if that is text."""
    names = [columns[0]] if columns else ["relation", "predicate", "label", "type"]
    edges = graph.edges(keys=True, data=True) if graph.is_multigraph() else graph.edges(data=True)
    for subject, target, *key, data in edges:
        unnamed = key[0] if key and isinstance(key[0], str) else ONLY_RELATION
        yield subject, next((data[name] for name in names if name in data), unnamed), target


def split_file(folder: Path, split: str) -> Path | None:
    """The folder's file for a split: train.txt, Valid.csv, test.tsv.gz and the like."""
    found = sorted(
        p
        for p in folder.iterdir()
        if p.is_file() and p.name.partition(".")[0].lower() in SPLITS[split]
    )
    if len(found) > 1:
        raise InputError(
            f"{folder} has more than one {split} file: {', '.join(p.name for p in found)}. Keep "
            "one."
        )
    return found[0] if found else None


def read_splits(
    source: TripleSource, splits: Sequence[str], columns: Sequence[str] | None = None
) -> dict[str, Triples]:
    """Those of `splits` that a folder has; the first must be there. One file is the first split."""
    if not (is_path(source) and Path(source).is_dir()):
        return {splits[0]: read_triples(source, columns)}
    files = {split: split_file(Path(source), split) for split in splits}
    if not files[splits[0]]:
        raise InputError(
            f"{source} has no {splits[0]} file, such as {splits[0]}.txt. Name a file or a folder "
            "that has one."
        )
    return {split: read_triples(path, columns) for split, path in files.items() if path}


def read_graph(source: TripleSource, seed: int = 0, columns: Sequence[str] | None = None) -> Graph:
    """The graph to train on. A folder's test file is not opened."""
    if isinstance(source, Graph):
        return source
    parts = read_splits(source, ("train", "valid"), columns)
    train = parts["train"]
    if not train.facts:
        raise InputError(
            f"{train.origin} has no triples. Give one 'subject, relation, object' per row."
        )
    graph = build_graph(
        train.facts, parts["valid"].facts if "valid" in parts else None, seed, train.prefixes
    )
    isolated = (
        source.number_of_nodes() - len(graph.entities) if hasattr(source, "number_of_nodes") else 0
    )
    notes = {**train.notes, **graph.notes, "isolated_entities": isolated}
    return replace(graph, notes={name: count for name, count in notes.items() if count})
