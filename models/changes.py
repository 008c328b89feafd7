"""Adding and removing facts without retraining."""

from dataclasses import replace

import numpy as np

from kgc.models.errors import InputError
from kgc.models.graph.graph import Graph, Triples, spelled_alike
from kgc.models.trained import TrainedModel
from kgc.results import Changes


def update_model(
    model: TrainedModel, add: Triples, remove: Triples
) -> tuple[TrainedModel, Changes]:
    """Remove, then add. A new entity starts blank; one that loses its last fact keeps its place."""
    old = model.graph
    graph = _with_new_entities(old, add)
    newcomers = len(graph.entities) - len(old.entities)
    if newcomers and not (model.convolutions or model.wave):
        raise InputError(
            f"a {model.settings['model']} model has no convolution to embed the new entity "
            f"{graph.entities[len(old.entities)]!r}. Retrain, or use --model sr-gcn."
        )
    unwanted = graph.distinct(remove.numbered(old))
    leaving = graph.contains(unwanted, graph.train)
    withdrawn = graph.contains(unwanted, graph.valid)
    train, valid = graph.train[~leaving], graph.valid[~withdrawn]
    offered = graph.distinct(graph.encode(add.facts))
    fresh = offered[~graph.contains(train, offered)]
    # A validation fact that is added becomes an edge, and can judge the model no longer.
    promoted = graph.contains(fresh, valid)
    if not len(train) + len(fresh):
        raise InputError("this would remove every fact of the graph.")
    added = int((~leaving[: graph.added]).sum()) + len(fresh)
    train, valid = np.concatenate([fresh, train]), valid[~promoted]
    graph = replace(graph, train=train, valid=valid, added=added)
    if model.layers:
        blanks = model.first.blank.repeat(newcomers, axis=0)
        model = model.with_weights(np.concatenate([model.first.weights, blanks]))
    removed = int(leaving.sum() + withdrawn.sum())
    counts: Changes = {
        "entities_added": newcomers,
        "triples_added": len(fresh),
        "triples_removed": removed,
        "triples_already_present": len(add.facts) - len(fresh),
        "triples_not_present": len(remove.facts) - removed,
    }
    if alike := spelled_alike(graph.entities[len(old.entities) :], old.entities):
        counts["names_spelled_alike"] = alike
    # The figures of training describe another graph.
    summary = model.summary.copy()
    summary.pop("valid_mrr", None)
    summary.pop("valid_mrr_match", None)
    summary.pop("valid_mrr_facts", None)
    aside = model.set_aside
    aside = aside[graph.contains(graph.train, aside.facts)] if aside else None
    changed = replace(model, graph=graph, summary=summary, set_aside=aside)
    return replace(changed, resume_state=None), counts


def _with_new_entities(graph: Graph, add: Triples) -> Graph:
    for index, (_, relation, _) in enumerate(add.facts):
        try:
            graph.relation.number(relation, add.where(index))
        except InputError as error:
            raise InputError(f"{error} A new relation has no weights: retrain with it.") from None
    names = (name for subject, _, target in add.facts for name in (subject, target))
    unseen = dict.fromkeys(graph.entity.expand(n) for n in names if graph.entity.find(n) < 0)
    newcomers = graph.newcomers + len(unseen)
    return replace(graph, entities=graph.entities + list(unseen), newcomers=newcomers)
