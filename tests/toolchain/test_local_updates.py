"""An update that works out only its neighbourhood, against working out everything."""

import numpy as np
import pytest

import kgc
from kgc.compile import mending
from kgc.hardware.chips.usage import placed_size
from kgc.hardware.engines.engine import Engine
from kgc.models.graph.graph import build_graph
from kgc.runtime.jobs import Workers
from kgc.runtime.runs import run_tiles
from tests.graphs import chip_file, clubs, with_embedding, with_link

FACTS = clubs(30, 4)
QUICK = {"dimension": 16, "epochs": 8, "wave_steps": 50, "validations": 1}


def changes(graph, count):
    """Facts come, go and come back; so do entities, whose names renumber each other."""
    rng, added, gone = np.random.default_rng(0), [], []
    for _ in range(count):
        subject, relation, target = graph.decode(graph.train[rng.integers(len(graph.train))])
        new = [f"new{k}" for k in rng.integers(9, size=2)]
        kinds = [
            (subject, relation, rng.choice(graph.entities)),
            (new[0], relation, target),
            (new[0], relation, new[1]),
            graph.decode(graph.valid[rng.integers(len(graph.valid))]),
            *gone[-1:],
        ]
        add = [kinds[k] for k in rng.choice(len(kinds), rng.integers(3), replace=False)]
        remove = [(subject, relation, target)] * int(rng.integers(2))
        remove += [added.pop(0)] if added and rng.random() < 0.6 else []
        added, gone = added + [fact for fact in add if fact not in added], gone + remove
        yield {"add": add, "remove": remove}


def everything(session):
    asked = [(name, "knows", "?") for name in session.model.graph.entities[-12:]]
    asked += [("?", "lives_in", "town0"), ("person3.1", "meets_in", "?")]
    results = session.query(file=asked, top=0, include_known=True)["results"]
    rows = [sorted(result["answers"], key=lambda row: row["entity"]) for result in results]
    return np.array([[[x["score"], x["probability"], x["known"]] for x in each] for each in rows])


def reopened(source, path):
    kgc.save(source, path)
    return kgc.load(path)


@pytest.fixture(scope="module")
def trained():
    return kgc.train(
        build_graph(FACTS, [("person1.0", "knows", f"person2.{k}") for k in range(4)]), **QUICK
    )


@pytest.mark.parametrize("settings", [{}, {"layers": 2}, {"model": "hybrid"}], ids=str)
@pytest.mark.parametrize("compiled", [False, True])
def test_a_session_answers_as_a_new_one_would(trained, tmp_path, settings, compiled):
    model = kgc.train(trained.graph, wave=True, **QUICK | settings) if settings else trained
    model = with_link(model, -2)
    session = kgc.Session(kgc.compile_model(model, tolerance=1) if compiled else model)
    for step, change in enumerate(changes(model.graph, 16)):
        everything(session)
        session.update(**change)
        if step % 4 == 3:
            ours = everything(session)
            fresh = reopened(session.model, tmp_path / "m.pt")
            fresh = kgc.compile_model(fresh, steps=model.embedding.steps) if compiled else fresh
            np.testing.assert_allclose(ours, everything(kgc.Session(fresh)), atol=1e-4)


def test_only_touched_tiles_and_cores_change_and_all_still_fit(trained, tmp_path, monkeypatch):
    trained = with_link(trained, -2)
    monkeypatch.setattr(mending, "FEW_ENTITIES", 0)
    limits = {"neurons": 200, "output_axons": 0, "input_axons": 500, "synapse_entries": 500}
    chip = chip_file(tmp_path / "chip.toml", "outputs = 60", cores=16, **limits)
    program = first = kgc.compile_model(trained, chip=chip, tolerance=1)
    kept = 0
    crowd = {"add": [(f"late{k}", "member_of", f"club{k}") for k in range(25)]}
    for change in [*changes(trained.graph, 10), crowd, {"remove": crowd["add"]}]:
        before, program = program, kgc.update(program, **change)[0]
        kept += sum(tile in before.tiles for tile in program.tiles)
        stored = reopened(program, tmp_path / "p.kgc")
        sizes = [placed_size(network, stored.target) for _, network in stored.placed()]
        assert sum(size["synapses"] for size in sizes) == stored.summary["synapses"]
        assert placed_size(stored.answering.network, stored.target) == stored.summary["query"]
        if change is crowd:
            assert stored.summary["query"]["cores"] > before.summary["query"]["cores"]
        fresh = kgc.compile_model(stored.model, steps=trained.embedding.steps)
        by_tile, whole = {}, kgc.run(stored, engine="event")
        for tile, outputs, _ in run_tiles(stored, Engine("event"), Workers(), hidden=True):
            tile.enter(stored.network, outputs, by_tile)
        np.testing.assert_equal(by_tile, whole.outputs)
        np.testing.assert_array_equal(whole.first_spike, kgc.run(fresh, engine="event").first_spike)
    assert len(first.tiles) > 4 and kept > 3 * len(first.tiles)
    assert kgc.info(program)["valid_mrr_chip"] == fresh.summary["valid_mrr_chip"]


def test_an_update_from_an_older_release_is_worked_out_anew_by_the_next(trained):
    older = kgc.update(trained, add=[("new", "knows", "person0.0"), ("club0", "knows", "club5")])[0]
    blank = np.concatenate([trained.embedding.first.weights, trained.embedding.first.blank])
    older = with_embedding(
        older, layers=trained.embedding.with_weights(blank).layers, rule=trained.embedding.rule
    )
    later = {"add": [("person20.0", "knows", "person21.0")]}
    for source in (older, kgc.compile_model(older, tolerance=1)):
        session = kgc.Session(source)
        everything(session)
        session.update(**later)
        assert not np.array_equal(session.model.embedding.first.weights, blank)
        fresh = session.model if source is older else kgc.compile_model(session.model, tolerance=1)
        np.testing.assert_allclose(everything(session), everything(kgc.Session(fresh)), atol=1e-4)
