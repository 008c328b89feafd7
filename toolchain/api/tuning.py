"""Searching training settings on validation data, within a time budget."""

from functools import partial
from typing import Any

import numpy as np
import tomli_w

from kgc.api.trials import TOO_SHORT, Trials
from kgc.hardware.errors import InputError
from kgc.keywords import known_keywords
from kgc.models.settings.fields import CONCERNS
from kgc.progress import progress_bar
from kgc.readers.text import Layout
from kgc.readers.triples import TripleSource
from kgc.results import Tuning
from kgc.runtime.jobs import backend, results_of
from kgc.storage.outputs import PathLike, atomic_write, check_output

# Each setting's range, and whether it is searched on a logarithmic scale.
SPACE = {
    "n3": (1e-3, 0.2, True),
    "dropout": (0.0, 0.5, False),
    "relation_loss": (0.03, 4.0, True),
    "own_penalty": (0.01, 3.0, True),
    "blank_rate": (0.0, 1.0, False),
    "learning_rate": (1e-3, 0.1, True),
    "decoder_learning_rate": (1e-3, 0.1, True),
}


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
    start = trials.settings({}).flat()
    space = {name: span for name, span in SPACE.items() if name not in trials.given}
    sampler = optuna.samplers.TPESampler(seed=start["seed"], n_startup_trials=5)
    study = optuna.create_study(direction="maximize", sampler=sampler)
    with backend(jobs, dask) as at_once, progress_bar("tuning", progress, unit=" trials") as bar:
        if not (model := trials.train({"wave": False})):
            raise InputError(TOO_SHORT)
        ranges: Any = {name: optuna.distributions.FloatDistribution(*space[name]) for name in space}
        tried = [(default := model.summary["valid_mrr"], {name: start[name] for name in space})]
        nearest = {name: float(np.clip(start[name], *span[:2])) for name, span in space.items()}
        study.add_trial(
            optuna.trial.create_trial(params=nearest, distributions=ranges, value=default)
        )
        while space and not trials.over():
            bar.set_postfix_str(f"best valid MRR {study.best_value:.3f}")
            asked = [study.ask(ranges) for _ in range(at_once)]
            mrrs = results_of([partial(_mrr, trials, trial.params) for trial in asked])
            for mrr, trial in zip(mrrs, asked, strict=True):
                if mrr is not None:
                    study.tell(trial, mrr)
                    tried.append((mrr, trial.params))
                    bar.update()
    best, chosen = max(tried, key=lambda each: each[0])
    if output:
        with atomic_write(output) as file:
            tomli_w.dump(trials.config(chosen), file)
    return Tuning(
        valid_mrr=best,
        default_valid_mrr=default,
        valid_mrr_facts=trials.graph.held_out_name,
        trials=len(tried),
        settings=trials.config(chosen),
    )


def _mrr(trials: Trials, changes: dict[str, Any]) -> float | None:
    try:
        model = trials.train({**changes, "wave": False})
    except InputError:  # These settings diverge.
        return 0.0
    return model.summary["valid_mrr"] if model else None
