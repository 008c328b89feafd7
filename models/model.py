"""A trained model as plain values: what files store and the compiler reads."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from kgc.hardware.host.modules import import_all
from kgc.hardware.host.records import Tagged, require
from kgc.hardware.network.edges import Edges
from kgc.models.embedding.layers import Layer
from kgc.models.embedding.spec import Embedding
from kgc.models.graph.graph import Graph
from kgc.models.graph.wiring import wire_graph
from kgc.models.scoring.set_aside import SetAside
from kgc.models.summaries import TrainSummary
from kgc.models.terms.match import Match
from kgc.models.terms.term import Context, Sum, Term, TermScorer
from kgc.models.terms.wave import WaveTerm
from kgc.models.wave.spec import Wave

import_all("kgc.models.terms")


class Attachment(Tagged):
    """What the toolchain keeps in a model's file, such as its probabilities. No score needs it."""

    def check_against(self, graph: Graph) -> None:
        """Raise ValueError if a loaded attachment does not fit its graph."""


@dataclass(frozen=True, eq=False)
class TrainedModel:
    """A graph, and the `terms` whose weighted sum is the score; one of each type at most.

    `settings` and `summary` tell how the model came about, and nothing is computed from them.
    `resume_state` is the optimiser's, kept only if training was interrupted.
    """

    graph: Graph
    terms: list[Term]
    settings: dict[str, Any]
    summary: TrainSummary = field(default_factory=lambda: TrainSummary())
    set_aside: SetAside | None = None
    resume_state: Any = None
    attachments: list[Attachment] = field(default_factory=list)

    def part[T: Term | Attachment](self, kind: type[T]) -> T | None:
        """Find the term or the attachment of a type."""
        return next((x for x in (*self.terms, *self.attachments) if isinstance(x, kind)), None)

    def with_part(self, part: Term | Attachment) -> TrainedModel:
        """Add a term or an attachment, or replace the one of its type."""
        name = "terms" if isinstance(part, Term) else "attachments"
        parts = {each.tag: each for each in (*getattr(self, name), part)}
        changes: Any = {name: [*parts.values()]}
        return replace(self, **changes)

    @property
    def match(self) -> Match | None:
        return self.part(Match)

    @property
    def wave(self) -> Wave | None:
        return term.wave if (term := self.part(WaveTerm)) else None

    @property
    def embedding(self) -> Embedding | None:
        return self.match.embedding if self.match else None

    @property
    def layers(self) -> list[Layer]:
        return self.embedding.layers if self.embedding else []

    @property
    def convolutions(self) -> int:
        return self.embedding.convolutions if self.embedding else 0

    @property
    def mean_weights(self) -> dict[str, float]:
        """Each term's mean weight by its tag, rounded for a summary."""
        return {term.tag: round(float(term.weights.mean()), 3) for term in self.terms}

    @property
    def has_early_updates(self) -> bool:
        """Whether release 0.1.0 updated it. The next update gives all added facts new gains."""
        return bool(self.graph.added and self.embedding and not self.embedding.rule.usual)

    @cached_property
    def wiring(self) -> Edges:
        """The edges of the embedding's convolutions."""
        assert self.embedding
        return wire_graph(self.graph, self.embedding.rule)

    def context(self, vectors: np.ndarray | None) -> Context:
        familiarity = np.ones(len(self.graph.entities))
        if self.embedding:
            familiarity[self.graph.trained_entities :] = self.embedding.familiarity(self.graph)
        return Context(self.graph, vectors, familiarity)

    def scorer(self, vectors: np.ndarray | None) -> Sum[TermScorer]:
        """Give the whole score on the host. `vectors` are the embedding's, if there is one."""
        context = self.context(vectors)
        return Sum([term.scorer(context) for term in self.terms])

    def check(self) -> None:
        graph, aside = self.graph, self.set_aside
        if aside:
            require(graph.contains(graph.trained_facts, aside.facts).all(), "a fact is unknown")
        require(0 < len(self.terms) == len({term.tag for term in self.terms}), "a term repeats")
        for term in self.terms:
            require(term.weights.shape == (2 * len(graph.relations),), "a role has no weight")
            term.check_against(graph)
        for attachment in self.attachments:
            attachment.check_against(graph)
