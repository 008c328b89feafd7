"""Training."""

import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, Unpack, cast

import numpy as np

from kgc.compile.options import Job, Options
from kgc.hardware.chips.target import load_target
from kgc.hardware.errors import ChipError, InputError
from kgc.hardware.host.memory import naming_lack_of_memory
from kgc.keywords import known_keywords
from kgc.models.graph.facts import Triple
from kgc.models.graph.graph import Graph
from kgc.models.graph.names import unbracketed
from kgc.models.model import TrainedModel
from kgc.models.settings.defaults import choose_settings
from kgc.models.settings.fields import CONCERNS, Architecture, Settings, WaveSettings, check_fields
from kgc.progress import stage_bars
from kgc.readers import triples
from kgc.readers.text import PLAIN, Layout, Reading
from kgc.readers.triples import TripleSource, is_path
from kgc.reasoning.fitting import calibrate, calibrate_again
from kgc.reasoning.rulings import Rulings
from kgc.results import GraphSummary, TrainSummary
from kgc.storage.files import Source, archive_kind, is_stored, load_model, read_toml, save
from kgc.storage.outputs import PathLike, check_output
from kgc.storage.schema_files import read_rulings


class TrainingInterrupted(KeyboardInterrupt):
    """Ctrl-C during training. `model` is the best so far, and can be resumed."""

    def __init__(self, model: TrainedModel) -> None:
        super().__init__()
        self.model = model


@naming_lack_of_memory()
@known_keywords(Layout, *CONCERNS)
def train(
    graph: TripleSource | Source,
    output: PathLike | None = None,
    *,
    preset: str | None = None,
    config: PathLike | None = None,
    schema: PathLike | None = None,
    resume: Source | bool | None = None,
    max_chips: int | None = None,
    chip: PathLike = "loihi2",
    device: str = "cpu",
    progress: bool = False,
    **settings: Any,
) -> TrainedModel:
    """Train a model, and save it if `output` is given. Its `summary` has the figures.

    `settings` overrule the TOML file `config`, which overrules the preset; the options for
    reading a table go among them. `resume` is a model to go on from: one that was interrupted, one
    whose graph has changed since, or one that is to get a `wave`, or to train for more `epochs` or
    `wave_steps`. With `max_chips`, sizes that are not given shrink until the answer network fits
    that many of `chip`.

    With `resume`, `graph` may be an updated model or program, whose facts are then learned.
    `resume=True` goes on from that, or else from `output`. `schema` is a file as `kgc.schema`
    writes it, and overrules what the facts say of their relations.
    """
    check_output(output, config, schema, chip)
    if isinstance(resume, bool):
        resume = _usual_start(graph, output) if resume else None
    _check_sources_stay(output, graph, resume)
    layout = Layout.taken_from(settings)
    preset, chosen = chosen_settings(preset, config, settings)
    earlier, rulings = None, None
    job = Job(load_target(str(chip)), [], Options(max_chips=max_chips))
    if resume and max_chips:
        raise InputError("--resume keeps the earlier sizes. Leave out --max-chips.")
    if resume:
        earlier = load_model(resume)
        final = Settings.stored(earlier.settings)
        rulings = earlier.part(Rulings)
        if is_stored(graph):
            from kgc.models.training.warm_start import settled

            updated = earlier if graph is resume else load_model(graph)
            loaded = settled(updated.graph, final.schedule.seed)
            rulings = updated.part(Rulings)
        else:
            loaded = open_graph(graph, final.schedule.seed, layout)
        new_wave = _new_wave(earlier, loaded, chosen)
        further = _learns_further(earlier, loaded, chosen, new_wave)
        loaded = loaded if further else earlier.graph
        chosen |= new_wave
        final = final.changed(**chosen)
    else:
        loaded, further = open_graph(graph, chosen.get("seed", 0), layout), False
        final = _fitting_settings(loaded, preset, chosen, job)
    if schema is not None:
        rulings = read_rulings(schema, loaded)
    if progress and "first_fact" in loaded.notes:
        print("The first fact, as read:", loaded.notes["first_fact"], file=sys.stderr)
    from kgc.models.training.control import Control
    from kgc.models.training.memory import require_training_memory
    from kgc.models.training.stages import train_further, train_model

    require_training_memory(loaded, final)
    start = time.perf_counter()
    with _catching_interrupt() as interrupted, stage_bars(progress) as report:
        control = Control(device, report, interrupted.is_set)
        if earlier and further:
            attach = partial(calibrate_again, earlier)
            model = train_further(earlier, loaded, final, chosen, control, attach)
        else:
            model = train_model(loaded, final, control, calibrate, earlier)
    summary: TrainSummary = {
        "model": final.architecture.model,
        "decoder": model.match.decoder.name if model.match else "none",
        **graph_summary(model.graph if further else loaded),
        **model.summary,
        "seconds": time.perf_counter() - start,
    }
    model = replace(model.with_part(rulings) if rulings else model, summary=summary)
    if output:
        save(model, output)
    if model.resume_state:
        raise TrainingInterrupted(model)
    return model


def _usual_start(graph: TripleSource, output: PathLike | None) -> Source:
    if is_stored(graph):
        return graph
    if not output:
        raise InputError("resume=True goes on from `output`. Give that, or the model to resume.")
    return output


def _check_sources_stay(output: PathLike | None, graph: TripleSource, resume: Any) -> None:
    """Refuse to replace an input, except the model that training goes on from."""
    if is_path(resume) and archive_kind(resume) == "program":
        check_output(output, resume)
    resumed = is_path(graph) and is_path(resume) and os.path.samefile(graph, resume)
    if not (resumed and is_stored(graph)):
        check_output(output, graph)


@known_keywords()
def read_graph(source: TripleSource, *, seed: int = 0, **reading: Unpack[Reading]) -> Graph:
    """Read a graph as `train` does, for the modules of `kgc.nn`.

    It has the names in `entities` and `relations`, and rows of their numbers in `train` and
    `valid`. Without a validation file, `seed` picks the facts that are set aside as `valid`.
    """
    return open_graph(source, seed, Layout(**reading))


def open_graph(source: TripleSource, seed: int, layout: Layout = PLAIN) -> Graph:
    if is_stored(source):
        what = source if is_path(source) else "this"
        raise InputError(
            f"{what} was made by kgc, and is not a graph. Give a triples file, such as `kgc export "
            "--format facts` writes; or go on from a model with `kgc train --resume`."
        )
    return triples.read_graph(source, seed, layout)


def graph_summary(graph: Graph) -> GraphSummary:
    return {
        "entities": len(graph.entities),
        "relations": len(graph.relations),
        "triples": graph.triple_count,
        "valid_triples": len(graph.valid),
        **cast(GraphSummary, graph.notes),
    }


def chosen_settings(
    preset: str | None, config: PathLike | None, settings: dict[str, Any]
) -> tuple[str, dict[str, Any]]:
    listed = read_toml(config) if config else {}
    stored = {key.replace("-", "_"): value for key, value in listed.items()}
    stored_preset = str(stored.pop("preset", "default"))
    try:
        check_fields(stored, *CONCERNS)
    except InputError as error:
        raise InputError(f"{config}: {error}") from None
    given = {k: v.item() if isinstance(v, np.generic) else v for k, v in settings.items()}
    check_fields(given, *CONCERNS)
    return preset or stored_preset, stored | given


def _fitting_settings(graph: Graph, preset: str, chosen: dict[str, Any], job: Job) -> Settings:
    usual = choose_settings(graph, preset, chosen)
    if not job.options.max_chips:
        return usual
    from kgc.compile.answering.sizing import as_options, fitting_sizes

    sizes = fitting_sizes(graph, usual, job, frozenset(chosen))
    if sizes is None:
        free = fitting_sizes(graph, usual, job)
        advice = f"{as_options(free)} would fit." if free else "No sizes would fit."
        chips = job.options.max_chips
        raise ChipError(f"the answer network needs more than --max-chips {chips}. {advice}")
    return choose_settings(graph, preset, chosen | sizes)


def _new_wave(earlier: TrainedModel, graph: Graph, chosen: dict[str, Any]) -> dict[str, Any]:
    """Give all settings of a wave, if the user asks for one that a finished model lacks."""
    given = {name: chosen[name] for name in vars(WaveSettings()) if name in chosen}
    unfinished = "step" in (earlier.resume_state or {})
    if earlier.wave or unfinished or not given or given.get("wave") is False:
        return {}
    return vars(choose_settings(graph, "default", given | {"wave": True}).wave)


def _learns_further(
    earlier: TrainedModel, graph: Graph, chosen: dict[str, Any], new_wave: dict[str, Any]
) -> bool:
    """Tell whether to learn a changed graph, or else to finish a first training."""
    state, old = earlier.resume_state or {}, earlier.graph
    further = "step" not in state
    names, old_names = _names(graph), _names(old)
    if not further and not (names == old_names and np.array_equal(graph.known, old.known)):
        raise InputError("--resume: that model was interrupted on another graph. Finish it first.")
    if set(old_names).isdisjoint(names):
        raise InputError("--resume: that model's graph shares no name with this one.")
    longer = "epochs" in chosen or "wave_steps" in chosen or new_wave
    if not (state or longer) and old.learned is None and _named(graph) == _named(old):
        raise InputError(
            "--resume: that model's training has finished, on these very facts. To train it "
            "further, give the --epochs or --wave-steps to add; to start anew, leave out --resume."
        )
    settings = Settings.stored(earlier.settings).flat() | new_wave
    fixed = (
        {*vars(Architecture()), "wave", "channels", "hops", "gain_exponent"}
        if further
        else settings
    )
    if differing := [x for x, value in chosen.items() if x in fixed and settings[x] != value]:
        raise InputError(f"--resume keeps the earlier {', '.join(differing)}. Leave that out.")
    return further


def _names(graph: Graph) -> list[str]:
    return [unbracketed(name) for name in graph.entities + graph.relations]


def _named(graph: Graph) -> set[Triple]:
    return {*map(graph.decode, graph.known.tolist())}


@contextmanager
def _catching_interrupt() -> Iterator[threading.Event]:
    """Catch the first Ctrl-C, so that the step can finish. A second one acts as usual."""
    interrupted = threading.Event()
    if threading.current_thread() is not threading.main_thread():
        yield interrupted
        return

    def handle(*_: object) -> None:
        interrupted.set()
        signal.signal(signal.SIGINT, previous)

    previous = signal.signal(signal.SIGINT, handle)
    try:
        yield interrupted
    finally:
        signal.signal(signal.SIGINT, previous)
