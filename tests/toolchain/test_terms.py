"""A term that kgc does not have, added as the architecture page says."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pytest

import kgc
from kgc.models.terms.term import Term, TermScorer

QUESTION = {"subject": "person0.0", "relation": "knows", "top": 0}


@pytest.fixture
def favourite():
    """A term that gives one entity the score 1."""

    @dataclass(frozen=True, eq=False)
    class Favourite(Term):
        tag: ClassVar[str] = "favourite"
        entity: int

        def scorer(self, context):
            return FavouriteScorer(self, context)

    class FavouriteScorer(TermScorer):
        def scores(self, anchors, roles):
            scores = np.zeros((len(anchors), len(self.graph.entities)), np.float32)
            scores[:, self.term.entity] = 1
            return scores

    return Favourite


def scores(source):
    return {x["entity"]: x["score"] for x in kgc.query(source, **QUESTION)["results"][0]["answers"]}


def test_a_term_without_a_lowering_is_stored_and_added_by_the_host(
    model, program, favourite, tmp_path
):
    weights = np.full_like(model.match.weights, 0.5)
    longer = model.with_part(favourite(weights, model.graph.entity.number("town1")))
    summary = kgc.compile_model(longer, tmp_path / "longer.kgc").summary
    assert summary["ran"] == {"match": "chip", "wave": "chip", "favourite": "host"}
    assert "favourite term has no lowering" in summary["on_the_host_because"]
    for before, after in ((model, longer), (program, tmp_path / "longer.kgc")):
        expected = scores(before)
        expected["town1"] += 0.5
        assert scores(after) == pytest.approx(expected, abs=1e-5)
