"""Scoring functions, written once for NumPy arrays and torch tensors.

A query is an anchor's vector and the role `asked`. The table has one row of parameters per
relation, then one per inverse relation. A higher score is more plausible. `arrays.py` has the
operations that NumPy and torch spell differently.
"""

from abc import ABC, abstractmethod

from kgc.models.scoring.arrays import Array, join, l1_distances, rows


class Decoder(ABC):
    """A scoring function. It reads a vector as `parts` equal runs, such as real and imaginary.

    Training's penalty on sizes takes one number from each run together.
    """

    parts = 1
    # Whether it has a `relation_query`, which the setting `relation_loss` needs.
    predicts_relations = False

    def row_shape(self, width: int) -> tuple[int, ...]:
        """Give the shape of one relation's parameters."""
        return (width,)

    @property
    def has_matrices(self) -> bool:
        return len(self.row_shape(self.parts)) == 2

    def relation_query(self, anchors: Array, answers: Array) -> Array:
        """Give the vector whose dot product with a role's row is the pair's score in that role."""
        raise NotImplementedError

    @abstractmethod
    def inverse(self, table: Array) -> Array:
        """Give the rows that score (o, r, s) as `table` scores (s, r, o)."""

    @abstractmethod
    def against_all(self, anchors: Array, asked: Array, table: Array, candidates: Array) -> Array:
        """Score candidates (n x width) that all queries share, as queries x n."""

    @abstractmethod
    def against_each(self, anchors: Array, asked: Array, table: Array, candidates: Array) -> Array:
        """Score each query's own candidates (queries x n x width), as queries x n."""


class Bilinear(Decoder):
    """A decoder whose score is a dot product with the candidate, which a chip can compute."""

    @abstractmethod
    def project(self, anchors: Array, parameters: Array) -> Array:
        """Give the vector whose dot product with a candidate is its score."""

    def against_all(self, anchors: Array, asked: Array, table: Array, candidates: Array) -> Array:
        return self.project(anchors, rows(table, asked)) @ candidates.T

    def against_each(self, anchors: Array, asked: Array, table: Array, candidates: Array) -> Array:
        return (self.project(anchors, rows(table, asked))[:, None] * candidates).sum(-1)


class DistMult(Bilinear):
    predicts_relations = True

    def relation_query(self, anchors: Array, answers: Array) -> Array:
        return self.project(self.inverse(anchors), answers)

    def inverse(self, table: Array) -> Array:
        return table

    def project(self, anchors: Array, parameters: Array) -> Array:
        return anchors * parameters


class ComplEx(DistMult):
    """DistMult over complex numbers: real parts first, then imaginary parts."""

    parts = 2

    def inverse(self, table: Array) -> Array:
        real, imaginary = _halves(table)
        return join([real, -imaginary], -1)

    def project(self, anchors: Array, parameters: Array) -> Array:
        (a, b), (c, d) = _halves(anchors), _halves(parameters)
        return join([a * c - b * d, a * d + b * c], -1)


class Rescal(Bilinear):
    def row_shape(self, width: int) -> tuple[int, ...]:
        return width, width

    def inverse(self, table: Array) -> Array:
        return table.swapaxes(1, 2)

    def project(self, anchors: Array, parameters: Array) -> Array:
        return (anchors[:, None] @ parameters)[:, 0]


class TransE(Decoder):
    """-|s + r - o| in the L1 norm."""

    symmetric = False

    def inverse(self, table: Array) -> Array:
        return table if self.symmetric else -table

    def against_all(self, anchors: Array, asked: Array, table: Array, candidates: Array) -> Array:
        return -l1_distances(anchors, rows(table, asked), candidates, self.symmetric)

    def against_each(self, anchors: Array, asked: Array, table: Array, candidates: Array) -> Array:
        apart = candidates - anchors[:, None]
        gaps = rows(table, asked)[:, None]
        return -abs((abs(apart) if self.symmetric else apart) - gaps).sum(-1)


class SymmetricTransE(TransE):
    """-||s - o| - r| in the L1 norm."""

    symmetric = True


class SquaredTransE(Decoder):
    """-|s + r - o|^2 in the L2 norm."""

    def inverse(self, table: Array) -> Array:
        return -table

    def _score(self, squares: Array) -> Array:
        return -squares

    def against_all(self, anchors: Array, asked: Array, table: Array, candidates: Array) -> Array:
        goals = anchors + rows(table, asked)
        lengths = (goals**2).sum(-1)[:, None] + (candidates**2).sum(-1)
        return self._score(lengths - 2 * (goals @ candidates.T))

    def against_each(self, anchors: Array, asked: Array, table: Array, candidates: Array) -> Array:
        goals = anchors + rows(table, asked)
        return self._score(((goals[:, None] - candidates) ** 2).sum(-1))


class EuclideanTransE(SquaredTransE):
    """-|s + r - o| in the L2 norm."""

    def _score(self, squares: Array) -> Array:
        # Rounding may leave a square below zero, and the root has no gradient at zero.
        return -(squares.clip(min=1e-20) ** 0.5)


class TransR(Decoder):
    """-|sM + r - oM|^2. A row holds the matrix M, with r beneath it."""

    def row_shape(self, width: int) -> tuple[int, ...]:
        return width + 1, width

    def inverse(self, table: Array) -> Array:
        return join([table[:, :-1], -table[:, -1:]], 1)

    def against_all(self, anchors: Array, asked: Array, table: Array, candidates: Array) -> Array:
        parameters = rows(table, asked)
        goal = anchors[:, None] @ parameters[:, :-1] + parameters[:, -1:]
        cross = (goal @ parameters[:, :-1].swapaxes(1, 2))[:, 0] @ candidates.T
        # Candidates are projected once for each relation in use.
        listed = asked.tolist()
        lengths = {r: ((candidates @ table[r, :-1]) ** 2).sum(-1)[None] for r in set(listed)}
        return 2 * cross - (goal**2).sum(-1) - join([lengths[r] for r in listed], 0)

    def against_each(self, anchors: Array, asked: Array, table: Array, candidates: Array) -> Array:
        parameters = rows(table, asked)
        miss = (anchors[:, None] - candidates) @ parameters[:, :-1] + parameters[:, -1:]
        return -(miss**2).sum(-1)


def _halves(vectors: Array) -> tuple[Array, Array]:
    # Unlike two slices, this has a gradient that is written once.
    real, imaginary = vectors.reshape(len(vectors), 2, vectors.shape[1] // 2).swapaxes(0, 1)
    return real, imaginary


DECODERS: dict[str, Decoder] = {
    "complex": ComplEx(),
    "transe": TransE(),
    "transe-symmetric": SymmetricTransE(),
    "transe-l2": EuclideanTransE(),
    "transe-squared": SquaredTransE(),
    "distmult": DistMult(),
    "rescal": Rescal(),
    "transr": TransR(),
}
