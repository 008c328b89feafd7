"""What an earlier model hands on to the training of a changed graph. Names say what is the same."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch

from kgc.models.embedding.layers import Filters, GraphLayer
from kgc.models.graph.facts import Facts
from kgc.models.graph.graph import ENDS, Graph, build_graph
from kgc.models.graph.names import places_among
from kgc.models.model import TrainedModel
from kgc.models.nn.wave import WaveModule
from kgc.models.scoring.set_aside import SetAside
from kgc.models.settings.fields import Settings
from kgc.models.terms.wave import WaveTerm
from kgc.models.training.predictor import LinkPredictor
from kgc.models.training.seeding import seeded

Array = np.ndarray


def renumbered(facts: Array, source: Graph, target: Graph) -> Array:
    """Give facts another graph's numbers, or a row of -1 where it lacks a name."""
    if not len(facts):
        return facts
    entity = places_among(source.entities, target.entities)
    relation = _relations(source, target)
    rows = np.stack([entity[facts[:, 0]], relation[facts[:, 1]], entity[facts[:, 2]]], axis=1)
    return np.where((rows >= 0).all(axis=1, keepdims=True), rows, -1)


def _relations(source: Graph, target: Graph) -> Array:
    return places_among(source.relations, target.relations)


def settled(updated: Graph, seed: int) -> Graph:
    """Build the graph that a file of an updated graph's facts would give, with its records kept."""
    if updated.learned is None and not updated.added:
        return updated
    names = updated.entities + updated.relations

    def by_name(triples: Array) -> Facts:
        return Facts(names, triples + np.array([0, len(updated.entities), 0]))

    # A validation fact that is the last of one of its names must be learned, or it would be lost.
    train, valid = updated.train, updated.valid
    named = np.isin(valid[:, ENDS], train[:, ENDS]).all(axis=1) & np.isin(valid[:, 1], train[:, 1])
    train = np.concatenate([train, valid[~named]])
    graph = build_graph(by_name(train), by_name(valid[named]), seed, updated.prefixes)
    return replace(
        graph,
        notes={name: note for name, note in graph.notes.items() if note},
        digests=updated.digests,
        labels=graph.own_labels(updated.labels),
        set_aside=updated.set_aside,
        rejected=_absent(graph, updated, updated.rejected, graph.rejected),
        removed_before=_absent(graph, updated, updated.removed, graph.removed_before),
    )


def following(earlier: Graph, graph: Graph) -> tuple[Graph, int]:
    """Put first the graph's facts that `earlier` learned, and count the others to learn.

    Entities thus keep their neighbours. No learned fact can validate, nor can one file's new facts
    stand for all of them, so those are all trained on. What was rejected or removed stays so,
    unless the graph holds it.
    """
    learned = renumbered(earlier.trained_facts, earlier, graph)
    still_held = graph.contains(graph.known, learned)
    learned = learned[still_held]
    valid = graph.valid[~(graph.contains(learned, graph.valid) | graph.set_aside)]
    new = graph.known[~graph.contains(np.concatenate([learned, valid]), graph.known)]
    lost = np.concatenate([earlier.removed, earlier.trained_facts[~still_held]])
    graph = replace(
        graph,
        train=np.concatenate([learned, new]),
        valid=valid,
        rejected=_absent(graph, earlier, earlier.rejected, graph.rejected),
        removed_before=_absent(graph, earlier, lost, graph.removed_before),
    )
    return graph, len(new)


def _absent(graph: Graph, earlier: Graph, theirs: Array, own: Array) -> Array:
    """Join an earlier graph's triples to a graph's own, less those that it holds or cannot name."""
    triples = np.unique(np.concatenate([renumbered(theirs, earlier, graph), own]), axis=0)
    return triples[(triples[:, 0] >= 0) & ~graph.contains(graph.known, triples)]


class WarmStart:
    """An earlier model's weights, laid out for a changed graph."""

    def __init__(self, earlier: TrainedModel, graph: Graph) -> None:
        self.earlier = earlier
        self.graph = graph
        self._entities = places_among(graph.entities, earlier.graph.entities)
        old = _relations(graph, earlier.graph)
        relations = len(earlier.graph.relations)
        # For each relation, each inverse one and the self-loop: its earlier row, or -1.
        self._rows = np.concatenate([old, np.where(old < 0, -1, old + relations), [2 * relations]])

    def _over(self, fresh: Array, old: Array) -> Array:
        rows, carried = self._rows[: len(fresh)], fresh.copy()
        carried[rows >= 0] = old[rows[rows >= 0]]
        return carried

    @torch.no_grad()
    def predictor(self, graph: Graph, settings: Settings) -> LinkPredictor:
        assert self.earlier.match
        predictor = LinkPredictor(graph, settings, self._layers)
        decoder = self.earlier.match.decoder
        kept = np.flatnonzero(self._entities >= 0)
        weights = self.earlier.match.embedding.first.unsilenced()[self._entities[kept]]
        predictor.encoder.load(kept, weights)
        fresh = predictor.decoder.weights()
        table = self._over(fresh.table, decoder.table)
        reflexive = self._over(fresh.reflexive, decoder.reflexive)
        predictor.decoder.load(replace(decoder, table=table, reflexive=reflexive))
        return predictor

    def _layers(self, fresh: list[Any]) -> list[Any]:
        return [
            replace(new, filters=self._filters(new.filters, old.filters, new.spiking))
            if isinstance(old, GraphLayer)
            else new
            for new, old in zip(fresh, self.earlier.layers, strict=True)
        ]

    def _filters(self, fresh: Filters, old: Filters, whole: bool) -> Filters:
        """Carry filters over in the fresh scales, which allow for this graph's parallel edges."""
        sizes = (each.weights * each.scales[:, None, None] for each in (fresh, old))
        weights = self._over(*sizes) / fresh.scales[:, None, None]
        shifts = self._over(fresh.shifts, old.shifts)
        return Filters(shifts, np.rint(weights) if whole else weights, fresh.scales)

    def wave(self, settings: Settings) -> WaveTerm:
        term = self.earlier.part(WaveTerm)
        assert term
        old = term.wave
        with seeded(settings.schedule.seed):
            fresh = WaveModule(self.graph, settings.wave).spec()
        parts = "filters", "gates", "caps", "itself"
        carried: Any = {x: self._over(getattr(fresh, x), getattr(old, x)) for x in parts}
        return replace(term, wave=replace(old, **carried))

    def weights(self) -> dict[str, Array]:
        """Give each earlier term's weights, by its tag. A new relation gets the commonest."""
        terms = self.earlier.terms
        weights = np.stack([term.weights for term in terms], axis=1)
        kinds, counts = np.unique(weights, axis=0, return_counts=True)
        usual = np.tile(kinds[counts.argmax()], (len(self._rows) - 1, 1))
        return dict(
            zip((term.tag for term in terms), self._over(usual, weights).T.copy(), strict=True)
        )

    def set_aside(self) -> SetAside | None:
        if not (old := self.earlier.set_aside):
            return None
        moved = replace(old, facts=renumbered(old.facts, self.earlier.graph, self.graph))
        return moved[self.graph.contains(self.graph.train, moved.facts)]
