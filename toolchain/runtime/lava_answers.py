"""The answer network as Lava processes in this interpreter, with the host's part of a query."""

from dataclasses import dataclass

import numpy as np

from kgc.compile.answering.asking import QueryEncoder
from kgc.compile.lowering.term import ANSWER
from kgc.hardware.errors import InputError
from kgc.hardware.lava.graph import LavaGraph
from kgc.hardware.network.ir import Stimulus
from kgc.keywords import known_keywords
from kgc.reasoning.answers import ASKED, one_query

type Name = str | int | None


@dataclass(frozen=True, eq=False)
class EncodedQuery:
    """`stimulus` is what each input sends, as steps x nodes x width. Later steps are silent."""

    anchor: int
    role: int
    stimulus: Stimulus


class LavaAnswers(LavaGraph):
    """`encode` a query, `feed` it, `run`, and turn the spikes of `layers[-1]` into `scores`.

    A run leaves every neuron at rest, so a `with` block may hold any number of queries. Answer
    neuron k belongs to `entities[k]`.
    """

    def __init__(self, encoder: QueryEncoder, per_chip: bool, readout: bool) -> None:
        super().__init__(encoder.network.showing_all(), {}, per_chip, readout)
        self.entities = list(encoder.graph.entities)
        self._encoder = encoder
        self._readout = readout

    @known_keywords()
    def encode(
        self, *, subject: Name = None, relation: Name = None, object: Name = None
    ) -> EncodedQuery:
        """Turn a relation, and its subject or its object, into the spikes that the host sends."""
        graph = self._encoder.graph
        if (subject is None) == (object is None) or (relation is None and len(graph.relations) > 1):
            raise InputError("give relation=, and one of subject= and object=.")
        if relation is None:
            relation = graph.relations[0]
        anchor, role, target = one_query(graph, subject, relation, object)
        if anchor == ASKED:
            anchor = target
            role += len(graph.relations)
        stimuli = self._encoder.encode(np.array([anchor]), np.array([role])).stimuli
        return EncodedQuery(anchor, role, stimuli.dense(0, self.network))

    def feed(self, query: EncodedQuery) -> None:
        """Set what the inputs send in each `run` from now on, and empty the recorders."""
        self._processes.feed(query.stimulus)

    def scores(self, query: EncodedQuery, spikes: np.ndarray) -> np.ndarray:
        """Give each entity's score, from what its answer neuron sent in this query's run.

        `spikes` has a row for each entity: one value, or one for each step as a sink keeps them.
        Any term that the chip does not compute is added here.
        """
        spikes = np.asarray(spikes)
        entities, steps = len(self.entities), self.network.steps
        if spikes.shape not in ((entities,), (entities, 1), (entities, steps)):
            raise InputError(
                f"the spikes have the shape {spikes.shape}. Give one value for each of the "
                f"{entities:,} entities, or one for each of those and each of the {steps} steps."
            )
        sums = spikes.reshape(1, entities, -1).sum(axis=2, keepdims=True)
        scorer = self._encoder.scorer(lambda _: {ANSWER: sums})
        return np.asarray(scorer.answers(np.array([query.anchor]), np.array([query.role]))[0])

    @known_keywords()
    def ask(
        self, *, subject: Name = None, relation: Name = None, object: Name = None
    ) -> np.ndarray:
        """Run one query, and give each entity's score."""
        if not self._readout:
            raise InputError("with readout=False nothing is recorded. Give `scores` your spikes.")
        query = self.encode(subject=subject, relation=relation, object=object)
        self.feed(query)
        return self.scores(query, self.run()[-1])
