"""Making a whole model of terms that `train` did not fit."""

import time
from dataclasses import replace

from kgc.api.training import graph_summary
from kgc.models.model import TrainedModel
from kgc.models.nn.stack import float_vectors
from kgc.models.scoring.ranking import validation_mrr
from kgc.reasoning.fitting import calibrate
from kgc.results import TrainSummary


def completed(model: TrainedModel, began: float, scale: float) -> TrainedModel:
    """Fit a model's probabilities, and give it the summary that `train` would.

    The terms must not have learned the graph's validation facts. `began` is the `perf_counter` at
    the start of the work. `scale` turns the scores into log odds: they stay as they are, and only
    the probabilities see them so.
    """
    graph = model.graph
    scaled = replace(model, terms=[replace(x, weights=scale * x.weights) for x in model.terms])
    scorer = scaled.scorer(
        float_vectors(model.embedding, model.wiring) if model.embedding else None
    )
    model = model.with_part(replace(calibrate(graph, scorer), score_scale=scale))
    summary: TrainSummary = {
        "model": model.settings["model"],
        "decoder": model.match.decoder.name if model.match else "none",
        **graph_summary(graph),
        **model.summary,
        "valid_mrr": validation_mrr(scorer, graph),
        "valid_mrr_facts": graph.held_out_name,
        "seconds": time.perf_counter() - began,
    }
    return replace(model, summary=summary)
