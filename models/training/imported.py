"""From vectors that were trained elsewhere to a model: their match, and any wave beside it."""

from dataclasses import dataclass, replace

import numpy as np

from kgc.hardware.errors import InputError
from kgc.models.embedding.layers import Vectors
from kgc.models.embedding.spec import Embedding
from kgc.models.graph.graph import Graph
from kgc.models.model import TrainedModel
from kgc.models.nn.design import neighbour_rule
from kgc.models.scoring.decoders import DECODERS
from kgc.models.scoring.ranking import validation_mrr
from kgc.models.scoring.scale import LARGEST_SCALE, log_odds_scale
from kgc.models.scoring.scorer import DecoderWeights, VectorScorer
from kgc.models.settings.fields import Settings
from kgc.models.summaries import TrainSummary
from kgc.models.terms.match import Match
from kgc.models.training.control import Control
from kgc.models.training.stages import with_wave

Array = np.ndarray
# While a wave lowers the validation MRR, its weight is divided by this, up to so many times.
QUIETER, MOST_TRIES = 4, 4


@dataclass(frozen=True, eq=False)
class Imported:
    """The entities' `vectors`, and the relations' parameters for a decoder, in a graph's order.

    `forward` answers the queries for objects. `backward` answers those for subjects, if the model
    has inverse relations.
    """

    origin: str
    decoder: str
    vectors: Array
    forward: Array
    backward: Array | None = None

    def table(self) -> Array:
        """Give a row for each role."""
        formula = DECODERS[self.decoder]
        backward = formula.inverse(self.forward) if self.backward is None else self.backward
        return np.concatenate([self.forward, backward])


def imported_model(
    graph: Graph, imported: Imported, settings: Settings, control: Control
) -> TrainedModel:
    """Make a model whose match has these very vectors, and train a wave if the settings ask."""
    vectors, table = imported.vectors, imported.table()
    ones = np.ones(len(table), np.float32)
    decoder = DecoderWeights(imported.decoder, table, 0 * ones, np.zeros_like(vectors[0]))
    scorer = VectorScorer(vectors, decoder)
    scale = log_odds_scale(scorer, graph)
    if not 1 / LARGEST_SCALE <= scale <= LARGEST_SCALE:
        size, way = ("small", "up") if scale > 1 else ("large", "down")
        raise InputError(f"these vectors give scores too {size} to work with. Scale them {way}.")
    layer = Vectors(vectors, blank=vectors.mean(axis=0, keepdims=True))
    match = Match(ones, Embedding([layer], neighbour_rule(settings.architecture)), decoder)
    match = match.for_scale(scale)
    summary = TrainSummary(imported_from=imported.origin, score_scale=scale)
    model = TrainedModel(graph, [match], settings.flat(), summary)
    if not settings.wave.wave:
        return model
    model = replace(model, summary=summary | TrainSummary(valid_mrr=validation_mrr(scorer, graph)))
    return _no_worse(with_wave(model, settings, vectors, control, scale), vectors)


def _no_worse(model: TrainedModel, vectors: Array) -> TrainedModel:
    """Turn the other terms down until validation facts rank no worse than by the match alone."""
    if not (model.wave and len(model.graph.valid)):
        return model
    mrr = model.summary["valid_mrr"]
    for _ in range(MOST_TRIES):
        if mrr >= model.summary["valid_mrr_match"]:
            break
        for term in model.terms[1:]:
            model = model.with_part(replace(term, weights=term.weights / QUIETER))
        mrr = validation_mrr(model.scorer(vectors), model.graph)
    weights = {term.tag: float(f"{term.weights.mean():.3g}") for term in model.terms}
    return replace(model, summary=model.summary | TrainSummary(valid_mrr=mrr, weights=weights))
