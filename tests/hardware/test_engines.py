import os
import signal
import subprocess
import sys
import threading
import time
from dataclasses import replace

import numpy as np
import psutil
import pytest

import kgc
from kgc.hardware.engines import supervisor
from kgc.hardware.engines.engine import Engine
from kgc.hardware.engines.event import simulate, simulate_steps
from kgc.hardware.network.formats import STATE_LIMIT
from kgc.hardware.network.neurons import Lif, next_current, next_potential
from tests.graphs import (
    chain,
    random_gated_network,
    random_network,
    random_stimuli,
    random_stimulus,
    run_python,
    single_synapses,
    spikes_at,
)

SEEDS = range(8)


def test_arithmetic_worked_by_hand():
    assert next_current(1000, 0, 0) == 999  # Even a decay of 0 leaks.
    assert next_current(-1000, 0, 0) == -999
    assert next_current(1000, 4095, 2) == 128
    assert next_current(0, 0, 140_000) == -7_817_216
    assert next_current(0, 0, -131_072) == 8_388_608
    assert next_potential(8_388_000, 5000) == 8_388_607


def test_a_trace_worked_by_hand():
    # Halving from 6400, the potential is 6400, 9600, 11200 in steps 3, 4, 5: 64 * (100, 150, 175).
    steps = []
    for threshold in (99, 100, 149, 150, 200):
        network = chain(20, 1, (single_synapses([(0, 0, 100)], 1), Lif(threshold, decay=2047)))
        steps.append(simulate(network, spikes_at(2))["layer1"].output.item())
    assert steps == [3, 4, 4, 5, -1]


def test_the_random_networks_reach_the_edges():
    networks = {seed: random_network(seed) for seed in SEEDS if seed % 4 != 3}
    runs = [simulate(network, random_stimulus(network, k), True) for k, network in networks.items()]
    traces = [trace for run in runs for trace in run.values()]
    assert max(trace.current_extremes[1] for trace in traces) > STATE_LIMIT
    assert min(trace.current_extremes[0] for trace in traces) < -STATE_LIMIT
    assert max(trace.most_spikes for trace in traces[::2]) > 1
    assert sum(0.1 < (trace.output < 0).mean() < 0.9 for trace in traces) >= 8


@pytest.mark.parametrize("seed", range(0, 24, 2))
def test_the_fast_path_equals_the_stepwise_one(seed):
    network = random_network(seed)
    stimulus = random_stimulus(network, seed)
    fast, stepwise = simulate(network, stimulus, watch=True), simulate_steps(network, stimulus)
    np.testing.assert_equal(*({k: vars(t) for k, t in run.items()} for run in (fast, stepwise)))


@pytest.mark.parametrize(
    ("seed", "loops"), [*((s, False) for s in SEEDS), *((s, True) for s in (0, 2, 3))]
)
def test_event_equals_lava_on_random_networks_loaded_once_and_run_often(seed, loops):
    network = random_network(seed, loops)
    with Engine("event").load(network) as event, Engine("lava").load(network) as lava:
        processes, runs = psutil.Process().children(recursive=True), []
        for stimulus in (random_stimulus(network, seed + k) for k in range(3)):
            runs.append(event.run(stimulus))
            np.testing.assert_equal(lava.run(stimulus), runs[-1])
        assert psutil.Process().children(recursive=True) == processes
    assert any((runs[0][name] != runs[1][name]).any() for name in network.outputs)
    if loops:
        without = simulate(random_network(seed), random_stimulus(network, seed))
        assert any((without[name].output != runs[0][name]).any() for name in without)


@pytest.mark.parametrize("seed", range(30))
def test_many_runs_at_once_equal_stepwise_ones(seed):
    network = random_gated_network(seed)
    stimuli = random_stimuli(network, seed)
    with Engine("event").load(network) as event:
        together = event.run_many(stimuli)
        for run in range(stimuli.runs):
            alone = event.run(stimuli.dense(run, network))
            np.testing.assert_equal({name: values[run] for name, values in together.items()}, alone)
    assert all(np.count_nonzero(values) > values.size / 10 for values in together.values())


@pytest.mark.parametrize("seed", range(3))
def test_event_equals_lava_with_loops_gates_and_resets(seed):
    network = random_gated_network(seed)
    stimuli = random_stimuli(network, seed, runs=12)
    with Engine("event").load(network) as event, Engine("lava").load(network) as lava:
        np.testing.assert_equal(lava.run_many(stimuli), event.run_many(stimuli))


@pytest.mark.parametrize("column", range(5))
def test_stimuli_that_do_not_fit_are_refused(column):
    network = random_gated_network(0)
    stimuli = random_stimuli(network, 0)
    stimuli.spikes[-1, column] = 2**23
    with Engine("event").load(network) as event, pytest.raises(ValueError, match="do not fit"):
        event.run_many(stimuli)


def test_answers_come_from_the_simulation(program):
    network, before = program.network, kgc.embeddings(program)[1]
    *others, neighbours = network.projections
    levels = neighbours.levels.copy()
    levels[neighbours.edges.filter[0], 0, 0] = -127 * np.sign(
        levels[neighbours.edges.filter[0], 0, 0]
    )
    reweighted = replace(network, projections=[*others, replace(neighbours, levels=levels)])
    changed = kgc.embeddings(replace(program, network=reweighted))[1] != before
    assert changed[:, 0].any()
    assert not changed[:, 1:].any()
    delayed = {"input": np.roll(program.stimulus["input"], 2, axis=0)}
    assert (kgc.embeddings(replace(program, stimulus=delayed))[1] > before).mean() > 0.8


class Belongings:
    """The processes under a parent, and the shared memory that they have mapped."""

    def __init__(self, parent):
        self.processes = parent.children(recursive=True)
        self.processes = [p for p in self.processes if supervisor.WORKER in p.cmdline()]
        paths = {each.path for process in self.processes for each in process.memory_maps()}
        self.segments = [path for path in paths if path.startswith("/dev/shm/psm_")]
        assert self.processes and self.segments

    def left(self):
        running = [p for p in self.processes if p.is_running() and p.status() != "zombie"]
        return [*running, *filter(os.path.exists, self.segments)]


def running_workers(parent):
    """Wait until the worker under `parent` has started Lava's processes."""
    end = time.monotonic() + 60
    while time.monotonic() < end:
        time.sleep(0.1)
        for worker in parent.children():
            if len(worker.children()) >= 12:
                time.sleep(1)
                return sorted(worker.children(), key=lambda process: process.pid)
    raise TimeoutError


def endless(program):
    return replace(program, network=replace(program.network, steps=30_000))


@pytest.mark.parametrize(
    ("fault", "message", "deadline"),
    [("kill", "ended before", 60), ("suspend", "did not finish .* while running", 8)],
)
def test_a_failed_or_stuck_worker_is_an_error_and_leaves_nothing(program, fault, message, deadline):
    descriptors, seen = psutil.Process().num_fds(), []

    def sabotage():
        victim = running_workers(psutil.Process())[-3]
        seen.append(Belongings(psutil.Process()))
        getattr(victim, fault)()

    saboteur = threading.Thread(target=sabotage)
    saboteur.start()
    with pytest.raises(kgc.EngineError, match=message):
        kgc.run(endless(program), engine="lava", deadline=deadline)
    saboteur.join()
    assert not seen[0].left() and psutil.Process().num_fds() <= descriptors


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_or_killed_command_leaves_nothing(program, tmp_path, stop):
    kgc.save(endless(program), tmp_path / "p.kgc")
    command = subprocess.Popen(
        [sys.executable, "-m", "kgc", "run", tmp_path / "p.kgc"],
        env=os.environ | {"TMPDIR": str(tmp_path)},
    )
    running_workers(psutil.Process(command.pid))
    seen = Belongings(psutil.Process(command.pid))
    command.send_signal(stop)
    assert command.wait(20) == (-stop if stop == signal.SIGKILL else 128 + stop)
    end = time.monotonic() + 10
    while seen.left() and time.monotonic() < end:
        time.sleep(0.1)
    assert not seen.left()
    assert os.listdir(tmp_path) == ["p.kgc"]


def test_a_process_that_dies_as_lava_starts_is_noticed_at_once(program, monkeypatch, tmp_path):
    script = f"""
import os, runpy, kgc
from lava.proc.lif.models import PyLifModelBitAcc
PyLifModelBitAcc.__init__ = lambda *_: os._exit(9)
runpy.run_path({supervisor.WORKER!r}, run_name="__main__")
"""
    (tmp_path / "dying.py").write_text(script)
    monkeypatch.setattr(supervisor, "WORKER", tmp_path / "dying.py")
    with pytest.raises(kgc.EngineError, match=r"(?s)while starting its processes.*ended before"):
        kgc.run(program, engine="lava", deadline=60)


def test_lava_runs_after_torch_and_a_chosen_start_method(folder):
    script = """
import multiprocessing, sys, torch, kgc
multiprocessing.set_start_method("spawn")
torch.ones(500, 500) @ torch.ones(500, 500)
print(kgc.verify(sys.argv[1], queries=0)["differing"])
"""
    assert run_python("-c", script, folder / "model.kgc") == "0\n"


def test_a_finished_run_leaves_nothing(program):
    descriptors = psutil.Process().num_fds()
    with Engine("lava").load(program.network) as loaded:
        loaded.run(program.stimulus)
        seen = Belongings(psutil.Process())
    assert not seen.left() and psutil.Process().num_fds() <= descriptors


def test_a_network_that_never_ran_stops_too():
    with Engine("lava", deadline=30).load(random_network(0)):
        seen = Belongings(psutil.Process())
    assert not seen.left()


def test_users_own_lava_code_records_the_spikes_that_we_report(tmp_path):
    """A stock sink on each layer of a graph that is cut into one process per chip."""
    chip = tmp_path / "chip.toml"
    chip.write_text(
        'name = "tiny"\ncores = 2\nneurons = 12\nsynapse_entries = 0\n'
        "synapses_per_entry = 1\ninput_axons = 0\noutput_axons = 0\nthresholds = 0"
    )
    model = kgc.train(
        [("a", "r", "b"), ("b", "r", "c"), ("c", "r", "d")], dimension=4, messages=0, epochs=5
    )
    program = kgc.compile_model(model, tmp_path / "p.kgc", chip=chip)
    script = """
import sys, numpy, kgc
from lava.proc.io.sink import RingBuffer
graph = kgc.lava_graph(sys.argv[1], per_chip=True)
blocks = [block for layer in graph.layers for block in layer]
sinks = [RingBuffer(shape=block.port.shape, buffer=graph.network.steps) for block in blocks]
for block, sink in zip(blocks, sinks):
    block.port.connect(sink.a_in)
with graph:
    graph.run()
    raster = numpy.concatenate([sink.data.get() for sink in sinks])
print(len(blocks), int(raster.sum()), int(raster.sum(axis=1).max()), graph.outputs()[-1].tolist())
"""
    blocks, spikes, most, first = run_python("-c", script, tmp_path / "p.kgc").strip().split(" ", 3)
    assert int(blocks) > 2
    assert (int(spikes), int(most)) == (kgc.report(program)["spikes"], 1)
    assert first == str(kgc.run(program, engine="event").first_spike.tolist())
