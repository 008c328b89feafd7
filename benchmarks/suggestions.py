"""Suggestions on real graphs: with one fact in twenty hidden, and with nothing hidden."""

import random
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

import kgc
from benchmarks.common import BANDS, Row, Workspace, by_probability, main
from benchmarks.real_graphs import SOURCES, real_graph
from benchmarks.settled import settled
from kgc.models.graph.facts import Triple

HIDDEN_SHARE, SEED, LISTED = 0.05, 1, 3000


class Trial(NamedTuple):
    kept: list[Triple]
    hidden: list[Triple]
    suggested: list[Triple]
    chances: np.ndarray
    true: np.ndarray


@cache
def _trial(data: Path, models: Path, name: str, share: float) -> Trial:
    facts = real_graph(data, name)
    random.Random(SEED).shuffle(facts)
    hidden, kept = facts[: int(share * len(facts))], facts[int(share * len(facts)) :]
    program = kgc.compile_model(kgc.train(kept), models / f"{name}-{share}.kgc", tolerance=1)
    rows = kgc.suggest(program, top=LISTED)["results"]
    suggested = [(row["subject"], row["relation"], row["object"]) for row in rows]
    true = np.array([fact in hidden for fact in suggested])
    return Trial(kept, hidden, suggested, np.array([row["probability"] for row in rows]), true)


def _trials(space: Workspace, share: float) -> Iterator[tuple[str, Trial]]:
    return ((x, _trial(space.data, space.models, x, share)) for x in space.chosen(*SOURCES))


def hidden_facts(space: Workspace) -> Iterator[Row]:
    """A suggestion counts as true only if it is a hidden fact."""
    for name, (kept, hidden, suggested, chances, true) in _trials(space, HIDDEN_SHARE):
        expected, sure = {*settled(kept, hidden)}, chances > 0.9
        found = expected.intersection(suggested[: (chances > 0.5).sum()])
        yield {
            "graph": name,
            "facts": len(kept) + len(hidden),
            "precision at 20": true[:20].mean(),
            "true above 0.9": f"{true[sure].sum()} of {sure.sum()}",
            "settled, and above 0.5": f"{len(found)} of {len(expected)}",
        }


def reliability(space: Workspace) -> Iterator[Row]:
    trials = [trial for _, trial in _trials(space, HIDDEN_SHARE)]
    chances = np.concatenate([trial.chances for trial in trials])
    true = np.concatenate([trial.true for trial in trials])
    # The list is cut short, and so lacks most of the lowest band.
    whole = chances >= BANDS[1]
    yield from by_probability(chances[whole], true[whole])


def nothing_hidden(space: Workspace) -> Iterator[Row]:
    for name, trial in _trials(space, 0):
        counts = {f"above {x}": int((trial.chances > x).sum()) for x in (0.5, 0.9)}
        yield {"graph": name, **counts}


if __name__ == "__main__":
    main(hidden_facts, reliability, nothing_hidden)
