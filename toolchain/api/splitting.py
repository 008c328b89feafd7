"""One file of facts into train, valid and test files."""

import re
from pathlib import Path
from typing import Unpack

import numpy as np

from kgc.answers import Reading
from kgc.api.training import open_graph
from kgc.models.errors import InputError
from kgc.models.graph.graph import spare_triples
from kgc.models.graph.names import essence
from kgc.models.graph.readers import MARKED_HEADER, SPLITS, TripleSource, split_files
from kgc.models.graph.rows import Triple
from kgc.models.graph.tables import HEADER_DEPTH, HEADER_WORDS, names_both_ends
from kgc.models.graph.text import Layout
from kgc.outputs import PathLike, atomic_write, check_output, make_folder, write_table
from kgc.results import Split

# Names that a plain line would turn into a formula, a comment, another format or several cells.
_AWKWARD = re.compile(r"""^['"=+\-@#%<{\[*]|[\t\r\n]""")


def split(
    facts: TripleSource,
    output: PathLike,
    *,
    test: float = 0.1,
    valid: float | None = None,
    seed: int = 0,
    **reading: Unpack[Reading],
) -> Split:
    """`test` and `valid` are shares, by default equal. Every name stays in the train file."""
    valid = min(test, (1 - test) / 2) if valid is None else valid
    if not (test > 0 and valid > 0 and test + valid < 1):
        raise InputError(f"--test {test} and --valid {valid} must be above 0, and add to under 1.")
    if seed < 0:
        raise InputError(f"--seed must be 0 or more, not {seed}.")
    graph = open_graph(facts, seed, Layout(**reading))
    if not graph.set_aside:
        raise InputError(f"{facts} is split already. Give one file.")
    count, rng = len(graph.known), np.random.default_rng(seed)
    triples = graph.known[rng.permutation(count)]
    spare = spare_triples(triples, round(test * count) + round(valid * count))
    if spare.sum() < 2:
        raise InputError(f"{count} facts are too few, or too loosely linked, to spare two.")
    tested = np.clip(round(spare.sum() * test / (test + valid)), 1, spare.sum() - 1)
    parts = triples[~spare], triples[spare][tested:], triples[spare][:tested]
    named = [[graph.decode(row) for row in part] for part in parts]
    plain = not any(map(_AWKWARD.search, graph.entities + graph.relations))
    plain = plain and not any(map(_like_header, (x for part in named for x in part[:HEADER_DEPTH])))
    paths = [make_folder(output) / f"{name}.{'txt' if plain else 'csv'}" for name in SPLITS]
    for path in paths:
        check_output(path, facts)
    for other in (x for x in (split_files(output) or {}).values() if x not in paths):
        raise InputError(f"{output} has a {other.name} already. Choose another folder.")
    for path, rows in zip(paths, named, strict=True):
        _write(path, rows, plain)
    sizes = [len(part) for part in parts]
    return {"train": sizes[0], "valid": sizes[1], "test": sizes[2], "folder": str(output)}


def _like_header(fact: Triple) -> bool:
    return names_both_ends([*fact]) or bool(HEADER_WORDS & {*map(essence, fact)} - {"0"})


def _write(path: Path, rows: list[Triple], plain: bool) -> None:
    if not plain:
        write_table(path, MARKED_HEADER, rows, quote_all=True)
        return
    with atomic_write(path) as file:
        file.write("".join("\t".join(row) + "\n" for row in rows).encode())
