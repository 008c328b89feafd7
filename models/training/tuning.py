"""Searching training settings on validation data, within a time budget."""

import time
from collections.abc import Mapping
from typing import Any

import numpy as np
import optuna

from kgc.models.errors import InputError
from kgc.models.graph.graph import Graph
from kgc.models.scoring.ranking import validation_mrr
from kgc.models.settings import Settings
from kgc.models.training.loop import fit
from kgc.progress import progress_bar
from kgc.results import Tuning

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


def search(
    graph: Graph,
    start: Settings,
    fixed: Mapping[str, Any],
    seconds: float,
    device: str,
    progress: bool,
) -> Tuning:
    """The first trial is `start` itself, so the result is never worse. `fixed` is not searched."""
    end = time.monotonic() + seconds
    space = {name: span for name, span in SPACE.items() if name not in fixed}
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    sampler = optuna.samplers.TPESampler(seed=start.schedule.seed, n_startup_trials=5)
    study = optuna.create_study(direction="maximize", sampler=sampler)

    def attempt(values: Mapping[str, Any]) -> float | None:
        settings = start.changed(**values)
        outcome = fit(graph, settings, device=device, should_stop=lambda: time.monotonic() > end)
        return None if outcome.resume_state else validation_mrr(outcome.predictor.scorer(), graph)

    with progress_bar("tuning", progress, unit=" trials") as bar:
        default = attempt({})
        if default is None:
            raise InputError(
                "one training takes longer than --minutes. Raise it, or lower --epochs."
            )
        ranges: Any = {name: optuna.distributions.FloatDistribution(*space[name]) for name in space}
        usual = {name: start.flat()[name] for name in space}
        nearest = {name: float(np.clip(usual[name], *span[:2])) for name, span in space.items()}
        first = optuna.trial.create_trial(params=nearest, distributions=ranges, value=default)
        study.add_trial(first)
        best, chosen = default, usual
        trials = 1
        while space and time.monotonic() < end:
            bar.set_postfix_str(f"best valid MRR {best:.3f}")
            bar.update()
            trial = study.ask(ranges)
            try:
                mrr = attempt(trial.params)
            except InputError:  # These settings diverge.
                mrr = 0.0
            if mrr is not None:
                study.tell(trial, mrr)
                trials += 1
                if mrr > best:
                    best, chosen = mrr, trial.params
    return Tuning(
        valid_mrr=best,
        default_valid_mrr=default,
        valid_mrr_facts=graph.held_out_name,
        trials=trials,
        settings=chosen,
    )
