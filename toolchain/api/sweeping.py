"""Accuracy against the cost of an embedding run, over models and sizes."""

import itertools
import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import tomli_w

from kgc.api.trials import TOO_SHORT, Trials
from kgc.compile.options import Options
from kgc.hardware.chips.target import Target, load_target
from kgc.hardware.errors import ChipError, InputError
from kgc.keywords import known_keywords
from kgc.models.settings.fields import CONCERNS
from kgc.readers.text import Layout
from kgc.readers.triples import TripleSource
from kgc.results import Sweep, SweepPoint
from kgc.runtime.jobs import backend, fill, graph_key
from kgc.runtime.session import Session
from kgc.storage.outputs import PathLike, table_bytes
from kgc.storage.result_folder import TABLE, ResultFolder

type Changes = dict[str, Any]
MOST_POINTS = 120
OTHER_MODELS: list[Changes] = [
    {"model": "spike"},
    {"drive": False},
    {"model": "hybrid"},
    {"model": "frozen-rgcn"},
]
COSTS = "energy_joules synaptic_events causal_fraction silent_fraction host_macs chips cores tiles"


@known_keywords(Layout, *CONCERNS)
def sweep(
    graph: TripleSource,
    output: PathLike = "sweep",
    *,
    minutes: float = 10,
    chip: PathLike = "loihi2",
    jobs: int = 1,
    dask: str | None = None,
    preset: str | None = None,
    config: PathLike | None = None,
    device: str = "cpu",
    force: bool = False,
    progress: bool = False,
    **settings: Any,
) -> Sweep:
    """Train, compile and measure points until the time is up. Settings that are given stay.

    `output` gets results.csv, the frontier's plot and each point's config; a later call goes on.
    """
    from kgc.reporting.plots import frontier_plot, plot_files

    target = load_target(str(chip))
    folder = ResultFolder(output, "sweep", [graph, config, chip], force)
    trials = Trials.of(graph, minutes, preset, config, device, settings)
    points: dict[Path, Changes] = {}
    known = graph_key(trials.graph), target
    for changes in itertools.islice(_points(trials), MOST_POINTS):
        key = joblib.hash((known, sorted(trials.settings(changes).flat().items())))
        points.setdefault(folder.cache / f"{key}.json", changes)
    work = {path: partial(_measure, trials, changes, target) for path, changes in points.items()}
    with backend(jobs, dask):
        computed = fill(work, "sweeping", progress)
    rows: list[SweepPoint] = []
    refused, files = [], {}
    for path, changes in points.items():
        if not path.exists():
            continue
        result = {"point": _name(changes), **json.loads(path.read_bytes())}
        if "reason" in result:
            refused.append(result)
            continue
        name, chosen = f"configs/{path.stem[:8]}.toml", trials.config(changes)
        # A config is named after its settings, so one that is there needs no rewriting.
        if not (folder.path / name).exists():
            files[name] = tomli_w.dumps(chosen).encode()
        rows.append(result | {"config": str(folder.path / name), "settings": chosen})  # type: ignore[arg-type]
    if not rows:
        raise InputError(refused[0]["reason"] if refused else TOO_SHORT)
    _mark_frontier(rows)
    table = [{key: x for key, x in row.items() if key != "settings"} for row in rows]
    files[TABLE] = table_bytes(TABLE, list(table[0]), ([*row.values()] for row in table))
    folder.write(files | plot_files({"frontier": frontier_plot(rows, trials.graph.held_out_name)}))
    return {
        "folder": str(output),
        "mrr_facts": trials.graph.held_out_name,
        "points_computed": computed,
        "points_left": len(points) - len(rows) - len(refused),
        "results": rows,
        "refused": refused,
    }


def _points(trials: Trials) -> Iterator[Changes]:
    """The usual settings, then one change at a time, then several. Only the match is trained."""
    usual = trials.settings({}).architecture
    axes: dict[str, list[Any]] = {
        "dimension": [max(usual.dimension // k // 2 * 2, 2) for k in (2, 4)],
        "steps": [max(round(usual.steps * share), 8) for share in (0.6, 1.6)],
        "neighbours": [2, 4, 16] * bool(usual.convolutions),
        "silent_band": [1, 2] * usual.drive,
        "message_time": [0.6, 0.84] * usual.drive,
    }
    choices = [[{}, *({name: x} for x in values)] for name, values in axes.items()]
    sizes = [{k: x for each in mix for k, x in each.items()} for mix in itertools.product(*choices)]
    sizes = sorted((sizes[k] for k in np.random.default_rng(0).permutation(len(sizes))), key=len)
    single = [each for each in sizes if len(each) == 1]
    single.sort(key=lambda each: [axes[name].index(x) for name, x in each.items()])
    halves = [other | {"dimension": axes["dimension"][0]} for other in OTHER_MODELS]
    for changes in [{}, *single[:2], *OTHER_MODELS, *single[2:], *halves, *sizes]:
        if trials.given.keys().isdisjoint(changes) and _is_possible(trials, changes):
            yield {"wave": trials.given.get("wave", False), **changes}


def _is_possible(trials: Trials, changes: Changes) -> bool:
    try:
        return bool(trials.settings(changes))
    except InputError:
        return False


def _name(changes: Changes) -> str:
    named = {key.replace("_", "-"): x for key, x in changes.items() if key != "wave"}
    return ", ".join(f"{key} {x}" if x else f"no {key}" for key, x in named.items()) or "usual"


def _measure(trials: Trials, changes: Changes, target: Target) -> bytes | None:
    from kgc.compile.pipeline import compile_program
    from kgc.reporting.embedding import embedding_figures

    try:
        if not (model := trials.train(changes)):
            return None
        program = compile_program(model, target, Options())
        figures: Any = {**program.summary, **embedding_figures(Session(program).snapshot)}
    except (InputError, ChipError) as error:
        return json.dumps({"reason": str(error)}).encode()
    return json.dumps(
        {"mrr": figures["valid_mrr_chip"], **{x: figures[x] for x in COSTS.split()}}
    ).encode()


def _mark_frontier(rows: list[SweepPoint]) -> None:
    """Sort by energy. A point is on the frontier if every cheaper one is less accurate.

    What the host computes has no price here, so a model that leaves it work does not compete.
    """
    rows.sort(key=lambda row: (row["energy_joules"], -row["mrr"]))
    best = -1.0
    for row in rows:
        row["frontier"] = row["mrr"] > best and not row["host_macs"]
        best = row["mrr"] if row["frontier"] else best
