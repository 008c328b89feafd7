"""A loaded model or program that answers many calls, by name."""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import chain
from typing import Any, Unpack, cast

import numpy as np

from kgc import answers, claims, results
from kgc.answers import Reading
from kgc.evaluation import facts_to_rank, ranking, with_a_candidate
from kgc.keywords import known_keywords
from kgc.labels import with_labels
from kgc.locks import in_turn
from kgc.models import suggestion
from kgc.models.errors import InputError
from kgc.models.explanation import chain_effects, chains_to_show, fact_effects
from kgc.models.graph.answers import KnownAnswers
from kgc.models.graph.candidates import NameSource, read_candidates
from kgc.models.graph.graph import Graph
from kgc.models.graph.readers import TripleSource, is_path, read_triples
from kgc.models.graph.rows import Triple
from kgc.models.graph.streams import stream_triples
from kgc.models.graph.text import Layout
from kgc.models.judging import Judge
from kgc.models.reasoner import Reasoner
from kgc.models.reasoning.schema import Schema
from kgc.models.scoring.ranking import ranks_and_ties
from kgc.models.scoring.scorer import DecoderWeights, VectorScorer
from kgc.runner import Runner
from kgc.schema_files import describe


class Session(Runner):
    """Answers questions, and keeps what they need for the next. `Runner` has its options."""

    @known_keywords()
    @in_turn
    def embeddings(self) -> tuple[list[str], np.ndarray]:
        """The entities' names, and the vectors that the decoder scores."""
        self.require_embedding()
        return list(self.model.graph.entities), cast(VectorScorer, self.match()).vectors.copy()

    @known_keywords()
    @in_turn
    def relation_embeddings(self) -> tuple[list[str], np.ndarray]:
        """The relations' names, and the decoder's parameters: to ask for objects, then subjects."""
        self.require_embedding()
        names, table = self.model.graph.relations, cast(DecoderWeights, self.model.decoder).table
        return list(names), np.stack(np.split(table, 2), axis=1)

    @known_keywords()
    @in_turn
    def evaluate(
        self,
        graph: TripleSource,
        *,
        split: str | None = None,
        candidates: NameSource = None,
        **reading: Unpack[Reading],
    ) -> results.Evaluation:
        """Filtered ranking of a folder's split (its test file by default), or of one file."""
        own, layout = self.model.graph, Layout(**reading)
        allowed = read_candidates(candidates, own, layout)
        facts, known, notes = facts_to_rank(own, graph, split, layout)
        if candidates is not None:
            facts, notes = with_a_candidate(facts, notes, allowed)
        shares = self._in_shares(partial(_ranked, known, np.flatnonzero(~allowed)), facts)
        ranks, tied = np.concatenate(shares, axis=-1).reshape(2, -1)
        return self._result(**ranking(own, facts, ranks, tied, notes, allowed), **self.ran)

    def _result(self, **parts: Any) -> Any:
        return with_labels(self.model.graph, parts)

    @known_keywords()
    @in_turn
    def query(
        self,
        *,
        subject: str | int | None = None,
        relation: str | int | None = None,
        object: str | int | None = None,
        file: TripleSource = None,
        top: int = 10,
        include_known: bool = False,
        candidates: NameSource = None,
        **reading: Unpack[Reading],
    ) -> results.Answers:
        """Rank the answers to one query, or to each triple of `file` with "?" for the unknown."""
        _check_top(top)
        graph = self.model.graph
        if file is None:
            asked = [answers.one_query(graph, subject, relation, object)]
        elif subject is relation is object is None:
            asked = answers.file_queries(graph, read_triples(file, Layout(**reading), graph))
        else:
            raise InputError("give --file without --subject, --relation and --object.")
        if candidates is not None and any(triple[1] == answers.ASKED for triple in asked):
            raise InputError("--candidates are entities, so give every query its relation.")
        allowed = read_candidates(candidates, graph, Layout(**reading))
        shares = self._in_shares(
            partial(_answered, top, include_known, allowed), np.array(asked).reshape(-1, 3)
        )
        return self._result(**self.ran, results=[*chain(*shares)])

    @known_keywords()
    @in_turn
    def score(
        self,
        triples: TripleSource = None,
        *,
        negatives: TripleSource = None,
        relation: str | int | None = None,
        least_plausible_first: bool = False,
        top: int = 0,
        progress: bool = False,
        **reading: Unpack[Reading],
    ) -> results.Scores:
        """Judge claims. Without `triples`, audit the graph's own facts, least plausible first."""
        _check_top(top)
        graph, layout = self.model.graph, Layout(**reading)
        if triples is None:
            if negatives is not None:
                raise InputError("--negatives is for given claims. An audit takes none.")
            return self._audit(relation, top, progress)
        if relation is not None:
            raise InputError("--relation is for an audit. Leave it out, or leave out the claims.")
        false = self._negatives(negatives, layout)
        judging = partial(_judged, _known_among(graph, false))
        rows = [*chain(*self._in_shares(judging, read_triples(triples, layout, graph).facts))]
        rows = claims.least_plausible(rows) if least_plausible_first else rows
        return self._result(**self.ran, results=rows[: top or None])

    def _audit(self, relation: str | int | None, top: int, progress: bool) -> results.Scores:
        self.match("inspect")
        graph, facts = self.model.graph, self.model.graph.known
        if relation is not None:
            facts = facts[facts[:, 1] == graph.relation.number(relation)]
        chances = np.concatenate(self._in_shares(partial(_audited, progress), facts))
        order = np.argsort(chances, kind="stable")[: top or None]
        scores = np.concatenate(self._in_shares(_scored_on_host, facts[order]))
        rows = claims.audited(self._reasoner, facts[order], chances[order], scores)
        ran = {
            part: place if part == "embeddings" else "host"
            for part, place in self.ran["ran"].items()
        }
        engine = self.embedded_by if self.model.layers else "host"
        return self._result(engine=engine, ran=ran, results=rows)

    @known_keywords()
    @in_turn
    def score_stream(
        self,
        lines: Iterable[str | bytes],
        *,
        negatives: TripleSource = None,
        **reading: Unpack[Reading],
    ) -> Iterator[results.ScoredFact]:
        """Judge a table's lines, each before the next is read, and by the graph as it then is."""
        if is_path(lines):
            raise InputError("a stream is an open file or other lines. For a path, call `score`.")
        layout = Layout(**reading)
        false = self._negatives(negatives, layout)

        @lru_cache(maxsize=1)
        def judge(reasoner: Reasoner) -> Judge:
            return Judge(reasoner, _known_among(reasoner.graph, false))

        def judged(claim: Triple) -> results.ScoredFact:
            with self._turn:
                return claims.judged(judge(self._reasoner), [claim])[0]

        judge(self._reasoner)
        return map(judged, stream_triples(lines, layout, lambda name: self.model.graph.knows(name)))

    def _negatives(self, source: TripleSource, layout: Layout) -> Sequence[Triple] | None:
        if source is None:
            return None
        false = read_triples(source, layout, self.model.graph)
        if not len(false.numbered(self.model.graph)):
            raise InputError("--negatives holds no triples.")
        return false.facts

    @known_keywords()
    @in_turn
    def suggest(
        self, *, top: int = 20, relation: str | int | None = None, progress: bool = False
    ) -> results.Suggestions:
        """The most probable missing facts; with `top` 0, all that are more likely than not."""
        _check_top(top)
        graph = self.model.graph
        number = None if relation is None else graph.relation.number(relation)
        queries = suggestion.open_queries(self._reasoner.evidence, len(graph.known), number)
        found = self._in_shares(partial(_searched, progress), queries)
        triples, chances = suggestion.likeliest(
            self._reasoner, top, *map(np.concatenate, zip(*found, strict=True))
        )
        rows = zip(triples, chances.tolist(), strict=True)
        named = [{**answers.named(graph, fact), "probability": chance} for fact, chance in rows]
        return self._result(**self.ran, results=named)

    @known_keywords()
    @in_turn
    def schema(self) -> results.Schema:
        """What kgc believes of each relation, with the counts behind it."""
        return self._result(**describe(Schema(self.model.graph, self.model.rulings)))

    @known_keywords()
    @in_turn
    def similar(self, entity: str | int, *, top: int = 10) -> results.Similar:
        """The entities most like this one in their roles, their facts and their vectors."""
        from kgc.models.scoring.similarity import similarities

        _check_top(top)
        graph = self.model.graph
        number, match = graph.entity.number(entity), self.match()
        alike = similarities(graph, match.vectors if match else None, number)
        order = np.argsort(-alike, kind="stable")
        others = order[order != number][: top or None]
        rows = [{"entity": graph.entities[k], "similarity": float(alike[k])} for k in others]
        return self._result(engine=self.embedded_by if match else "host", results=rows)

    @known_keywords()
    @in_turn
    def explain(
        self, subject: str | int, relation: str | int, object: str | int, *, top: int = 0
    ) -> results.Explanation:
        """The chains of facts behind a triple; and how much its score falls without each fact."""
        _check_top(top)
        graph, entity = self.model.graph, self.model.graph.entity.number
        triple = np.array([entity(subject), graph.relation.number(relation), entity(object)])
        if not (self.model.convolutions or self.model.wave):
            raise InputError("no fact enters a model without a convolution. Use --model sr-gcn.")
        self.match("inspect")
        effects = fact_effects(self.model, self._host(), triple, self._vectors)
        chains = chain_effects(self.model, self._host(), triple, effects)
        shortest = [chain for chain in chains if chain.shortest]

        def fact(row: int) -> results.Fact:
            return answers.named(graph, graph.train[row])

        rows = sorted(effects, key=lambda row: (-effects[row], row))[: top or None]
        on_board = self._compiled and self._engine("answer").on_board
        return self._result(
            **answers.named(graph, triple),
            score=float((self._host() if on_board else self.scorer).facts(triple[None])[0]),
            engine=self._engine("inspect").name if self._compiled else "torch",
            shortest_length=len(shortest[0].rows) if shortest else None,
            shortest_help=any(chain.helps for chain in shortest),
            paths=[
                {
                    "edges": [*map(fact, chain.rows)],
                    "effect": chain.effect,
                    "shortest": chain.shortest,
                }
                for chain in chains_to_show(chains, top)
            ],
            edges=[{**fact(row), "effect": effects[row]} for row in rows],
        )


def _known_among(graph: Graph, triples: Sequence[Triple] | None) -> np.ndarray | None:
    """The numbers of those triples whose entities no update has taken away, if there are any."""
    numbers = graph.encode(triples or [])
    numbers = numbers[(numbers >= 0).all(axis=1)]
    return numbers if len(numbers) else None


def _ranked(
    known: KnownAnswers, excluded: np.ndarray, session: Session, facts: np.ndarray
) -> np.ndarray:
    """Ranks and ties, by direction and fact."""
    return np.reshape(ranks_and_ties(session.scorer, facts, known, excluded=excluded), (2, 2, -1))


def _answered(
    top: int, include_known: bool, allowed: np.ndarray, session: Session, asked: np.ndarray
) -> list[results.AnsweredQuery]:
    return answers.answer_queries(session._reasoner, asked, top, include_known, allowed)


def _judged(
    negatives: np.ndarray | None, session: Session, facts: Sequence[Triple]
) -> list[results.ScoredFact]:
    return claims.judged(Judge(session._reasoner, negatives), facts)


def _audited(progress: bool, session: Session, facts: np.ndarray) -> np.ndarray:
    return claims.chances_of_facts(session._reasoner, facts, progress)


def _scored_on_host(session: Session, facts: np.ndarray) -> np.ndarray:
    return session._host().facts(facts)


def _searched(
    progress: bool, session: Session, queries: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    return suggestion.best_answers(session._reasoner, queries, progress)


def _check_top(top: int) -> None:
    if top < 0:
        raise InputError(f"--top must be 0, for all, or more, not {top}.")
