"""Gaps, errors and reasons, judged against graphs whose truth is known."""

import csv
import io
import itertools
import json
import random
import subprocess
import sys

import numpy as np
import pytest

import kgc
from kgc.readers.triples import read_triples
from kgc.reasoning import suggestion
from tests.conftest import INPUTS
from tests.rule_graphs import shop, spoiled

HIDDEN = read_triples(INPUTS / "hidden.csv").facts


def facts_of(rows):
    return [(row["subject"], row["relation"], row["object"]) for row in rows]


def test_the_hidden_facts_are_suggested(company):
    results = kgc.suggest(company, top=40)["results"]
    assert len({*facts_of(results)} & {*HIDDEN}) >= 26
    chances = [row["probability"] for row in results]
    assert chances == sorted(chances, reverse=True)
    sites = kgc.suggest(company, top=0, relation="works_at")["results"]
    assert {*facts_of(sites)} == {fact for fact in HIDDEN if fact[1] == "works_at"}


def test_a_narrow_search_finds_what_scoring_every_triple_does(company, monkeypatch):
    for name, value in {"LEAST_QUERIES": 400, "JUDGED": 0}.items():
        monkeypatch.setattr(suggestion, name, value)
    session, graph = kgc.Session(company.model), company.model.graph
    sizes = len(graph.entities), len(graph.relations), len(graph.entities)
    every = np.argwhere(np.ones(sizes, bool))
    every = every[~graph.contains(graph.known, every)]
    best = every[np.argsort(-session.snapshot.reasoner.probabilities(every))[:25]]
    assert {*facts_of(session.suggest(top=30)["results"])} >= {*map(graph.decode, best)}


def test_a_contradiction_is_improbable_and_names_its_fact(company):
    results = kgc.score(company, INPUTS / "false.csv")["results"]
    assert all(row["probability"] < 0.5 for row in results)
    assert [" ".join(*facts_of(row["conflicts"])) for row in results] == [
        "Munich in_country Germany",
        "SinoBoard based_in Suzhou",
        "Boris reports_to Anna",
        "Mona reports_to Anna",
        "Wim reports_to Sven",
    ]
    assert sum(row["probability"] > 0.5 for row in kgc.score(company, HIDDEN)["results"]) >= 26
    unfit = [("Screw-1", "works_at", "Milan"), ("Jade", "works_at", "Brno")]
    assert all(row["probability"] < 0.5 for row in kgc.score(company, unfit)["results"])


def test_a_query_says_what_is_known_and_how_probable_the_rest_is(company):
    asked = [("Elena", "works_at", "?"), ("Jade", "?", "Milan"), ("Jade", "works_at", "?")]
    settled, link, missing = kgc.query(company, file=asked)["results"]
    assert (settled["known"], missing["known"]) == (["Munich"], [])
    assert max(answer["probability"] for answer in settled["answers"]) < 0.05
    assert missing["answers"][0]["entity"] == "Milan"
    assert missing["answers"][0]["probability"] > 0.7 > 0.2 > missing["answers"][1]["probability"]
    assert (link["relation"], link["answers"][0]["relation"]) == (None, "works_at")
    assert kgc.query(company, subject="Elena", object="Carla")["results"][0]["known"] == [
        "reports_to"
    ]


def test_the_audit_finds_planted_errors():
    graph = shop()
    facts, wrong = spoiled(graph.facts, graph.reasons, 10, random.Random(0))
    results = kgc.score(kgc.train(facts, wave=False, epochs=1))["results"]
    assert sorted(facts_of(results)) == sorted(facts)
    assert len({*facts_of(results[:15])} & {*wrong}) >= 8
    assert np.mean([row["probability"] > 0.5 for row in results]) > 0.8


def test_the_strongest_chain_is_the_rule_that_made_the_fact():
    graph = shop(1)
    facts, hidden = graph.hiding(20)
    session, right = kgc.Session(kgc.train(facts, dimension=32)), []
    for fact in hidden:
        paths = session.explain(*fact)["paths"]
        assert [p["effect"] for p in paths] == sorted((p["effect"] for p in paths), reverse=True)
        right.append(graph.explains(facts_of(paths[0]["edges"]), fact))
    assert np.mean(right) >= 0.9


def test_similar_entities_share_their_place_in_the_graph(company):
    found = [row["entity"] for row in kgc.similar(company, "Elena", top=3)["results"]]
    assert {*found} == {"David", "Farid", "Greta"}


def test_an_unknown_name_is_its_rows_result(cli, company):
    kgc.save(company, "c.kgc")
    known, unknown = cli("score", "c.kgc", INPUTS / "events.csv", "--json")["results"]
    assert (known["unknown"], unknown["unknown"], unknown["probability"]) == (
        [],
        ["Intruder"],
        None,
    )
    text = cli("score", "c.kgc", INPUTS / "events.csv", "--least-plausible-first")
    assert text.index("unknown name Intruder") < text.index("contradicts Elena works_at Munich")


def test_each_row_of_a_stream_is_answered_before_the_next_is_sent(company, tmp_path):
    kgc.save(company, tmp_path / "c.kgc")
    command = [sys.executable, "-m", "kgc", "score", tmp_path / "c.kgc", "-", "--json"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as process:
        print("object;subject;relation\n\nMilan;Jade;works_at", file=process.stdin, flush=True)
        begun = process.stdout.readline(), process.stdout.readline()
        assert json.loads(begun[1])["probability"] > 0.5
        print("Munich;Intruder;works_at", file=process.stdin)
        process.stdin.close()
        results = json.loads("".join(begun) + process.stdout.read())["results"]
    known, unknown = kgc.score(company, facts_of(results))["results"]
    assert results == [known | {"probability": pytest.approx(known["probability"])}, unknown]
    assert facts_of(results) == [("Jade", "works_at", "Milan"), ("Intruder", "works_at", "Munich")]


def test_a_broken_row_of_a_stream_is_named(company):
    rows = kgc.Session(company).score_stream(io.BytesIO(b"Jade,works_at,Milan\n# c\nJade,,\n"))
    assert next(rows)["object"] == "Milan"
    with pytest.raises(kgc.InputError, match="line 3"):
        next(rows)


def test_attributes_are_predicted_for_entities_like_those_that_have_them(company):
    salaries = INPUTS / "salary.csv"
    head = kgc.attributes.train(
        INPUTS / "company.csv", literals=salaries, attribute="salary", embedding=company, epochs=5
    )
    facts, paid = read_triples(INPUTS / "company.csv").facts, salaries.read_text()
    people = {s for s, relation, _ in [*facts, *HIDDEN] if relation == "reports_to"}
    found = {row["entity"] for row in kgc.attributes.predict(head)["results"]}
    assert found == {name for name in people if f"{name}," not in paid} != set()
    assert "Screw-1" in {row["entity"] for row in kgc.attributes.predict(head, all=True)["results"]}


def test_labels_and_prefixes_are_names_and_json_keeps_the_full_ones(cli, tmp_path):
    cli("train", INPUTS / "labels.ttl", "--epochs", 20)
    asked = [("Ada", "ex:worksIn"), ("ex:e1", "worksIn"), ("http://example.org/e1", "worksIn")]
    first, *others = (
        cli("query", "model.pt", "--subject", s, "--relation", r, "--json") for s, r in asked
    )
    assert others == [first] * 2
    assert first["results"][0]["known"] == ["http://example.org/d1"]
    text = cli("query", "model.pt", "--subject", "ex:e1", "--relation", "worksIn")
    assert "Ada  ex:worksIn  ?" in text and "left out: Chips" in text and "http" not in text
    twin = INPUTS.joinpath("labels.ttl").read_text() + 'ex:e4 rdfs:label "Ada" ; ex:knows ex:e2 .'
    (tmp_path / "more.ttl").write_text(twin)
    assert (
        cli("update", "model.pt", "--add", "more.ttl", "-o", "m.pt", "--json")["entities_added"]
        == 1
    )
    assert "'ex:e1', 'ex:e4'" in cli("similar", "m.pt", "Ada", code=2)
    assert "ex:e4" in cli("similar", "m.pt", "Ben")
    with pytest.raises(kgc.InputError, match="more than one entity"):
        kgc.update("m.pt", add=[("Ada", "knows", "Cleo")])


@pytest.mark.parametrize("odd", [[], ["=1+1", "'=1+1", "# x", "a\tb", '"q"', "-5"], ["subject"]])
def test_a_split_keeps_every_fact_once_and_every_name_in_training(tmp_path, odd):
    names = [*odd, *(f"e {k}" for k in range(9))]
    facts = [(s, "r", o) for s, o in itertools.permutations(names, 2)] + [("e 0", "rare", "leaf")]
    counts = kgc.split(facts + facts[:3], tmp_path, test=0.2, seed=1)
    parts = {path.stem: read_triples(path).facts for path in tmp_path.iterdir()}
    assert {name: len(part) for name, part in parts.items()}.items() <= counts.items()
    # Facts are spared two at a time, with their mirrors.
    assert [counts["test"], counts["valid"]] == pytest.approx([0.2 * len(facts)] * 2, abs=2)
    assert sorted(itertools.chain(*parts.values())) == sorted(facts)
    assert {*itertools.chain(*parts["train"])} == {*itertools.chain(*facts)}
    for path in tmp_path.iterdir():
        assert not any(cell[0] in "=-" for row in csv.reader(path.open()) for cell in row)


def test_accuracy_by_relation_adds_up(cli, company):
    result = kgc.evaluate(company, HIDDEN)
    rows = result["by_relation"]
    assert sum(row["mrr"] * row["queries"] for row in rows) == pytest.approx(60 * result["mrr"])
    sites = kgc.evaluate(company, [fact for fact in HIDDEN if fact[1] == "in_department"])
    assert sites["by_relation"][0] in rows


def test_the_exported_vectors_give_the_match(folder, tmp_path):
    model = kgc.train(folder, wave=False, decoder="distmult", epochs=5)
    exported = kgc.export(model, tmp_path / "v.csv", format="embeddings")
    entity, relation = (
        {name: np.array(row, float) for name, *row in [*csv.reader(open(exported[key]))][1:]}  # noqa: SIM115
        for key in ("path", "relations_path")
    )
    both = relation["meets_in"].reshape(2, -1) @ (entity["club0"] * entity["town0"])
    (scored,) = kgc.score(model, [("club0", "meets_in", "town0")])["results"]
    assert both.mean() == pytest.approx(scored["score"], abs=1e-4)
    (tmp_path / "w.relations.csv").write_text("my own notes")
    with pytest.raises(kgc.InputError, match="would replace"):
        kgc.export(model, tmp_path / "w.csv", format="embeddings")
