"""Adding and removing facts without retraining. Their order does not matter."""

import zlib
from dataclasses import replace
from itertools import chain

import numpy as np

from kgc.hardware.errors import InputError
from kgc.models.graph.change import Change
from kgc.models.graph.graph import Graph, Triples
from kgc.models.graph.names import spelled_alike
from kgc.models.graph.spelling import near_spellings
from kgc.models.model import TrainedModel
from kgc.models.summaries import Changes, TrainSummary


def update_model(
    model: TrainedModel, add: Triples, remove: Triples, reject: Triples
) -> tuple[TrainedModel, Changes]:
    """Remove and reject, then add. A new entity starts blank, and leaves with its last fact."""
    old = model.graph
    graph = _with_new_entities(old, add)
    arriving = graph.entities[len(old.entities) :]
    if arriving and not (model.convolutions or model.wave):
        raise InputError(
            f"a {model.settings['model']} model has no convolution to embed the new entity "
            f"{arriving[0]!r}, and no wave. Put the new facts in the graph's file, and learn them "
            "with `kgc train GRAPH --resume model.pt`. With --wave, it can then take new entities."
        )
    offered = graph.distinct(graph.encode(add.facts))
    false = _to_reject(graph, reject, offered)
    to_remove = graph.distinct(remove.numbered(old))
    unwanted = np.concatenate([to_remove, false])
    added, learned = (_without(graph, x, unwanted) for x in np.split(old.train, [old.added]))
    valid = _without(graph, old.valid, unwanted)
    removed = len(old.train) + len(old.valid) - len(added) - len(learned) - len(valid)
    fresh = offered[~old.known_answers.holds(offered) | graph.contains(unwanted, offered)]
    # A validation fact that comes back validates again, and so does not become an edge.
    validated = old.validation_facts
    edges = _without(graph, fresh, validated)
    if len(edges) < len(fresh):
        valid = validated[graph.contains(np.concatenate([valid, fresh]), validated)]
    if not len(added) + len(learned) + len(edges):
        raise InputError("this would remove every fact of the graph.")
    rejected = np.concatenate([_without(graph, old.rejected, offered), false])
    graph = replace(graph, valid=valid, validated=validated, rejected=rejected)
    newly_rejected = _without(graph, false, old.rejected)
    graph = _in_order(graph, added, learned, edges)
    graph = replace(graph, labels=graph.own_labels(add.labels, graph.labels))
    counts: Changes = {
        "entities_added": len(arriving),
        "triples_added": len(fresh),
        "triples_removed": removed,
        "triples_rejected": len(newly_rejected),
        "triples_already_present": len(add.facts) - len(fresh),
        "triples_not_present": len(remove.facts) - int(old.known_answers.holds(to_remove).sum()),
    }
    near = near_spellings(arriving, old.entities, old.labels)
    counts["new_entities"] = [
        {"entity": name, "near": names} for name, names in zip(arriving, near, strict=True)
    ]
    if alike := spelled_alike(arriving, chain(*near)):
        counts["names_spelled_alike"] = alike
    if len(fresh) or removed:
        return _with_graph(model, graph, _without_figures(model.summary)), counts
    if len(newly_rejected) or graph.labels != old.labels:
        return _with_graph(model, graph, model.summary), counts
    return model, counts


def _to_reject(graph: Graph, reject: Triples, offered: np.ndarray) -> np.ndarray:
    """Number the triples to reject, none of which may be among those `offered` as facts."""
    false = reject.numbered(graph)
    for index in np.flatnonzero(graph.contains(offered, false)).tolist():
        raise InputError(
            f"{reject.where(index)}: {reject.facts[index]} is in both --add and --reject. "
            "Take it out of one."
        )
    return graph.distinct(false)


def _without(graph: Graph, facts: np.ndarray, others: np.ndarray) -> np.ndarray:
    unwanted = graph.contains(others, facts)
    return facts[~unwanted] if unwanted.any() else facts


def _in_order(graph: Graph, added: np.ndarray, kept: np.ndarray, fresh: np.ndarray) -> Graph:
    """Put learned facts in their old places, and order new entities and facts by their names."""
    learned, first_new = graph.trained_facts, graph.trained_entities
    any_removed = len(kept) < len(learned)
    back = graph.contains(learned, fresh) if any_removed else np.zeros(len(fresh), bool)
    if back.any():
        kept = learned[graph.contains(np.concatenate([kept, fresh[back]]), learned)]
    added = np.concatenate([added, fresh[~back]])
    new = sorted({*added[:, ::2][added[:, ::2] >= first_new]}, key=graph.entities.__getitem__)
    # The first rows get a hub's places, so they should be a fair sample.
    names = ["\t".join(graph.decode(fact)).encode(errors="surrogatepass") for fact in added]
    added = added[sorted(range(len(added)), key=lambda k: (zlib.crc32(names[k]), names[k]))]
    number = np.arange(len(graph.entities))
    number[first_new:] = -1
    number[new] = first_new + np.arange(len(new))
    added[:, ::2] = number[added[:, ::2]]
    rejected = graph.rejected.copy()
    rejected[:, ::2] = number[rejected[:, ::2]]
    return replace(
        graph,
        entities=graph.entities[:first_new] + [graph.entities[k] for k in new],
        train=np.concatenate([added, kept]),
        added=len(added),
        newcomers=len(new),
        learned=learned,
        rejected=np.unique(rejected[(rejected >= 0).all(axis=1)], axis=0),
    )


def _without_figures(summary: TrainSummary) -> TrainSummary:
    """Drop the MRRs of training, which describe another graph."""
    summary = summary.copy()
    summary.pop("valid_mrr", None)
    summary.pop("valid_mrr_match", None)
    summary.pop("valid_mrr_facts", None)
    return summary


def _with_graph(model: TrainedModel, graph: Graph, summary: TrainSummary) -> TrainedModel:
    change = Change(model.graph, graph)
    graph = replace(graph, lookups=change.lookups())
    terms = [term.after(change) for term in model.terms]
    return replace(model, graph=graph, terms=terms, summary=summary, resume_state=None)


def _with_new_entities(graph: Graph, add: Triples) -> Graph:
    for index, (_, relation, _) in enumerate(add.facts):
        try:
            graph.relation.number(relation, add.where(index))
        except InputError as error:
            advice = "A new relation has no weights: retrain with it, by `kgc train --resume`."
            raise InputError(f"{error} {advice}") from None
    unseen: dict[str, None] = {}
    for index, (subject, _, target) in enumerate(add.facts):
        for name in (subject, target):
            if graph.entity.meanings(name):
                graph.entity.number(name, add.where(index))  # Refuses a label that several share.
            else:
                unseen[graph.entity.expand(name)] = None
    if not unseen:
        return graph
    newcomers = graph.newcomers + len(unseen)
    return replace(graph, entities=graph.entities + list(unseen), newcomers=newcomers)
