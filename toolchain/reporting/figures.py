"""The report's numbers. Tables, JSON, plots and the page all read this one dictionary."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from kgc.compile.program import Program
from kgc.hardware.network.ir import Network
from kgc.models.graph.answers import KnownAnswers
from kgc.models.scoring.ranking import ranks_and_ties
from kgc.models.scoring.scorer import Scorer
from kgc.readers.text import Layout
from kgc.readers.triples import TripleSource
from kgc.reporting.embedding import embedding_figures
from kgc.reporting.queries import query_figures
from kgc.results import Figures
from kgc.runtime.evaluation import facts_to_rank, ranking
from kgc.runtime.labels import with_labels
from kgc.runtime.snapshot import Snapshot
from kgc.runtime.spikes import Spikes

FROM_COMPILER = "chip chips cores tiles steps steps_run valid_mrr_float valid_mrr_chip"
FROM_EVALUATE = "mrr hits@1 hits@3 hits@10 mrr_facts"


@dataclass(frozen=True)
class Report:
    """The accuracy is that of `facts`, with the other `known` answers left out."""

    snapshot: Snapshot
    figures: Figures
    facts: np.ndarray
    known: KnownAnswers

    @property
    def program(self) -> Program:
        return self.snapshot.program

    @property
    def network(self) -> Network:
        return self.program.network

    @property
    def spikes(self) -> Spikes:
        return self.snapshot.spikes("inspect")

    @cached_property
    def float_match(self) -> Scorer:
        from kgc.models.nn.stack import float_vectors

        return self.match(
            float_vectors(self.snapshot.require_embedding(), self.program.model.wiring)
        )

    def match(self, vectors: np.ndarray) -> Scorer:
        """Give the match alone, on these vectors."""
        model = self.program.model
        assert model.match
        return model.match.scorer(model.context(vectors))

    @property
    def timed(self) -> bool:
        """Tell whether there are first spikes to show."""
        return bool(self.program.readout.times)


def measure(
    name: str,
    snapshot: Snapshot,
    entity: str | None = None,
    ranked: tuple[TripleSource, str | None, Layout] | None = None,
) -> Report:
    """Measure a program's accuracy and costs.

    `ranked` is a graph for the accuracy, with its split and layout. `entity` asks the example.
    """
    program = snapshot.program
    graph = snapshot.model.graph
    summary: Any = {"tiles": 1 if program.network.populations else 0, **snapshot.summary}
    figures: Any = {"program": name, **{key: summary[key] for key in FROM_COMPILER.split()}}
    figures["valid_mrr_facts"] = summary["mrr_facts"]
    figures |= embedding_figures(snapshot)
    # A board would answer `snapshot.scorer`'s queries, and a report asks none of it.
    scorer = program.simulated_scorer(snapshot.host("inspect"))
    if ranked:
        facts, known, notes = facts_to_rank(graph, *ranked)
        evaluation = ranking(graph, facts, *ranks_and_ties(scorer, facts, known), notes)
        figures |= {key: evaluation[key] for key in FROM_EVALUATE.split()}
    else:
        facts = graph.held_out
        known = graph.known_answers
        figures |= {"mrr": summary["valid_mrr_chip"], "mrr_facts": summary["mrr_facts"]}
    figures["query"] = query_figures(snapshot, scorer, entity)
    return Report(snapshot, with_labels(graph, figures), facts, known)
