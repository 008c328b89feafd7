"""Between an attribute's values and what a network reads and writes. Fitted on training values."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from kgc.hardware.host.records import Tagged

# Values are heavy-tailed if the farthest 2% lie this many median deviations from the median.
HEAVY_TAIL = 25


@dataclass(frozen=True)
class Quantity(Tagged):
    """Standardised numbers; heavy-tailed ones through asinh(value / knee), like a logarithm."""

    tag: ClassVar[str] = "quantity"
    knee: float
    centre: float
    spread: float
    low: float
    high: float

    @classmethod
    def fit(cls, values: np.ndarray) -> Quantity:
        deviation = np.abs(values - np.median(values))
        typical = np.median(deviation)
        heavy = typical > 0 and np.quantile(deviation, 0.98) > HEAVY_TAIL * typical
        heavy = heavy and values.min() >= 0
        knee = float(np.quantile(values[values != 0], 0.05)) if heavy else 0.0
        squeezed = np.arcsinh(values / knee) if knee else values
        spread = float(np.abs(squeezed - np.median(squeezed)).mean()) or 1.0
        centre = float(np.median(squeezed))
        return cls(knee, centre, spread, float(values.min()), float(values.max()))

    def encode(self, values: np.ndarray) -> np.ndarray:
        squeezed = np.arcsinh(values / self.knee) if self.knee else values
        return ((squeezed - self.centre) / self.spread)[:, None].astype(np.float32)

    def decode(self, outputs: np.ndarray) -> np.ndarray:
        squeezed = outputs[:, 0].astype(float) * self.spread + self.centre
        values = np.sinh(squeezed.clip(-300, 300)) * self.knee if self.knee else squeezed
        return values.clip(self.low, self.high)

    def trivial(self, values: np.ndarray) -> np.ndarray:
        return self.encode(np.median(values, keepdims=True))

    def metrics(self, outputs: np.ndarray, values: np.ndarray) -> dict[str, float]:
        errors = self.decode(outputs) - values
        mse = float((errors**2).mean())
        return {"mae": float(np.abs(errors).mean()), "mse": mse, "rmse": mse**0.5}


@dataclass(frozen=True)
class Classes(Tagged):
    """Class names; with `edges`, they name bins of numbers that are equally full."""

    tag: ClassVar[str] = "classes"
    names: list[str]
    edges: list[float] | None = None

    @classmethod
    def fit(cls, values: np.ndarray, bins: int) -> Classes:
        if not bins:
            return cls(np.unique(values).tolist())
        edges = np.unique(np.quantile(values, np.arange(1, bins) / bins)).tolist()
        bounds = zip([-np.inf, *edges], [*edges, np.inf], strict=True)
        return cls([f"({low:.8g}, {high:.8g}]" for low, high in bounds], edges)

    def encode(self, values: np.ndarray) -> np.ndarray:
        """Give one-hot rows; all zero for a class that training never saw."""
        if self.edges is None:
            return (values[:, None] == np.array(self.names)).astype(np.float32)
        return np.eye(len(self.names), dtype=np.float32)[np.searchsorted(self.edges, values)]

    def decode(self, outputs: np.ndarray) -> np.ndarray:
        return np.array(self.names)[outputs.argmax(axis=1)]

    def trivial(self, values: np.ndarray) -> np.ndarray:
        return np.log(self.encode(values).mean(axis=0, keepdims=True) + 1e-9)

    def metrics(self, outputs: np.ndarray, values: np.ndarray) -> dict[str, float]:
        from scipy.special import softmax

        truth = self.encode(values)
        chance = (softmax(outputs, axis=1) * truth).sum(axis=1)
        return {
            "accuracy": float(truth[np.arange(len(truth)), outputs.argmax(axis=1)].mean()),
            "cross_entropy": float(-np.log(np.maximum(chance, 1e-7)).mean()),
        }
