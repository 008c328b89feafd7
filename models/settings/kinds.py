"""What each `--model` means. No other code looks at a model's name."""

from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(frozen=True)
class ModelKind:
    """`default` and `paper` are the settings in which the model departs from each preset."""

    spiking_input: bool
    convolution: Literal["spiking", "frozen", "trained"] | None
    paper: dict[str, Any] = field(default_factory=dict)
    default: dict[str, Any] = field(default_factory=dict)
    embeds: bool = True


_SPIKES = {"dimension": 32, "l2": 0.0, "initial_spread": 1.0}
MODELS = {
    "sr-gcn": ModelKind(
        True, "spiking", _SPIKES | dict(filter_law="normal", steps=256, inputs=16), {"wave": True}
    ),
    "spike": ModelKind(True, None, _SPIKES | {"inputs": 20, "learning_rate": 0.01}),
    "hybrid": ModelKind(
        True, "frozen", {"dimension": 64, "l2": 0.0, "margin": 10.0, "dropout": 0.2}
    ),
    "frozen-rgcn": ModelKind(False, "frozen", {"dropout": 0.2}),
    "rgcn": ModelKind(False, "trained", {"dropout": 0.2}, default={"learning_rate": 0.01}),
    "shallow": ModelKind(False, None),
    "wave": ModelKind(False, None, default={"wave": True}, embeds=False),
}
