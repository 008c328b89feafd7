import importlib
import pkgutil

import pytest

import benchmarks
from benchmarks import common
from benchmarks.common import Workspace
from kgc.api import training
from kgc.models.training import loop


@pytest.mark.parametrize("name", [each.name for each in pkgutil.iter_modules(benchmarks.__path__)])
def test_a_benchmark_finds_what_it_imports(name):
    assert importlib.import_module(f"benchmarks.{name}").__doc__


def test_a_cached_model_outlasts_all_but_a_change_of_arithmetic(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(training, "calibrate", None)
    space, brief = Workspace(folder.parent, tmp_path), {"model": "shallow", "epochs": 1}

    def cached():
        common._probe.cache_clear()
        return space.model(folder.name, **brief)

    first = cached()
    monkeypatch.setattr(loop, "DIVERGED", "another wording")
    assert cached() == first
    monkeypatch.setattr(loop, "WARM_UP", 0.5)
    assert cached() != first
