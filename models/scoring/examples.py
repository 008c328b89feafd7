"""Facts that a model had not seen, and false ones beside them: what its figures are fitted on."""

import math
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from kgc.models.graph.answers import as_facts
from kgc.models.graph.graph import Graph
from kgc.models.graph.runs import run_starts
from kgc.models.scoring.clues import CLUES, NO_RIVAL, fact_clues, log_total
from kgc.models.scoring.ranking import judged_facts, leads
from kgc.models.scoring.schema import Schema
from kgc.models.scoring.scorer import Scorer
from kgc.stored import Span, require

Array = np.ndarray
MOST_EXAMPLES = 2000
# Where unseen facts are few, each is corrupted up to this many times.
MOST_COPIES = 10


@dataclass(frozen=True)
class SetAside:
    """Facts that a model has since learned, and how its match judged them while they were unseen.

    `leads` has two rows, for the object's query and the subject's: the answer's score less its best
    rival's.
    """

    facts: Array
    leads: Array

    @classmethod
    def of(cls, match: Scorer, graph: Graph) -> SetAside:
        known, facts = graph.known_answers, graph.valid
        return cls(facts, leads(match, facts, known).reshape(2, -1))

    def check(self) -> None:
        require(self.leads.shape == (2, len(self.facts)), "sizes differ")

    def __getitem__(self, rows: Array) -> SetAside:
        return SetAside(self.facts[rows], self.leads[:, rows])


@dataclass(frozen=True)
class Sample:
    """Triples' clues in both directions, their relations, and how many each stands for."""

    clues: Annotated[Array, Span(-1e15, 1e15)]
    relations: Array
    weights: Annotated[Array, Span(0, 1e18)]

    @classmethod
    def of(cls, scorer: Scorer, schema: Schema, triples: Array, weights: Array | float) -> Sample:
        clues = fact_clues(scorer, schema, triples)[1].astype(np.float32)
        return cls(clues, triples[:, 1].copy(), np.full(len(triples), weights, np.float32))

    def check(self) -> None:
        count = len(self.relations)
        require((self.clues.shape, self.weights.shape) == ((2, count, CLUES), (count,)), "sizes")


@dataclass(frozen=True)
class Examples:
    """`true` facts were unseen. `false` ones are claims to set against them, one for one.

    `absent` ones stand for all that the graph lacks, in proportion to all that it has.
    """

    true: Sample
    false: Sample
    absent: Sample

    @classmethod
    def of(cls, scorer: Scorer, graph: Graph, most: int = MOST_EXAMPLES) -> Examples:
        """From a graph's validation facts, which must be some."""
        rng, true = np.random.default_rng(0), judged_facts(graph, most)
        schema = Schema(replace(graph, valid=graph.valid[:0]))
        count = len(true) if len(true) < len(graph.valid) else min(most, MOST_COPIES * len(true))
        # A false claim may contradict a fact that the graph holds, or one that it lacks.
        spoiled = [part[rng.integers(len(part), size=count // 2)] for part in (true, graph.train)]
        false = corrupt(graph, np.concatenate(spoiled), rng, alike=0.5)
        absent, weights = _likely_absent(scorer, schema, count // 2, rng)
        lacking = ~graph.contains(graph.known, absent)
        weights *= len(true) / len(graph.known)
        return cls(
            Sample.of(scorer, schema, true, 1),
            Sample.of(scorer, schema, false, len(true) / max(len(false), 1)),
            Sample.of(scorer, schema, absent[lacking], weights[lacking]),
        )

    def against(self, scorer: Scorer, schema: Schema, negatives: Array) -> Examples:
        weight = len(self.true.relations) / len(negatives)
        return replace(self, false=Sample.of(scorer, schema, negatives, weight))


def corrupt(graph: Graph, triples: Array, rng: np.random.Generator, alike: float = 0) -> Array:
    """Each triple with its subject or object replaced at random, less the known facts.

    The share `alike` get their new entity from another fact of the relation.
    """
    rows, end = np.arange(len(triples)), 2 * rng.integers(2, size=len(triples))
    facts = graph.known[np.argsort(graph.known[:, 1], kind="stable")]
    starts = run_starts(facts[:, 1], len(graph.relations))
    peers = facts[rng.integers(starts[triples[:, 1]], starts[triples[:, 1] + 1]), end]
    anyone, changed = rng.integers(len(graph.entities), size=len(rows)), triples.copy()
    changed[rows, end] = np.where(rng.random(len(rows)) < alike, peers, anyone)
    return changed[~graph.contains(graph.known, changed)]


def _likely_absent(
    scorer: Scorer, schema: Schema, count: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Triples, and how many of all triples each stands for. The likely ones are drawn most.

    Queries are drawn by their room. Each gives its best answer, and another drawn by its odds.
    """
    entities, roles = len(schema.graph.entities), 2 * scorer.relations
    askers = rng.permutation(entities)[: math.ceil(200 * MOST_EXAMPLES / roles)]
    anchors, asked = askers.repeat(roles), np.tile(np.arange(roles), len(askers))
    chance = schema.room(anchors, asked)[0] ** 0.7
    chance /= chance.sum()
    drawn = rng.choice(len(chance), count, p=chance)
    # Every triple belongs to two queries.
    stands_for = entities / len(askers) / (2 * count * chance)
    queries, weights = [], []
    for batch in np.array_split(drawn, math.ceil(count / scorer.batch_size)):
        query, rows = (anchors[batch], asked[batch]), np.arange(len(batch))
        scores = scorer.answers(*query)
        scores[schema.known.cells(*query)] = NO_RIVAL
        best = scores.argmax(axis=1)
        scores[rows, best] = NO_RIVAL
        odds = np.exp(scores - log_total(scores)[:, None]).cumsum(axis=1)
        other = (odds < rng.random((len(rows), 1)) * odds[:, -1:]).sum(axis=1)
        share = np.exp(scores[rows, other] - log_total(scores))
        queries += [np.stack([*query, answers], axis=1) for answers in (best, other)]
        weights += [stands_for[batch], stands_for[batch] / share.clip(min=1e-6)]
    return as_facts(np.concatenate(queries), scorer.relations), np.concatenate(weights)
