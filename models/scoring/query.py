"""What a caller asks of a scorer, and what it gets."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from kgc.hardware.host.jit import kernel
from kgc.models.graph.answers import KnownAnswers
from kgc.models.graph.links import NOBODY

Array = np.ndarray


@dataclass(frozen=True)
class Query:
    """For each row of (anchor, role) that is `asked`, the `top` answers are wanted.

    They are chosen among the entities that `candidates` marks, or among all, and are none of the
    answers that are `left_out`. The score of each (row, entity) that is `named` is wanted too.
    """

    asked: Array
    top: int
    candidates: Array | None = None
    left_out: Sequence[KnownAnswers] = ()
    named: Array = field(default_factory=lambda: np.empty((0, 2), np.int64))


class Answers(NamedTuple):
    """Each row's `best` entities with their `scores`, and the scores of the `named`.

    Where too few entities are left, a row ends in NOBODY, whose score is minus infinity. Ties go by
    the entities' order, so that a shorter list is the start of a longer one.
    """

    best: Array
    scores: Array
    named: Array

    @classmethod
    def among(cls, scores: Array, query: Query) -> Answers:
        """Pick a query's answers from the scores of all entities."""
        allowed = scores.copy()
        if query.candidates is not None:
            allowed[:, ~query.candidates] = -np.inf
        for known in query.left_out:
            allowed[known.cells(*query.asked.T)] = -np.inf
        top = min(query.top, scores.shape[1])
        best = _from_least(allowed, np.partition(allowed, -top)[:, -top].copy(), top)
        order = np.argsort(-np.take_along_axis(allowed, best, axis=1), kind="stable")
        best = np.take_along_axis(best, order, axis=1)
        theirs = np.take_along_axis(allowed, best, axis=1)
        return cls(np.where(theirs > -np.inf, best, NOBODY), theirs, scores[*query.named.T])


@kernel(nogil=True)
def _from_least(scores: Array, least: Array, top: int) -> Array:
    """List each row's entities that score above its `least`, and fill up with the first ties."""
    best = np.zeros((len(scores), top), np.int64)
    for row in range(len(scores)):
        line, bar, count, ties = scores[row], least[row], 0, top
        for entity in range(len(line)):
            ties -= line[entity] > bar
        for entity in range(len(line)):
            if line[entity] >= bar and (line[entity] > bar or ties > 0) and count < top:
                ties -= line[entity] == bar
                best[row, count] = entity
                count += 1
    return best
