"""`tune` and `sweep` report the model that their configs train."""

import csv
from pathlib import Path

import numpy as np
import pytest

import kgc
from kgc.api import sweeping
from kgc.api.trials import Trials
from kgc.hardware.host.records import flatten
from kgc.runtime.jobs import Workers
from kgc.runtime.search import open_search


@pytest.fixture
def three_trials(monkeypatch):
    """Ends a search after three trainings, whatever the clock says, and lists their models."""
    models, train = [], Trials.train

    def recording(trials, changes):
        models.append(train(trials, changes))
        return models[-1]

    monkeypatch.setattr(Trials, "train", recording)
    monkeypatch.setattr(Trials, "over", lambda _: len(models) >= 3)
    return models


def assert_report_gives_costs(program, row):
    report = kgc.report(program)
    assert all(report[key] == row[key] for key in sweeping.RUN_COSTS)
    assert all(report["query"][key] == row[f"query_{key}"] for key in sweeping.QUERY_COSTS)


def test_a_search_computes_only_what_its_cache_lacks(tmp_path):
    with open_search(Workers(), tmp_path) as search:
        first = search.run("", {"a.npy": lambda: np.ones(2), "b.json": lambda: None})
        second = search.run("", {"a.npy": pytest.fail, "b.json": lambda: 0.0})
    np.testing.assert_equal(first, ({"a.npy": np.ones(2)}, 1))
    np.testing.assert_equal(second, ({"a.npy": np.ones(2), "b.json": 0.0}, 1))


@pytest.mark.parametrize(
    ("given", "varied", "fixed"),
    [
        ({}, {"n3", "blank_rate", "wave_learning_rate"}, set()),
        ({"wave": False}, {"n3"}, {"wave_learning_rate"}),
        ({"model": "wave"}, {"wave_learning_rate"}, {"n3", "learning_rate"}),
    ],
)
def test_tuned_settings_train_the_best_trial(folder, tmp_path, three_trials, given, varied, fixed):
    result = kgc.tune(folder, tmp_path / "c.toml", epochs=3, dimension=16, **given)
    assert result["trials"] == 3 and result["valid_mrr"] >= result["default_valid_mrr"]
    assert varied <= result["settings"].keys() and fixed.isdisjoint(result["settings"])
    trained = kgc.train(folder, config=tmp_path / "c.toml")
    assert trained.summary["valid_mrr"] == result["valid_mrr"]
    assert bool(trained.wave) == given.get("wave", True)
    best = max(three_trials, key=lambda model: model.summary["valid_mrr"])
    for ours, theirs in zip(trained.terms, best.terms, strict=True):
        np.testing.assert_equal(flatten(ours), flatten(theirs))


def test_one_file_gives_the_figures_of_its_finished_model(folder, tmp_path, three_trials):
    graph, small = folder / "train.txt", {"epochs": 3, "dimension": 16}
    tuned = kgc.tune(graph, tmp_path / "c.toml", **small)
    assert kgc.train(graph, config=tmp_path / "c.toml").summary["valid_mrr"] == tuned["valid_mrr"]
    del three_trials[2:]
    (row,) = kgc.sweep(graph, tmp_path / "s", **small)["results"]
    model = kgc.train(graph, config=row["config"])
    assert model.summary["valid_mrr"] == row["mrr"]
    assert_report_gives_costs(kgc.compile_model(model), row)


def test_a_sweep_resumes_and_its_configs_give_its_figures(cli, folder, tmp_path, monkeypatch):
    command = "sweep", folder, "--epochs", 4, "-o", "s"
    assert "longer than --minutes" in cli(*command, "--minutes", 1e-6, code=2)
    monkeypatch.setattr(sweeping, "MOST_POINTS", 3)
    assert "query energy" in cli(*command)
    monkeypatch.setattr(sweeping, "MOST_POINTS", 8)
    result = cli(*command, "--json")
    rows = {row["point"]: row for row in result["results"]}
    assert (result["points_computed"], len(rows)) == (5, 8)
    models = {row["settings"].get("model") for row in rows.values()}
    assert models == {None, "spike", "hybrid", "frozen-rgcn", "shallow"}

    competing = [row for row in rows.values() if row["energy_joules"] and not row["host_macs"]]
    for row in rows.values():
        cheaper = [x for x in competing if x["energy_joules"] < row["energy_joules"]]
        assert not row["frontier"] or all(rival["mrr"] < row["mrr"] for rival in cheaper)
    assert competing[0]["frontier"] and not rows["model shallow"]["frontier"]

    for point, has_wave in [("usual", True), ("model spike", False), ("model shallow", False)]:
        model = kgc.train(folder, config=rows[point]["config"])
        program = kgc.compile_model(model)
        assert bool(model.wave) == has_wave
        assert program.summary["valid_mrr_chip"] == rows[point]["mrr"]
        assert_report_gives_costs(program, rows[point])
    assert len(list(csv.DictReader(Path("s/results.csv").read_text().splitlines()))) == 8
    assert (tmp_path / "s/frontier.pdf").exists()


@pytest.mark.parametrize("decoder", ["complex", "transe"])
def test_tables_compete_by_the_energy_of_a_query_on_the_chip(folder, tmp_path, decoder):
    rows = kgc.sweep(folder, tmp_path, model="shallow", decoder=decoder, epochs=4)["results"]
    energies = [row["query_energy_joules"] for row in rows]
    assert len(rows) == 3 and energies == sorted(energies)
    assert rows[0]["frontier"] == (decoder == "complex")
