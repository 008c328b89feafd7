"""Accuracy against cost, over models and sizes."""

import itertools
from collections.abc import Iterator
from functools import partial
from typing import Any

import joblib
import numpy as np
import tomli_w

from kgc.api.trials import TOO_SHORT, Trials
from kgc.compile.options import Options
from kgc.hardware.chips.target import Target, load_target
from kgc.hardware.errors import ChipError, InputError
from kgc.keywords import known_keywords
from kgc.models.settings.fields import CONCERNS, Architecture
from kgc.readers.text import Layout
from kgc.readers.triples import TripleSource
from kgc.results import Sweep, SweepPoint
from kgc.runtime.jobs import Workers
from kgc.runtime.search import graph_key, open_search
from kgc.runtime.session import Session
from kgc.storage.outputs import PathLike
from kgc.storage.result_folder import ResultFolder

type Changes = dict[str, Any]
MOST_POINTS = 120
OTHER_MODELS: list[Changes] = [
    {"model": "spike"},
    {"drive": False},
    {"model": "hybrid"},
    {"model": "frozen-rgcn"},
    {"model": "shallow"},
]
RUN_COSTS = ["energy_joules", "synaptic_events", "causal_fraction", "silent_fraction", "host_macs"]
RUN_COSTS += ["chips", "cores", "tiles"]
QUERY_COSTS = ["energy_joules", "latency_seconds", "synaptic_events", "chips"]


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
    if not trials.settings({}).architecture.kind.embeds:
        raise InputError("a sweep varies the embedding's settings, and --model wave has none.")
    common = graph_key(trials.graph), trials.graph.set_aside, target, RUN_COSTS, QUERY_COSTS
    changes_by_name: dict[str, Changes] = {}
    for changes in itertools.islice(_changes_to_try(trials), MOST_POINTS):
        key = joblib.hash((common, sorted(trials.settings(changes).flat().items())))
        changes_by_name.setdefault(f"{key}.json", changes)
    points = {name: partial(_measure, trials, x, target) for name, x in changes_by_name.items()}
    with open_search(Workers(jobs, dask), folder.cache, progress) as search:
        results, computed = search.run("sweeping", points)

    rows: list[SweepPoint] = []
    refused = []
    configs = {}
    for name, changes in changes_by_name.items():
        if name not in results:
            continue
        row: Any = {"point": _label(changes), **results[name]}
        if "reason" in row:
            refused.append(row)
            continue
        file = f"configs/{name[:8]}.toml"
        rows.append(row | {"config": str(folder.path / file), "settings": trials.config(changes)})
        # A config is named after its settings, so one that is there needs no rewriting.
        if not (folder.path / file).exists():
            configs[file] = tomli_w.dumps(trials.config(changes)).encode()
    if not rows:
        raise InputError(refused[0]["reason"] if refused else TOO_SHORT)

    # Tables have no embedding run, so a sweep of nothing else compares the cost of their queries.
    cost = "energy_joules" if any(row["energy_joules"] for row in rows) else "query_energy_joules"
    rows = _with_frontier(rows, cost)
    plot = frontier_plot(rows, cost, trials.graph.held_out_name)
    table = [{key: x for key, x in row.items() if key != "settings"} for row in rows]
    folder.write(table, configs | plot_files({"frontier": plot}))
    return {
        "folder": str(output),
        "mrr_facts": trials.graph.held_out_name,
        "points_computed": computed,
        "points_left": len(points) - len(results),
        "results": rows,
        "refused": refused,
    }


def _axes(usual: Architecture) -> dict[str, list[Any]]:
    """List the other values to try, for each size that this architecture has."""
    # The complex decoder needs an even dimension.
    axes: dict[str, list[Any]] = {
        "dimension": [max(usual.dimension // k // 2 * 2, 2) for k in (2, 4)]
    }
    if usual.spiking_layers:
        axes["steps"] = [max(round(usual.steps * share), 8) for share in (0.6, 1.6)]
    if usual.convolutions:
        axes["neighbours"] = [2, 4, 16]
    if usual.drive:
        axes["message_time"] = [0.6, 0.84]
    return axes


def _changes_to_try(trials: Trials) -> Iterator[Changes]:
    """Yield the usual settings, then other models and one change at a time, then several."""
    axes = _axes(trials.settings({}).architecture)
    mixes: list[Changes] = [{}]
    for name, values in axes.items():
        mixes += [mix | {name: value} for mix in mixes for value in values]
    # In a random order, a sweep that ends early has still covered every axis.
    shuffled = [mixes[k] for k in np.random.default_rng(0).permutation(len(mixes))]
    mixes = sorted(shuffled, key=len)
    single = [mix for mix in mixes if len(mix) == 1]
    single.sort(key=lambda mix: [axes[name].index(value) for name, value in mix.items()])
    halves = [other | {"dimension": axes["dimension"][0]} for other in OTHER_MODELS]
    for changes in [{}, *single[:2], *OTHER_MODELS, *single[2:], *halves, *mixes]:
        if trials.given.keys().isdisjoint(changes) and _is_possible(trials, changes):
            yield changes


def _is_possible(trials: Trials, changes: Changes) -> bool:
    try:
        trials.settings(changes)
    except InputError:
        return False
    return True


def _label(changes: Changes) -> str:
    named = {key.replace("_", "-"): x for key, x in changes.items()}
    return ", ".join(f"{key} {x}" if x else f"no {key}" for key, x in named.items()) or "usual"


def _measure(trials: Trials, changes: Changes, target: Target) -> dict[str, Any] | None:
    """Train and compile a point. Give its report's figures, or the reason why it has none."""
    from kgc.compile.pipeline import compile_program
    from kgc.reporting.figures import measure

    try:
        if not (model := trials.train(changes)):
            return None
        program = compile_program(model, target, Options())
        figures: Any = measure(_label(changes), Session(program).snapshot).figures
    except (InputError, ChipError) as error:
        return {"reason": str(error)}
    return {
        # The finished model has learned the facts that were set aside, so only training can judge.
        "mrr": model.summary["valid_mrr"] if trials.graph.set_aside else figures["mrr"],
        **{key: figures[key] for key in RUN_COSTS},
        **{f"query_{key}": figures["query"].get(key, 0) for key in QUERY_COSTS},
    }


def _with_frontier(rows: list[Any], cost: str) -> list[SweepPoint]:
    """Sort the rows by `cost`, and mark those that are more accurate than every cheaper one.

    A point does not compete if it lacks this cost, or leaves work to the host, which has no price.
    """
    marked = []
    best = -1.0
    for row in sorted(rows, key=lambda row: (row[cost], -row["mrr"])):
        on_frontier = row[cost] > 0 and not row["host_macs"] and row["mrr"] > best
        if on_frontier:
            best = row["mrr"]
        marked.append(row | {"frontier": on_frontier})
    return marked
