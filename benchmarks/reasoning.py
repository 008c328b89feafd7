"""New entities, explanations, judging facts, and how quickly queries are answered."""

import time
from collections import Counter
from collections.abc import Iterator

import numpy as np
from scipy.stats import mannwhitneyu

import kgc
from benchmarks.common import Row, Workspace, command_line, main
from kgc.models.graph.graph import Triple, build_graph
from kgc.models.graph.readers import read_triples
from kgc.models.scoring.examples import corrupt
from kgc.models.scoring.ranking import KnownAnswers, filtered_ranks
from kgc.models.scoring.scorer import Scorer, as_queries
from kgc.outputs import write_table


def _facts(space: Workspace, graph: str, split: str) -> list[Triple]:
    return read_triples(space.data / graph / f"{split}.txt").facts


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
            _Frequency(session.scorer, len(graph.entities), graph.train)
            if label == "answer frequency"
            else session.scorer
        )
        ranks = filtered_ranks(scorer, triples, KnownAnswers(known, len(graph.relations)))
        asks = np.isin(as_queries(triples, 0)[:, 0], [graph.entity.find(name) for name in withheld])
        yield {
            "model": label,
            "MRR": (1 / ranks).mean(),
            "new entity asks": (1 / ranks[asks]).mean(),
            "new entity is the answer": (1 / ranks[~asks]).mean(),
        }


def explanations(space: Workspace) -> Iterator[Row]:
    """Remove three facts with `update`, and score the prediction again."""
    rng, test = np.random.default_rng(0), _facts(space, "codex-s", "test")
    program, model = kgc.load(space.program("codex-s")), kgc.load(space.model("codex-s"))
    kgc.explain(program, *test[0])
    falls, times = [], []
    for fact in (test[k] for k in rng.choice(len(test), 40, replace=False)):
        start = time.perf_counter()
        edges = [
            (e["subject"], e["relation"], e["object"]) for e in kgc.explain(program, *fact)["edges"]
        ]
        times.append(time.perf_counter() - start)
        by_chance = [edges[k] for k in rng.choice(len(edges), 3, replace=False)]
        variants = (
            model,
            kgc.update(model, remove=edges[:3])[0],
            kgc.update(model, remove=by_chance)[0],
        )
        before, *after = (
            kgc.Session(each).scorer.facts(model.graph.encode([fact]))[0] for each in variants
        )
        falls.append(before - np.array(after))
    top, random = np.mean(falls, axis=0).tolist()
    whole = command_line("explain", space.program("codex-s"), *test[0])[0]
    yield {
        "fall, top three": top,
        "fall, three random": random,
        "API s": float(np.median(times)),
        "CLI s": whole,
    }


def judging(space: Workspace) -> Iterator[Row]:
    folder, program = space.data / "codex-s", space.program("codex-s")
    yield _judge(
        "codex-s",
        program,
        folder / "test.txt",
        folder / "test_negatives.txt",
        folder / "valid_negatives.txt",
    )
    # The industrial graph has no test file, so half of its validation facts serve as one.
    train, valid = (
        _facts(space, "industrial", "train"),
        sorted(set(_facts(space, "industrial", "valid"))),
    )
    model = kgc.train(build_graph(train, valid[::2]))
    graph = build_graph(train, valid)
    true = graph.valid[~graph.contains(model.graph.valid, graph.valid)]
    false = corrupt(graph, true, np.random.default_rng(1))
    yield _judge(
        "industrial",
        kgc.compile_model(model),
        *([graph.decode(row) for row in rows] for rows in (true, false)),
        None,
    )


def _judge(name: str, program: object, true: object, false: object, negatives: object) -> Row:
    high, low = (
        np.array(
            [
                row["probability"]
                for row in kgc.score(program, facts, negatives=negatives)["results"]
            ]
        )
        for facts in (true, false)
    )
    return {
        "graph": name,
        "accuracy": ((high >= 0.5).mean() + (low < 0.5).mean()) / 2,
        "AUC": mannwhitneyu(high, low).statistic / len(high) / len(low),
        "Brier score": (((1 - high) ** 2).mean() + (low**2).mean()) / 2,
    }


def queries(space: Workspace) -> Iterator[Row]:
    one = "query", space.program("umls"), "--subject", "virus", "--relation", "causes"
    yield {"job": "one query on umls", "seconds": min(command_line(*one)[0] for _ in range(3))}
    program, file, spikes = (
        space.program("fb15k-237"),
        space.models / "queries.tsv",
        space.models / "spikes.npz",
    )
    asked = [(s, r, "?") for s, r, _ in _facts(space, "fb15k-237", "train")[:10_000]]
    write_table(file, ("subject", "relation", "object"), asked)
    kgc.run(program, spikes, engine="event")
    yield {
        "job": "10,000 queries on fb15k-237",
        "seconds": command_line("query", program, "--file", file, "--spikes", spikes)[0],
    }


if __name__ == "__main__":
    main(new_entities, explanations, judging, queries)
