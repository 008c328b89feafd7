"""The settings of an attribute head."""

from dataclasses import dataclass

from kgc.hardware.errors import InputError
from kgc.models.settings.fields import check_fields, choice, number, switch

EMBEDDINGS: tuple[str, ...] = ("literale-complex", "literale-distmult")
EMBEDDINGS += ("transe", "transr", "transea", "mtkgnn", "asne")
OPTIMISERS = ("adam", "adamw", "nadam", "rmsprop", "adagrad", "sgd")


@dataclass(frozen=True)
class HeadSettings:
    head: str = choice(("gnn", "mlp"), "the graph network, or the feed-forward one")
    task: str = choice(("auto", "regression", "classification"), "auto: regression for numbers")
    bins: int = number(0, "sort numbers into this many equally full classes", 0, 1000)
    decimal: str = choice(("auto", "point", "comma"), "the values' decimal mark")
    train_size: float = number(0.8, "share of the known values to train on", 0.01, 0.99)
    seed: int = number(0, "seed of the split and the weights", 0, 2**32 - 1)
    aggregation: str = choice(("mean", "sum", "max"), "how the graph network pools what it hears")
    update: str = choice(("concatenate", "add", "gru"), "how it joins that to a node's state")
    known_values: bool = switch(True, "let the graph network see the neighbours' training values")
    optimiser: str = choice(OPTIMISERS, "the optimiser")
    hidden: int = number(32, "width of the dense blocks", 1, 4096)
    dropout: float = number(0.45, "dropout in the dense blocks", 0, 0.95)
    epochs: int = number(150, "passes over the training values", 1)
    learning_rate: float = number(0.01, "the optimiser's step", 1e-9, 100)

    def __post_init__(self) -> None:
        check_fields(vars(self), HeadSettings)
        if self.bins == 1 or (self.bins and self.task == "regression"):
            raise InputError("--bins needs at least 2 classes, and excludes --task regression.")
