"""The answer network as its terms' parts, joined at one answer neuron for each entity."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from kgc.compile.lowering.term import ANSWER, BONUS, Lowering, Part, Unsuited, local, population
from kgc.hardware.host.modules import import_all
from kgc.hardware.host.records import Share, require
from kgc.hardware.network.formats import LOIHI, Formats
from kgc.hardware.network.ir import Input, Network
from kgc.hardware.network.neurons import Graded, Product
from kgc.models.graph.change import Change
from kgc.models.model import TrainedModel
from kgc.models.terms.term import Term

import_all("kgc.compile.lowering")


@dataclass(frozen=True, eq=False)
class AnswerNetwork:
    """The `network` computes the terms that have one of the `lowerings`.

    What the host sends may fill `host_share` of an answer neuron's range. The wave has a share of
    its own, and what is left takes the rounding of the query.
    """

    network: Network
    lowerings: list[Lowering]
    host_share: Share = 3 / 8

    @classmethod
    def of(cls, model: TrainedModel, lowerings: list[Lowering]) -> AnswerNetwork:
        entities = len(model.graph.entities)
        parts = [
            lowering.part(term, entities, lowering.edges(term, model.graph, np.arange(entities)))
            for lowering, term in _with_terms(lowerings, model)
        ]
        return cls(joined(parts, entities), lowerings)

    def computes(self, term: Term) -> bool:
        return any(lowering.tag == term.tag for lowering in self.lowerings)

    def after(self, change: Change, model: TrainedModel) -> AnswerNetwork:
        """Give the unplaced network of the updated `model`. It works out only changed edges."""
        entities, parts = len(model.graph.entities), []
        for lowering, term in _with_terms(self.lowerings, model):
            nodes = lowering.changed_nodes(change)
            if edges := lowering.edges(term, model.graph, nodes):
                edges = self.network.projection(term.tag).edges.replaced(nodes, edges, entities)
            parts.append(lowering.part(term, entities, edges))
        return replace(self, network=replace(joined(parts, entities), storage=self.network.storage))

    def changed_nodes(self, change: Change) -> np.ndarray:
        """List the entities whose neurons an update may give other synapses, new ones included."""
        new = np.arange(len(change.old.entities), len(change.new.entities))
        return np.unique(np.concatenate([new, *(x.changed_nodes(change) for x in self.lowerings)]))

    def check_ranges(self, network: Network, model: TrainedModel, formats: Formats) -> None:
        """Check this network, or a version of it, for every query."""
        for lowering, term in _with_terms(self.lowerings, model):
            lowering.check_ranges(term, network, formats)

    def check_against(self, model: TrainedModel) -> None:
        """Check that a loaded network has the inputs and neurons that the model's terms need."""
        entities, parts = len(model.graph.entities), []
        edges = {each.name: each.edges for each in self.network.projections}
        for lowering, term in _with_terms(self.lowerings, model):
            lowering.of(term, LOIHI)
            parts.append(lowering.part(term, entities, edges.get(term.tag)))
        require(self.host_share > 0, "the host has no share")
        require(_outline(self.network) == _outline(joined(parts, entities)), "the answers differ")


def _outline(network: Network) -> tuple:
    groups = {name: (group.nodes, group.width) for name, group in network.groups.items()}
    return network.steps, network.outputs, groups, {each.name for each in network.projections}


def _with_terms(lowerings: list[Lowering], model: TrainedModel) -> Iterator[tuple[Lowering, Term]]:
    terms = {term.tag: term for term in model.terms}
    return ((lowering, terms[lowering.tag]) for lowering in lowerings)


def lowerings_of(model: TrainedModel, formats: Formats) -> tuple[list[Lowering], list[str]]:
    """Choose the lowerings of a model's terms, and say why any term has none."""
    known, lowerings, reasons = Lowering.by_tag(), [], []
    for term in model.terms:
        try:
            if term.tag not in known:
                raise Unsuited(f"the {term.tag} term has no lowering")
            lowerings.append(known[term.tag].of(term, formats))
        except Unsuited as reason:
            reasons.append(str(reason))
    return lowerings, reasons


def joined(parts: list[Part], entities: int) -> Network:
    bonus = Input(BONUS, entities, 1, spiking=False)
    inputs = {each.name: each for part in parts for each in (bonus, *part.inputs)}
    projections = [each for part in parts for each in part.projections]
    projections.append(local(BONUS, bonus, ANSWER, entities, [[1]]))
    gated = any(each.gate and each.receiver == ANSWER for each in projections)
    populations = [each for part in parts for each in part.populations]
    populations.append(population(ANSWER, Product() if gated else Graded(), entities, 1))
    steps = max(part.steps for part in parts)
    return Network(steps, [*inputs.values()], populations, projections, [ANSWER])
