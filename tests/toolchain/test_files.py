import os
import resource
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import kgc
from kgc.hardware import program as program_format
from kgc.models import checkpoint

FIXTURES = Path(__file__).parents[1] / "fixtures"


def test_files_of_format_1_open_whole():
    for name in ("v1.pt", "v1.kgc"):
        (answer,) = kgc.query(
            FIXTURES / name, subject="person0.0", relation="member_of", top=1, include_known=True
        )["results"][0]["answers"]
        assert (answer["entity"], answer["known"]) == ("club0", True)
    saved = kgc.run(FIXTURES / "v1.kgc", spikes=FIXTURES / "v1-spikes.npz")
    np.testing.assert_array_equal(
        kgc.run(FIXTURES / "v1.kgc", engine="event").first_spike, saved.first_spike
    )
    assert (
        kgc.update(FIXTURES / "v1.kgc", add=[("new", "knows", "person0.0")])[1]["entities_added"]
        == 1
    )
    sides = {
        row["entity"]: row["value"]
        for row in kgc.attributes.predict(FIXTURES / "v1-head.pt")["results"]
    }
    assert (sides["club0"], sides["club1"]) == ("young", "old")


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
    for item, module in ((model, checkpoint), (program, program_format)):
        with monkeypatch.context() as patch:
            patch.setattr(module, "VERSION", 99)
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
        with pytest.raises(kgc.InputError, match="is not a kgc"):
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
import os, sys, kgc.files
os.fsync = lambda _: os.kill(os.getpid(), 9)
kgc.files.write_table(sys.argv[1], ["a"], [])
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
model = kgc.train(sys.argv[1], epochs=1, filters="dense", dimension=384, neighbours=0)
cap = psutil.Process().memory_info().vms + 2**30
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
huge = {"decoder": "rescal", "dimension": 2048}
for job in (lambda: kgc.train(sys.argv[1], **huge), lambda: kgc.compile_model(model)):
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
