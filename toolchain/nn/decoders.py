"""The public decoders. Each scores triples from the vectors of all entities."""

from typing import Any, ClassVar

import torch
from torch import Tensor

from kgc.hardware.errors import InputError
from kgc.models.graph.graph import Graph
from kgc.models.nn.decoder import DecoderModule
from kgc.models.scoring.arrays import rows
from kgc.nn.checks import OfOneGraph, digest, module_settings, queries_of

DECODER_SETTINGS = {"dimension", "inverse_relations", "decoder_terms", "initial_spread"}


class Decoder(OfOneGraph, DecoderModule):
    """`vectors` have a row for each entity, and `triples` are rows of numbers, as in the graph.

    A higher score is more plausible. The parameter `rows` has the relations' vectors or matrices.
    """

    name: ClassVar[str]

    def __init__(self, graph: Graph, dimension: int | None = None, **settings: Any) -> None:
        if dimension is None:
            dimension = module_settings(graph, {}, (), "default").architecture.dimension
        given = settings | {"dimension": dimension}
        fixed = {"model": "shallow", "decoder": self.name}
        chosen = module_settings(graph, given, DECODER_SETTINGS, "default", **fixed)
        super().__init__(graph, chosen.architecture, chosen.schedule.initial_spread)
        # A model adds the offset to its vectors, and those must stay the encoder's own.
        del self.offset
        self.register_buffer("offset", torch.zeros(chosen.architecture.dimension), persistent=False)
        self.graph = graph
        self.dimension = chosen.architecture.dimension
        self.graph_digest = digest(graph.relations)

    def forward(self, vectors: Tensor, triples: Any) -> Tensor:
        """Score each triple, as the mean of its two directions."""
        self._check(vectors)
        anchors, roles, answers = torch.cat(queries_of(self.graph, triples, vectors.device)).T
        asking, answering = rows(vectors, anchors), rows(vectors, answers)
        scores = self.formula.against_each(asking, roles, self.table(), answering[:, None])[:, 0]
        scores = scores + (anchors == answers) * rows(self.reflexive(), roles)
        return scores.view(2, len(scores) // 2).mean(0)

    def objects(self, vectors: Tensor, triples: Any) -> Tensor:
        """Score every entity as the object of each triple, as triples x entities."""
        return self._answers(vectors, queries_of(self.graph, triples, vectors.device)[0])

    def subjects(self, vectors: Tensor, triples: Any) -> Tensor:
        """Score every entity as the subject of each triple, as triples x entities."""
        return self._answers(vectors, queries_of(self.graph, triples, vectors.device)[1])

    def _answers(self, vectors: Tensor, queries: Tensor) -> Tensor:
        self._check(vectors)
        if not len(queries):
            return vectors.new_zeros(0, len(vectors))
        anchors, roles, _ = queries.T
        scores = self.formula.against_all(rows(vectors, anchors), roles, self.table(), vectors)
        own_scores = rows(self.reflexive(), roles).to(scores.dtype)
        return scores.scatter_add(1, anchors[:, None], own_scores[:, None])

    def _check(self, vectors: Tensor) -> None:
        expected = len(self.graph.entities), self.dimension
        if vectors.shape != expected:
            raise InputError(
                f"this {type(self).__name__} needs every entity's vector, in the shape {expected} "
                f"and not {tuple(vectors.shape)}."
            )

    def extra_repr(self) -> str:
        return f"relations={self.relations}, dimension={self.dimension}"


class ComplEx(Decoder):
    """Re <s, r, conj(o)>. A vector has its real parts first, and then its imaginary parts."""

    name = "complex"


class DistMult(Decoder):
    """<s, r, o>."""

    name = "distmult"


class RESCAL(Decoder):
    """s M o, with a matrix for each relation."""

    name = "rescal"


class TransE(Decoder):
    """-|s + r - o| in the L1 norm."""

    name = "transe"


class SymmetricTransE(Decoder):
    """-||s - o| - r| in the L1 norm."""

    name = "transe-symmetric"


class EuclideanTransE(Decoder):
    """-|s + r - o| in the L2 norm."""

    name = "transe-l2"


class SquaredTransE(Decoder):
    """-|s + r - o|^2 in the L2 norm."""

    name = "transe-squared"


class TransR(Decoder):
    """-|sM + r - oM|^2."""

    name = "transr"
