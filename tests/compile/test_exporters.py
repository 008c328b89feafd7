import csv
import subprocess
import sys

import nir
import numpy as np
import pytest

import kgc
from tests.graphs import clubs

RUN_NETX = """
import sys, h5py, numpy
from lava.lib.dl.netx.hdf5 import Network
from lava.magma.core.run_conditions import RunSteps
from lava.magma.core.run_configs import Loihi2SimCfg
from lava.proc.io.source import RingBuffer
from kgc.hardware.lava.recorder import Recorder
with h5py.File(sys.argv[1]) as file:
    steps, inputs = int(file["kgc/steps"][()]), file["kgc/input_steps"][:]
network = Network(sys.argv[1])
source = RingBuffer(data=(inputs[:, None] == numpy.arange(steps)).astype(int))
readout = Recorder(network.out.size, steps)
source.s_out.connect(network.inp)
network.out.connect(readout.s_in)
source.run(RunSteps(steps), Loihi2SimCfg(select_tag="fixed_pt"))
source.stop()
numpy.save(sys.argv[2], readout.values)
"""


@pytest.mark.lava
@pytest.mark.parametrize(
    "settings", [{}, {"dimension": 8, "layers": 2, "inputs": 3}], ids=["default", "copied layers"]
)
def test_lava_dl_runs_netx_to_the_same_first_spikes(tmp_path, settings):
    program = kgc.compile_model(kgc.train(clubs(4, 6), **settings))
    spikes = kgc.run(program, engine="event").first_spike
    assert len(spikes) == 30
    kgc.export(program, tmp_path / "net.h5", format="netx")
    subprocess.run(
        [sys.executable, "-c", RUN_NETX, tmp_path / "net.h5", tmp_path / "out.npy"],
        check=True,
        timeout=200,
    )
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), spikes.ravel())


def euler(graph):
    """First output spikes of NIR's own equations, with dt = 1."""
    sizes = {name: int(node.output_type["output"][0]) for name, node in graph.nodes.items()}
    state, out = ({name: np.zeros(size) for name, size in sizes.items()} for _ in range(2))
    first, order = (
        np.full(sizes["output"], -1),
        [nir.Delay, nir.Input, nir.Linear, nir.Scale, nir.LI, nir.IF, nir.Output],
    )
    for step in range(int(graph.metadata["steps"])):
        for name, node in sorted(graph.nodes.items(), key=lambda item: order.index(type(item[1]))):
            value = sum(out[source] for source, target in graph.edges if target == name)
            if isinstance(node, nir.Input):
                value = (graph.metadata["input_steps"] == step) * 1.0
            elif isinstance(node, nir.Delay):
                assert (node.delay == 1).all()  # Delays come first, so they see the step before.
            elif isinstance(node, nir.Linear):
                value = node.weight @ value.astype(np.float32)
            elif isinstance(node, nir.Scale):
                value = node.scale * value
            elif isinstance(node, nir.LI):
                value = state[name] = (
                    state[name] + (node.v_leak - state[name] + node.r * value) / node.tau
                )
            elif isinstance(node, nir.IF):
                state[name] += node.r * value
                value = (state[name] > node.v_threshold) * 1.0
                state[name] *= 1 - value
            out[name] = value
        first[(out["output"] > 0) & (first < 0)] = step
    return first


def test_nir_reads_back_and_fires_within_a_step(program, tmp_path):
    kgc.export(program, tmp_path / "net.nir", format="nir")
    ours, theirs = (
        kgc.run(program, engine="event").first_spike.ravel(),
        euler(nir.read(tmp_path / "net.nir")),
    )
    assert (ours == theirs).mean() > 0.8
    assert np.abs(ours - theirs).max() <= 1


@pytest.mark.parametrize(("form", "steps_apart"), [("brian2", 0), ("pynn", 1)])
@pytest.mark.parametrize("settings", [{}, {"layers": 2, "inputs": 3}], ids=str)
def test_an_exported_script_gives_our_first_spikes(folder, tmp_path, form, steps_apart, settings):
    program = kgc.compile_model(kgc.train(folder, wave=False, dimension=16, epochs=30, **settings))
    kgc.export(program, script := tmp_path / "brian2.py", format=form)
    subprocess.run([sys.executable, script, tmp_path / "s.npz"], check=True, timeout=200)
    ours, theirs = kgc.run(program, engine="event"), np.load(tmp_path / "s.npz")
    assert theirs["entities"].tolist() == ours.entities
    assert np.abs(theirs["first_spike"] - ours.first_spike).max() <= steps_apart * settings.get(
        "layers", 1
    )
    assert (theirs["first_spike"] == ours.first_spike).mean() > 0.8 < ours.first_spike.std()


def test_what_a_format_cannot_hold_is_refused(folder, tmp_path):
    graded, large = kgc.train(folder, model="frozen-rgcn", epochs=1), kgc.train(clubs(50), epochs=1)
    for form in ("netx", "nir"):
        for model, cause in ((graded, "graded"), (large, "densely")):
            with pytest.raises(kgc.ChipError, match=cause):
                kgc.export(model, tmp_path / "out", format=form)
    assert not list(tmp_path.iterdir())


def test_embeddings_are_a_table_in_which_names_stay_text(tmp_path):
    model = kgc.train([("=1+1", "r", 'a,"b"'), ("@x", "r", "007")], epochs=1)
    kgc.export(model, tmp_path / "v.csv", format="embeddings")
    _, *rows = csv.reader((tmp_path / "v.csv").read_text().splitlines())
    assert [row[0] for row in rows] == ["'=1+1", 'a,"b"', "'@x", "007"]
    np.testing.assert_allclose(
        np.array([row[1:] for row in rows], float), kgc.embeddings(model)[1], atol=1e-6
    )
