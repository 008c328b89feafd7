"""Sessions under threads, in forked processes, and through pickle."""

import pickle
import random
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest

import kgc
from kgc.hardware.engines import supervisor
from kgc.hardware.engines.engine import Engine
from kgc.hardware.host.threads import Pool
from tests.graphs import clubs, random_gated_network, random_stimuli, run_python, write

PEOPLE = [f"person{club}.{k}" for club in range(6) for k in range(6)]
QUESTION = {"subject": "person0.0", "relation": "knows"}


@pytest.fixture(autouse=True)
def restless_threads():
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(usual)


def in_threads(work, items):
    with ThreadPoolExecutor(4) as pool:
        return list(pool.map(work, items))


def ask(session, person):
    return session.query(subject=person, relation="knows", top=0)["results"]


@pytest.mark.parametrize(("file", "engine"), [("pt", None), ("kgc", "event"), ("kgc", "lava")])
def test_threads_get_the_answers_of_one_thread(folder, file, engine):
    source = kgc.load(folder / f"model.{file}")
    people = PEOPLE[:12] if engine == "lava" else PEOPLE * 4
    alone = kgc.Session(source)
    with kgc.Session(source, engine=engine) as shared:
        assert in_threads(lambda x: ask(shared, x), people) == [ask(alone, x) for x in people]


@pytest.mark.parametrize("file", ["model.pt", "model.kgc"])
def test_queries_among_updates_see_one_whole_graph_and_no_update_is_lost(folder, file):
    """Each update gives person0.0 a new acquaintance, so an answer tells which it has seen."""
    added = [("person0.0", "knows", other) for other in [*PEOPLE[6:12], "Ada", "Zed"]]
    jobs = [*added, *[None] * 40]
    random.Random(0).shuffle(jobs)
    shared = kgc.Session(folder / file)

    def work(fact):
        return shared.update(add=[fact]) if fact else ask(shared, "person0.0")

    seen = [x for x, fact in zip(in_threads(work, jobs), jobs, strict=True) if not fact]
    seen.append(ask(shared, "person0.0"))
    states = {}
    for answers in seen:
        facts = tuple(fact for fact in added if fact[2] in answers[0]["known"])
        if facts not in states:
            alone = kgc.Session(folder / file)
            alone.update(add=list(facts))
            states[facts] = ask(alone, "person0.0")
        for key in ("score", "probability"):
            ours, right = (
                {a["entity"]: a[key] for a in x[0]["answers"]} for x in (answers, states[facts])
            )
            assert ours == pytest.approx(right, abs=1e-4)
    assert len(states) > 2 and facts == tuple(added)


@pytest.mark.parametrize("file", ["model.pt", "model.kgc"])
def test_a_query_under_way_holds_up_neither_another_nor_an_update(folder, file, monkeypatch):
    session, began, may_end = kgc.Session(folder / file), threading.Event(), threading.Event()
    before, borrowed = ask(session, "person0.0"), Pool.borrowed

    @contextmanager
    def stalling_once(pool):
        with borrowed(pool) as scratch:
            if not began.is_set():
                began.set()
                assert may_end.wait(60)
            yield scratch

    monkeypatch.setattr(Pool, "borrowed", stalling_once)
    with ThreadPoolExecutor(1) as pool:
        stalled = pool.submit(ask, session, "person0.0")
        assert began.wait(60)
        assert ask(session, "person0.0") == before
        session.update(add=[("person0.0", "knows", "Ada")])
        assert "Ada" in ask(session, "person0.0")[0]["known"]
        assert not stalled.done()
        may_end.set()
        assert stalled.result() == before


def test_a_loaded_network_serves_several_threads():
    network = random_gated_network(0)
    stimuli = [random_stimuli(network, seed, runs=50) for seed in range(16)]
    with Engine("event").load(network) as loaded:
        np.testing.assert_equal(
            in_threads(loaded.run_many, stimuli), [*map(loaded.run_many, stimuli)]
        )


def test_trainings_side_by_side_give_what_their_seeds_give():
    def weights(seed):
        return kgc.train(clubs(2), epochs=3, wave=False, seed=seed).embedding.first.weights

    np.testing.assert_equal(in_threads(weights, range(3)), [*map(weights, range(3))])


def test_an_open_stream_sees_later_updates(program):
    session, claim = kgc.Session(program), ("Ada", "member_of", "club0")
    false = [("club0", "knows", "town1")]
    stream = session.score_stream([",".join(claim)] * 2, negatives=false)
    assert next(stream)["unknown"] == ["Ada"]
    session.update(add=[claim])
    assert next(stream) == session.score([claim], negatives=false)["results"][0]


def test_a_call_cut_short_in_lava_does_not_answer_the_next(program, monkeypatch):
    with kgc.Session(program, engine="lava", spikes=kgc.run(program, engine="event")) as session:
        ask(session, PEOPLE[0])
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(supervisor.Worker, "wait", lambda _: exec("raise KeyboardInterrupt"))
            ask(session, PEOPLE[1])
        assert ask(session, PEOPLE[20]) == ask(kgc.Session(program), PEOPLE[20])


@pytest.mark.parametrize("file", ["model.pt", "model.kgc"])
def test_a_used_session_pickles(folder, file):
    session = kgc.Session(folder / file)
    session.query(**QUESTION)
    session.update(add=[("Ada", "knows", "person0.0")])
    session.explain("Ada", "knows", "person0.1")
    assert pickle.loads(pickle.dumps(session)).query(**QUESTION) == session.query(**QUESTION)


def test_a_forked_pool_answers_and_leaves_the_parents_lava_alone(folder, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    script = """
import multiprocessing, sys, torch, kgc
def best(source):
    session = kgc.Session(source) if isinstance(source, str) else sessions[source]
    torch.ones(2**20).sum()
    return session.query(subject="person0.0", relation="knows")["results"]
sessions = [kgc.Session(sys.argv[1]), kgc.Session(sys.argv[2], engine="lava")]
before = [best(0), best(1)]
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.map(best, [0, 1, sys.argv[1]]) == [*before, before[0]], best(1) == before[1])
"""
    assert run_python("-c", script, folder / "model.pt", folder / "model.kgc") == "True True\n"


def test_updates_of_one_file_side_by_side_are_all_kept(program, tmp_path):
    kgc.save(program, path := tmp_path / "p.kgc")
    names = ["Ada", "Ben", "Cleo"]
    files = [write(tmp_path / f"{x}.tsv", [(x, "member_of", "club0")]) for x in names]
    command = [sys.executable, "-m", "kgc", "update", path, "-o", path, "--add", files[0]]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as other:
        in_threads(lambda file: kgc.update(path, path, add=file), files[1:])
    assert other.returncode == 0
    assert kgc.load(path).model.graph.entities[-3:] == names
    assert sorted(tmp_path.iterdir()) == sorted([path, *files])
