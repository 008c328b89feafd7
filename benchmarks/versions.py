"""Training, compiling and queries beside another installation of kgc, such as the last release.

KGC_OTHER_PYTHON names its interpreter. The two take turns, and each time is the least of TURNS.
"""

import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.common import Row, Workspace, main, measured

TURNS = 3
WARM_QUERY = """
import json, statistics, sys, time, kgc
session = kgc.Session(sys.argv[1])
graph, times = session.model.graph, []
for subject, relation, _ in map(graph.decode, graph.train[:500]):
    start = time.perf_counter()
    session.query(subject=subject, relation=relation)
    times.append(time.perf_counter() - start)
print(json.dumps(statistics.median(times)))
"""


def commands(space: Workspace) -> Iterator[Row]:
    """After training, both work on the other installation's files."""
    pythons = Path(sys.executable), Path(os.environ["KGC_OTHER_PYTHON"])
    model, program = space.models / "versions.pt", space.models / "versions.kgc"
    for name in space.chosen("umls", "codex-s"):
        jobs = {
            "train": ["train", space.data / name, "-o", model],
            "compile": ["compile", model, "-o", program],
            "run, in Lava": ["run", program],
            "evaluate": ["evaluate", program, space.data / name],
        }
        for job, command in jobs.items():
            turns = [
                [measured("-m", "kgc", *command, python=x)[0] for x in pythons]
                for _ in range(TURNS)
            ]
            yield _row(name, job, turns)
        asking = "-c", WARM_QUERY, program
        turns = [
            [json.loads(measured(*asking, python=x)[2]) for x in pythons] for _ in range(TURNS)
        ]
        yield _row(name, "a warm query", turns)


def _row(graph: str, job: str, turns: list[list[float]]) -> Row:
    ours, theirs = map(min, zip(*turns, strict=True))
    return {"graph": graph, "job": job, "s": ours, "other s": theirs, "ratio": ours / theirs}


if __name__ == "__main__":
    main(commands)
