import csv
import subprocess
import sys
from pathlib import Path

import nir
import numpy as np
import pytest
import torch

import kgc
from kgc.compile.exporters import dense, netx, nir_graph
from tests.graphs import clubs, run_python
from tests.peers import NEST_PYTHON, import_unscripted

RUN_NETX = """
import sys, h5py, numpy, kgc
from lava.lib.dl.netx.hdf5 import Network
from lava.magma.core.run_conditions import RunSteps
from lava.magma.core.run_configs import Loihi2SimCfg
from lava.proc.io.source import RingBuffer
from kgc.hardware.lava.worker.host import Recorder
for path in sys.argv[1:]:
    with h5py.File(path) as file:
        steps, inputs = int(file["kgc/steps"][()]), file["kgc/input_steps"][:]
    network = Network(path)
    source = RingBuffer(data=(inputs[:, None] == numpy.arange(steps)).astype(int))
    readout = Recorder(network.out.size, steps)
    source.s_out.connect(network.inp)
    network.out.connect(readout.s_in)
    source.run(RunSteps(steps), Loihi2SimCfg(select_tag="fixed_pt"))
    source.stop()
    numpy.save(path, readout.values)
"""


def test_lava_dl_runs_netx_to_the_same_first_spikes(tmp_path):
    spikes = {}
    for name, settings in (("default", {}), ("copied layers", {"layers": 2, "inputs": 3})):
        model = kgc.train(clubs(2, 5), dimension=8, wave=False, epochs=30, **settings)
        program, path = kgc.compile_model(model), tmp_path / name
        spikes[path] = kgc.run(program, engine="event").first_spike
        kgc.export(program, path, format="netx")
    run_python("-c", RUN_NETX, *spikes)
    for path, ours in spikes.items():
        np.testing.assert_array_equal(np.load(f"{path}.npy"), ours.ravel())


def first_spikes_of(step, graph, state=None):
    """Run a library's own module, which takes one step's input spikes and its state."""
    sent = np.arange(graph.metadata["steps"])[:, None] == graph.metadata["input_steps"]
    raster = []
    with torch.no_grad():
        for spikes in torch.tensor(sent).float():
            fired, state = step(spikes[None], state)
            raster.append(fired.numpy().ravel())
    first = np.argmax(raster, axis=0) + graph.metadata["steps_early"]
    return np.where(np.any(raster, axis=0) & (first < len(sent)), first, -1)


@pytest.fixture(scope="module")
def compact(folder):
    return kgc.compile_model(kgc.train(folder, wave=False, dimension=16, epochs=30))


def test_norse_gives_our_first_spikes_tile_by_tile(compact, tmp_path, monkeypatch):
    norse = import_unscripted("norse.torch")
    monkeypatch.setattr(nir_graph, "MOST_WEIGHTS", 500_000)
    files = kgc.export(compact, tmp_path / "net.nir", format="nir")["files"]
    ours, seen = kgc.run(compact, engine="event"), []
    for graph in map(nir.read, files):
        theirs = first_spikes_of(norse.from_nir(graph, dt=graph.metadata["dt"]), graph)
        rows = [ours.entities.index(name.decode()) for name in graph.metadata["entities"]]
        assert (theirs == ours.first_spike[rows].ravel()).mean() > 0.9
        assert np.abs(theirs - ours.first_spike[rows].ravel()).max() <= 1
        seen += rows
    assert len(files) > 1 and sorted(seen) == list(range(44))


def test_snntorch_and_rockpool_load_nir_and_run_it_at_their_own_dt(compact, tmp_path):
    from rockpool.nn.modules.torch.nir import from_nir
    from snntorch.import_nir import import_from_nir

    ours, path = kgc.run(compact, engine="event").first_spike.ravel(), tmp_path / "net.nir"
    for dt in (1, 1e-4):
        kgc.export(compact, path, format="nir", dt=dt)
        snntorch, rockpool = import_from_nir(nir.read(path)), from_nir(nir.read(path))
    theirs = first_spikes_of(lambda x, state: snntorch(x, *[state] * bool(state)), nir.read(path))
    assert (theirs == ours).mean() > 0.9
    theirs = first_spikes_of(lambda x, state: rockpool(x[None], state), nir.read(path))
    assert (np.abs(theirs - ours) <= 2).mean() > 0.9


def test_a_folder_of_tiles_replaces_only_an_earlier_export(compact, tmp_path, monkeypatch):
    kgc.export(compact, output := tmp_path / "net", format="netx")
    for most in (300, 600):
        monkeypatch.setattr(netx, "MOST_NEURONS", most)
        files = kgc.export(compact, output, format="netx", force=True)["files"]
        assert len(files) > 1 and sorted(map(str, output.iterdir())) == files
    with pytest.raises(kgc.InputError, match="--force"):
        kgc.export(compact, output, format="nir")
    (output / "notes.txt").write_text("mine")
    with pytest.raises(kgc.InputError, match=r"holds notes\.txt"):
        kgc.export(compact, output, format="netx", force=True)
    assert [path.name for path in tmp_path.iterdir()] == ["net"]


@pytest.mark.parametrize(("form", "steps_apart"), [("brian2", 0), ("pynn", 1)])
@pytest.mark.parametrize("settings", [{}, {"layers": 2, "inputs": 3}], ids=str)
def test_an_exported_script_gives_our_first_spikes(folder, tmp_path, form, steps_apart, settings):
    python = NEST_PYTHON if form == "pynn" else Path(sys.executable)
    if not python.exists():
        pytest.skip("needs .ci/peers")
    program = kgc.compile_model(kgc.train(folder, wave=False, dimension=16, epochs=30, **settings))
    kgc.export(program, script := tmp_path / "brian2.py", format=form)
    subprocess.run([python, script, tmp_path / "s.npz"], check=True, timeout=200)
    ours, theirs = kgc.run(program, engine="event"), np.load(tmp_path / "s.npz")
    assert theirs["entities"].tolist() == ours.entities
    # A spike that comes a step late may fall outside the window.
    steps = [
        np.where(x < 0, program.network.steps, x) for x in (theirs["first_spike"], ours.first_spike)
    ]
    assert np.abs(np.subtract(*steps)).max() <= steps_apart * settings.get("layers", 1)
    assert (theirs["first_spike"] == ours.first_spike).mean() > 0.8 < ours.first_spike.std()


def test_what_a_format_cannot_hold_is_refused(folder, tmp_path, monkeypatch):
    graded, large = kgc.train(folder, model="frozen-rgcn", epochs=1), kgc.train(clubs(50), epochs=1)
    monkeypatch.setattr(dense, "MOST_FILES", 1)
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
