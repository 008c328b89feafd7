"""Tiles, queries and sweep points on other processes give what this one gives."""

import os
import signal
from functools import partial

import numpy as np
import pytest

import kgc
from kgc.compile.passes import tiling
from kgc.hardware.errors import EngineError
from kgc.hardware.host import records as stored
from kgc.runtime.jobs import Workers
from tests.graphs import chip_file
from tests.toolchain.test_attributes import study_plan

ASKED = [(f"person{k}.1", "knows", "?") for k in range(6)] + [("club0", "?", "town0")]


@pytest.fixture(scope="module")
def cluster():
    from distributed import LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        yield cluster


def results(folder, model, chip, **where):
    program = kgc.compile_model(model, chip=chip, **where)
    with kgc.Session(program, engine="event", **where) as session:
        return [
            stored.flatten(program),
            session.run().outputs,
            session.verify()["differing"],
            session.evaluate(folder),
            session.query(file=ASKED),
            session.score(folder / "test.txt"),
        ]


def chances(result):
    return {(x["subject"], x["relation"], x["object"]): x["probability"] for x in result["results"]}


def test_a_cluster_gives_the_same_though_a_worker_is_killed(
    folder, model, cluster, tmp_path, monkeypatch
):
    from distributed import Client, WorkerPlugin

    class Dying(WorkerPlugin):
        """The first worker that is given its third job dies in it."""

        jobs, mark = 0, tmp_path / "killed"

        def transition(self, key, start, finish, **details):
            self.jobs += finish == "executing"
            if self.jobs == 3 and not self.mark.exists():
                self.mark.touch()
                os.kill(os.getpid(), signal.SIGKILL)

    monkeypatch.setattr(tiling, "REGION", 1000)
    chip = chip_file(tmp_path / "chip.toml", "outputs = 60", cores=40, output_axons=0)
    with Client(cluster) as client:
        client.register_plugin(Dying())
    there = results(folder, model, chip, dask=cluster.scheduler_address)
    assert Dying.mark.exists() and there[0][0]["summary"]["tiles"] > 3
    np.testing.assert_equal(there, results(folder, model, chip))


@pytest.mark.parametrize("search", [kgc.suggest, kgc.score])
def test_a_cluster_suggests_and_audits_the_same(program, cluster, search):
    # With the spikes given, the cluster's only jobs are the search's own.
    spikes, tasks = kgc.run(program, engine="event"), cluster.scheduler.n_tasks
    there = search(program, spikes=spikes, dask=cluster.scheduler_address)
    assert cluster.scheduler.n_tasks > tasks
    assert chances(there) == pytest.approx(chances(search(program)), abs=1e-4)


def test_a_sweep_on_a_cluster_measures_the_same(folder, cluster, tmp_path, monkeypatch):
    monkeypatch.setattr("kgc.api.sweeping.MOST_POINTS", 2)
    sweep, tasks = partial(kgc.sweep, folder, epochs=2, dimension=16), cluster.scheduler.n_tasks
    there = sweep(tmp_path / "there", dask=cluster.scheduler_address)["results"]
    assert cluster.scheduler.n_tasks >= tasks + 2
    for ours, theirs in zip(sweep(tmp_path / "here")["results"], there, strict=True):
        assert ours["energy_joules"] == pytest.approx(theirs["energy_joules"], rel=0.01)


def test_tuning_on_a_cluster_gets_trials_back(folder, cluster, monkeypatch):
    tasks = cluster.scheduler.n_tasks
    monkeypatch.setattr("kgc.api.trials.Trials.over", lambda _: cluster.scheduler.n_tasks > tasks)
    result = kgc.tune(folder, epochs=2, dimension=16, dask=cluster.scheduler_address)
    assert result["trials"] > 1


def test_a_study_on_a_cluster_gives_the_same(folder, cluster, tmp_path):
    kgc.export(folder / "model.kgc", tmp_path / "vectors.csv", format="embeddings")
    plan, tasks = study_plan(tmp_path, tmp_path / "vectors.csv", 1), cluster.scheduler.n_tasks
    plan.write_text(plan.read_text().rpartition("[[graphs]]")[0])
    here = kgc.attributes.study(plan, tmp_path / "here")["results"]
    there = kgc.attributes.study(plan, tmp_path / "there", dask=cluster.scheduler_address)[
        "results"
    ]
    assert cluster.scheduler.n_tasks > tasks
    assert [row["mae"] for row in there] == pytest.approx([row["mae"] for row in here], rel=0.02)


def test_a_cluster_of_one_thread_gets_the_jobs_too():
    from distributed import LocalCluster, get_worker

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "processes": False}
    with LocalCluster(n_workers=1, threads_per_worker=1, protocol="tcp", **options) as cluster:
        workers = Workers(address=cluster.scheduler_address)
        assert [*workers.results([lambda: get_worker().name])] == [0]


def test_jobs_on_this_machine_and_one_that_is_killed(folder, cli):
    question = "evaluate", folder / "model.kgc", folder, "--json"
    assert cli(*question, "--jobs", 2) == cli(*question)
    with pytest.raises(EngineError, match="killed"):
        [*Workers(2).results([lambda: os.kill(os.getpid(), signal.SIGKILL)] * 2)]
