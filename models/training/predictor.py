"""An encoder and a decoder, with the loss that `train` minimises."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from kgc.models.graph.graph import Graph
from kgc.models.nn.decoder import DecoderModule
from kgc.models.nn.encoder import EncoderModule
from kgc.models.scoring.arrays import rows
from kgc.models.scoring.ranking import filtered_ranks
from kgc.models.scoring.scorer import VectorScorer
from kgc.models.settings.fields import Settings
from kgc.models.terms.match import Match
from kgc.models.training import losses
from kgc.models.training.entity_dropout import EntityDropout
from kgc.models.training.sampling import Sampler


class LinkPredictor(nn.Module):
    """The training loop asks for `loss` and `reciprocal_ranks`; subclasses may change both."""

    def __init__(
        self, graph: Graph, settings: Settings, adapt: Callable[[list], list] = list
    ) -> None:
        """`adapt` may change the layers that the settings give."""
        super().__init__()
        self.graph = graph
        self.settings = settings
        architecture, objective = settings.architecture, settings.objective
        self.known = graph.known_answers
        self.sampler = Sampler(graph, objective)
        self.encoder = EncoderModule(graph, settings, sparse_grad=True, adapt=adapt)
        self.decoder = DecoderModule(graph, architecture, settings.schedule.initial_spread)
        self.entity_dropout = None
        if architecture.convolutions and objective.blank_rate:
            self.entity_dropout = EntityDropout(graph, self.encoder.rule, objective)

    def loss(self, batch: np.ndarray) -> Tensor:
        """Compute the loss of a step on these rows of the training triples."""
        objective, device = self.settings.objective, self.encoder.device
        sample = self.sampler.draw(batch, device)
        dropped = self.entity_dropout.draw(batch, sample) if self.entity_dropout else None
        encoding = self.encoder.encode(sample.entities, dropped)
        vectors, asking = encoding.vectors, None
        if dropped:
            asking = rows(vectors, torch.as_tensor(dropped.askers, device=device))
            vectors = vectors[encoding.stand_ins :]
        total = losses.link_loss(self.decoder, objective, vectors, sample, asking)
        if objective.l2:
            size = vectors.square().mean() + self.decoder.rows.square().mean()
            total = total + objective.l2 * size
        return total + self.encoder.lateness(encoding, objective.silence_penalty)

    def vectors(self) -> np.ndarray:
        return self.encoder.vectors()

    def scorer(self) -> VectorScorer:
        return VectorScorer(self.vectors(), self.decoder.weights())

    def reciprocal_ranks(self, triples: np.ndarray) -> np.ndarray:
        """Give each triple the mean reciprocal rank of its two directions."""
        return (1 / filtered_ranks(self.scorer(), triples, self.known)).reshape(2, -1).mean(axis=0)

    def match(self) -> Match:
        """Give the embedding and the decoder as a term, with weights of 1."""
        ones = np.ones(2 * len(self.graph.relations), np.float32)
        return Match(ones, self.encoder.spec(), self.decoder.weights())

    def learned(self) -> dict[str, Tensor]:
        """Give the parameters, without the frozen filters: those follow from the graph and seed."""
        return {name: parameter.detach() for name, parameter in self.named_parameters()}

    def load_learned(self, weights: dict[str, Tensor], assign: bool = False) -> None:
        """Load parameters by position, so that a stored state does not depend on their names."""
        # An interrupted training may have left them on another device.
        placed = [each.to(self.encoder.device) for each in weights.values()]
        named = dict(zip(self.learned(), placed, strict=True))
        self.load_state_dict(named, strict=False, assign=assign)
