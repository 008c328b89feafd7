"""A curator's round trip: rows out, verdicts in, and the graph as it then is."""

import csv
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
import rdflib

import kgc
from kgc.models.graph.spelling import near_spellings
from kgc.readers.triples import read_triples
from kgc.reasoning.explanation import WeighedChain, chains_to_show
from tests.conftest import INPUTS
from tests.graphs import clubs, write

HELD = ("club0", "meets_in", "town0")
FALSE = ("club0", "meets_in", "town1")
BRIEFLY = {"epochs": 1, "wave_steps": 1}
EX = "http://example.org/"


@pytest.fixture(scope="module")
def people():
    return kgc.train(INPUTS / "labels.ttl", **BRIEFLY)


def named(graph, triples):
    return {graph.decode(row) for row in triples}


def rejected(model):
    return named(model.graph, model.graph.rejected)


def test_a_rejected_triple_is_removed_stored_and_counted(cli, folder, tmp_path):
    rows = write(tmp_path / "no.tsv", [HELD, FALSE, FALSE])
    counts = cli("update", folder / "model.kgc", "--reject", rows, "-o", "new.kgc", "--json")
    assert (counts["triples_rejected"], counts["triples_removed"]) == (2, 1)
    assert counts["triples_not_present"] == 0
    model = kgc.load("new.kgc").model
    assert rejected(model) == {HELD, FALSE}
    assert HELD not in named(model.graph, model.graph.known)
    assert kgc.info(model)["triples_rejected"] == 2
    assert rejected(kgc.update(model, add=[HELD])[0]) == {FALSE}
    assert kgc.update(model, reject=[FALSE])[1]["triples_rejected"] == 0


def test_rejecting_an_absent_triple_changes_nothing_else(model):
    session = kgc.Session(model)
    before = session.embeddings()[1]
    session.update(reject=[FALSE])
    assert rejected(session.model) == {FALSE}
    assert session.model.summary == model.summary
    np.testing.assert_array_equal(session.embeddings()[1], before)


def test_rejections_follow_new_entities_and_leave_with_them(model):
    zoe, abe = ("zoe", "member_of", "club0"), ("abe", "member_of", "club1")
    wrong = ("zoe", "member_of", "club1")
    model = kgc.update(model, add=[zoe], reject=[wrong, FALSE])[0]
    model = kgc.update(model, add=[abe])[0]
    assert rejected(model) == {wrong, FALSE}
    assert rejected(kgc.update(model, remove=[zoe])[0]) == {FALSE}


def test_a_triple_cannot_be_both_added_and_rejected(model):
    with pytest.raises(kgc.InputError, match=r"number 2: .* both --add and --reject"):
        kgc.update(model, add=[FALSE], reject=[HELD, FALSE])


def test_stored_rejections_are_checked_and_older_files_have_none(model, tmp_path):
    assert kgc.load(INPUTS.parent / "fixtures/v2.pt").graph.rejected.shape == (0, 3)
    graph = replace(model.graph, rejected=np.array([[0, 99, 0]]))
    kgc.save(replace(model, graph=graph), tmp_path / "bad.pt")
    with pytest.raises(kgc.InputError, match="damaged"):
        kgc.load(tmp_path / "bad.pt")


def test_resuming_keeps_what_was_rejected_or_removed_unless_the_graph_holds_it(model):
    gone = ("club1", "meets_in", "town1")
    model = kgc.update(model, remove=[gone], reject=[HELD, FALSE])[0]
    facts = [fact for fact in reversed(clubs()) if fact != gone]
    resumed = kgc.train(facts, resume=model, **BRIEFLY)
    assert rejected(resumed) == {FALSE}
    assert named(resumed.graph, resumed.graph.removed) == {gone}


def test_update_names_new_entities_and_shortens_the_list_for_people(cli, folder, tmp_path):
    names = [f"person9.{k}" for k in range(25)] + ["Twon0"]
    rows = write(tmp_path / "new.tsv", [("club0", "knows", name) for name in names])
    update = "update", folder / "model.pt", "--add", rows, "-o", "new.pt"
    new = cli(*update, "--json")["new_entities"]
    assert [each["entity"] for each in new] == names
    assert [each for each in new if each["near"]] == [{"entity": "Twon0", "near": ["town0"]}]
    text = cli(*update)
    assert text.index("Twon0") < text.index("person9.0")
    assert "And 6 more" in text


def test_near_spellings_are_typos_and_not_other_numbers():
    known = ["Muenchen", "Zürich", "John", "Ada", "box12", "a1.12", "New York", "http://x.org/Q7"]
    expected = {
        "Munchen": ["Muenchen"],
        "München": ["Muenchen"],
        "ZURICH": ["Zürich"],
        "Jhon": ["John"],
        "new_york": ["New York"],
        "Box 12": ["box12"],
        "https://x.org/Q7": ["http://x.org/Q7"],
        "Berlim": ["http://x.org/Q7"],
        **{name: [] for name in ("Ida", "box13", "box21", "box1", "a11.2", "http://x.org/Q8")},
    }
    found = near_spellings([*expected], known, {"http://x.org/Q7": ["Berlin"]})
    assert dict(zip(expected, found, strict=True)) == expected


def test_an_iri_in_angle_brackets_is_the_same_entity(people, tmp_path):
    rows = write(tmp_path / "new.tsv", [(f"<{EX}e1>", f"<{EX}knows>", f"<{EX}e3>")])
    updated, counts = kgc.update(people, add=rows)
    assert (counts["triples_added"], counts["new_entities"]) == (1, [])
    (result,) = kgc.query(updated, subject=f"<{EX}e1>", relation="knows")["results"]
    assert set(result["known"]) == {f"{EX}e2", f"{EX}e3"}


def test_a_model_stored_with_bracketed_names_takes_both_spellings(people):
    graph = people.graph
    names = {x: [f"<{name}>" for name in getattr(graph, x)] for x in ("entities", "relations")}
    older = replace(people, graph=replace(graph, **names, prefixes={}, labels={}))
    for spelling in (f"{EX}e1", f"<{EX}e1>"):
        (result,) = kgc.query(older, subject=spelling, relation=f"{EX}knows")["results"]
        assert result["known"] == [f"<{EX}e2>"]
    older = kgc.update(older, reject=[(f"<{EX}e1>", f"<{EX}knows>", f"<{EX}e1>")])[0]
    resumed = kgc.train(INPUTS / "labels.ttl", resume=older, **BRIEFLY)
    assert rejected(resumed) == {(f"{EX}e1", f"{EX}knows", f"{EX}e1")}


@pytest.mark.parametrize("form", ["graph", "tuples", "dictionaries"])
def test_an_rdflib_literal_is_not_an_entity(people, form):
    ex = rdflib.Namespace(EX)
    rows = [
        (ex.e4, ex.knows, ex.e1),
        (ex.e4, rdflib.RDFS.label, rdflib.Literal("Dora")),
        (ex.e4, ex.knows, rdflib.Literal(7)),
    ]
    given = {
        "graph": rdflib.Graph(),
        "tuples": rows,
        "dictionaries": [{"object": o, "subject": s, "relation": r} for s, r, o in rows],
    }
    given["graph"] += rows
    updated, counts = kgc.update(people, add=given[form])
    assert [each["entity"] for each in counts["new_entities"]] == [f"{EX}e4"]
    assert updated.graph.labels[f"{EX}e4"] == ["Dora"]


def csv_rows(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


def test_query_writes_each_answer_as_a_triple(cli, folder, tmp_path):
    asked = [("club0", "meets_in", "?"), ("?", "member_of", "club2"), ("club0", "?", "town0")]
    queries = write(tmp_path / "queries.tsv", asked)
    options = "--file", queries, "--top", 1, "--include-known", "-o", "rows.csv"
    cli("query", folder / "model.pt", *options)
    header, objects, subjects, relations = csv_rows("rows.csv")
    assert header == ["subject", "relation", "object", "score", "probability", "known"]
    assert tuple(objects[:3]) == tuple(relations[:3]) == HELD
    assert subjects[0].startswith("person2.") and subjects[1:3] == ["member_of", "club2"]


@pytest.mark.parametrize("ending", ["csv", "tsv", "ttl"])
def test_suggestions_are_read_back(model, tmp_path, ending):
    path = tmp_path / f"rows.{ending}"
    rows = kgc.suggest(model, top=3, output=path)["results"]
    assert len(rows) == 3
    triples = {(row["subject"], row["relation"], row["object"]) for row in rows}
    assert rejected(kgc.update(model, reject=path)[0]) == triples


AWKWARD = ["=1+1", "'=1+1", "007", "'007", "7", "1e5", "SEPT2", "2024-01-05", "true", "# no", "-"]
AWKWARD += ['say "hi", Ada', "München", "<a>", "a%20b", "a.", "ex:a", "urn:kgc:a", "_:b", "object"]


@pytest.fixture(scope="module")
def awkward(model):
    return kgc.update(model, add=[(name, "knows", "club0") for name in AWKWARD])[0]


def test_rows_survive_a_spreadsheet(awkward, tmp_path):
    claims = [(name, "knows", name) for name in AWKWARD]
    kgc.score(awkward, [HELD, *claims], output=tmp_path / "rows.csv")
    header, _, *rows = csv_rows(tmp_path / "rows.csv")
    assert not {"conflicts", "unknown"} & {*header}
    assert [row[0] for row in rows[:9]] == [
        *("'=1+1", "''=1+1", "'007", "''007", "7", "'1e5", "'SEPT2", "'2024-01-05", "'true")
    ]
    for kept in (rows, rows[:1], []):
        with open(tmp_path / "saved.csv", "w", newline="", encoding="utf-8-sig") as file:
            german = ([*row[:3], *(x.replace(".", ",") for x in row[3:])] for row in kept)
            csv.writer(file, delimiter=";").writerows([header, *german])
        updated = kgc.update(awkward, reject=tmp_path / "saved.csv")[0]
        assert rejected(updated) == set(claims[: len(kept)])


@pytest.mark.parametrize("ending", ["csv", "tsv", "ttl", "nt", "jsonld"])
def test_the_export_is_the_graph_as_it_now_is(awkward, folder, tmp_path, ending):
    path = tmp_path / f"facts.{ending}"
    kgc.export(kgc.update(awkward, reject=[HELD])[0], path, format="facts")
    lines = [*(folder / "train.txt").open(), *(folder / "valid.txt").open()]
    expected = {tuple(line.split()) for line in lines} - {HELD}
    expected |= {(name, "knows", "club0") for name in AWKWARD}
    assert set(read_triples(path).facts) == expected


def test_turtle_keeps_iris_labels_and_blank_nodes(people, tmp_path):
    blanks = tmp_path / "blanks.ttl"
    blanks.write_text(f"@prefix ex: <{EX}> . _:x ex:knows [ ex:knows ex:e1 ] .")
    model, path = kgc.update(people, add=blanks)[0], tmp_path / "facts.ttl"
    assert kgc.export(model, path, format="facts")["triples"] == 8
    assert set(rdflib.Graph().parse(INPUTS / "labels.ttl")) < set(rdflib.Graph().parse(path))
    counts = kgc.update(model, add=path)[1]
    assert (counts["triples_already_present"], counts["entities_added"]) == (8, 0)


def test_an_output_of_rows_is_checked_before_the_work(cli, folder, tmp_path):
    model, claims = folder / "model.pt", write(tmp_path / "claims.tsv", [HELD])
    assert "also an input" in cli("score", model, claims, "-o", claims, code=2)
    assert ".csv" in cli("suggest", "missing.pt", "-o", "rows.xlsx", code=2)
    assert "file of claims" in cli("score", model, "-", "-o", "rows.csv", code=2)
    assert claims.read_text() == "club0\tmeets_in\ttown0\n"


def test_training_resumes_on_the_facts_of_an_updated_file(cli, folder, model):
    new = ("zoe", "member_of", "club0")
    kgc.update(folder / "model.kgc", "new.kgc", add=[new], reject=[HELD])
    kgc.save(kgc.load("new.kgc").model, "model.pt")
    briefly = "--epochs", 1, "--wave-steps", 1
    cli("train", "new.kgc", "--resume", folder / "model.pt", "-o", "other.pt", *briefly)
    cli("train", "model.pt", "--resume", *briefly)
    for resumed in map(kgc.load, ("other.pt", "model.pt")):
        graph, before = resumed.graph, model.graph
        assert named(graph, graph.train) == named(before, before.train) - {HELD} | {new}
        assert named(graph, graph.valid) == named(before, before.valid)
        assert (graph.added, graph.newcomers, rejected(resumed)) == (0, 0, {HELD})
    assert "also an input" in cli("train", "new.kgc", "--resume", "-o", "new.kgc", code=2)


def ranked(model, **question):
    (result,) = kgc.query(model, top=0, **question)["results"]
    return result["answers"]


def test_candidates_are_ranked_as_they_are_among_all(model, tmp_path):
    names, question = ["person4.1", "town1", "club3"], {"subject": "club0", "relation": "meets_in"}
    expected = [row for row in ranked(model, **question) if row["entity"] in names]
    file = write(tmp_path / "names.csv", [[name] for name in ("Entity", *names)])
    for given in (file, iter(names)):
        listed = ranked(model, **question, candidates=given)
        assert listed == [pytest.approx(row) for row in expected]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["town0", "twon1"], "line 2: unknown entity 'twon1'. Did you mean 'town1'"),
        (["twon1", "town0"], "line 1: unknown entity 'twon1'.* If it is a header"),
        (["entity"], "names no entity"),
    ],
)
def test_a_bad_list_of_candidates_is_refused(model, tmp_path, names, message):
    file = write(tmp_path / "names.txt", [[name] for name in names])
    with pytest.raises(kgc.InputError, match=message):
        kgc.query(model, subject="club0", relation="meets_in", candidates=file)


def test_evaluate_ranks_each_direction_and_within_candidates(model):
    fact = ("person0.0", "member_of", "club3")
    objects = [row["entity"] for row in ranked(model, subject=fact[0], relation=fact[1])]
    subjects = [row["entity"] for row in ranked(model, object=fact[2], relation=fact[1])]
    whole = kgc.evaluate(model, [fact])
    assert whole["mrr_objects"] == pytest.approx(1 / (1 + objects.index("club3")))
    assert whole["mrr_subjects"] == pytest.approx(1 / (1 + subjects.index("person0.0")))
    clubs_only = [name for name in objects if name.startswith("club")]
    within = kgc.evaluate(model, [fact], candidates=clubs_only)
    assert within["mrr"] == within["mrr_objects"] == 1 / (1 + clubs_only.index("club3"))
    assert within["mrr_subjects"] is None
    assert (within["queries"], within["skipped"], within["skipped_not_candidates"]) == (1, 1, 1)


def test_explain_lists_a_shortest_chain_beyond_the_waves_reach(cli, model):
    names = ["club0", *(f"far{k}" for k in range(model.wave.hops + 2))]
    line = [(a, "knows", b) for a, b in pairwise(names)]
    kgc.update(model, "line.pt", add=line)
    explain = "explain", "line.pt", "club0", "knows", names[-1]
    result = cli(*explain, "--json")
    (path,) = result["paths"]
    assert [tuple(edge.values()) for edge in path["edges"]] == line
    assert (path["effect"], path["shortest"]) == (0, True)
    assert (result["shortest_length"], result["shortest_help"]) == (len(line), False)
    assert "do not help the score" in cli(*explain)


def test_many_strong_chains_do_not_crowd_out_the_shortest():
    strong = [WeighedChain((k, 50, 51), 20.0 - k, shortest=False, helps=True) for k in range(15)]
    short = WeighedChain((60, 61), -1.0, shortest=True, helps=False)
    useless = WeighedChain((70, 71, 72), -2.0, shortest=False, helps=False)
    chains = [*strong, short, useless]
    assert chains_to_show(chains, 0) == [*strong[:10], short]
    assert chains_to_show(chains, 3) == [*strong[:2], short]
    assert chains_to_show(chains, 99) == [*strong, short]
