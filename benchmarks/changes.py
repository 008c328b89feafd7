"""Changing a graph: what updates do to accuracy, new entities, and resuming on a changed graph."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

import kgc
from benchmarks.common import Row, Workspace, command_line, main, seconds
from kgc.models.graph.answers import KnownAnswers, as_queries
from kgc.models.graph.facts import Triple
from kgc.models.graph.graph import build_graph
from kgc.models.scoring.ranking import filtered_ranks
from kgc.models.scoring.scorer import Scorer
from kgc.readers.titles import ROLES
from kgc.readers.triples import read_triples
from kgc.storage.outputs import write_table


def _facts(space: Workspace, graph: str, split: str) -> list[Triple]:
    return [*read_triples(space.data / graph / f"{split}.txt").facts]


class _Frequency(Scorer):
    """Ranks an answer by how often it occurs with the relation."""

    def __init__(self, like: Scorer, entities: int, triples: np.ndarray) -> None:
        self.relations, self.batch_size = like.relations, like.batch_size
        _, relations, answers = as_queries(triples, self.relations).T
        self._counts = np.zeros((2 * self.relations, entities), np.float32)
        np.add.at(self._counts, (relations, answers), 1)

    def answers(self, anchors: np.ndarray, relations: np.ndarray) -> np.ndarray:
        return self._counts[relations]


def new_entities(space: Workspace) -> Iterator[Row]:
    """Withhold a tenth of the entities, add each with half of its facts, and rank the rest."""
    rng, train, valid = (
        np.random.default_rng(0),
        _facts(space, "codex-s", "train"),
        _facts(space, "codex-s", "valid"),
    )
    names = sorted({name for s, _, o in train for name in (s, o)})
    withheld = set(rng.choice(names, len(names) // 10, replace=False))
    base = [fact for fact in train if not withheld & {fact[0], fact[2]}]
    given, asked, seen = [], [], Counter()
    for subject, relation, target in (train[k] for k in rng.permutation(len(train))):
        if len(new := withheld & {subject, target}) == 1:
            seen[name := new.pop()] += 1
            (given if seen[name] % 2 else asked).append((subject, relation, target))
    relations = {relation for _, relation, _ in base}
    given = [fact for fact in given if fact[1] in relations]
    updated, _ = kgc.update(kgc.compile_model(kgc.train(build_graph(base, valid))), add=given)
    retrained = kgc.compile_model(kgc.train(build_graph(base + given, valid)))
    for label, program in (
        ("added by update", updated),
        ("trained with those facts", retrained),
        ("answer frequency", updated),
    ):
        session = kgc.Session(program)
        graph = session.model.graph
        triples, known = (
            rows[(rows >= 0).all(axis=1)]
            for rows in map(graph.encode, (asked, train + valid + _facts(space, "codex-s", "test")))
        )
        scorer = (
            _Frequency(session.snapshot.scorer, len(graph.entities), graph.train)
            if label == "answer frequency"
            else session.snapshot.scorer
        )
        ranks = filtered_ranks(scorer, triples, KnownAnswers(known, len(graph.relations)))
        asks = np.isin(as_queries(triples, 0)[:, 0], [graph.entity.find(name) for name in withheld])
        yield {
            "model": label,
            "MRR": (1 / ranks).mean(),
            "new entity asks": (1 / ranks[asks]).mean(),
            "new entity is the answer": (1 / ranks[~asks]).mean(),
        }


def updates(space: Workspace) -> Iterator[Row]:
    """Test MRR of the model after each change."""
    for name in space.chosen("countries-s1", "umls", "kinships", "codex-s", "wn18rr", "fb15k-237"):
        model, rng = kgc.load(space.model(name)), np.random.default_rng(0)
        graph = model.graph
        true, learned = (
            [*map(graph.decode, rng.permutation(facts)[:count])]
            for facts, count in (
                (graph.valid, 300),
                (graph.train, min(2000, len(graph.train) // 2)),
            )
        )
        strangers = [
            (f"new{k}", r, o) if k % 2 else (s, r, f"new{k}")
            for k, (s, r, o) in enumerate(learned[:10])
        ]
        # To this model, the validation facts are news.
        unvalidated = replace(model, graph=replace(graph, valid=graph.valid[:0]))
        changed = {
            "as trained": model,
            "true facts added": kgc.update(unvalidated, add=true)[0],
            "removed, added again": kgc.update(kgc.update(model, remove=learned)[0], add=learned)[
                0
            ],
            "ten new entities": kgc.update(model, add=strangers)[0],
        }
        mrrs = {key: kgc.evaluate(each, space.data / name)["mrr"] for key, each in changed.items()}
        yield {"graph": name, **mrrs}


def resuming(space: Workspace) -> Iterator[Row]:
    """The earlier graph lacks a twelfth of the relations, and 3% of entities and other facts."""
    for name in space.chosen("umls", "kinships", "codex-s"):
        rng, folder = np.random.default_rng(1), space.data / name
        train, valid = _facts(space, name, "train"), _facts(space, name, "valid")
        whole = build_graph(train, valid)
        lacking = {*rng.choice(whole.relations, len(whole.relations) // 12, replace=False)}
        lacking |= {*rng.choice(whole.entities, len(whole.entities) // 33, replace=False)}
        base = [fact for fact in train if lacking.isdisjoint(fact) and rng.random() > 0.03]
        resumed = kgc.train(folder, resume=kgc.train(build_graph(base, valid)))
        row = {"graph": name, "new facts": 1 - len(base) / len(train)}
        for label, model in (("resumed", resumed), ("afresh", kgc.train(folder))):
            row[f"{label} MRR"] = kgc.evaluate(model, folder)["mrr"]
            row[f"{label} s"] = model.summary["seconds"]
        yield row


def speed(space: Workspace) -> Iterator[Row]:
    """A test fact is added, and its query asked; medians. The command adds one fact too."""
    for name in space.chosen("codex-s", "wn18rr", "fb15k-237"):
        model, program, added = space.model(name), space.program(name), space.models / "add.tsv"
        facts, row = _facts(space, name, "test")[::40][:40], {"graph": name}
        for label, source, new in (
            ("", program, ""),
            (", new entity", program, "new "),
            (", model.pt", model, ""),
        ):
            session, waiting = kgc.Session(source), [(new + s, r, o) for s, r, o in facts]

            def add_and_ask(session: kgc.Session = session, waiting: list = waiting) -> None:
                subject, relation, _ = fact = waiting.pop()
                session.update(add=[fact])
                session.query(subject=subject, relation=relation)

            row[f"session{label} ms"] = 1e3 * seconds(add_and_ask, len(facts) - 1)
        write_table(added, [*ROLES], facts[:1])
        output = "-o", space.models / "timed.kgc"
        row["update s"] = command_line("update", program, "--add", added, *output)[0]
        row["compile s"] = command_line("compile", model, *output)[0]
        yield row


if __name__ == "__main__":
    main(updates, speed, new_entities, resuming)
