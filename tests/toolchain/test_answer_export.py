"""The script in the docs, on exported answer networks, against `kgc.query`."""

import io
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import kgc
from kgc.compile.answering.network import AnswerNetwork
from kgc.compile.exporters import query_tables
from kgc.compile.lowering import link
from kgc.hardware import synapses
from kgc.hardware.host import memory
from kgc.runtime.snapshot import Snapshot
from tests.graphs import clubs
from tests.test_docs import ROOT, blocks

FIXTURES = Path(__file__).parents[1] / "fixtures"
SCRIPT = blocks(ROOT / "docs/exporting-answers.md", "python")[0]


def stored(name):
    return kgc.load(FIXTURES / f"{name}.kgc")


def check(program, path, exact=True):
    """Compare the spikes of some queries in each role, and then scores by name, with kgc's."""
    script = {}
    exec(SCRIPT, script)
    kgc.export(program, path / "answers.npz", format="answers")
    f = script["load"](path / "answers.npz")
    session = kgc.Session(program)
    graph, encoder = session.model.graph, program.encoder(session.snapshot.host())
    # The first fact is an added one, if there is any, and the last entity is the newest.
    anchors = {*graph.train[0, ::2].tolist(), len(graph.entities) // 2, len(graph.entities) - 1}
    for anchor in anchors:
        for role in range(2 * len(graph.relations)):
            ours, _, _ = script["encode"](f, anchor, role)
            stimuli = encoder.encode(np.array([anchor]), np.array([role])).stimuli
            for name, sent in stimuli.dense(0, encoder.network).items():
                ours[name][: len(sent)] -= sent.reshape(len(sent), -1)
                assert abs(ours[name]).max() <= (0 if exact else 1)
        for end in ("subject", "object"):
            asked = {end: graph.entities[anchor], "relation": graph.relations[graph.train[0, 1]]}
            (result,) = session.query(**asked, top=0, include_known=True)["results"]
            theirs = {answer["entity"]: answer["score"] for answer in result["answers"]}
            expected = np.array([theirs[name] for name in f["entities"]])
            assert np.ptp(expected) > 0
            tolerance = (1e-6 if exact else 1e-3) * abs(expected).max()
            assert script["scores"](f, **asked) == pytest.approx(expected, abs=tolerance)
    return f


def with_newcomers(program):
    """Add an entity that has a trained neighbour, and one that has none."""
    graph = program.model.graph
    relation = graph.relations[0]
    added = [("new", relation, graph.entities[0]), ("lone", relation, "new")]
    return kgc.update(program, add=added)[0]


def test_the_script_needs_no_kgc():
    assert "kgc" not in SCRIPT


def test_a_default_model(program, tmp_path):
    assert {"match", "wave"} <= {*check(program, tmp_path)["projection_name"]}


def test_an_updated_program_with_new_entities(program, tmp_path):
    f = check(with_newcomers(program), tmp_path)
    assert "lone" in f["entities"]
    assert len(f["reach"]) > 1


def test_a_wave_alone(tmp_path):
    assert "vectors" not in check(stored("v2-wave-alone"), tmp_path)


def test_the_handicap_of_new_entities_in_every_query(tmp_path):
    f = check(with_newcomers(stored("v2-wave")), tmp_path, exact=False)
    assert ((f["rule_anchor"] == -1) & (f["rule_role"] == -1)).any()


@pytest.mark.parametrize("decoder", ["complex", "rescal"])
def test_a_table(decoder, tmp_path):
    model = kgc.train(clubs(2), model="shallow", decoder=decoder, dimension=8, epochs=3)
    f = check(kgc.compile_model(model, tolerance=1), tmp_path, exact=decoder != "rescal")
    assert f["population_name"].tolist() == ["answer"]


def test_a_direct_link_with_and_without_hubs(tmp_path):
    program = stored("v2-linked")
    whole = check(program, tmp_path)["link"].nnz
    fewer = [
        replace(each, most_edges=1) if each.tag == "link" else each
        for each in program.answering.lowerings
    ]
    with_hubs = replace(program, answering=AnswerNetwork.of(program.model, fewer))
    assert check(with_hubs, tmp_path)["link"].nnz < whole


@pytest.mark.parametrize("decoder", query_tables.HOST_DECODERS)
def test_a_match_on_the_host_is_carried(decoder, tmp_path):
    program = stored("v2-transe")
    match = program.model.match
    table = match.decoder.table
    if decoder == "transr":
        shape = len(table), table.shape[1] + 1, table.shape[1]
        table = np.random.default_rng(0).normal(0, 0.1, shape).astype(np.float32)
    match = replace(match, decoder=replace(match.decoder, name=decoder, table=table))
    program = replace(program, model=program.model.with_part(match))
    if decoder == "transe":
        program = with_newcomers(program)
    assert check(program, tmp_path)["host_decoder"] == decoder


def test_what_the_format_cannot_express_is_refused(monkeypatch, tmp_path):
    monkeypatch.delattr(link._LinkEncoder, "tables")
    monkeypatch.setattr(query_tables, "HOST_DECODERS", ())
    for name, part in (("v2-linked", "the link term"), ("v2-transe", "the decoder transe")):
        with pytest.raises(kgc.ChipError, match=f"cannot express {part}"):
            kgc.export(stored(name), tmp_path / "a.npz", format="answers")
    assert not [*tmp_path.iterdir()]


def test_a_program_without_an_answer_network_says_why(cli, model):
    export = "export", "--format", "answers", "-o", "a.npz"
    assert "earlier release" in cli(*export, FIXTURES / "v1.kgc", code=2)
    kgc.compile_model(model, "old.kgc", chip="loihi1", tolerance=1)
    assert "has no graded spikes" in cli(*export, "old.kgc", code=2)
    kgc.save(with_newcomers(kgc.load("old.kgc")), "old.kgc")
    assert "has no graded spikes" in cli(*export, "old.kgc", code=2)


def test_a_model_is_compiled_first_and_one_file_is_written(cli, folder):
    Path("a.relations.npz").write_text("mine")
    written = []
    for name in ("model.pt", "model.kgc"):
        result = cli("export", folder / name, "--format", "answers", "-o", "a.npz", "--json")
        assert result["files"] == ["a.npz"]
        written.append(np.load(io.BytesIO(Path("a.npz").read_bytes())))
    assert all(np.array_equal(array, written[1][name]) for name, array in written[0].items())
    assert Path("a.relations.npz").read_text() == "mine"
    same = folder / "model.kgc"
    assert "also an input" in cli("export", same, "--format", "answers", "-o", same, code=2)


def test_too_little_memory_is_refused_before_anything_runs(program, monkeypatch, tmp_path):
    for module in (memory, synapses):
        monkeypatch.setattr(module, "available_memory", lambda *_: 1000)
    monkeypatch.delattr(Snapshot, "run")
    with pytest.raises(kgc.InputError, match=r"exporting .* needs about .* --channels"):
        kgc.export(program, tmp_path / "a.npz", format="answers")
