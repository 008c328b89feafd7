"""Getting Lava, and running it in another Python."""

import os
import subprocess
import sys
import venv
import zipfile

import numpy as np
import pytest

import kgc
from kgc.hardware.engines.engine import Engine
from kgc.hardware.lava import installation
from kgc.hardware.lava.worker import plan
from kgc.hardware.network.ir import SILENT
from tests.graphs import (
    chip_file,
    clubs,
    random_gated_network,
    random_network,
    random_stimuli,
    random_stimulus,
)
from tests.peers import STOCK_LAVA_PYTHON


@pytest.fixture
def stock_lava(monkeypatch):
    """Unmodified Lava, on Python 3.10 with NumPy 1 and nothing of kgc's."""
    if not STOCK_LAVA_PYTHON.exists():
        pytest.skip("needs .ci/peers")
    monkeypatch.setenv("KGC_LAVA_PYTHON", str(STOCK_LAVA_PYTHON))


def test_the_worker_means_by_silent_what_we_do():
    assert plan.SILENT == SILENT


def test_setup_leaves_a_working_lava_alone(cli):
    result = cli("setup", "--json")
    assert (result["interpreter"], result["installed_now"]) == (sys.executable, False)


def test_setup_refuses_another_wheel_of_that_name(cli, tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "lava_nc-0.10.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("lava_nc-0.10.0.dist-info/METADATA", "Name: lava-nc\nVersion: 0.10.0\n")
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    monkeypatch.setenv("PIP_DRY_RUN", "1")
    monkeypatch.setattr(installation, "lava_installed", lambda: False)
    assert "DO NOT MATCH THE HASHES" in cli("setup", code=2)


def test_without_lava_commands_say_so_and_name_setup(cli, folder, monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "lava", None)
    program = folder / "model.kgc"
    assert "kgc setup" in cli("run", program, "--engine", "lava", code=2)
    assert "kgc setup" in cli("verify", program, code=2)
    cli("run", program, "--engine", "event")
    assert not caplog.text
    assert cli("run", program, "--json")["engine"] == "event"
    assert "kgc setup" in caplog.text


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("nowhere", "no program of that name"),
        ("bare/bin/python", "No module named"),
        ("true", "without a word"),
        ("./text", "Exec format error"),
    ],
)
def test_a_python_that_cannot_serve_is_refused(cli, folder, tmp_path, monkeypatch, name, cause):
    venv.create(tmp_path / "bare", symlinks=True)
    (tmp_path / "text").touch(0o755)
    monkeypatch.setenv("KGC_LAVA_PYTHON", name)
    for command in (["setup"], ["run", folder / "model.kgc"]):
        message = cli(*command, code=2)
        assert f"KGC_LAVA_PYTHON names {name}" in message and cause in message


def test_lava_starts_under_a_long_temporary_folder(tmp_path):
    (long := tmp_path / ("x" * 150)).mkdir()
    command = [sys.executable, "-m", "kgc", "setup"]
    subprocess.run(command, env=os.environ | {"TMPDIR": str(long)}, check=True)
    assert not os.listdir(long)


def test_setup_checks_the_named_python(cli, stock_lava):
    result = cli("setup", "--json")
    assert (result["python"][:5], result["numpy"][:2]) == ("3.10.", "1.")


def test_stock_lava_equals_event_at_the_edges_of_the_ranges(stock_lava):
    for seed in (0, 1, 3):
        network = random_network(seed, loops=True)
        stimulus = random_stimulus(network, seed)
        with Engine("event").load(network) as event, Engine("lava").load(network) as lava:
            np.testing.assert_equal(lava.run(stimulus), event.run(stimulus))
    network = random_gated_network(0)
    stimuli = random_stimuli(network, 0)
    with Engine("event").load(network) as event, Engine("lava").load(network) as lava:
        np.testing.assert_equal(lava.run_many(stimuli), event.run_many(stimuli))


@pytest.mark.parametrize("engine", ["lava", "lava-board"])
def test_stock_lava_embeds_and_answers_as_ours_and_event_do(
    stock_lava, tmp_path, monkeypatch, engine
):
    def results(engine):
        with kgc.Session(program, engine=engine) as session:
            answers = session.query(subject="person0.0", relation="knows", top=0)
            return session.snapshot.spikes().first_spike, answers["results"]

    model = kgc.train(clubs(3, 4), dimension=16, messages=8, epochs=5, channels=3, hops=2)
    limits = {"synapse_entries": 0, "input_axons": 0, "output_axons": 0, "neurons": 250}
    chip = chip_file(tmp_path / "chip.toml", "outputs = 200", **limits)
    program = kgc.compile_model(model, chip=chip)
    stock = results(engine)
    monkeypatch.delenv("KGC_LAVA_PYTHON")
    np.testing.assert_equal(stock, results(engine))
    np.testing.assert_equal(stock, results("event"))
