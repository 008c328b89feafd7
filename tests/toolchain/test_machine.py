"""Outputs, limits and damaged arrays, as users' machines have them."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
import torch

import kgc
from tests.graphs import run_python
from tests.toolchain.test_files import FIXTURES

KGC = f"{sys.executable} -m kgc"


def shell(command, **options):
    return subprocess.run(command, shell=True, capture_output=True, text=True, **options)


def test_standard_output_is_appended_to_and_holds_the_table_alone(folder, tmp_path):
    (tmp_path / "log").write_text("earlier\n")
    export = f"{KGC} export {folder}/model.kgc --format embeddings -o /dev/stdout >> log"
    shell(export, cwd=tmp_path, check=True)
    lines = (tmp_path / "log").read_text().splitlines()
    assert (lines[0], lines[1][:6], len(lines)) == ("earlier", "entity", 2 + 44)


@pytest.mark.parametrize(("output", "cause"), [("", "empty"), ("new/", "folder"), ("loop", "loop")])
def test_an_output_that_is_no_file_is_refused(cli, folder, tmp_path, output, cause):
    os.symlink("loop", tmp_path / "loop")
    for command in (
        ("train", folder),
        ("compile", folder / "model.pt"),
        ("run", folder / "model.kgc"),
    ):
        assert cause in cli(*command, "-o", output, code=2)
    assert os.listdir(tmp_path) == ["loop"]


def test_tune_keeps_its_config(cli, folder, tmp_path):
    (tmp_path / "config.toml").write_text("epochs = 1")
    assert "also an input" in cli("tune", folder, "--config", "config.toml", code=2)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces this limit")
def test_under_ulimit_a_small_file_is_read_and_training_names_the_limit(folder, tmp_path):
    limited = f"ulimit -v 480000; OPENBLAS_NUM_THREADS=1 NUMBA_NUM_THREADS=1 {KGC}"
    assert json.loads(shell(f"{limited} info {folder} --json").stdout)["entities"] == 44
    failed = shell(f"{limited} train {folder}", cwd=tmp_path)
    assert (failed.returncode, "ulimit -v" in failed.stderr) == (2, True)


def test_kernels_compile_where_no_cache_can_be_written():
    # Numba finds no place for the cache of a function that has no file.
    scope = {}
    exec("def double(x): return 2 * x", scope)
    from kgc.hardware.host.jit import kernel

    assert kernel()(scope["double"])(4) == 8


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("layers0.entity", 10**6),
        ("layers1.entity", -5),
        ("layers1.projections1.gain", -1),
        ("chip_of_core", 10**9),
        ("host.table", np.nan),
        ("host.offset", np.inf),
        ("host.train", 10**6),
        ("network.populations.0.entity", 10**6),
        ("network.projections.2.source", -1),
        ("stimulus.input", 5),
        ("model.layers.1.filters.shifts", 99),
        ("model.decoder.table", np.nan),
    ],
)
def test_a_programs_array_out_of_range_is_refused(tmp_path, name, value):
    arrays = dict(np.load(FIXTURES / "v1.kgc"))
    arrays = arrays if name in arrays else dict(np.load(FIXTURES / "v2-updated.kgc"))
    arrays[name].flat[0] = value
    np.savez(tmp_path / "p.npz", **arrays)
    with pytest.raises(kgc.InputError, match=r"damaged|cannot open"):
        kgc.load(tmp_path / "p.npz")


@pytest.mark.parametrize(
    ("name", "value"), [("known", 999), ("valued", -1), ("triples", 999), ("vectors", np.nan)]
)
def test_a_heads_array_out_of_range_is_refused(tmp_path, name, value):
    content = torch.load(FIXTURES / "v1-head.pt")
    content["arrays"][name].view(-1)[0] = value
    torch.save(content, tmp_path / "head.pt")
    with pytest.raises(kgc.InputError, match="damaged"):
        kgc.attributes.predict(tmp_path / "head.pt")


def test_training_keeps_to_the_threads_that_torch_was_given(folder, monkeypatch):
    monkeypatch.setenv("NUMBA_NUM_THREADS", "2")
    script = """
import sys, numba, torch, kgc
torch.set_num_threads(1)
kgc.train(sys.argv[1], epochs=1, wave=False)
print(torch.get_num_threads(), numba.get_num_threads())
"""
    assert run_python("-c", script, folder) == "1 1\n"
