"""A term that kgc does not have, added as the architecture page says."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import pytest

import kgc
from kgc.compile.answering import network  # noqa: F401  (It finds the lowerings.)
from kgc.compile.lowering.term import Lowering
from kgc.models.settings.fields import Settings
from kgc.models.terms.term import Prior, Term, TermScorer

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

        def fact_effects(self, triple, found, embed):
            return {}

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


def test_resuming_refuses_a_term_that_it_would_lose(model, folder, favourite):
    longer = model.with_part(favourite(model.match.weights, 0))
    with pytest.raises(kgc.InputError, match="favourite term"):
        kgc.train(folder, resume=longer, epochs=1)


@pytest.mark.parametrize("tag", Prior.by_tag().keys() & Lowering.by_tag().keys())
def test_a_priors_lowering_gives_the_hosts_scores_through_updates(model, tag, tmp_path):
    """The match's gap is below 0.002, and the wave's would hide a small fault."""
    weights = np.linspace(-3, 3, len(model.match.weights), dtype=np.float32)
    prior = Prior.by_tag()[tag].of(weights, model.graph, Settings.stored(model.settings))
    session = kgc.Session(
        kgc.compile_model(replace(model, terms=[model.match, prior]), tolerance=1)
    )
    for added in ([], [("Ada", "knows", "person0.0"), ("person1.0", "lives_in", "town0")]):
        session.update(add=added, remove=[("person0.0", "knows", "person0.1")] if added else [])
        on_the_chip = session.snapshot.scorer
        kgc.save(session.source, tmp_path / "saved.kgc")
        saved = kgc.Session(tmp_path / "saved.kgc").snapshot
        assert saved.ran["ran"][tag] == "event"
        asked = np.indices((len(saved.model.graph.entities), len(weights))).reshape(2, -1)
        for chip in (on_the_chip, saved.scorer):
            np.testing.assert_allclose(
                chip.answers(*asked), saved.host().answers(*asked), atol=0.01
            )
