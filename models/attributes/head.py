"""Training an attribute head, and predicting with it."""

import copy
from dataclasses import asdict, dataclass, field, replace
from typing import IO, Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from tqdm.auto import trange

from kgc.models.attributes.hints import Neighbourhoods
from kgc.models.attributes.inputs import prepare_vectors
from kgc.models.attributes.literals import Column
from kgc.models.attributes.networks import FeedForward, GraphNetwork
from kgc.models.attributes.options import HeadSettings
from kgc.models.attributes.targets import Classes, Quantity, Target, restore_target
from kgc.models.checkpoint import HEAD, read_archive, write_archive
from kgc.models.errors import InputError
from kgc.models.graph.graph import Graph
from kgc.openmp import short_spins

FEWEST_VALUES = 10
MOST_CLASSES = 1000
# The part of the training values that chooses the epoch.
VALIDATION_SHARE = 0.1
VALIDATE_EVERY = 5
OPTIMISERS: dict[str, Any] = {
    "adam": torch.optim.Adam,
    "adamw": torch.optim.AdamW,
    "nadam": torch.optim.NAdam,
    "rmsprop": torch.optim.RMSprop,
    "adagrad": torch.optim.Adagrad,
    "sgd": lambda parameters, **options: torch.optim.SGD(parameters, momentum=0.9, **options),
}
WEIGHT_DECAY = 5e-4


@dataclass(frozen=True, eq=False)
class Head:
    """All that a prediction needs. Of held-out entities it knows only that they have a value."""

    settings: HeadSettings
    target: Target
    graph: Graph
    vectors: np.ndarray
    valued: np.ndarray
    known: np.ndarray
    encoded: np.ndarray
    weights: dict[str, Tensor] = field(default_factory=dict)
    summary: dict[str, Any] = field(default_factory=dict)

    def outputs(self, entities: np.ndarray) -> np.ndarray:
        with torch.random.fork_rng(devices=[]), torch.no_grad():
            bound = _Bound(self, entities)
            bound.network.load_state_dict(self.weights)
            return bound(training=False).numpy()


class _Bound:
    """A head's network with its inputs for some entities."""

    def __init__(self, head: Head, entities: np.ndarray) -> None:
        settings, sizes = head.settings, (head.vectors.shape[1], head.encoded.shape[1])
        around = Neighbourhoods(head.graph) if settings.head == "gnn" else None
        self.network: nn.Module = (
            GraphNetwork(*sizes, settings, around) if around else FeedForward(*sizes, settings)
        )
        hints = (
            around.hints(entities, head.known, head.encoded)
            if around and settings.known_values
            else None
        )
        self._inputs = torch.tensor(head.vectors), torch.tensor(entities), hints

    def __call__(self, training: bool) -> Tensor:
        return self.network.train(training)(*self._inputs)


def fit_head(
    graph: Graph,
    vectors: np.ndarray,
    column: Column,
    settings: HeadSettings,
    progress: bool = False,
) -> Head:
    """Train on a seeded share of the column, and measure on the rest."""
    order = np.random.default_rng(settings.seed).permutation(len(column.values))
    train, test = np.split(
        order, [int(np.clip(round(settings.train_size * len(order)), 4, len(order) - 1))]
    )
    values = column.values[train]
    target = (
        Quantity.fit(values)
        if column.numeric and not settings.bins
        else Classes.fit(values, settings.bins)
    )
    head = Head(
        settings,
        target,
        graph,
        vectors,
        column.entities,
        column.entities[train],
        target.encode(values),
    )
    head = replace(
        head,
        vectors=prepare_vectors(
            head.vectors, graph if settings.head == "gnn" else None, head.known, head.encoded
        ),
    )
    with torch.random.fork_rng(devices=[]), short_spins():
        torch.manual_seed(settings.seed)
        weights, validation = _train(head, values, progress)
    head = replace(head, weights=weights)
    trivial = target.trivial(values).repeat(len(test), axis=0)
    summary = {
        **target.metrics(head.outputs(column.entities[test]), column.values[test]),
        "head": settings.head,
        "train_values": len(train),
        "test_values": len(test),
        **{name: count for name, count in column.notes.items() if count},
        "baseline": target.metrics(trivial, column.values[test]),
        "validation": validation,
    }
    return replace(head, summary=summary)


def check_column(column: Column, attribute: str, settings: HeadSettings) -> None:
    if len(column.values) < FEWEST_VALUES:
        raise InputError(
            f"{attribute} has a value for {len(column.values)} of the graph's entities, and needs "
            f"{FEWEST_VALUES}. {column.notes['values_missing']} of its cells are empty or NA, and "
            f"{column.notes['values_outside_graph']} are about entities that the graph lacks."
        )
    if not column.numeric and len(set(column.values)) > MOST_CLASSES:
        raise InputError(
            f"{attribute} has more than {MOST_CLASSES} classes. For numbers, use --bins."
        )
    if not column.numeric and len(set(column.values)) == 1:
        raise InputError(f"{attribute} is {column.values[0]!r} throughout: nothing to learn.")
    if settings.bins and not column.numeric:
        raise InputError(f"--bins needs numbers, and {attribute} has {column.values[0]!r}.")


def _train(
    head: Head, values: np.ndarray, progress: bool
) -> tuple[dict[str, Tensor], dict[str, float]]:
    """The weights of the best epoch, and its figures on the validation part."""
    settings, bound, truth = head.settings, _Bound(head, head.known), torch.tensor(head.encoded)
    held = max(1, round(VALIDATION_SHARE * len(truth)))
    # The absolute error is least at the median, which a monotonic squeeze leaves in place.
    loss = functional.l1_loss if isinstance(head.target, Quantity) else functional.cross_entropy
    optimiser = OPTIMISERS[settings.optimiser](
        bound.network.parameters(), lr=settings.learning_rate, weight_decay=WEIGHT_DECAY
    )
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0.05, settings.epochs)
    best, least = None, np.inf
    for left in trange(
        settings.epochs - 1,
        -1,
        -1,
        desc="attribute",
        disable=not progress,
        leave=False,
        mininterval=0.5,
    ):
        optimiser.zero_grad()
        loss(bound(training=True)[held:], truth[held:]).backward()
        optimiser.step()
        schedule.step()
        if left % VALIDATE_EVERY == 0:
            with torch.no_grad():
                outputs = bound(training=False)[:held]
            if (error := float(loss(outputs, truth[:held]))) < least:
                least, best = (
                    error,
                    (
                        copy.deepcopy(bound.network.state_dict()),
                        head.target.metrics(outputs.numpy(), values[:held]),
                    ),
                )
    if best is None:
        raise InputError("training diverged. Lower --learning-rate.")
    return best


def write_head(head: Head, file: IO[bytes]) -> None:
    names = {"entities": head.graph.entities, "relations": head.graph.relations}
    header = {
        "settings": asdict(head.settings),
        "target": asdict(head.target),
        "summary": head.summary,
        **names,
    }
    arrays = {name: getattr(head, name) for name in ("vectors", "valued", "known", "encoded")}
    write_archive(
        file, HEAD, header, {**arrays, "triples": head.graph.known}, weights=dict(head.weights)
    )


def read_head(file: IO[bytes]) -> Head:
    content = read_archive(file, HEAD)
    header, arrays = content["header"], content["arrays"]
    triples = arrays.pop("triples")
    graph = Graph(header["entities"], header["relations"], triples, triples[:0])
    settings, target = HeadSettings(**header["settings"]), restore_target(header["target"])
    head = Head(
        settings, target, graph, **arrays, weights=content["weights"], summary=header["summary"]
    )
    _check(head)
    return head


def _check(head: Head) -> None:
    """A stored head must be consistent, down to a prediction that is a number."""
    head.graph.check()
    entities, target = len(head.graph.entities), head.target
    numbers = list(vars(target).values()) if isinstance(target, Quantity) else []
    floats: list[Any] = [
        numbers,
        head.vectors,
        head.encoded,
        *(w.numpy() for w in head.weights.values()),
    ]
    consistent = (
        all(np.isfinite(array).all() for array in floats)
        and all(np.isin(listed, np.arange(entities)).all() for listed in (head.valued, head.known))
        and len(head.vectors) == entities
        and head.encoded.shape == (len(head.known), 1 if numbers else len(vars(target)["names"]))
        and np.isfinite(head.outputs(head.known[:2])).all()
    )
    if not consistent:
        raise ValueError("its arrays do not fit its graph")
