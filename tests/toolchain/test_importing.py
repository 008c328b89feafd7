"""Tables of vectors from other tools."""

import re
from dataclasses import replace

import numpy as np
import pytest

import kgc
from kgc.api import assembling
from kgc.models.scoring.decoders import DECODERS
from kgc.models.terms.wave import WaveTerm
from kgc.models.training import imported
from kgc.reasoning import fitting
from tests.graphs import clubs, write

FACTS = clubs(2)
ENTITIES = sorted({name for fact in FACTS for name in fact[::2]})
RELATIONS = sorted({fact[1] for fact in FACTS})


@pytest.fixture(autouse=True)
def shared_calibrations(monkeypatch):
    monkeypatch.setattr(assembling, "calibrate", fitting.calibrate)


def random_rows(names, width):
    values = np.random.default_rng(width).normal(size=(len(names), width)).round(3).tolist()
    return [[name, *row] for name, row in zip(names, values, strict=True)]


def from_rows(folder, entities=None, relations=None, decoder="complex", **options):
    return kgc.import_embeddings(
        FACTS,
        entities=write(folder / "e.tsv", entities or random_rows(ENTITIES, 4)),
        relations=write(folder / "r.tsv", relations or random_rows(RELATIONS, 4)),
        decoder=decoder,
        **options,
    )


def scores_of(model):
    entities, relations = model.graph.shape
    roles, anchors = np.indices((2 * relations, entities)).reshape(2, -1)
    return kgc.Session(model).snapshot.scorer.answers(anchors, roles)


@pytest.fixture(scope="module")
def shallow(folder):
    return kgc.train(folder, model="shallow", dimension=8, decoder_terms=False)


def rescaled(model, graph, factor, **options):
    """Import a model's vectors with all scores multiplied."""
    session = kgc.Session(model)
    names, table = session.relation_embeddings()
    tables = {"entities": session.embeddings(), "relations": (names, factor * table)}
    return kgc.import_embeddings(graph, **tables, decoder="complex", **options)


@pytest.mark.parametrize("decoder", DECODERS)
def test_an_export_comes_back_with_its_scores(cli, tmp_path, decoder):
    width = 2 * np.prod(DECODERS[decoder].row_shape(4))
    model = from_rows(tmp_path, relations=random_rows(RELATIONS, width), decoder=decoder)
    kgc.export(model, "v.csv", format="embeddings")
    tables = "--entities", "v.csv", "--relations", "v.relations.csv"
    summary = cli(
        "import", write(tmp_path / "g.tsv", FACTS), *tables, "--decoder", decoder, "--json"
    )
    assert (summary["triples"], summary["valid_triples"]) == (len(FACTS), 0)
    assert summary["valid_mrr_facts"] == "training"
    np.testing.assert_allclose(scores_of(kgc.load("model.pt")), scores_of(model), atol=1e-4)


def test_a_trained_model_comes_back_but_for_its_reflexive_scores(folder, tmp_path):
    model = kgc.train(folder, model="shallow", dimension=8, epochs=5)
    kgc.export(model, tmp_path / "v.tsv", format="embeddings")
    tables = {"entities": tmp_path / "v.tsv", "relations": tmp_path / "v.relations.tsv"}
    back = kgc.import_embeddings(folder, **tables, decoder="complex")
    others = ~np.tile(np.eye(len(model.graph.entities), dtype=bool), (2 * len(RELATIONS), 1))
    np.testing.assert_allclose(scores_of(back)[others], scores_of(model)[others], atol=1e-4)
    assert np.array_equal(back.graph.valid, model.graph.valid)


def test_without_inverses_a_fact_scores_the_same_from_both_ends(tmp_path):
    scores = scores_of(from_rows(tmp_path)).reshape(2, len(RELATIONS), len(ENTITIES), -1)
    np.testing.assert_allclose(scores[0], scores[1].swapaxes(1, 2), atol=1e-5)


@pytest.mark.parametrize(
    ("top", "left_out"),
    [(["entity", "a", "b", "c", "d"], 0), (["", 0, 1, 2, 3], 0), ([16, 4], 1), (["x", 1, 2], 1)],
)
def test_headers_order_and_other_rows_change_nothing(tmp_path, top, left_out):
    plain = from_rows(tmp_path)
    other = from_rows(tmp_path, [top, *random_rows(ENTITIES, 4)[::-1]])
    assert np.array_equal(scores_of(other), scores_of(plain))
    assert other.summary.get("entity_rows_left_out", 0) == left_out


ROWS = random_rows(ENTITIES, 4)
INVERSES = [f"{name}_inverse" for name in RELATIONS]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"entities": ROWS[1:]}, "e.tsv has no vector for the entity 'club0', and lacks 1 of"),
        ({"entities": [*ROWS[1:], ["Club0", 1, 2, 3, 4]]}, "line 16 begins with 'Club0'"),
        ({"entities": [*ROWS, ROWS[2]]}, "line 17: 'person0.0' already has a vector, in line 3"),
        ({"entities": [*ROWS[1:], ROWS[0][:4]]}, "line 16: expected 4 numbers, as in line 1"),
        ({"entities": [["club0", 1, "nan", 3, 4], *ROWS[1:]]}, "line 1, column 3: expected a fin"),
        ({"entities": [*ROWS[1:], ["club0", 1, 2, "", 4]]}, "line 16, column 4"),
        ({"entities": [*ROWS[1:], ["club0", 1e99, 2, 3, 4]]}, "line 16, column 2"),
        ({"entities": [[row[0], 1e30, 2, 3, 4] for row in ROWS]}, "too large"),
        (
            {"entities": random_rows(ENTITIES, 3)},
            "e.tsv, line 1: the complex decoder needs an even",
        ),
        ({"decoder": "rescal"}, "r.tsv, line 1: for entities of 4 numbers, rescal needs 16"),
        ({"relations": random_rows(RELATIONS + INVERSES, 4)}, "line 8: 'member_of_inverse' is no"),
        ({"decoder": "rotate"}, "'rotate'"),
        ({"hops": 2}, "Give --wave too"),
    ],
)
def test_a_wrong_table_is_refused_with_its_place(tmp_path, given, message):
    with pytest.raises(kgc.InputError, match=re.escape(message)):
        from_rows(tmp_path, **given)


def test_the_output_cannot_replace_a_table(tmp_path):
    with pytest.raises(kgc.InputError, match=r"r\.tsv"):
        from_rows(tmp_path, output=tmp_path / "r.tsv")


@pytest.mark.parametrize("validated", [True, False])
def test_a_wave_weighs_the_same_beside_scores_of_any_scale(shallow, folder, validated):
    graph = folder if validated else folder / "train.txt"
    tiny, huge = (rescaled(shallow, graph, k, wave=True, wave_steps=8) for k in (2**-12, 2**12))
    assert tiny.wave
    assert np.array_equal(kgc.embeddings(tiny)[1], kgc.embeddings(shallow)[1])
    np.testing.assert_allclose(scores_of(tiny), scores_of(huge), atol=1e-3)
    assert tiny.summary["valid_mrr"] >= tiny.summary["valid_mrr_match"]


def test_a_wave_that_harms_validation_facts_is_turned_down(shallow, folder, monkeypatch):
    def with_harmful_wave(*arguments):
        model = with_wave(*arguments)
        term = model.part(WaveTerm)
        loops = replace(term.wave, itself=term.wave.itself + 100)
        model = model.with_part(replace(term, weights=np.ones_like(term.weights), wave=loops))
        return replace(model, summary=model.summary | {"valid_mrr": 0.0})

    with_wave = imported.with_wave
    monkeypatch.setattr(imported, "with_wave", with_harmful_wave)
    summary = rescaled(shallow, folder, 1, wave=True, wave_steps=8).summary
    assert summary["weights"]["wave"] < 0.25
    assert summary["valid_mrr"] >= summary["valid_mrr_match"]


def test_probabilities_do_not_depend_on_the_scale_of_scores(shallow, folder, monkeypatch, tmp_path):
    monkeypatch.setattr(fitting, "FEWEST_FOR_SCORES", 10)
    claims = [("person0.0", "knows", "person1.0"), shallow.graph.decode(shallow.graph.valid[0])]
    found = []
    for factor in (2**-12, 2**12):
        rescaled(shallow, folder, factor, output=tmp_path / "m.pt")
        rows = kgc.score(tmp_path / "m.pt", claims)["results"]
        found.append([(row["score"] / factor, row["probability"]) for row in rows])
    np.testing.assert_allclose(*found, rtol=1e-3)
    own = [row["score"] for row in kgc.score(shallow, claims)["results"]]
    assert [score for score, _ in found[1]] == pytest.approx(own, abs=1e-3)


def test_an_imported_model_is_a_whole_one(shallow, folder, tmp_path):
    model = rescaled(shallow, folder, 1000, wave=True, wave_steps=8, output=tmp_path / "m.pt")
    program = kgc.compile_model(tmp_path / "m.pt")
    assert kgc.info(program)["imported_from"] == "arrays"
    on_chip = kgc.evaluate(program, folder, engine="event")
    assert set(on_chip["ran"].values()) >= {"event"}
    assert on_chip["mrr"] == pytest.approx(kgc.evaluate(model, folder)["mrr"], abs=0.03)
    assert kgc.report(program, engine="event")["query"]

    fact = "Ada", "member_of", "club3"
    updated, _ = kgc.update(program, add=[fact])
    asked = {"subject": "Ada", "relation": "member_of", "include_known": True, "engine": "event"}
    (result,) = kgc.query(updated, **asked)["results"]
    assert result["answers"][0]["entity"] == "club3"
    assert kgc.explain(updated, "Ada", "knows", "person3.0", engine="event")["paths"]
    resumed = kgc.train(updated, resume=True, epochs=2, wave_steps=2)
    assert "Ada" in kgc.embeddings(resumed)[0]
