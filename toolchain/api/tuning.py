"""Searching training settings on validation data, within a time budget."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import tomli_w

from kgc.api.trials import TOO_SHORT, Trials
from kgc.hardware.errors import InputError
from kgc.keywords import known_keywords
from kgc.models.settings.fields import CONCERNS, Settings
from kgc.progress import progress_bar
from kgc.readers.text import Layout
from kgc.readers.triples import TripleSource
from kgc.results import Tuning
from kgc.runtime.jobs import Workers
from kgc.runtime.search import open_search
from kgc.storage.outputs import PathLike, atomic_write, check_output


class Span(NamedTuple):
    """A setting's range, and whether it is searched on a logarithmic scale."""

    low: float
    high: float
    log: bool = False


EMBEDDING_SPACE = {
    "n3": Span(1e-3, 0.2, log=True),
    "dropout": Span(0.0, 0.5),
    "relation_loss": Span(0.03, 4.0, log=True),
    "learning_rate": Span(1e-3, 0.1, log=True),
    "decoder_learning_rate": Span(1e-3, 0.1, log=True),
}
CONVOLUTION_SPACE = {"blank_rate": Span(0.0, 1.0)}
WAVE_SPACE = {"wave_learning_rate": Span(3e-3, 0.2, log=True)}


@known_keywords(Layout, *CONCERNS)
def tune(
    graph: TripleSource,
    output: PathLike | None = None,
    *,
    minutes: float = 10,
    jobs: int = 1,
    dask: str | None = None,
    preset: str | None = None,
    config: PathLike | None = None,
    device: str = "cpu",
    progress: bool = False,
    **settings: Any,
) -> Tuning:
    """Search the settings that are not given, and write the best as a `config` for `train`.

    The first trial has the usual settings, so the result is never worse.
    """
    import optuna

    check_output(output, graph, config)
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    trials = Trials.of(graph, minutes, preset, config, device, settings)
    held_out = trials.graph.held_out_name
    # The MRR is measured before the facts that were set aside are learned, so that stage can go.
    trials = replace(trials, graph=replace(trials.graph, set_aside=False))
    usual = trials.settings({})
    space = {name: span for name, span in _space(usual).items() if name not in trials.given}
    ranges: Any = {name: optuna.distributions.FloatDistribution(*space[name]) for name in space}
    sampler = optuna.samplers.TPESampler(seed=usual.schedule.seed, n_startup_trials=5)
    study = optuna.create_study(direction="maximize", sampler=sampler)
    with (
        open_search(Workers(jobs, dask)) as search,
        progress_bar("tuning", progress, unit=" trials") as bar,
    ):
        start = {name: usual.flat()[name] for name in space}
        if not (model := trials.train(start)):
            raise InputError(TOO_SHORT)
        default = model.summary["valid_mrr"]
        tried = [(default, start)]
        nearest = {name: float(np.clip(start[name], x.low, x.high)) for name, x in space.items()}
        study.add_trial(optuna.create_trial(params=nearest, distributions=ranges, value=default))
        while space and not trials.over():
            bar.set_postfix_str(f"best valid MRR {study.best_value:.3f}")
            asked = {str(k): study.ask(ranges) for k in range(search.at_once)}
            points = {name: partial(_mrr, trials, trial.params) for name, trial in asked.items()}
            mrrs, _ = search.run("trials", points)
            for name, mrr in mrrs.items():
                study.tell(asked[name], mrr)
                tried.append((mrr, asked[name].params))
                bar.update()
    best, chosen = max(tried, key=lambda each: each[0])
    if output:
        with atomic_write(output) as file:
            tomli_w.dump(trials.config(chosen), file)
    return Tuning(
        valid_mrr=best,
        default_valid_mrr=default,
        valid_mrr_facts=held_out,
        trials=len(tried),
        settings=trials.config(chosen),
    )


def _space(settings: Settings) -> dict[str, Span]:
    """List the settings that matter to this kind of model."""
    space: dict[str, Span] = {}
    if settings.architecture.kind.embeds:
        space |= EMBEDDING_SPACE
    if settings.architecture.convolutions:
        space |= CONVOLUTION_SPACE
    if settings.wave.wave:
        space |= WAVE_SPACE
    return space


def _mrr(trials: Trials, changes: dict[str, Any]) -> float | None:
    try:
        model = trials.train(changes)
    except InputError:  # These settings diverge.
        return 0.0
    return model.summary["valid_mrr"] if model else None
