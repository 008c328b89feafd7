"""One probability in every command, on graphs where facts are rightly absent."""

import random
import tomllib
from dataclasses import replace

import numpy as np
import pytest
import tomli_w

import kgc
from kgc.models.graph.graph import build_graph
from kgc.readers.triples import read_triples
from kgc.reasoning import fitting
from kgc.reasoning.calibration import Calibration
from tests.conftest import INPUTS
from tests.rule_graphs import university
from tests.toolchain.test_reasoning import facts_of

# A small graph's probabilities come from its rules, however little its model has learned.
QUICK = {"epochs": 1, "dimension": 16, "wave": False}


def trained(name):
    return kgc.train(INPUTS / f"{name}.csv", **QUICK)


def chances(source, claims, key="probability"):
    return [row[key] for row in kgc.score(source, claims)["results"]]


@pytest.fixture(scope="module")
def building():
    return trained("building")


@pytest.fixture(scope="module")
def scored():
    """A model with enough validation facts for its scores to count; and facts that it lacks."""
    facts = university(size=4).facts
    random.Random(0).shuffle(facts)
    graph = build_graph(facts[300:], facts[:150])
    model = kgc.train(graph, epochs=20, dimension=32, wave=False)
    assert model.part(Calibration).by_score
    return model, [fact for fact in facts[150:300] if all(map(graph.knows, fact))]


def test_a_box_without_a_valve_is_not_tagged_and_a_fan_feeds_many(building):
    # One of the two fans feeds box1, and nothing tells which.
    assert {fact[1:] for fact in facts_of(kgc.suggest(building, top=0)["results"])} <= {
        ("feeds", "box1")
    }
    feeds, tag = kgc.score(building, INPUTS / "building_claims.csv")["results"]
    assert feeds["conflicts"] == [] and feeds["probability"] == pytest.approx(0.5, abs=0.15)
    assert tag["probability"] < 0.05


def test_hidden_tags_and_types_are_suggested_and_nothing_else():
    hidden = [(f"box{k}", "tag", "Heated") for k in (0, 5, 10)]
    hidden += [(f"box{k}", "type", "Box") for k in (2, 3, 4, 6, 7)]
    facts = read_triples(INPUTS / "building.csv").facts
    assert {*hidden} < {*facts}
    model = kgc.train([fact for fact in facts if fact not in hidden], **QUICK)
    suggested = facts_of(kgc.suggest(model, top=0)["results"])
    assert {fact for fact in suggested if fact[1:] != ("feeds", "box1")} == {*hidden}


def test_a_class_is_no_member_and_a_removed_error_stays_improbable():
    model, wrong = trained("clan"), read_triples(INPUTS / "clan_wrong.csv").facts
    first = facts_of(kgc.suggest(model, top=20)["results"])
    assert {"male", "female"}.isdisjoint(fact[0] for fact in first)
    audit = kgc.score(model, top=2)["results"]
    assert {*facts_of(audit)} == {*wrong} and audit[1]["probability"] < 0.5
    as_claims = kgc.score(model, facts_of(audit))["results"]
    assert [row["known"] for row in as_claims] == [True, True]
    for key in ("probability", "p_value", "score"):
        assert [row[key] for row in as_claims] == pytest.approx(
            [row[key] for row in audit], rel=1e-4
        )
    mended = kgc.update(model, remove=wrong)[0]
    assert max(chances(mended, wrong)) < 0.05
    assert kgc.suggest(mended, top=0)["results"] == []


def test_a_coin_toss_is_a_half_and_no_rival_is_no_reason():
    assert chances(trained("staff"), INPUTS / "staff_claims.csv") == pytest.approx(
        [0.5] * 12, abs=0.2
    )
    assert chances(trained("league"), [("team0", "played", "team0")])[0] < 0.05


def test_a_room_is_part_of_one_floor_and_one_zone():
    facts = [(f"floor{k}", "type", "Floor") for k in range(3)]
    for k in range(90):
        facts += [(f"room{k}", "type", "Room"), (f"zone{k}", "type", "Zone")]
        facts += [(f"zone{k}", "has_part", f"room{k}")]
        facts += [(f"floor{k % 3}", "has_part", f"room{k}")] * (k < 87)
    session = kgc.Session(kgc.train(facts, **QUICK))
    rows = session.suggest(top=9)["results"]
    assert {*facts_of(rows)} == {
        (f"floor{j}", "has_part", f"room{k}") for j in range(3) for k in (87, 88, 89)
    }
    assert [row["probability"] for row in rows] == pytest.approx([0.3] * 9, abs=0.12)
    (row,) = session.score([("floor1", "has_part", "room0")])["results"]
    assert facts_of(row["conflicts"]) == [("floor0", "has_part", "room0")]


def test_every_command_gives_a_triple_the_same_probability(scored):
    session = kgc.Session(scored[0])
    rows = session.suggest(top=150)["results"][::5]
    assert rows[0]["probability"] > 0.8 and rows[-1]["probability"] < 0.3
    for (subject, relation, target), row in zip(facts_of(rows), rows, strict=True):
        asked = [(subject, relation, "?"), ("?", relation, target), (subject, "?", target)]
        results = session.query(file=asked, top=0)["results"]
        found = [session.score([(subject, relation, target)])["results"][0]["probability"]]
        for result, name in zip(results, (target, subject, relation), strict=True):
            found += [x["probability"] for x in result["answers"] if name in x.values()]
        assert found == pytest.approx([row["probability"]] * 4, abs=0.01)


def test_rival_values_add_up_to_one_at_most(scored):
    model, hidden = scored
    session, names = kgc.Session(model), model.graph.entities
    one_valued = [
        x for x in (*hidden, *facts_of(kgc.score(model, top=9)["results"])) if x[1] != "takes"
    ]
    totals = []
    for subject, relation, _ in [fact for fact in one_valued if fact[1] != "requires"][::4]:
        rows = session.score([(subject, relation, name) for name in names])["results"]
        totals.append(sum(row["probability"] for row in rows))
    assert np.median(totals) > 0.5 and max(totals) <= 1


def test_a_removed_facts_memorised_score_is_no_evidence(scored):
    model = scored[0]
    trusting = replace(model.part(Calibration).by_score, weights=np.array([[1.0], [0], [3], [0]]))
    model = model.with_part(replace(model.part(Calibration), by_score=trusting))
    facts = [x for x in map(model.graph.decode, model.graph.train) if x[1] == "plays"][:30]
    session = kgc.Session(kgc.update(model, remove=facts)[0])
    results = session.query(file=[(*fact[:2], "?") for fact in facts])["results"]
    best = [(result["answers"][0], fact[2]) for result, fact in zip(results, facts, strict=True)]
    # A student's sport is one of six at random. Where the model remembers it, that must not count.
    remembered = [answer["probability"] for answer, sport in best if answer["entity"] == sport]
    assert len(remembered) > 5 and np.mean(remembered) == pytest.approx(1 / 6, abs=0.05)


@pytest.mark.parametrize("by_scores", [False, True])
def test_p_values_of_true_facts_are_uniform_and_those_of_false_ones_low(
    scored, monkeypatch, by_scores
):
    model, hidden = scored
    if by_scores:
        monkeypatch.setattr(fitting, "FEWEST_FOR_CLAIMS", 100)
        model = replace(model, attachments=[])
    session = kgc.Session(model)
    p_values = np.array([row["p_value"] for row in session.score(hidden)["results"]])
    assert [(p_values < x).mean() for x in (0.1, 0.5)] == pytest.approx([0.1, 0.5], abs=0.1)
    false = [("student1", "plays", "course2"), ("faculty1", "takes", "course1")]
    assert max(row["p_value"] for row in session.score(false)["results"]) < 0.05


def test_validation_facts_are_judged_as_unseen_claims_so_that_they_can_set_a_threshold(scored):
    model, hidden = scored
    rows = kgc.score(model, map(model.graph.decode, model.graph.valid))["results"]
    assert all(row["known"] for row in rows)
    assert np.mean([row["probability"] for row in rows]) == pytest.approx(
        np.mean(chances(model, hidden)), abs=0.1
    )


def test_a_rejected_triple_is_never_suggested_until_it_is_added(company):
    best = facts_of(kgc.suggest(company, top=1)["results"])
    model = kgc.update(company.model, reject=best)[0]
    for each in (model, kgc.train(model, resume=True, epochs=1, wave_steps=50)):
        assert best[0] not in facts_of(kgc.suggest(each, top=100)["results"])
        (row,) = kgc.score(each, best)["results"]
        assert (row["probability"], row["rejected"]) == (0, True)
    assert chances(kgc.update(model, add=best)[0], best)[0] > 0.9


def test_the_audit_is_steady_under_unrelated_edits_and_keeps_to_a_relation(building):
    edits = [(f"box{k}", "has_point", f"temp{k}") for k in range(11)]
    before, after = (
        kgc.score(model, relation="tag")["results"]
        for model in (building, kgc.update(building, remove=edits)[0])
    )
    assert len(before) == 36 and {row["relation"] for row in before} == {"tag"}
    assert min(row["probability"] for row in before + after) > 0.5


def test_the_sharpest_conflict_comes_first_with_a_count_of_the_rest(cli, building, tmp_path):
    kgc.update(building, "m.pt", add=[("temp3", "feeds", "zone1")])
    (tmp_path / "c.csv").write_text("box0,feeds,zone1\n")
    (row,) = cli("score", "m.pt", "c.csv", "--no-header", "--json")["results"]
    assert facts_of(row["conflicts"])[2:] == [("temp3", "feeds", "zone1")]
    assert "and 2 more" in cli("score", "m.pt", "c.csv", "--no-header")


def test_a_schema_is_shown_edited_and_given_back(cli, building, tmp_path):
    kgc.save(building, "m.pt")
    shown = cli("schema", "m.pt", "-o", "s.toml", "--json")
    (feeds,) = (row for row in shown["results"] if row["relation"] == "feeds")
    kinds = [[*kind.values()][:4] for kind in feeds["subject"]["kinds"]]
    assert kinds == [["Box", 60, 0, "one"], ["like fan0", 2, 2, "many"]]
    assert "many, one Thermometer, one Valve" in cli("schema", INPUTS / "building.csv")
    cli("update", "m.pt", "--schema", "s.toml", "-o", "same.pt")
    assert kgc.schema("same.pt") == shown and kgc.score("same.pt") == kgc.score(building)

    edited = tomllib.loads((tmp_path / "s.toml").read_text())
    edited["relations"]["feeds"]["subject"]["kinds"] = [
        {"kind": "Box", "values": "many", "one_of": []},
        {"kind": "like fan1", "values": "none"},
    ]
    (tmp_path / "s.toml").write_text(tomli_w.dumps(edited))
    claims = [("box0", "feeds", "fan1"), ("fan0", "feeds", "box1")]
    assert chances(building, claims, "conflicts")[0] != []
    cli("update", "m.pt", "--schema", "s.toml", "-o", "u.pt")
    resumed = kgc.train("u.pt", resume=True, epochs=1)
    for model in ("u.pt", resumed, kgc.train(INPUTS / "building.csv", schema="s.toml", **QUICK)):
        assert chances(model, claims, "conflicts")[0] == [] and chances(model, claims)[1] == 0
        broken = kgc.score(model, top=60)["results"]
        assert [row["forbidden"] and not row["probability"] for row in broken] == [True] * 59 + [
            False
        ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[relations.fedes]", "Did you mean 'feeds'"),
        ("[relations.feeds]\noneway = true", "Did you mean 'one_way'"),
        ('[relations.feeds]\none_way = "no"', "one_way cannot be 'no'"),
        ('[relations.feeds.object]\nvalues = "two"', "feeds, object: values must be"),
        ('[relations.feeds.object]\nkinds = ["Box"]', "must be a table"),
        ('[relations.feeds.object]\nkinds = [{kind = "Bx", values = "one"}]', "Did you mean 'Box'"),
        ('[relations.feeds.object]\nkinds = [{kind = "box2", values = "one"}]', "unknown kind"),
        ('[relations.type.subject]\nkinds = [{kind = "Box", values = "many"}]', "no types count"),
    ],
)
def test_a_wrong_schema_is_refused_with_its_place(building, tmp_path, text, message):
    (tmp_path / "s.toml").write_text(text)
    with pytest.raises(kgc.InputError, match=message):
        kgc.update(building, schema=tmp_path / "s.toml")


def test_an_update_stores_the_probabilities_of_a_model_that_has_none(scored, caplog):
    added = [("newcomer", "enrolled_in", "programme1")]
    old = replace(kgc.update(scored[0], add=added)[0], attachments=[])
    late = chances(old, scored[1])
    assert "kgc update FILE -o FILE" in caplog.text
    upgraded = kgc.update(old)[0]
    assert upgraded.part(Calibration) and chances(upgraded, scored[1]) == pytest.approx(late)
    assert np.mean(late) == pytest.approx(np.mean(chances(*scored)), abs=0.05)
    with pytest.raises(kgc.InputError, match="nothing to change"):
        kgc.update(upgraded)
