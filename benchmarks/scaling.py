"""Every command's time and peak memory, through the CLI and the API, on generated graphs."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.common import Row, Workspace, command_line, main, measured
from kgc.outputs import write_table

HEADER = "subject", "relation", "object"
# The API's time is that of the call alone, with its modules imported.
API = """
import json, operator, sys, time, torch, kgc
function = operator.attrgetter(sys.argv[1])(kgc)
arguments, options = json.loads(sys.argv[2])
start = time.perf_counter()
function(*arguments, **options)
print(time.perf_counter() - start)
"""


def generate(folder: Path, triples: int) -> None:
    """Twenty triples an entity; objects follow Zipf's law, so hubs grow with the graph."""
    folder.mkdir(exist_ok=True)
    rng, entities = np.random.default_rng(0), triples // 20
    popularity = 1 / np.arange(1, entities + 1)
    subjects, relations = rng.integers(entities, size=triples), rng.integers(50, size=triples)
    objects = rng.choice(entities, triples, p=popularity / popularity.sum())
    rows = [
        (f"e{s}", f"r{r}", f"e{o}") for s, r, o in zip(subjects, relations, objects, strict=True)
    ]
    write_table(folder / "train.tsv", HEADER, rows)
    write_table(folder / "test.tsv", HEADER, [(s, "r0", o) for s, _, o in rows[:1000]])
    write_table(folder / "add.tsv", HEADER, [("new", "r0", "e0"), ("new", "r1", "e1")])
    write_table(
        folder / "literals.tsv",
        ("entity", "attribute", "value"),
        [(f"e{k}", "size", k) for k in range(0, entities, 4)],
    )


def _jobs(folder: Path) -> list[tuple[str, list, dict]]:
    """Training is one epoch at a fixed dimension, so that sizes can be compared."""
    model, program = folder / "model.pt", folder / "model.kgc"
    return [
        ("info", [folder], {}),
        ("train", [folder], {"output": model, "epochs": 1, "dimension": 64}),
        ("compile", [model], {"output": program}),
        ("run", [program], {"engine": "event"}),
        ("verify", [program], {}),
        ("evaluate", [program, folder], {}),
        ("query", [program], {"subject": "e0", "relation": "r0"}),
        ("score", [program, folder / "test.tsv"], {}),
        ("explain", [program, "e0", "r0", "e1"], {}),
        ("update", [program], {"output": folder / "new.kgc", "add": folder / "add.tsv"}),
        ("report", [program], {"output": folder / "report.html"}),
        ("export", [program], {"output": folder / "vectors.tsv", "format": "embeddings"}),
        (
            "attributes train",
            [folder],
            {
                "output": folder / "head.pt",
                "literals": folder / "literals.tsv",
                "attribute": "size",
                "embedding": program,
                "epochs": 10,
            },
        ),
        ("attributes predict", [folder / "head.pt"], {}),
    ]


def commands(space: Workspace) -> Iterator[Row]:
    for triples in map(int, space.chosen("2000", "100000", "1000000")):
        folder = space.models / f"generated-{triples}"
        generate(folder, triples)
        for name, arguments, options in _jobs(folder):
            flags = [part for key, value in options.items() for part in (f"--{key}", value)]
            taken, memory, _ = command_line(*name.split(), *arguments, *flags)
            function = "compile_model" if name == "compile" else name.replace(" ", ".")
            called = float(
                measured("-c", API, function, json.dumps([arguments, options], default=str))[2]
            )
            yield {
                "triples": triples,
                "command": name,
                "CLI s": taken,
                "API s": called,
                "peak GB": memory,
            }


if __name__ == "__main__":
    main(commands)
