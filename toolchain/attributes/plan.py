"""Reading a study's TOML file, and the graphs and folders that it names."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from kgc.api.training import open_graph
from kgc.attributes.embeddings import uses_literals
from kgc.attributes.heads import target_column
from kgc.attributes.literals import LITERAL_ROLES, Column, Literals, read_literals
from kgc.attributes.options import EMBEDDINGS, HeadSettings
from kgc.attributes.vectors import given_vectors
from kgc.hardware.errors import InputError, unknown_name
from kgc.models.graph.facts import Triple
from kgc.models.graph.graph import Graph, Triples
from kgc.models.settings.fields import check_fields
from kgc.readers.triples import read_triples
from kgc.storage.files import read_toml

# Each may stand at the top of the file, or in one graph's table.
DEFAULTS: dict[str, Any] = {
    "train_sizes": [0.2, 0.5, 0.8],
    "optimisers": ["adam"],
    "heads": ["mlp", "gnn"],
    "repeats": 3,
    "embeddings": [],
    "settings": {},
    "name": "",
    "graph": "",
    "literals": "",
    "attributes": [],
    "folder": "",
}


@dataclass(frozen=True, eq=False)
class Recipe:
    """An embedding still to be trained."""

    kind: str
    graph: Graph
    literals: np.ndarray


@dataclass(frozen=True, eq=False)
class Cell:
    labels: dict[str, Any]
    graph: Graph
    column: Column
    vectors: np.ndarray | Recipe
    settings: HeadSettings


def read_plan(path: Path) -> tuple[list[Cell], list[object]]:
    """List the grid's cells, and the files that they need. Paths are relative to the plan."""
    plan = read_toml(path)
    entries = plan.pop("graphs", None)
    if not (
        isinstance(entries, list) and entries and all(isinstance(entry, dict) for entry in entries)
    ):
        raise InputError(f"{path} needs a [[graphs]] table for each graph.")
    cells: list[Cell] = []
    inputs: list[object] = [path]
    for entry in entries:
        for key, value in (plan | entry).items():
            if key not in DEFAULTS:
                raise unknown_name("key", key, DEFAULTS, str(path))
            if type(value) is not type(DEFAULTS[key]):
                kind = type(DEFAULTS[key]).__name__
                raise InputError(f"{path}: {key} must be a {kind}, not {value!r}.")
        whole = DEFAULTS | plan | entry
        cells += _cells(whole, path)
        names = whole["graph"], whole["literals"], *whole["embeddings"]
        inputs += [path.parent / str(name) for name in names if name]
    if not cells:
        raise InputError(f"{path} describes no cell: a list is empty, or repeats is 0.")
    return cells, inputs


def _cells(entry: dict[str, Any], path: Path) -> Iterator[Cell]:
    check_fields(entry["settings"], HeadSettings)
    read = _thesis_folder if entry["folder"] else _named_files
    graph, literals, attributes, embeddings = read(entry, path)
    name = entry["name"] or Path(entry["folder"] or entry["graph"]).name
    files = {label: source for label, source in embeddings.items() if source not in EMBEDDINGS}
    ready = {label: given_vectors(source, graph)[0] for label, source in files.items()}
    for attribute in attributes:
        column = target_column(literals, attribute, HeadSettings(**entry["settings"]))
        others = literals.matrix(attribute) if len(ready) < len(embeddings) else np.empty(0)
        for label in embeddings:
            if label in ready:
                vectors: np.ndarray | Recipe = ready[label]
            else:
                vectors = Recipe(label, graph, others if uses_literals(label) else np.empty(0))
            axes = entry["train_sizes"], entry["optimisers"], entry["heads"]
            for size, optimiser, head, seed in itertools.product(*axes, range(entry["repeats"])):
                varied = {"train_size": size, "optimiser": optimiser, "head": head}
                labels = {"graph": name, "attribute": attribute, "embedding": label, **varied}
                settings = HeadSettings(**entry["settings"] | varied | {"seed": seed})
                yield Cell(labels, graph, column, vectors, settings)


type Inputs = tuple[Graph, Literals, list[str], dict[str, str | Path]]


def _named_files(entry: dict[str, Any], path: Path) -> Inputs:
    if not (entry["graph"] and entry["literals"] and entry["attributes"]):
        raise InputError(f"{path}: [[graphs]] needs graph, literals and attributes; or folder.")
    graph = open_graph(path.parent / entry["graph"], 0)
    listed = map(str, entry["embeddings"] or EMBEDDINGS)
    embeddings: dict[str, str | Path] = {
        name: name if name in EMBEDDINGS else path.parent / name for name in listed
    }
    decimal = entry["settings"].get("decimal", "auto")
    literals = read_literals(path.parent / entry["literals"], graph, decimal=decimal)
    return graph, literals, entry["attributes"], embeddings


def _thesis_folder(entry: dict[str, Any], path: Path) -> Inputs:
    """Read a folder of NAME.edges, embeddings/KIND/NAME.nodes and TASK/NAME.preds."""
    folder = path.parent / entry["folder"]
    patterns = "*.edges", "*/*.preds", "embeddings/*/*.nodes"
    edges, tasks, tables = (sorted(folder.glob(pattern)) for pattern in patterns)
    if len(edges) != 1 or not tasks or not tables:
        raise InputError(f"{folder} needs NAME.edges, TASK/*.preds and embeddings/KIND/*.nodes.")
    facts: list[Triple] = []
    lines: list[int] = []
    graph = open_graph(edges[0], 0)
    roles = {"entity": LITERAL_ROLES["entity"], "relation": "", "value": LITERAL_ROLES["value"]}
    for file in tasks:
        table = read_triples(file, roles=roles)
        facts.extend((entity, file.parent.name, value) for entity, _, value in table.facts)
        lines.extend(table.lines)
    found = {file.parent.name: file for file in tables}
    for name in entry["embeddings"]:
        if name not in found:
            raise unknown_name("embedding", str(name), found, str(folder))
    embeddings: dict[str, str | Path] = {name: found[name] for name in entry["embeddings"] or found}
    values = Triples(facts, f"{folder}/*/*.preds", lines)
    literals = Literals(values, graph, entry["settings"].get("decimal", "auto"))
    return graph, literals, entry["attributes"] or [file.parent.name for file in tasks], embeddings
