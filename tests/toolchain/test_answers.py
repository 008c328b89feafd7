import numpy as np
import pytest

import kgc
from tests.graphs import clubs


def answers(source, **question):
    return kgc.query(source, **question)["results"][0]["answers"]


def fact_score(source, fact):
    return kgc.score(source, [fact])["results"][0]["score"]


def test_known_facts_are_left_out_or_marked(program):
    question = {"object": "club2", "relation": "member_of", "top": 0}
    everything = answers(program, include_known=True, **question)
    assert len(everything) == 44
    assert {row["entity"] for row in everything if row["known"]} == {
        f"person2.{k}" for k in range(6)
    }
    assert [row["score"] for row in everything] == sorted(
        (row["score"] for row in everything), reverse=True
    )
    unknown = [pytest.approx(row) for row in everything if not row["known"]]
    assert answers(program, **question) == unknown
    assert answers(program, **question | {"top": 3}) == unknown[:3]


def test_a_file_of_queries_is_answered_in_its_order(program):
    results = kgc.query(program, file=[("?", "knows", "person1.1"), ("club0", "meets_in", "?")])[
        "results"
    ]
    singles = (
        answers(program, object="person1.1", relation="knows"),
        answers(program, subject="club0", relation="meets_in"),
    )
    assert [(row["subject"], row["object"]) for row in results] == [
        (None, "person1.1"),
        ("club0", None),
    ]
    for row, single in zip(results, singles, strict=True):
        assert [a["score"] for a in row["answers"]] == pytest.approx(
            [a["score"] for a in single], abs=1e-4
        )


def test_probabilities_tell_true_from_false(folder, program):
    false = [(f"person0.{k}", "knows", f"person1.{k}") for k in range(6)]
    assert (
        np.mean([row["probability"] for row in kgc.score(program, folder / "test.txt")["results"]])
        > 0.8
    )
    assert np.mean([row["probability"] for row in kgc.score(program, false)["results"]]) < 0.2
    mixed = [("person0.0", "knows", "person0.1"), false[0], ("person2.0", "knows", "person2.1")]
    assert (
        kgc.score(program, mixed, least_plausible_first=True)["results"][0]["object"] == "person1.0"
    )
    # Told that true facts are the negatives, calibration must be far less sure of one.
    claims = folder / "test.txt"
    for negatives, low, high in ((false, 0.8, 1), (folder / "valid.txt", 0.3, 0.7)):
        rows = kgc.score(program, claims, negatives=negatives)["results"]
        assert low < np.mean([row["probability"] for row in rows]) < high


@pytest.mark.parametrize(
    "settings",
    [{}, {"layers": 2, "neighbours": 3}, {"model": "hybrid"}, {"model": "frozen-rgcn"}],
    ids=str,
)
@pytest.mark.parametrize("compiled", [False, True])
def test_an_effect_is_what_removing_the_fact_does(settings, compiled):
    source, fact = (
        kgc.train(clubs(), epochs=15, dimension=16, wave=False, **settings),
        ("person0.0", "lives_in", "town0"),
    )
    source = kgc.compile_model(source) if compiled else source
    # Vectors that are no spike times are rounded to synapses, in a format that follows the graph.
    tolerance = 0.03 if compiled and "model" in settings else 1e-3
    result = kgc.explain(source, *fact)
    assert result["score"] == pytest.approx(fact_score(source, fact), abs=tolerance)
    assert result["edges"][0]["effect"] > 0
    for edge in (result["edges"][0], result["edges"][-1]):
        without = kgc.update(source, remove=[(edge["subject"], edge["relation"], edge["object"])])[
            0
        ]
        assert edge["effect"] == pytest.approx(
            result["score"] - fact_score(without, fact), abs=tolerance
        )
