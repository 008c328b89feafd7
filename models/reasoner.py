"""Scores and probabilities of claims and of answers, from a scorer and what the graph says."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from kgc.models.graph.answers import as_facts
from kgc.models.scoring.calibration import FEWEST_FACTS, Calibration, ceilings, score_line
from kgc.models.scoring.clues import fact_clues, log_total, query_clues
from kgc.models.scoring.examples import Examples
from kgc.models.scoring.schema import Schema
from kgc.models.scoring.scorer import Scorer
from kgc.models.trained import TrainedModel

Array = np.ndarray
# From triples to their scores and log odds.
type ClaimJudge = Callable[[Array], tuple[Array, Array]]
# Examples for a model that was stored without any.
LATE_EXAMPLES = 1000


class Reasoner:
    """`scorer` gives every score that is shown. `host` does the searching and the fitting."""

    def __init__(
        self,
        model: TrainedModel,
        scorer: Scorer,
        host: Callable[[], Scorer],
        earlier: Reasoner | None = None,
    ) -> None:
        """`earlier` reasoned about this model before an update."""
        self.model, self.graph, self.scorer, self.host = model, model.graph, scorer, host
        self.schema: Schema = Schema(self.graph, earlier.schema if earlier else None)
        if earlier and model.unseen:
            self.calibration = earlier.calibration

    @cached_property
    def _examples(self) -> Examples | None:
        if self.model.unseen or not len(self.graph.valid):
            return self.model.unseen
        return Examples.of(self.host(), self.graph, LATE_EXAMPLES)

    @cached_property
    def calibration(self) -> Calibration:
        return Calibration(self._examples, len(self.graph.relations))

    def claim_judge(self, negatives: Array | None) -> ClaimJudge:
        """For log odds as if true claims were as common as false ones, such as `negatives`."""
        nothing_to_fit = negatives is not None and not self._examples
        if len(self.graph.known) < FEWEST_FACTS or nothing_to_fit:
            return partial(self._by_score, *score_line(self.host(), self.graph, negatives))
        if negatives is None or not self._examples:
            return partial(self._by_clues, self.calibration)
        examples = self._examples.against(self.scorer, self.schema, negatives)
        return partial(self._by_clues, Calibration(examples, len(self.graph.relations)))

    def _by_score(self, slope: float, even: float, triples: Array) -> tuple[Array, Array]:
        """A conflict lowers the score itself, so that a higher score is never less probable."""
        highest = even + ceilings(self.schema, triples) / slope
        scores = np.minimum(self.scorer.facts(triples), highest)
        return scores, slope * (scores - even)

    def _by_clues(self, calibration: Calibration, triples: Array) -> tuple[Array, Array]:
        scores, clues = fact_clues(self.scorer, self.schema, triples)
        log_odds = calibration.of_claims(clues, triples[:, 1])
        return scores, np.minimum(log_odds, ceilings(self.schema, triples))

    def suggestions(self, triples: Array) -> Array:
        """Log odds among all possible facts."""
        log_odds = self.calibration.of_suggestions(fact_clues(self.scorer, self.schema, triples)[1])
        return np.minimum(log_odds, ceilings(self.schema, triples))

    def answers(self, anchors: Array, relations: Array, scores: Array, cells: tuple) -> Array:
        """The same for some (query, entity) `cells` of queries' scores, from one direction."""
        (query, entity), rivals = cells, scores.copy()
        rivals[self.schema.known.cells(anchors, relations)] = -np.inf
        queries = np.stack([anchors[query], relations[query], entity], axis=1)
        triples, total = as_facts(queries, len(self.graph.relations)), log_total(rivals)[query]
        clues = query_clues(self.schema, queries, scores[cells], total, self.schema.holds(triples))
        return np.minimum(self.calibration.of_answers(clues), ceilings(self.schema, triples))
