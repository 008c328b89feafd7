"""A curator's round trip: rows out, verdicts in, and the graph as it then is."""

from dataclasses import replace

import numpy as np
import pytest

import kgc
from tests.conftest import INPUTS
from tests.graphs import clubs, write

HELD = ("club0", "meets_in", "town0")
FALSE = ("club0", "meets_in", "town1")
BRIEFLY = {"epochs": 1, "wave_steps": 1}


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
