"""What the benchmarks share: arguments, cached models, timing and output."""

import argparse
import hashlib
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from tabulate import tabulate

import kgc.compile
import kgc.hardware
import kgc.models
from kgc.formatting import cell

type Row = dict[str, Any]
BANDS = 0.0, 0.1, 0.3, 0.5, 0.7, 0.9, 1.0


@dataclass(frozen=True)
class Workspace:
    """`data` has a folder per graph; `models` keeps trained models between benchmarks."""

    data: Path
    models: Path
    graphs: Sequence[str] | None = None

    def chosen(self, *usual: str) -> Sequence[str]:
        return self.graphs or usual

    def model(self, graph: str, **settings: Any) -> Path:
        """Trained anew whenever the graph's files, the settings or kgc's models have changed."""
        chosen = sorted(({"seed": 0, "model": "sr-gcn"} | settings).items())
        key = _digest(chosen, self.data / graph, Path(kgc.models.__path__[0]))
        path = self.models / f"{Path(graph).name}-{key}.pt"
        if not path.exists():
            kgc.train(self.data / graph, path, **settings)
        return path

    def program(self, graph: str, **settings: Any) -> Path:
        model = self.model(graph, **settings)
        key = _digest(model.name, *(Path(p.__path__[0]) for p in (kgc.compile, kgc.hardware)))
        path = self.models / f"{Path(graph).name}-{key}.kgc"
        if not path.exists():
            kgc.compile_model(model, path)
        return path


def _digest(label: object, *folders: Path) -> str:
    digest = hashlib.sha256(repr(label).encode())
    for file in (file for folder in folders for file in sorted(folder.rglob("*"))):
        if file.is_file() and "__pycache__" not in file.parts:
            digest.update(file.read_bytes())
    return digest.hexdigest()[:12]


def main(*parts: Callable[[Workspace], Iterable[Row]]) -> None:
    """Run the chosen parts, and print each as a Markdown table."""
    named = {part.__name__.replace("_", "-"): part for part in parts}
    parser = argparse.ArgumentParser(description=sys.modules["__main__"].__doc__)
    parser.add_argument("data", type=Path, help="a folder with one folder for each graph")
    parser.add_argument(
        "--models",
        type=Path,
        default=Path("benchmark-models"),
        help="where trained models are kept",
    )
    parser.add_argument("--only", nargs="+", choices=named, default=list(named))
    parser.add_argument("--graphs", nargs="+", help="other graphs than a part's usual ones")
    arguments = parser.parse_args()
    arguments.models.mkdir(parents=True, exist_ok=True)
    for name in arguments.only:
        rows = []
        for row in named[name](Workspace(arguments.data, arguments.models, arguments.graphs)):
            rows.append({key: cell(value) for key, value in row.items()})
            print(*rows[-1].values(), sep=" | ", file=sys.stderr, flush=True)
        print(f"\n{name}\n\n{tabulate(rows, 'keys', 'github', disable_numparse=True)}", flush=True)


def by_probability(chances: np.ndarray, truth: np.ndarray) -> Iterable[Row]:
    """For each band of probabilities: their mean, and the share that is true."""
    band = np.digitize(chances, BANDS[1:-1])
    for k in np.unique(band):
        yield {
            "probability": f"{BANDS[k]} to {BANDS[k + 1]}",
            "triples": int((band == k).sum()),
            "mean": chances[band == k].mean(),
            "true": truth[band == k].mean(),
        }


def seconds(job: Callable[[], object], repeats: int = 5) -> float:
    """The median, after one run to warm up."""
    times = []
    for _ in range(repeats + 1):
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def measured(*command: object, python: Path | None = None) -> tuple[float, float, str]:
    """Run `python COMMAND`: its seconds, its largest process in GB, and its output."""
    start = time.perf_counter()
    with subprocess.Popen(
        [python or sys.executable, *map(str, command)],
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
    ) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"failed: {command}")
    return time.perf_counter() - start, usage.ru_maxrss / 1e6, output


def command_line(*arguments: object) -> tuple[float, float, Row]:
    taken, memory, output = measured("-m", "kgc", *arguments, "--json")
    return taken, memory, json.loads(output)
