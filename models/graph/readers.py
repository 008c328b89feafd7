"""Triples from files, folders and Python objects."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from kgc.models.errors import InputError
from kgc.models.graph import rdf
from kgc.models.graph.graph import ONLY_RELATION, Graph, Triple, Triples, build_graph, clean
from kgc.models.graph.tables import Roles, match, pick_columns, read_table
from kgc.models.graph.text import PLAIN, File, Layout, list_files, read_bytes

ROLES = {
    "subject": ("subject subj startid", "head entity1 node1", "source src from start", "s h"),
    "relation": (
        "relation predicate relationship relationtype relationshiptype",
        "rel pred property edgetype interaction verb",
        "edge type label kind link",
        "p r",
    ),
    "object": ("object obj endid", "tail entity2 node2", "target dst destination to end", "o t"),
}
SPLITS = {"train": "train training", "valid": "valid validation dev val", "test": "test testing"}
# A path, a folder, a networkx or rdflib graph, a pandas frame, a PyKEEN triples factory, or rows.
TripleSource = Any


def is_path(source: object) -> bool:
    return isinstance(source, str | os.PathLike)


def read_triples(
    source: TripleSource, layout: Layout = PLAIN, about: Graph | None = None, roles: Roles = ROLES
) -> Triples:
    """Triples `about` a graph share its blank nodes only if they are one of its splits."""
    if not (is_path(source) or isinstance(source, File)):
        return _from_python(source, layout)
    files = list_files(Path(source)) if is_path(source) else [source]
    if len(files) != 1:
        raise InputError(f"{source} holds {len(files)} files, and this needs one.")
    file, held_out = files[0], _split_of(files[0]) in ("valid", "test")
    if rdf.ending(file) in rdf.FORMATS:
        return rdf.read_rdf(file, lambda digest: not about or held_out or digest in about.digests)
    if rdf.ending(file) != "graphml":
        return read_table(file, roles, layout)
    from networkx import parse_graphml

    data = read_bytes(file)
    try:
        return _from_networkx(parse_graphml(data, force_multigraph=True), layout, keys=False)
    except Exception as error:  # The XML parser's and networkx's own.
        raise InputError(f"{file} cannot be read as GraphML: {error}") from error


def _from_networkx(network: Any, layout: Layout, **keys: bool) -> Triples:
    """An edge's relation is its attribute of such a name, or else its key if that is text."""
    words, facts = [*(layout.columns or ()), "relation", "predicate", "label", "type", "kind"], []
    for subject, target, *key, data in network.edges(data=True, **keys):
        named = [data[k] for word in words for k in data if word in (k, str(k).lower())]
        named += [k for k in key if isinstance(k, str)]
        facts.append((subject, [*named, ONLY_RELATION][0], target))
    isolated = sum(not degree for _, degree in network.degree)
    return replace(_from_python(facts, PLAIN), notes={"isolated_entities": isolated})


def _from_python(source: Any, layout: Layout) -> Triples:
    if hasattr(source, "namespace_manager"):
        return rdf.sort_statements(sorted(source), source)
    if hasattr(source, "is_multigraph"):
        return _from_networkx(source, layout, **{"keys": True} if source.is_multigraph() else {})
    source = getattr(source, "triples", getattr(source, "mapped_triples", source))
    labels = [str(label) for label in getattr(source, "columns", ())]
    if hasattr(source, "itertuples"):
        source = source.astype(object).where(source.notna(), None).itertuples(index=False)
    elif labels or not isinstance(source, Iterable):
        raise InputError(f"cannot read triples from a {type(source).__name__}. Give its rows.")
    listed = source.tolist() if hasattr(source, "tolist") else source
    cells = ([] if isinstance(r, str) or not isinstance(r, Iterable) else r for r in listed)
    rows = [(number, [*map(clean, row)]) for number, row in enumerate(cells, 1)]
    if labels or layout.columns:
        titled = {*(layout.columns or ())} & {*labels} or -1 not in match(labels, ROLES)[::2]
        return pick_columns([(0, labels)] * bool(titled) + rows, ROLES, layout.columns, "the frame")
    for number, row in (each for each in rows if len(each[1]) not in (2, 3) or not all(each[1])):
        raise InputError(f"triple number {number} is {row}; expected (subject, relation, object).")
    return Triples([(r[0], r[1] if len(r) == 3 else ONLY_RELATION, r[-1]) for _, r in rows])


def _split_of(file: File) -> str | None:
    stem = file.name.partition(".")[0].lower()
    return next((split for split, words in SPLITS.items() if stem in words.split()), None)


def split_files(source: TripleSource) -> dict[str, File] | None:
    """A folder's or a zip's train.txt, Valid.csv, test.tsv.gz and so on; None for one file."""
    files = list_files(Path(source)) if is_path(source) else [source]
    if len(files) == 1 and not (is_path(source) and Path(source).is_dir()):
        return None
    found: dict[str, File] = {}
    for file in files:
        if (split := _split_of(file)) and found.setdefault(split, file) is not file:
            raise InputError(f"{source} has both {found[split].name} and {file.name}. Keep one.")
    if not found and any(file.name == "train2id.txt" for file in files):
        raise InputError(f"{source} has OpenKE's layout. Give its train2id.txt --columns 1,3,2.")
    return found


def read_splits(source: TripleSource, splits: Sequence[str], layout: Layout) -> dict[str, Triples]:
    """Those of `splits` that a folder has; the first must be there. One file is the first split."""
    found = split_files(source)
    files = {splits[0]: source} if found is None else found
    if splits[0] not in files:
        raise InputError(f"{source} has no {splits[0]} file, such as {splits[0]}.txt.")
    return {split: read_triples(files[split], layout) for split in splits if split in files}


def read_graph(source: TripleSource, seed: int = 0, layout: Layout = PLAIN) -> Graph:
    """The graph to train on. A folder's test file is not opened."""
    if isinstance(source, Graph):
        return source
    parts = read_splits(source, ("train", "valid"), layout)
    train, valid = parts["train"], parts["valid"].facts if "valid" in parts else None
    if not train.facts:
        raise InputError(f"{train.origin} has no triples. Give 'subject, relation, object' rows.")
    if train.lines and not layout.columns and (doubt := _contradiction(train.facts)):
        raise InputError(
            f"{train.origin} was read as {train.notes['columns']}, but {doubt}. Give the "
            "--columns of subject, relation and object, such as 1,3,2; or two, for one relation."
        )
    graph = build_graph(train.facts, valid, seed, train.prefixes)
    first = dict(zip(ROLES, train.facts[0], strict=True))
    notes = {name: note for name, note in (train.notes | graph.notes).items() if note}
    digests = [part.digest for part in parts.values() if part.digest]
    return replace(graph, notes={**notes, "first_fact": first}, digests=digests)


def _contradiction(facts: list[Triple]) -> str:
    subjects, relations, objects = ({fact[k] for fact in facts} for k in range(3))
    decimal_names = any(re.fullmatch(r"\d+[.,]\d+", name) for name in subjects)
    for role, names in (("relations", relations), ("objects", objects)):
        numbers = all(re.fullmatch(r"[-+]?\d*[.,]?\d+([eE][-+]?\d+)?", name) for name in names)
        if numbers and any(re.search("[.,]", name) for name in names) and not decimal_names:
            return f"its {role} are all decimals, like weights"
    if {name.lower() for name in relations} <= {"directed", "undirected"}:
        return "its relations only say whether an edge is directed"
    for end, other in ((subjects, objects), (objects, subjects)):
        apart = end.isdisjoint(other) and not all(map(str.isdecimal, relations))
        mostly = 2 * len(relations & end) >= len(relations) > 1
        if mostly and (apart or len(relations) > len(other)):
            return "its relations are mostly names of entities"
    if subjects.isdisjoint(objects) and len(relations) >= max(3 * len(objects), 8):
        return f"that gives {len(relations)} relations and only {len(objects)} objects"
    return ""
