"""Tiles, and networks that must fit a number of chips."""

import re
from dataclasses import replace

import numpy as np
import pytest

import kgc
from kgc.hardware.chips.link import Link
from kgc.hardware.engines.event import simulate
from kgc.hardware.network.neurons import Graded, Lif
from tests.graphs import chain, chip_file, clubs, single_synapses

MODELS = [
    {},
    {"layers": 2},
    {"self_loop": False},
    {"model": "spike"},
    {"model": "frozen-rgcn", "layers": 2},
]


@pytest.mark.parametrize("settings", MODELS, ids=str)
def test_tiles_fit_their_chips_and_give_the_wholes_spikes(folder, tmp_path, settings):
    model = kgc.train(folder, dimension=16, epochs=3, wave=False, decoder="transe", **settings)
    chip = chip_file(tmp_path / "chip.toml", "outputs = 200", cores=24, neurons=110)
    kgc.compile_model(model, tmp_path / "p.kgc", chip=chip, max_chips=1, tolerance=1)
    if len((program := kgc.load(tmp_path / "p.kgc")).tiles) == 1:
        chip = chip_file(tmp_path / "chip.toml", "outputs = 200", cores=8, neurons=50)
        program = kgc.compile_model(model, chip=chip, max_chips=1, tolerance=1)
    summary, joined = program.summary, {}
    assert (summary["chips"], summary["batches"], summary["tiles"] > 1) == (1, 1, True)
    for tile, network in program.placed():
        traces = simulate(network, program.stimulus)
        given = {name: traces[name].output for name in network.showing_all().outputs}
        tile.enter(program.network, given, joined)
    last = program.readout.population
    whole = kgc.run(kgc.compile_model(model, tolerance=1), engine="event").first_spike
    np.testing.assert_array_equal(joined[last], whole)
    report = kgc.report(program)
    assert report["neurons"] == summary["neurons"] >= program.network.neurons
    assert sum(row["spikes"] for row in report["by_core"]) == report["spikes"]
    assert sum(row["spikes"] for row in report["by_entity"]) == report["spikes"]


def test_lava_runs_and_verifies_tile_after_tile(folder, tmp_path):
    model = kgc.train(folder, dimension=32, epochs=3, wave=False, decoder="transe")
    chip = chip_file(tmp_path / "chip.toml", "outputs = 500", cores=24)
    program = kgc.compile_model(model, chip=chip, max_chips=1)
    assert 1 < program.summary["tiles"] < 4 and program.summary["read_through"] == "collectors"
    lava, event = (kgc.run(program, engine=engine) for engine in ("lava", "event"))
    np.testing.assert_equal(lava.outputs, event.outputs)
    assert kgc.verify(program)["differing"] == 0


def test_a_damaged_tile_is_refused(model, tmp_path):
    program = kgc.compile_model(model)
    (tile,) = program.tiles
    for nodes in ({"layer1": tile.nodes["layer1"] + 1}, {"layer2": tile.nodes["layer2"] * 0}):
        kgc.save(replace(program, tiles=[replace(tile, nodes=tile.nodes | nodes)]), tmp_path / "p")
        with pytest.raises(kgc.InputError, match="damaged"):
            kgc.load(tmp_path / "p")


def test_batches_worked_by_hand():
    """Five outputs on four cores of two chips."""
    network = chain(3, 1, (single_synapses([(k, 0, 1) for k in range(5)], 5), Graded()))
    network = network.changed(network.populations[0], core=np.array([[0], [0], [1], [2], [3]]))
    network = replace(network, chip_of_core=np.array([0, 0, 1, 1]))
    assert Link(True, 2).batch_of_core(network).tolist() == [0, 1, 0, 0]
    assert Link(False, 2).batch_of_core(network).tolist() == [0, 1, 1, 2]
    assert Link(False, 5).batches(network) == 1


def test_an_answer_network_too_large_names_sizes_that_fit(folder, model, tmp_path):
    chip = chip_file(tmp_path / "chip.toml", cores=8, output_axons=0)
    with pytest.raises(kgc.ChipError, match=r"allows 8\. Most cores run out of") as refusal:
        kgc.compile_model(model, chip=chip, max_chips=1)
    named = {
        name: int(x) for name, x in re.findall(r"--(dimension|channels) (\d+)", str(refusal.value))
    }
    chosen = kgc.train(folder, max_chips=1, chip=chip, epochs=5)
    assert named and named.items() <= chosen.settings.items()
    assert kgc.compile_model(chosen, chip=chip, max_chips=1).summary["query"]["chips"] == 1
    assert kgc.train(folder, max_chips=1, epochs=1).settings["channels"] == model.wave.channels
    with pytest.raises(kgc.ChipError, match="would fit"):
        kgc.train(folder, max_chips=1, chip=chip, dimension=2048)


@pytest.mark.parametrize("layers", [1, 2])
def test_graded_sums_fit_16_bits_and_stay_close_to_floating_point(layers):
    facts = clubs(3, 12) + [(f"leaf{k}", f"r{k % 3}", "hub") for k in range(700)]
    model = kgc.train(
        facts, model="frozen-rgcn", preset="paper", epochs=1, dimension=32, layers=layers
    )
    program = kgc.compile_model(model, tolerance=1)
    traces = simulate(program.network, program.stimulus)
    assert max(np.abs(trace.input_extremes).max() for trace in traces.values()) < 2**15
    assert min(projection.exponent for projection in program.network.projections) == 0
    exact, chip = (kgc.embeddings(each)[1] for each in (model, program))
    assert np.linalg.norm(chip - exact) < 0.05 * layers * np.linalg.norm(exact)


def test_info_gives_constants_as_trained_and_as_rounded(model):
    program = kgc.compile_model(model, steps=20)
    rows = {(x["population"], x["constant"]): x for x in kgc.info(program)["constants"]}
    lif = program.network.population("layer2").neuron
    assert isinstance(lif, Lif) and rows["layer2", "threshold"]["chip"] == lif.threshold
    assert rows["layer2", "threshold"]["rounded"] == pytest.approx(1, abs=0.01)
    decay = rows["layer1", "decay of the current"]
    assert decay["trained"] == pytest.approx(1 - np.exp(-1 / (20 * model.settings["tau"])))
    assert decay["rounded"] == (decay["chip"] + 1) / 4096 == pytest.approx(decay["trained"], 0.01)
