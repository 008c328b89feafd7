import os
import resource
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import kgc
from kgc.attributes.head import Head
from kgc.compile.program import Program
from kgc.hardware.host import records
from kgc.hardware.network.ir import Population
from kgc.models.nn import design
from kgc.storage import files
from kgc.storage.files import read_item
from tests.graphs import clubs

FIXTURES = Path(__file__).parents[1] / "fixtures"
# What the release that wrote each file computed from it.
PINNED = {**np.load(FIXTURES / "v1-vectors.npz"), **np.load(FIXTURES / "v2-vectors.npz")}


def vectors_of(path):
    if "head" in path.name:
        head = read_item(path, Head)
        return head, head.outputs(np.arange(len(head.vectors)))
    return kgc.load(path), kgc.embeddings(path)[1]


@pytest.mark.parametrize("name", PINNED)
def test_stored_files_give_the_vectors_they_did_whatever_todays_constants(
    name, tmp_path, monkeypatch
):
    for constant in ("LATENCY_RANGE", "SPARE_DELAYS", "NORMAL_WEIGHT_LIMIT", "ADDED_PLACES"):
        monkeypatch.setattr(design, constant, 7)
    item, vectors = vectors_of(FIXTURES / name)
    kgc.save(item, tmp_path / name)
    for found in (vectors, vectors_of(tmp_path / name)[1]):
        np.testing.assert_allclose(found[: len(PINNED[name])], PINNED[name], rtol=1e-5, atol=1e-6)


def test_a_stored_wave_gives_the_scores_it_did():
    program, pinned = kgc.load(FIXTURES / "v2-wave.kgc"), np.load(FIXTURES / "v2-wave.npz")
    for source, scores in ((program, pinned["chip"]), (program.model, pinned["float"])):
        found = kgc.Session(source).snapshot.scorer.answers(*pinned["queries"].T)
        np.testing.assert_allclose(found, scores, atol=1e-4)


@pytest.mark.parametrize("name", ["graded", "paper", "hybrid", "updated"])
def test_a_program_of_format_1_takes_its_spikes_and_does_every_job(name, tmp_path):
    kgc.save(kgc.load(FIXTURES / f"v1-{name}.kgc"), path := tmp_path / "again.kgc")
    assert kgc.verify(path, spikes=FIXTURES / f"v1-{name}.npz")["differing"] == 0
    fact = "person0.0", "member_of", "club0"
    score = kgc.score(path, [fact])["results"][0]["score"]
    assert kgc.explain(path, *fact)["score"] == pytest.approx(score, abs=0.02)
    assert kgc.report(path)["neurons"] == kgc.info(path)["neurons"]
    assert ("valid_mrr" in kgc.info(path)) == (name != "updated")
    assert kgc.update(path, add=[("stranger", "knows", "person0.0")])[1]["entities_added"] == 1


def test_a_head_and_an_interrupted_training_of_format_1_go_on():
    results = kgc.attributes.predict(FIXTURES / "v1-head.pt", all=True)["results"]
    sides = {row["entity"]: row["value"] for row in results}
    assert (sides["club0"], sides["club1"]) == ("young", "old")
    assert kgc.run(FIXTURES / "v1.kgc", spikes=FIXTURES / "v1-spikes.npz").first_spike.max() > 0
    assert kgc.train(clubs(2, 4), resume=FIXTURES / "v1-interrupted.pt").summary["best_epoch"] > 5


def test_a_field_that_a_file_lacks_takes_its_default(program):
    header, arrays = records.flatten(program.network.populations[0])
    del header["core"], header["neuron"]["inhibition_exponent"]
    population = records.restore(Population, header, arrays)
    assert (population.core, population.neuron.inhibition_exponent) == (None, 0)


def test_a_program_is_stored_whole(program):
    header, arrays = records.flatten(program)
    again = records.flatten(records.restore(Program, header, arrays))
    np.testing.assert_equal(again, (header, arrays))


@pytest.mark.parametrize("name", ["model.pt", "model.kgc"])
def test_a_truncated_or_damaged_file_is_refused(folder, tmp_path, name):
    whole = (folder / name).read_bytes()
    middle = len(whole) // 3
    for broken in (
        whole[:middle],
        whole[:middle]
        + bytes(b ^ 255 for b in whole[middle : middle + 200])
        + whole[middle + 200 :],
    ):
        (tmp_path / name).write_bytes(broken)
        with pytest.raises(kgc.InputError, match="truncated or damaged"):
            kgc.load(tmp_path / name)


def test_a_newer_format_asks_for_an_upgrade(model, program, tmp_path, monkeypatch):
    for item in (model, program):
        with monkeypatch.context() as patch:
            patch.setattr(files, "VERSION", 99)
            kgc.save(item, tmp_path / "file")
        with pytest.raises(kgc.InputError, match="Upgrade kgc"):
            kgc.load(tmp_path / "file")


def test_loading_runs_no_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "sprung"),)

    torch.save({"format": Trap()}, tmp_path / "m.pt")
    np.savez(tmp_path / "p.npz", header=np.array([Trap()], object))
    for name in ("m.pt", "p.npz"):
        with pytest.raises(kgc.InputError, match=r"is not a (model|program)"):
            kgc.load(tmp_path / name)
    assert not (tmp_path / "sprung").exists()


def test_spikes_of_another_program_are_refused(model, program, tmp_path):
    kgc.run(kgc.compile_model(model, steps=32), tmp_path / "s.npz", engine="event")
    with pytest.raises(kgc.InputError, match="another program"):
        kgc.report(program, spikes=tmp_path / "s.npz")


def test_a_full_disk_leaves_the_earlier_file(model, tmp_path):
    (tmp_path / "m.pt").write_text("earlier")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, limits[1]))
    try:
        with pytest.raises(kgc.InputError, match="unchanged"):
            kgc.save(model, tmp_path / "m.pt")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_a_kill_in_mid_write_leaves_the_earlier_file(tmp_path):
    (tmp_path / "t.csv").write_text("earlier")
    script = """
import os, sys, kgc.storage.outputs
os.fsync = lambda _: os.kill(os.getpid(), 9)
kgc.storage.outputs.write_table(sys.argv[1], ["a"], [])
"""
    assert (
        subprocess.run([sys.executable, "-c", script, tmp_path / "t.csv"], check=False).returncode
        == -9
    )
    assert (tmp_path / "t.csv").read_text() == "earlier"


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces this limit")
def test_under_a_memory_cap_large_jobs_are_refused_with_settings_that_fit(folder):
    script = """
import resource, sys, psutil, kgc
model = kgc.train(sys.argv[1], epochs=1, wave=False, filters="dense", dimension=384, neighbours=0)
cap = psutil.Process().memory_info().vms + 2**30
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
huge = {"decoder": "rescal", "dimension": 2048}
in_one_tile = lambda: kgc.compile_model(model, max_chips=1000)
for job in (lambda: kgc.train(sys.argv[1], **huge), in_one_tile):
    try:
        job()
    except kgc.InputError as error:
        print(error)
"""
    training, compiling = subprocess.check_output(
        [sys.executable, "-c", script, folder], text=True
    ).splitlines()
    assert "training needs about" in training
    assert "would fit" in training
    assert "--dimension" in compiling
