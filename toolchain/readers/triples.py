"""Triples from files, folders and Python objects."""

import json
import os
import re
import zipfile
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

from kgc.formatting import from_text
from kgc.hardware.errors import InputError
from kgc.hardware.host.records import restore
from kgc.models.graph.facts import Facts
from kgc.models.graph.graph import Graph, Triples, build_graph
from kgc.readers import containers, objects, rdf
from kgc.readers.first_row import Knows
from kgc.readers.plausibility import contradiction
from kgc.readers.rows import Rows
from kgc.readers.tables import pick_columns
from kgc.readers.text import PLAIN, File, Layout, file_ending, read_bytes, read_rows
from kgc.readers.titles import ROLES, Roles, names_both_ends

SPLITS = {"train": "train training", "valid": "valid validation dev val", "test": "test testing"}
# Heads a table whose names have a ' where a spreadsheet would not keep them as text.
MARKED_HEADER = [f"'{role}" for role in ROLES]
# Beside the tables that `kgc split` made of RDF, this file has its prefixes and labels.
LABELS_FILE = "kgc-labels.json"
# A path, a folder, a networkx or rdflib graph, a pandas frame, a PyKEEN triples factory, or rows.
type TripleSource = Any


def is_path(source: object) -> bool:
    return isinstance(source, str | os.PathLike)


def list_files(path: Path) -> Sequence[File]:
    """List what a folder or a zip holds, hidden files aside; or else the file itself."""
    if path.is_dir():
        return sorted(p for p in path.iterdir() if not (p.is_dir() or p.name.startswith(".")))
    if path.suffix.lower() == ".zip" and zipfile.is_zipfile(path):
        names = zipfile.ZipFile(path).namelist()
        aside = re.compile(r"(?i)/$|(^|/)(\.\w|readme|licen)")
        return [zipfile.Path(path, name) for name in names if not aside.search(name)]
    return [path]


def only_file(path: Any) -> File:
    if len(files := list_files(Path(path))) != 1:
        raise InputError(f"{path} holds {len(files)} files, and this needs one.")
    return files[0]


def read_triples(
    source: TripleSource,
    layout: Layout = PLAIN,
    about: Graph | None = None,
    roles: Roles = ROLES,
    knows: Knows = lambda _: False,
) -> Triples:
    """Read the triples of one file or Python object.

    Triples `about` a graph share its blank nodes only if they are one of its splits. That graph's
    names, or else those that `knows` accepts, help to tell a fact from a header.
    """
    if not (is_path(source) or isinstance(source, File)):
        return objects.from_python(source, layout)
    file = only_file(source) if is_path(source) else source
    ending = file_ending(file)
    if ending in rdf.FORMATS:
        held_out = _split_of(file) in ("valid", "test")
        return rdf.read_rdf(file, lambda digest: not about or held_out or digest in about.digests)
    if ending in containers.NETWORKS:
        return objects.from_networkx(containers.NETWORKS[ending](file), layout.columns, str(file))
    rows, layout, notes = read_table(file, layout, lambda cells: names_both_ends(cells, roles))
    if rows and set(MARKED_HEADER).issubset(rows.row(0)[1]):
        rows = rows.rewritten(from_text)
    table = pick_columns(rows, roles, layout, str(file), about.knows if about else knows)
    return replace(table, notes=notes | table.notes)


def read_table(file: File, layout: Layout, is_header: Callable) -> tuple[Rows, Layout, dict]:
    """Read the rows of text or of a container. Also give their layout, and notes on the reading."""
    ending = file_ending(file)
    # Many programs save text under the ending .xls.
    if ending in containers.TABLES and (ending != "xls" or containers.is_workbook(file)):
        return *containers.TABLES[ending](file, layout), {}
    rows, notes = read_rows(file, layout, is_header)
    return rows, layout, notes


def _split_of(file: File) -> str | None:
    stem = file.name.partition(".")[0].lower()
    return next((split for split, words in SPLITS.items() if stem in words.split()), None)


def split_files(source: TripleSource, splits: Iterable[str] = SPLITS) -> dict[str, File] | None:
    """Find a folder's or a zip's train.txt, Valid.csv, test.tsv.gz and so on; None for a file."""
    if not is_path(source):
        return None
    files = list_files(Path(source))
    if len(files) == 1 and not Path(source).is_dir():
        return None
    found: dict[str, File] = {}
    for split, file in product(splits, files):
        if _split_of(file) == split and found.setdefault(split, file) is not file:
            raise InputError(f"{source} has both {found[split].name} and {file.name}. Keep one.")
    if not found and any(file.name == "train2id.txt" for file in files):
        raise InputError(f"{source} has OpenKE's layout. Give its train2id.txt --columns 1,3,2.")
    return found


def read_splits(
    source: TripleSource, splits: Sequence[str], layout: Layout, about: Graph | None = None
) -> dict[str, Triples]:
    """Read those `splits` that a folder has; the first must be there. One file is the first."""
    found = split_files(source, splits)
    files = {splits[0]: source} if found is None else found
    if splits[0] not in files:
        raise InputError(f"{source} has no {splits[0]} file, such as {splits[0]}.txt.")
    first = read_triples(files[splits[0]], layout, knows=about.knows if about else lambda _: False)
    names = cache(lambda: {*Facts.of(first.facts).names})
    knows = about.knows if about else lambda name: name in names()
    others = {x: read_triples(files[x], layout, knows=knows) for x in splits[1:] if x in files}
    return {splits[0]: _labelled(first, source) if found else first, **others}


def _labelled(triples: Triples, folder: TripleSource) -> Triples:
    """Add the prefixes and labels of the folder's LABELS_FILE, if it has one."""
    file = next((x for x in list_files(Path(folder)) if x.name == LABELS_FILE), None)
    if file is None:
        return triples
    try:
        stored = json.loads(read_bytes(file))
        prefixes = restore(dict[str, str], stored["prefixes"], {})
        labels = restore(dict[str, list[str]], stored["labels"], {})
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise InputError(f"{file} is damaged. Delete it, or split the graph again.") from error
    return replace(triples, prefixes=prefixes | triples.prefixes, labels=labels | triples.labels)


def read_graph(source: TripleSource, seed: int = 0, layout: Layout = PLAIN) -> Graph:
    """Read the graph to train on. A folder's test file is not opened."""
    if isinstance(source, Graph):
        return source
    parts = read_splits(source, ("train", "valid"), layout)
    train = parts["train"]
    valid = parts["valid"].facts if "valid" in parts else None
    if not train.facts:
        raise InputError(f"{train.origin} has no triples. Give 'subject, relation, object' rows.")
    if train.lines and not layout.columns and (doubt := contradiction(train)):
        raise InputError(
            f"{train.origin}: read as {train.facts[0]} and so on, its relations {doubt}. Give the "
            "--columns of subject, relation and object (1,3,2; or two), by name if it has a header."
        )
    graph = build_graph(train.facts, valid, seed, train.prefixes)
    first = dict(zip(ROLES, train.facts[0], strict=True))
    notes = {name: note for name, note in (train.notes | graph.notes).items() if note}
    digests = [part.digest for part in parts.values() if part.digest]
    labels = graph.own_labels(*(part.labels for part in parts.values()))
    return replace(graph, notes={**notes, "first_fact": first}, digests=digests, labels=labels)
