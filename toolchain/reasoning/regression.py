"""From features to log odds: a logistic regression with one hidden layer, monotone where told.

A rule's counts leave out the triple in question, so they are a little lower for a fact than for an
absent triple of the same kind. A regression that was free to fall would learn just that.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from kgc.hardware.host.locks import Lock
from kgc.hardware.host.records import Reals, require

Array = np.ndarray
HIDDEN_UNITS = 8
ITERATIONS = 100
# One small network has wild corners, and suggestions seek those out. So several are averaged.
NETWORKS = 3
# How firmly weights are held to their prior: those of features, the shared biases, and relations'.
RIDGE, BIAS_RIDGE, RELATION_RIDGE = 1.5, 0.01, 2.0
# Features are log odds and the like, and about this far from their means.
SPREAD = 2.0
# The limit on BLAS's threads is the whole process's. Overlapping fits would leave it in place.
_LIMITING_THREADS = Lock()


@dataclass(frozen=True)
class Regression:
    """A function from features to log odds.

    Column 0 of `weights`, and of a relation's `biases`, goes straight to the log odds. The other
    columns feed tanh units, which reach the log odds through `outputs`.
    """

    weights: Reals
    biases: Reals
    outputs: Reals

    @classmethod
    def mean(cls, regressions: Iterable[Regression]) -> Regression:
        """Join regressions into one that gives the mean of their log odds."""

        def side_by_side(tables: list[Array]) -> Array:
            straight = np.mean([table[:, 0] for table in tables], axis=0)
            return np.column_stack([straight, *(table[:, 1:] for table in tables)])

        parts = list(regressions)
        weights = side_by_side([part.weights for part in parts])
        biases = side_by_side([part.biases for part in parts])
        return cls(weights, biases, np.concatenate([part.outputs for part in parts]) / len(parts))

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of features and relations."""
        return len(self.weights), len(self.biases)

    def check(self) -> None:
        width = (len(self.outputs) + 1,)
        fitting = self.weights.shape[1:] == self.biases.shape[1:] == width
        require(fitting and self.outputs.ndim == 1, "a regression's sizes differ")

    def __call__(self, features: Array, relations: Array | int = 0) -> Array:
        sums = features @ self.weights + self.biases[relations]
        return (sums[:, 0] + np.tanh(sums[:, 1:]) @ self.outputs).clip(-50, 50)


@dataclass(frozen=True)
class Examples:
    """Triples' features and relations, and how many triples each stands for."""

    features: Reals
    relations: Array
    weights: Reals

    @classmethod
    def joined(cls, parts: list[Examples]) -> Examples:
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(*map(np.concatenate, columns))

    def check(self) -> None:
        count = (len(self.features),)
        require(self.relations.shape == self.weights.shape == count, "the examples' sizes differ")

    def __getitem__(self, rows: Array) -> Examples:
        return Examples(self.features[rows], self.relations[rows], self.weights[rows])

    def weighing(self, total: float) -> Examples:
        """Scale the weights to this total."""
        return replace(self, weights=self.weights * total / max(self.weights.sum(), 1e-9))


def probability(log_odds: Array) -> Array:
    return np.exp(-np.logaddexp(0, -log_odds))


@dataclass(frozen=True)
class Fitter:
    """Fits regressions whose first `rising` features never lower the odds.

    Without examples, the log odds are those of the feature `trusted`, or even.
    """

    relations: int
    rising: int
    trusted: int | None = None

    def plain(self, true: Examples, false: Examples) -> Regression:
        return self.network(true, false, seed=0, hidden=0)

    def networks(self, true: Examples, false: Examples) -> Regression:
        return Regression.mean(self.network(true, false, seed) for seed in range(NETWORKS))

    def network(
        self, true: Examples, false: Examples, seed: int, hidden: int = HIDDEN_UNITS
    ) -> Regression:
        from scipy.optimize import Bounds, minimize
        from threadpoolctl import threadpool_limits

        every = Examples.joined([true, false])
        centre = every.features.sum(axis=0) / max(len(every.weights), 1)
        width = len(centre)
        # One table holds all: rows for the features, the shared biases, relations', and outputs.
        prior = np.zeros((width + self.relations + 2, hidden + 1))
        lowest = np.full_like(prior, -np.inf)
        lowest[: self.rising] = lowest[-1] = 0
        start = prior.copy()
        start[: width + 1, 1:] = np.random.default_rng(seed).normal(0, 0.2, (width + 1, hidden))
        start[: self.rising] = np.abs(start[: self.rising]) / 2
        start[-1, 1:] = 0.5
        if self.trusted is None:
            start[width, 0] = np.log((true.weights.sum() + 1) / (false.weights.sum() + 1))
        else:
            prior[[self.trusted, width], 0] = SPREAD, centre[self.trusted]

        loss = _Loss(every, len(true.weights), centre, prior)
        first = (start + prior).ravel()
        bounds = Bounds(lowest.ravel())
        # These products are small, and take four times as long on two threads.
        with _LIMITING_THREADS, threadpool_limits(1, "blas"):
            found = minimize(loss, first, jac=True, bounds=bounds, options={"maxiter": ITERATIONS})
        table = found.x.reshape(prior.shape)
        weights = table[:width] / SPREAD
        biases = table[width + 1 : -1] + table[width] - centre @ weights
        return Regression(weights, biases, table[-1, 1:])


class _Loss:
    """The weighted cross-entropy and the ridge of a table, with their gradient."""

    def __init__(self, examples: Examples, true: int, centre: Array, prior: Array) -> None:
        from scipy.sparse import csr_array

        count, self._width = examples.features.shape
        inputs = np.column_stack([(examples.features - centre) / SPREAD, np.ones(count)])
        self._inputs = inputs.astype(np.float32)
        self._truth = (np.arange(count) < true).astype(np.float32)
        self._weights = examples.weights.astype(np.float32)
        self._relations = examples.relations
        cells = np.ones(count, np.float32), (examples.relations, np.arange(count))
        self._by_relation = csr_array(cells, (len(prior) - self._width - 2, count))
        self._prior = prior
        self._ridge = np.full_like(prior, RIDGE)
        self._ridge[self._width] = BIAS_RIDGE
        self._ridge[self._width + 1 : -1] = RELATION_RIDGE

    def __call__(self, flat: Array) -> tuple[float, Array]:
        away = flat.reshape(self._prior.shape) - self._prior
        table = flat.reshape(self._prior.shape).astype(np.float32)
        shared, biases, outputs = table[: self._width + 1], table[self._width + 1 : -1], table[-1]
        sums = self._inputs @ shared + biases.take(self._relations, axis=0)
        units = np.tanh(sums)
        units[:, 0] = 0
        log_odds = sums[:, 0] + units @ outputs
        softplus = np.maximum(log_odds, 0) + np.log1p(np.exp(-np.abs(log_odds)))
        entropy = (self._weights * (softplus - self._truth * log_odds)).sum(dtype=float)

        errors = self._weights * (np.exp((log_odds - softplus).clip(min=-40)) - self._truth)
        slopes = (1 - units * units) * outputs
        slopes[:, 0] = 1
        slopes *= errors[:, None]
        gradient = np.vstack([self._inputs.T @ slopes, self._by_relation @ slopes, errors @ units])
        return entropy + (self._ridge * away**2).sum() / 2, (gradient + self._ridge * away).ravel()
