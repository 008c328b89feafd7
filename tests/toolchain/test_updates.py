import os
import signal
from dataclasses import replace

import numpy as np
import pytest

import kgc
from kgc.hardware.host import records as stored
from kgc.models.graph.graph import build_graph
from kgc.models.training.loop import Trainer
from tests.conftest import INPUTS
from tests.graphs import clubs
from tests.rule_graphs import plant

NEWCOMER = [("newcomer", "knows", f"person3.{k}") for k in range(3)]


def answers(source, **question):
    return kgc.query(source, **question)["results"][0]["answers"]


def test_a_new_entity_is_placed_by_its_neighbours(program):
    updated, counts = kgc.update(program, add=NEWCOMER)
    assert (counts["entities_added"], counts["triples_added"]) == (1, 3)
    assert answers(updated, subject="newcomer", relation="member_of")[0]["entity"] == "club3"


def test_a_new_name_spelled_like_an_old_one_is_shown(model):
    counts = kgc.update(model, add=[("Club0", "meets_in", "town1")])[1]
    assert counts["names_spelled_alike"] == "such as 'club0' and 'Club0'"


def test_updating_a_program_equals_updating_its_model_and_compiling(model):
    change = {"add": NEWCOMER, "remove": [("club0", "meets_in", "town0")]}
    programs = (
        kgc.update(kgc.compile_model(model, steps=48), **change)[0],
        kgc.compile_model(kgc.update(model, **change)[0], steps=48),
    )
    np.testing.assert_array_equal(*(kgc.run(each, engine="event").first_spike for each in programs))


def test_a_new_fact_takes_effect_at_a_capped_node_and_can_be_taken_back(model):
    town, fact = model.graph.entity.number("town0"), [("person1.0", "lives_in", "town0")]
    assert (model.graph.train[:, 2] == town).sum() > model.embedding.rule.most
    added = kgc.update(model, add=fact)[0]
    before, during, after = (
        kgc.embeddings(each)[1] for each in (model, added, kgc.update(added, remove=fact)[0])
    )
    assert (before[town] != during[town]).any()
    np.testing.assert_array_equal(before, after)


def test_what_an_update_cannot_do_is_refused(folder, model):
    with pytest.raises(kgc.InputError, match="retrain"):
        kgc.update(model, add=[("club0", "rivals", "club1")])
    with pytest.raises(kgc.InputError, match="no convolution"):
        kgc.update(kgc.train(folder, model="spike", epochs=1), add=NEWCOMER)


@pytest.fixture(scope="module")
def dense():
    """Every entity has more facts than it hears, and no short chain tells a missing one."""
    rng = np.random.default_rng(0)
    kind, linked = np.arange(60) % 12, rng.random((4, 12, 12)) < 0.15
    rows = rng.permutation(np.argwhere(linked[:, kind][:, :, kind]))
    facts = [(f"e{s}", f"r{r}", f"e{o}") for r, s, o in rows]
    return kgc.train(build_graph(facts[400:], facts[:200]), epochs=30), facts[:200], facts[200:400]


@pytest.mark.parametrize("change", ["true facts", "ten strangers"])
def test_an_update_does_no_harm(dense, change):
    model, valid, test = dense
    strangers = [(f"new{k}", r, o) for k, (_, r, o) in enumerate(valid[:10])]
    updated = kgc.update(model, add=valid if change == "true facts" else strangers)[0]
    before, after = (kgc.evaluate(each, test)["mrr"] for each in (model, updated))
    assert before > 0.8 and after > before - 0.01


def test_a_program_depends_on_its_facts_and_not_on_the_order_of_updates(program):
    graph, rng = program.model.graph, np.random.default_rng(0)
    old = [graph.decode(row) for row in graph.train[::3]]
    new = [(f"new{k % 7}", "knows", f"person0.{k // 7}") for k in range(42)]
    new += [("new1", "knows", "far"), ("person1.0", "knows", "person2.0")]
    passing = [("gone", "knows", "new3")]
    at_once = kgc.update(program, add=new, remove=old[:5])[0]
    session = kgc.Session(program)
    session.update(remove=old, add=passing)
    for part in np.array_split(rng.permutation(new + old[5:]), 3):
        session.update(add=part)
    session.update(remove=passing)
    np.testing.assert_equal(stored.flatten(session.source), stored.flatten(at_once))
    session.update(add=old, remove=new)
    assert session.source.fingerprint == program.fingerprint
    assert session.query(object="club0", relation="member_of") == kgc.query(
        program, object="club0", relation="member_of"
    )


@pytest.mark.parametrize("wave", [True, False])
def test_no_fact_added_to_a_hub_is_ignored_and_the_chip_agrees(folder, model, wave):
    added = [(f"new{k}", "lives_in", "town0") for k in range(80)]
    model = kgc.update(model if wave else kgc.train(folder, wave=False), add=added)[0]
    question = {"object": "town0", "relation": "lives_in", "include_known": True, "top": 0}
    host, chip = (answers(each, **question) for each in (model, kgc.compile_model(model)))
    assert all(row["known"] for row in chip[:98])
    scores = {row["entity"]: row["score"] for row in host}
    assert {row["entity"]: row["score"] for row in chip} == pytest.approx(scores, abs=0.3)


def test_new_entities_linked_only_to_each_other_get_answers_of_their_own(company):
    island = kgc.update(kgc.train(INPUTS / "base.tsv"), add=INPUTS / "island.tsv")[0]
    assert len(np.unique(kgc.embeddings(island)[1][-4:], axis=0)) == 4
    updated = kgc.update(company, add=INPUTS / "twohop.csv")[0]
    for part in ("X1", "X2"):
        best = answers(updated, subject=part, relation="made_in")[0]
        assert best["entity"] == "China" and best["probability"] > 0.3


@pytest.mark.parametrize(
    ("model", "validated"), [("sr-gcn", False), ("sr-gcn", True), ("rgcn", False), ("wave", True)]
)
def test_resuming_learns_a_new_relation_and_keeps_the_rest(model, validated):
    facts, hidden = plant().hiding(40)
    valid = hidden[20:] if validated else None
    old = [fact for fact in facts[::-1] if fact[1] != "serviced_by" and "sensor7" not in fact]
    earlier_graph = build_graph([*old, ("gone", "left", "hall1")], valid)
    earlier = kgc.train(earlier_graph, model=model, **{"dimension": 32} if model != "wave" else {})
    later = kgc.train(build_graph(facts, valid), resume=earlier)
    assert {*later.graph.relations} == {fact[1] for fact in facts}
    before, after = (
        {row["relation"]: row["mrr"] for row in kgc.evaluate(each, hidden[:20])["by_relation"]}
        for each in (earlier, later)
    )
    assert after["serviced_by"] > 0.6
    assert all(after[relation] > mrr - 0.2 for relation, mrr in before.items())
    assert later.settings == earlier.settings
    assert later.summary.get("best_epoch", 0) < 0.3 * earlier.settings["epochs"]


def test_resuming_starts_from_the_earlier_vectors(model):
    facts = [*clubs()[::-1], ("stranger", "greets", "passer-by")]
    still = {"learning_rate": 1e-9, "decoder_learning_rate": 1e-9, "wave_learning_rate": 1e-9}
    graph = model.graph
    learned = {*map(graph.decode, graph.train), facts[-1]}
    later = kgc.train([fact for fact in facts if fact in learned], resume=model, **still)
    claims = [*map(graph.decode, graph.valid)]
    before, after = ([r["score"] for r in kgc.score(m, claims)["results"]] for m in (model, later))
    assert after == pytest.approx(before, abs=1e-3)


def test_what_resuming_refuses_and_that_it_survives_ctrl_c(folder, model, tmp_path, monkeypatch):
    changed, step = [*clubs(), ("club0", "rivals", "club1")], Trainer.run_step
    for graph, settings, cause in (
        (folder, {}, "these very facts"),
        (changed, {"dimension": 8}, "keeps the earlier dimension"),
        ([("a", "b", "c")], {}, "shares no name"),
    ):
        with pytest.raises(kgc.InputError, match=cause):
            kgc.train(graph, resume=model, **settings)
    with monkeypatch.context() as patch, pytest.raises(kgc.TrainingInterrupted):
        patch.setattr(Trainer, "run_step", lambda x: step(x) or os.kill(os.getpid(), signal.SIGINT))
        kgc.train(changed, tmp_path / "m.pt", resume=model)
    finished = kgc.train(changed, resume=tmp_path / "m.pt")
    assert "rivals" in finished.graph.relations and not finished.resume_state


@pytest.mark.parametrize("file", ["model.pt", "model.kgc"])
def test_validation_facts_that_are_removed_and_added_validate_again(folder, file):
    def answers():
        asked = session.query(file=[(s, r, "?") for s, r, _ in valid])
        return session.evaluate(folder), asked, session.score(valid)

    session = kgc.Session(folder / file)
    model = session.model
    valid = [*map(model.graph.decode, model.graph.valid)]
    before = answers()
    assert session.update(add=valid)["triples_already_present"] == len(valid)
    assert session.model is model
    session.update(remove=valid)
    assert not len(session.model.graph.valid) and answers() != before
    for part in (valid[3:], valid[:3]):
        assert session.update(add=part)["triples_added"] == len(part)
        answers()
    np.testing.assert_array_equal(session.model.graph.valid, model.graph.valid)
    assert answers() == before


@pytest.mark.parametrize("settings", [{"model": "spike", "wave": True}, {"wave": False}], ids=str)
def test_an_added_facts_effect_is_what_its_score_would_lose(settings):
    fact = "person0.0", "knows", "person1.1"
    model = kgc.train(clubs(2, 4), epochs=10, dimension=16, **settings)
    explained = kgc.explain(kgc.update(model, add=[fact])[0], *fact)
    (effect,) = (x["effect"] for x in explained["edges"] if tuple(x.values())[:3] == fact)
    assert effect == pytest.approx(explained["score"] - kgc.explain(model, *fact)["score"], abs=0.5)


def test_a_finished_model_trains_further_when_told_how_long(folder, model):
    with pytest.raises(kgc.InputError, match=r"has finished.*--epochs"):
        kgc.train(folder, resume=model)
    longer = kgc.train(folder, resume=model, epochs=2, wave_steps=2)
    assert (longer.embedding.first.weights != model.embedding.first.weights).any()
    assert longer.summary["valid_mrr"] > model.summary["valid_mrr"] - 0.05


@pytest.mark.parametrize("asked", [{"wave": True}, {"wave_steps": 60, "hops": 2}], ids=str)
def test_resuming_gives_a_wave_to_a_model_without_one(asked):
    earlier = kgc.train(clubs(2), model="shallow", dimension=8, epochs=5)
    model = kgc.train(clubs(2), resume=earlier, **asked)
    assert model.wave.hops == asked.get("hops", earlier.settings["hops"])
    assert model.settings["wave"] and model.settings["epochs"] == 5
    assert kgc.update(model, add=[("new", "knows", "person0.0")])[1]["entities_added"] == 1


def test_a_new_entity_of_one_fact_is_handicapped_as_an_answer(model):
    """Without that, ten such entities cost the trained ones a tenth of their MRR on some graphs."""
    scores = []
    for each in (model, model.with_part(replace(model.match, handicap=0.0))):
        updated, _ = kgc.update(each, add=[("new", "knows", "person0.0")])
        asked = kgc.query(updated, subject="person1.1", relation="knows", top=0)["results"][0]
        scores.append({answer["entity"]: answer["score"] for answer in asked["answers"]})
    lost = {name: scores[1][name] - score for name, score in scores[0].items()}
    handicap = 2 * np.log(updated.embedding.rule.usual) * model.match.weights[0]
    assert lost.pop("new") == pytest.approx(handicap, abs=1e-3) and handicap > 0.1
    assert not any(lost.values())
