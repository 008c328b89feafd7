"""Training an attribute head, and predicting with it."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from kgc.attributes.codings import Classes, Quantity
from kgc.attributes.hints import Neighbourhoods
from kgc.attributes.inputs import prepare_vectors
from kgc.attributes.literals import Column
from kgc.attributes.networks import FeedForward, GraphNetwork
from kgc.attributes.options import HeadSettings
from kgc.hardware.errors import InputError
from kgc.hardware.host.records import require, within
from kgc.models.graph.graph import Graph
from kgc.models.nn.threads import short_spins
from kgc.models.training.seeding import seeded
from kgc.progress import progress_bar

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
    "sgd": partial(torch.optim.SGD, momentum=0.9),
}
WEIGHT_DECAY = 5e-4


@dataclass(frozen=True, eq=False)
class Head:
    """All that a prediction needs. Of held-out entities it knows only that they have a value."""

    settings: HeadSettings
    coding: Quantity | Classes
    graph: Graph
    vectors: np.ndarray
    valued: np.ndarray
    known: np.ndarray
    encoded: np.ndarray
    most_edges: int = 64
    weights: dict[str, np.ndarray] = field(default_factory=dict)
    summary: dict[str, Any] = field(default_factory=dict)

    def outputs(self, entities: np.ndarray) -> np.ndarray:
        with seeded(0), torch.no_grad():
            bound = _Bound(self, entities)
            bound.network.load_state_dict({k: torch.tensor(w) for k, w in self.weights.items()})
            outputs = bound(training=False).numpy()
        if not np.isfinite(outputs).all():
            raise InputError("the head's weights give no finite values. Train it again.")
        return outputs

    def check(self) -> None:
        entities = len(self.graph.entities)
        listed = within(self.valued, 0, entities) and within(self.known, 0, entities)
        width = len(self.coding.names) if isinstance(self.coding, Classes) else 1
        sizes = len(self.vectors), self.encoded.shape
        require(listed and sizes == (entities, (len(self.known), width)), "its arrays differ")
        self.outputs(self.known[:1])  # Only the network can tell whether the weights fit it.


class _Bound:
    """A head's network with its inputs for some entities."""

    def __init__(self, head: Head, entities: np.ndarray) -> None:
        settings = head.settings
        sizes = head.vectors.shape[1], head.encoded.shape[1]
        hints = None
        if settings.head == "gnn":
            around = Neighbourhoods(head.graph, head.most_edges)
            self.network: nn.Module = GraphNetwork(*sizes, settings, around)
            if settings.known_values:
                hints = around.hints(entities, head.known, head.encoded)
        else:
            self.network = FeedForward(*sizes, settings)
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
    size = np.clip(round(settings.train_size * len(order)), 4, len(order) - 1)
    train, test = order[:size], order[size:]
    values, known = column.values[train], column.entities[train]
    numeric = column.numeric and not settings.bins
    coding = Quantity.fit(values) if numeric else Classes.fit(values, settings.bins)
    encoded = coding.encode(values)
    vectors = prepare_vectors(vectors, graph if settings.head == "gnn" else None, known, encoded)
    head = Head(settings, coding, graph, vectors, column.entities, known, encoded)
    with seeded(settings.seed), short_spins():
        weights, validation = _train(head, values, progress)
    head = replace(head, weights=weights)
    trivial = coding.trivial(values).repeat(len(test), axis=0)
    summary = {
        **coding.metrics(head.outputs(column.entities[test]), column.values[test]),
        "head": settings.head,
        "train_values": len(train),
        "test_values": len(test),
        **{name: count for name, count in column.notes.items() if count},
        "baseline": coding.metrics(trivial, column.values[test]),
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
        raise InputError(f"{attribute} has over {MOST_CLASSES} classes. For numbers, use --bins.")
    if not column.numeric and len(set(column.values)) == 1:
        raise InputError(f"{attribute} is {column.values[0]!r} throughout: nothing to learn.")
    if settings.bins and not column.numeric:
        raise InputError(f"--bins needs numbers, and {attribute} has {column.values[0]!r}.")


def _train(
    head: Head, values: np.ndarray, progress: bool
) -> tuple[dict[str, np.ndarray], dict[str, float]]:
    """Train, and give the weights of the best epoch and its figures on the validation part."""
    settings = head.settings
    bound = _Bound(head, head.known)
    truth = torch.tensor(head.encoded)
    held = max(1, round(VALIDATION_SHARE * len(truth)))
    # The absolute error is least at the median, which a monotonic squeeze leaves in place.
    loss = functional.l1_loss if isinstance(head.coding, Quantity) else functional.cross_entropy
    rates = {"lr": settings.learning_rate, "weight_decay": WEIGHT_DECAY}
    optimiser = OPTIMISERS[settings.optimiser](bound.network.parameters(), **rates)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0.05, settings.epochs)
    best = None
    least = np.inf
    for left in progress_bar("attribute", progress, range(settings.epochs - 1, -1, -1)):
        optimiser.zero_grad()
        loss(bound(training=True)[held:], truth[held:]).backward()
        optimiser.step()
        schedule.step()
        if left % VALIDATE_EVERY == 0:
            with torch.no_grad():
                outputs = bound(training=False)[:held]
            if (error := float(loss(outputs, truth[:held]))) < least:
                weights = {k: w.numpy().copy() for k, w in bound.network.state_dict().items()}
                best = weights, head.coding.metrics(outputs.numpy(), values[:held])
                least = error
    if best is None:
        raise InputError("training diverged. Lower --learning-rate.")
    return best
