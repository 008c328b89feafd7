"""One file of facts into train, valid and test files."""

import json
import re
from typing import Unpack

import numpy as np

from kgc.api.training import open_graph
from kgc.formatting import as_exact_text
from kgc.hardware.errors import InputError
from kgc.keywords import known_keywords
from kgc.models.graph.facts import Triple
from kgc.models.graph.graph import Graph, spare_triples
from kgc.models.graph.mirrors import pair_groups
from kgc.models.graph.names import essence
from kgc.readers.first_row import header_doubt
from kgc.readers.rows import Rows
from kgc.readers.tables import HEADER_DEPTH
from kgc.readers.text import Layout, Reading
from kgc.readers.titles import HEADER_WORDS, names_both_ends
from kgc.readers.triples import LABELS_FILE, MARKED_HEADER, SPLITS, TripleSource, split_files
from kgc.results import Split
from kgc.storage.outputs import PathLike, check_unnamed, output_folder, table_bytes, write_files

# Names that a plain line would turn into a formula, a comment, another format or several cells.
_AWKWARD = re.compile(r"""^['"=+\-@#%<{\[*]|[\t\r\n]""")


@known_keywords()
def split(
    facts: TripleSource,
    output: PathLike,
    *,
    test: float = 0.1,
    valid: float | None = None,
    seed: int = 0,
    force: bool = False,
    **reading: Unpack[Reading],
) -> Split:
    """Write train, valid and test files. `test` and `valid` are shares, by default equal.

    Every name stays in the train file, and a pair that is linked both ways stays in one file.
    """
    valid = min(test, (1 - test) / 2) if valid is None else valid
    if not (test > 0 and valid > 0 and test + valid < 1):
        raise InputError(f"--test {test} and --valid {valid} must be above 0, and add to under 1.")
    if seed < 0:
        raise InputError(f"--seed must be 0 or more, not {seed}.")
    folder = output_folder(output)
    graph = open_graph(facts, seed, Layout(**reading))
    if not graph.set_aside:
        raise InputError(f"{facts} is split already. Give one file.")
    parts = _parts(graph, test, valid, seed)
    named = [[graph.decode(row) for row in part.tolist()] for part in parts]
    plain = _reads_back_plainly(graph, named)
    paths = [folder / f"{name}.{'txt' if plain else 'csv'}" for name in SPLITS]
    files = {path: _fact_file(path, rows, plain) for path, rows in zip(paths, named, strict=True)}
    if graph.prefixes or (folder / LABELS_FILE).exists():
        kept = {"prefixes": graph.prefixes, "labels": graph.labels}
        files[folder / LABELS_FILE] = json.dumps(kept, indent=1).encode()
    check_unnamed(files, facts, force=force)
    present = split_files(folder) if folder.exists() else None
    if others := [path for path in (present or {}).values() if path not in paths]:
        raise InputError(f"{output} has a {others[0].name} already. Choose another folder.")
    write_files(files)
    untested = np.setdiff1d(np.arange(len(graph.relations)), parts[2][:, 1])
    return {
        "train": len(parts[0]),
        "valid": len(parts[1]),
        "test": len(parts[2]),
        "folder": str(output),
        "relations_without_test_facts": [graph.relations[k] for k in untested],
    }


def _parts(graph: Graph, test: float, valid: float, seed: int) -> list[np.ndarray]:
    """Draw the training, validation and test facts. A pair's facts all go to the same part."""
    count = len(graph.known)
    rng = np.random.default_rng(seed)
    triples = graph.known[rng.permutation(count)]
    group = pair_groups(triples, len(graph.entities))
    sizes = np.bincount(group)
    needed = np.bincount(group, ~spare_triples(triples, count)) > 0
    free = rng.permutation(np.flatnonzero(~needed))
    before = sizes[free].cumsum() - sizes[free]
    spared = free[before < max(round(test * count) + round(valid * count), 1)]
    if len(spared) < 2:
        raise InputError(f"{count} facts are too few, or too loosely linked, to spare two.")
    so_far = sizes[spared].cumsum()
    within_test = (so_far <= round(so_far[-1] * test / (test + valid))).sum()
    tested = np.clip(within_test, 1, len(spared) - 1)
    in_test = np.isin(group, spared[:tested])
    in_valid = np.isin(group, spared[tested:])
    return [triples[~(in_valid | in_test)], triples[in_valid], triples[in_test]]


def _reads_back_plainly(graph: Graph, named: list[list[Triple]]) -> bool:
    """Tell whether the files need neither quotes nor a header."""
    if any(map(_AWKWARD.search, graph.entities + graph.relations)):
        return False
    if any(_like_header(fact) for part in named for fact in part[:HEADER_DEPTH]):
        return False
    train = Rows.of((0, [*fact]) for fact in named[0])
    return not header_doubt(train, [0, 1, 2], knows=lambda _: False)


def _like_header(fact: Triple) -> bool:
    return names_both_ends([*fact]) or bool(HEADER_WORDS & {*map(essence, fact)} - {"0"})


def _fact_file(path: PathLike, rows: list[Triple], plain: bool) -> bytes:
    if plain:
        return "".join("\t".join(row) + "\n" for row in rows).encode()
    return table_bytes(path, MARKED_HEADER, rows, quote_all=True, protect=as_exact_text)
