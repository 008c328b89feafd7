"""What each part of the default model earns: how the validation MRR changes without it."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np

from benchmarks.common import Row, Workspace, main
from kgc.models.changes import update_model
from kgc.models.graph.answers import KnownAnswers
from kgc.models.graph.facts import Triple
from kgc.models.graph.graph import Graph, Triples, build_graph
from kgc.models.model import TrainedModel
from kgc.models.nn.stack import float_vectors
from kgc.models.scoring.ranking import filtered_ranks, mean_reciprocal
from kgc.models.settings.defaults import choose_settings
from kgc.models.terms.wave import WaveTerm
from kgc.models.training.control import Control
from kgc.models.training.stages import train_model
from kgc.readers.triples import read_triples

SEEDS = 3
# The settings that leave each part out.
RETRAINED: dict[str, dict[str, Any]] = {
    "the wave": {"wave": False},
    "the convolution": {"model": "spike"},
    "entity dropout": {"blank_rate": 0.0},
    "drives": {"drive": False},
    "drives and message neurons": {"drive": False, "messages": 0},
    "the wave's edge norm": {"gain_exponent": 0.0},
    "the match's share": {"match_share": 0.0},
    "the direct link": {"direct_link": False},
    "the silence penalty": {"silence_penalty": 0.0},
    "the decoder's offset and own score": {"decoder_terms": False},
    "the loss on the relation": {"relation_loss": 0.0},
    "dropout": {"dropout": 0.0},
    "N3": {"n3": 0.0},
}


def _weights_as_for_trained(model: TrainedModel) -> TrainedModel:
    model = model.with_part(replace(model.match, lone_share=1.0))
    return model.with_part(replace(model.part(WaveTerm), new_power=1e9))


# Parts that a trained model can do without.
EDITED: dict[str, Callable[[TrainedModel], TrainedModel]] = {
    "weights by familiarity": _weights_as_for_trained,
    "the handicap": lambda model: model.with_part(replace(model.match, handicap=0.0)),
}


@dataclass(frozen=True)
class Task:
    """A graph without a tenth of its entities.

    By column, `trials` has the facts that an update adds, those that are then ranked, and all that
    are true.
    """

    graph: Graph
    trials: dict[str, tuple[list[Triple], list[Triple], list[Triple]]]


def _splits(space: Workspace, name: str) -> list[list[Triple]]:
    files = [space.data / name / f"{split}.txt" for split in ("train", "valid", "test")]
    return [[*dict.fromkeys(read_triples(file).facts)] for file in files if file.exists()]


def _task(space: Workspace, name: str) -> Task:
    """Give each withheld entity every other one of its facts, and keep the rest to rank."""
    train, valid, *_ = splits = _splits(space, name)
    rng = np.random.default_rng(0)
    names = sorted({entity for fact in train for entity in fact[::2]})
    withheld = set(rng.choice(names, len(names) // 10, replace=False))
    base = [fact for fact in train if withheld.isdisjoint(fact[::2])]
    known = {part for fact in base for part in fact}
    given, asked, seen = [], [], Counter()
    for fact in (train[k] for k in rng.permutation(len(train))):
        new = withheld.intersection(fact[::2])
        if len(new) == 1 and known.issuperset({*fact} - new):
            seen[entity := new.pop()] += 1
            (given if seen[entity] % 2 else asked).append(fact)
    graph, true = build_graph(base, valid), [*chain(*splits)]
    trials = {"trained": ([], [*map(graph.decode, graph.valid)], true), "new": (given, asked, true)}
    strangers = [
        (f"new{k}", r, o) if k % 2 else (s, r, f"new{k}")
        for k, (s, r, o) in enumerate(map(graph.decode, graph.train[:10]))
    ]
    trials["beside ten new entities"] = strangers, *trials["trained"][1:]
    if name.endswith("/old"):
        other = _splits(space, name.removesuffix("old") + "new")
        added = [fact for fact in other[0] if fact[1] in graph.relations]
        trials["new graph"] = added, other[1], [*chain(*other)]
    return Task(graph, trials)


def _mrrs(task: Task, trained: TrainedModel) -> list[float]:
    mrrs = []
    for added, asked, true in task.trials.values():
        model, _ = update_model(trained, Triples(added), Triples([]), Triples([]))
        ranked, known = (x[(x >= 0).all(axis=1)] for x in map(model.graph.encode, (asked, true)))
        scorer = model.scorer(float_vectors(model.embedding, model.wiring))
        ranks = filtered_ranks(scorer, ranked, KnownAnswers(known, len(model.graph.relations)))
        mrrs.append(mean_reciprocal(ranks))
    return mrrs


def _trained(task: Task, **chosen: Any) -> TrainedModel:
    settings = choose_settings(task.graph, "default", {"wave": True} | chosen)
    return train_model(task.graph, settings, Control())


def parts(space: Workspace) -> Iterator[Row]:
    for name in space.chosen("umls", "kinships", "codex-s", "industrial", "inductive/fb237-v1/old"):
        task = _task(space, name)
        models = [_trained(task, seed=seed) for seed in range(SEEDS)]
        usual = np.array([_mrrs(task, model) for model in models])

        def row(label: str, figures: np.ndarray, graph: str = name, task: Task = task) -> Row:
            columns = dict(zip(task.trials, figures.tolist(), strict=True))
            return {"graph": graph, "row": label} | dict.fromkeys(["new graph"]) | columns

        yield row("the default model", usual.mean(axis=0))
        yield row("the seeds' spread", usual.std(axis=0, ddof=1))
        for part, edit in EDITED.items():
            yield row(f"without {part}", np.mean([_mrrs(task, edit(x)) for x in models] - usual, 0))
        for part, chosen in RETRAINED.items():
            mrrs = [_mrrs(task, _trained(task, seed=seed, **chosen)) for seed in range(SEEDS)]
            yield row(f"without {part}", np.mean(mrrs - usual, axis=0))


if __name__ == "__main__":
    main(parts)
