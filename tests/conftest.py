import gc
import json
import os
from pathlib import Path

import pytest
import torch

import kgc
from kgc.api import training
from kgc.cli.main import main
from kgc.models.graph.graph import build_graph
from kgc.models.training import softmax
from kgc.reasoning import fitting
from tests.graphs import clubs, write

INPUTS = Path(__file__).parent / "inputs"


def pytest_configure(config):
    if config.getoption("numprocesses"):
        # The workers, which inherit this, share the cores with each other and their children.
        os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    # As in a command: collecting among the libraries' many objects is slow.
    gc.set_threshold(100_000)
    os.environ.pop("KGC_LAVA_PYTHON", None)
    # No test depends on the processor's precision. Those that take `precision` try both.
    softmax.has_bfloat16 = lambda: False


@pytest.fixture(params=[torch.float32, torch.bfloat16], ids=str)
def precision(request, monkeypatch):
    """The type of all of training's products. Where a processor lacks it, torch emulates it."""
    monkeypatch.setattr(softmax, "has_bfloat16", lambda: request.param == torch.bfloat16)
    monkeypatch.setattr(softmax, "LOW_PRECISION_FROM", 0)
    return request.param


@pytest.fixture(scope="session", autouse=True)
def calibrations():
    """A small graph's probabilities depend on its facts alone, so each is fitted once."""
    fitted, fit = {}, fitting.calibrate

    def calibrate(graph, scorer):
        if len(graph.valid) >= fitting.FEWEST_FOR_SCORES:
            return fit(graph, scorer)
        key = (
            graph.train.tobytes(),
            graph.valid.tobytes(),
            len(graph.entities),
            len(graph.relations),
        )
        if key not in fitted:
            fitted[key] = fit(graph, scorer)
        return fitted[key]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fitting, "calibrate", calibrate)
        patch.setattr(training, "calibrate", calibrate)
        yield


@pytest.fixture(autouse=True)
def only_needed_calibrations(request, monkeypatch):
    """Tests of models and of the compiler fit probabilities only if they ask for some."""
    if request.path.parent.name in ("models", "compile"):
        monkeypatch.setattr(training, "calibrate", None)


@pytest.fixture(scope="session", autouse=True)
def kernels(worker_id):
    """In a fresh checkout each worker compiles a half, and finds the other in Numba's cache."""
    halves = {"gw0": {"model": "wave"}, "gw1": {"wave": False, "decoder": "transe"}}
    if worker_id == "gw0":
        fitting.calibrate(build_graph(clubs(2)), None)
    if worker_id in halves:
        kgc.compile_model(kgc.train(clubs(2), epochs=1, **halves[worker_id]), tolerance=1)


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    """The clubs graph in three splits, with its model and program."""
    path, facts = tmp_path_factory.mktemp("clubs"), clubs()
    spare = [fact for fact in facts if fact[1] == "knows"]
    valid, test = spare[::11], spare[5::11]
    write(path / "train.txt", [fact for fact in facts if fact not in valid + test])
    write(path / "valid.txt", valid)
    write(path / "test.txt", test)
    kgc.compile_model(kgc.train(path, path / "model.pt"), path / "model.kgc")
    return path


@pytest.fixture(scope="session")
def model(folder):
    return kgc.load(folder / "model.pt")


@pytest.fixture(scope="session")
def program(folder):
    return kgc.load(folder / "model.kgc")


@pytest.fixture(scope="session")
def company():
    return kgc.compile_model(kgc.train(INPUTS / "company.csv"))


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs a command in an empty folder. Gives its JSON, its text, or its error message."""
    monkeypatch.chdir(tmp_path)

    def call(*arguments, code=0):
        capsys.readouterr()
        assert main(list(map(str, arguments))) == code
        out, err = capsys.readouterr()
        if code >= 2:
            assert not out
            return err
        return json.loads(out) if "--json" in arguments else out

    return call
