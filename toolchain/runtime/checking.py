"""Judging claims on a snapshot: from a file, from a stream, or the graph's own facts."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import chain

import numpy as np

from kgc.hardware.errors import InputError
from kgc.models.graph.facts import Triple
from kgc.models.graph.graph import Graph
from kgc.readers.text import Layout
from kgc.readers.triples import TripleSource, read_triples
from kgc.reasoning import claims
from kgc.reasoning.judging import Judge
from kgc.reasoning.reasoner import Reasoner
from kgc.results import ScoredFact
from kgc.runtime.shares import in_shares
from kgc.runtime.snapshot import Snapshot


def read_negatives(graph: Graph, source: TripleSource, layout: Layout) -> Sequence[Triple]:
    if source is None:
        return []
    false = read_triples(source, layout, graph)
    if not len(false.numbered(graph)):
        raise InputError("--negatives holds no triples.")
    return false.facts


def judged(
    snapshot: Snapshot, triples: Sequence[Triple], negatives: Sequence[Triple]
) -> list[ScoredFact]:
    return [*chain(*in_shares(snapshot, partial(_judged_share, negatives), triples))]


def _judged_share(
    negatives: Sequence[Triple], snapshot: Snapshot, triples: Sequence[Triple]
) -> list[ScoredFact]:
    return claims.judged(_judge(snapshot.reasoner, negatives), triples)


def judged_in_turn(
    latest: Callable[[], Snapshot], triples: Iterable[Triple], negatives: Sequence[Triple]
) -> Iterator[ScoredFact]:
    """Judge each claim before the next is read, by the snapshot that is then the `latest`."""
    judge = lru_cache(maxsize=1)(partial(_judge, negatives=negatives))
    judge(latest().reasoner)  # The first claim should not wait for this.
    return (claims.judged(judge(latest().reasoner), [claim])[0] for claim in triples)


def _judge(reasoner: Reasoner, negatives: Sequence[Triple]) -> Judge:
    """Make a judge with those of the negatives whose entities no update has taken away."""
    numbers = reasoner.graph.encode(negatives)
    numbers = numbers[(numbers >= 0).all(axis=1)]
    return Judge(reasoner, numbers if len(numbers) else None)


def audit(
    snapshot: Snapshot, relation: str | int | None, top: int, progress: bool
) -> list[ScoredFact]:
    """Judge the graph's own facts, and list the least plausible first."""
    snapshot.host("inspect")  # An audit asks nothing of a board.
    graph, facts = snapshot.model.graph, snapshot.model.graph.known
    if relation is not None:
        facts = facts[facts[:, 1] == graph.relation.number(relation)]
    chances = np.concatenate(in_shares(snapshot, partial(_chances, progress), facts))
    order = np.argsort(chances, kind="stable")[: top or None]
    scores = np.concatenate(in_shares(snapshot, _scores, facts[order]))
    return claims.audited(snapshot.reasoner, facts[order], chances[order], scores)


def _chances(progress: bool, snapshot: Snapshot, facts: np.ndarray) -> np.ndarray:
    return claims.chances_of_facts(snapshot.reasoner, facts, progress)


def _scores(snapshot: Snapshot, facts: np.ndarray) -> np.ndarray:
    return snapshot.host().facts(facts)
