"""What the benchmarks share: arguments, cached models, timing and output."""

import argparse
import functools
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

import joblib
import numpy as np
import torch
from tabulate import tabulate

import kgc
from kgc.api.training import chosen_settings
from kgc.formatting import cell
from kgc.hardware.host.records import flatten
from kgc.models.nn.threads import follow_torch
from kgc.models.settings.defaults import choose_settings
from kgc.readers.triples import read_graph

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
        """Train a model, unless one is kept from the same data, settings and arithmetic."""
        loaded = read_graph(self.data / graph, settings.get("seed", 0))
        preset, given = chosen_settings(settings.get("preset"), None, _without_preset(settings))
        chosen = choose_settings(loaded, preset, given).flat()
        key = joblib.hash((loaded.entities, loaded.known, chosen, _probe(**settings)[0]))
        path = self.models / f"{Path(graph).name}-{key[:12]}.pt"
        if not path.exists():
            kgc.train(self.data / graph, path, **settings)
        return path

    def program(self, graph: str, **settings: Any) -> Path:
        model = self.model(graph, **settings)
        key = joblib.hash((model.name, _probe(**settings)[1]))
        path = self.models / f"{Path(graph).name}-{key[:12]}.kgc"
        if not path.exists():
            kgc.compile_model(model, path)
        return path


def _without_preset(settings: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if name != "preset"}


@functools.cache
def _probe(**settings: Any) -> tuple[str, str]:
    """Train and compile briefly on a random graph, and digest the model's and program's arrays.

    An edit of kgc that changes these has changed its arithmetic. The graph is just large enough
    for a step to sample its candidates, as on a large one.
    """
    rows = np.random.default_rng(0).integers([1500, 4, 1500], size=(3000, 3))
    facts = [(f"e{subject}", f"r{relation}", f"e{target}") for subject, relation, target in rows]
    brief = {"seed": 0, "dimension": 16, "epochs": 1, "batch_size": 128, "candidates": 256}
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    model = kgc.train(facts, **settings | brief | {"wave_steps": 4})
    torch.set_num_threads(threads)
    follow_torch()
    return _digest(model), _digest(kgc.compile_model(model, tolerance=1))


def _digest(item: Any) -> str:
    """Digest what a file would hold in arrays, whatever their names and order."""
    return joblib.hash(sorted(map(joblib.hash, flatten(item)[1].values())))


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
