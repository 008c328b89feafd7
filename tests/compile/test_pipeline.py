from dataclasses import replace

import numpy as np
import pytest

import kgc
from kgc.compile.options import OPTIONAL_PASSES
from kgc.compile.passes.inhibition import fire_once
from kgc.compile.passes.packing import LIMITS, pack
from kgc.compile.passes.ranges import check_ranges
from kgc.hardware.chips.description import Chip
from kgc.hardware.chips.usage import check_placement, core_usage
from kgc.hardware.engines.event import simulate
from kgc.hardware.network import Network
from tests.graphs import clubs, one_neuron_layer, random_network, single_synapses


def first_spikes(program):
    return kgc.run(program, engine="event").first_spike


def chip_file(path, **limits):
    usual = {
        "cores": 8,
        "neurons": 200,
        "synapse_entries": 2000,
        "synapses_per_entry": 3,
        "input_axons": 1000,
        "output_axons": 400,
        "thresholds": 1,
    }
    path.write_text(
        'name = "small"\n'
        + "".join(f"{key} = {value}\n" for key, value in (usual | limits).items())
    )
    return path


def test_the_program_is_as_accurate_as_the_model(folder, model, program):
    exact, chip = (kgc.evaluate(each, folder)["mrr"] for each in (model, program))
    assert chip > 0.9
    assert abs(chip - exact) < 0.03


@pytest.mark.parametrize("steps", [32, 256])
def test_steps_divide_the_same_window(model, steps):
    program = kgc.compile_model(model, steps=steps)
    assert first_spikes(program).mean() / steps == pytest.approx(0.63, abs=0.03)
    assert (
        np.corrcoef(kgc.embeddings(program)[1].ravel(), kgc.embeddings(model)[1].ravel())[0, 1]
        > 0.95
    )


def test_auto_steps_keep_the_validation_mrr(model, program):
    summary = kgc.compile_model(model, steps="auto", tolerance=0.1).host["summary"]
    assert summary["steps"] < 64
    assert summary["valid_mrr_chip"] >= program.host["summary"]["valid_mrr_chip"] - 0.1


@pytest.fixture(scope="module")
def wasteful():
    """Leaves that the hub cannot all hear, parallel edges, and weights that round to zero."""
    facts = clubs(8, 4) + [(f"leaf{k}", relation, "hub") for k in range(40) for relation in "abc"]
    return kgc.train(
        facts,
        dimension=16,
        messages=8,
        filter_law="normal",
        filter_mean=3.0,
        filter_spread=2.0,
        epochs=2,
    )


@pytest.mark.parametrize("name", OPTIONAL_PASSES)
def test_each_pass_saves_something_and_changes_no_spike(wasteful, tmp_path, name):
    chip = chip_file(tmp_path / "chip.toml")
    tight, loose = (
        kgc.compile_model(wasteful, chip=chip),
        kgc.compile_model(wasteful, chip=chip, without=[name]),
    )
    (saving,) = (row for row in tight.host["summary"]["passes"] if row["pass"] == name)
    assert saving["after"] < saving["before"]
    assert name not in [row["pass"] for row in loose.host["summary"]["passes"]]
    np.testing.assert_array_equal(first_spikes(tight), first_spikes(loose))


@pytest.mark.parametrize("seed", range(12))
def test_the_packers_count_equals_the_checkers(seed):
    rng = np.random.default_rng(seed)
    network = replace(random_network(seed), share_axons=seed % 2 == 0, drop_zeros=seed % 3 == 0)
    network = network.with_layer(0, used=np.ones_like(network.layers[0].used))
    chip = Chip(
        "random",
        999,
        *rng.integers([10, 90], [60, 600]).tolist(),
        2.8,
        int(rng.integers(90, 400)),
        300,
        1,
    )
    packing = pack(network, chip, rng.permutation(12), np.zeros(12, np.int64))
    layers = [
        replace(layer, core=core) for layer, core in zip(network.layers, packing.cores, strict=True)
    ]
    usage = check_placement(
        replace(network, layers=layers, chip_of_core=np.zeros(len(packing.use), int)), chip
    )
    np.testing.assert_array_equal(np.stack([usage[name] for name in LIMITS], axis=1), packing.use)


def test_the_checker_catches_an_overfull_core(program):
    crowded = program.network.with_layer(0, core=np.zeros_like(program.network.layers[0].core))
    with pytest.raises(kgc.ChipError, match=r"core 0 needs [\d,]+ neurons"):
        check_placement(crowded, program.chip)


def test_a_hub_is_copied_until_its_axons_fit(tmp_path):
    model = kgc.train([(f"leaf{k}", "r", "hub") for k in range(200)], dimension=8, epochs=2)
    program = kgc.compile_model(
        model, chip=chip_file(tmp_path / "chip.toml", neurons=9, output_axons=40)
    )
    assert program.network.layers[0].nodes > 201
    assert core_usage(program.network, program.chip)["output_axons"].max() <= 36
    np.testing.assert_array_equal(first_spikes(program), first_spikes(kgc.compile_model(model)))


def test_what_does_not_fit_names_resource_need_limit_and_remedy(model, tmp_path):
    with pytest.raises(
        kgc.ChipError, match=r"needs \d+ cores.* allows 8\. Most cores run out of .*--dimension"
    ):
        kgc.compile_model(model, chip=chip_file(tmp_path / "chip.toml"), max_chips=1)
    with pytest.raises(
        kgc.ChipError, match=r"one neuron of layer 2 needs \d+ input axons.* allows 9"
    ):
        kgc.compile_model(model, chip=chip_file(tmp_path / "chip.toml", input_axons=10))


def test_a_chip_of_no_generation_and_a_mistyped_option_are_refused(model, tmp_path):
    with pytest.raises(kgc.ChipError, match="generation must be 1 or 2"):
        kgc.compile_model(model, chip=chip_file(tmp_path / "chip.toml", generation=0))
    with pytest.raises(kgc.InputError, match="Did you mean 'max_chips'"):
        kgc.compile_model(model, maxchips=1)


def network_of(weights, exponent=0, **neuron):
    projection = single_synapses(
        "in", [(0, k, weight) for k, weight in enumerate(weights)], 1, exponent
    )
    return Network(
        30,
        np.zeros((len(weights), 1), int),
        [one_neuron_layer(projection, **{"threshold": 50, "decay": 100} | neuron)],
    )


@pytest.mark.parametrize(
    ("network", "field"),
    [
        (network_of([256]), "weight is 256"),
        (network_of([255, -2]), "weight is 255"),
        (network_of([3, -2]), "is odd"),
        (network_of([1], threshold=2**17), "threshold"),
        (network_of([1], decay=4096), "decay"),
        (network_of([1], exponent=8), "exponent"),
        (network_of([255, 255], exponent=7), "input in one step"),
        (network_of([200]), "spike count"),
    ],
)
def test_a_field_out_of_range_is_refused(network, field):
    with pytest.raises(kgc.ChipError, match=field):
        check_ranges(network)


def test_inhibition_leaves_the_first_spike_and_no_other():
    network = network_of([200, 250, 250], exponent=2)
    network = replace(network, stimulus=np.array([[0], [5], [9]]))
    free, once = simulate(network)[0], simulate(fire_once(network))[0]
    assert free.most_spikes > 10
    assert (once.most_spikes, once.output) == (1, free.output)


def test_the_spike_penalty_makes_spikes_earlier(folder, program):
    hurried = kgc.compile_model(kgc.train(folder, spike_penalty=3.0))
    assert hurried.network.steps < program.network.steps
    assert first_spikes(hurried).mean() < first_spikes(program).mean()
