from dataclasses import replace

import numpy as np
import pytest

import kgc
from kgc.compile.options import Job, Options
from kgc.compile.passes import placement
from kgc.compile.passes.inhibition import fire_once
from kgc.compile.passes.packing import LIMITS, pack
from kgc.compile.passes.ranges import check_ranges
from kgc.hardware.chips.target import Target, load_target
from kgc.hardware.chips.usage import check_placement, core_usage
from kgc.hardware.engines.event import simulate
from kgc.hardware.network.ir import Storage
from kgc.hardware.network.neurons import Lif
from tests.graphs import chain, chip_file, clubs, random_network, single_synapses, spikes_at


def first_spikes(program):
    return kgc.run(program, engine="event").first_spike


def test_the_program_is_as_accurate_as_the_model(folder, model, program):
    exact, chip = (kgc.evaluate(each, folder)["mrr"] for each in (model, program))
    assert chip > 0.9
    assert abs(chip - exact) < 0.03


@pytest.mark.parametrize("steps", [32, 256])
def test_steps_divide_the_same_window(model, steps):
    program = kgc.compile_model(model, steps=steps)
    spikes = first_spikes(program)
    assert spikes[spikes >= 0].mean() / steps == pytest.approx(0.58, abs=0.04)
    assert (
        np.corrcoef(kgc.embeddings(program)[1].ravel(), kgc.embeddings(model)[1].ravel())[0, 1]
        > 0.95
    )


def test_auto_steps_keep_the_validation_mrr(model, program):
    summary = kgc.compile_model(model, steps="auto", tolerance=0.1).summary
    assert summary["steps"] < 20
    assert summary["valid_mrr_chip"] >= program.summary["valid_mrr_chip"] - 0.1


@pytest.fixture(scope="module")
def wasteful():
    """Leaves that the hub cannot all hear, parallel edges, and weights that round to zero."""
    facts = clubs(8, 4) + [(f"leaf{k}", relation, "hub") for k in range(40) for relation in "abc"]
    return kgc.train(
        [facts[k] for k in np.random.default_rng(0).permutation(len(facts))],
        dimension=16,
        messages=8,
        filter_law="normal",
        filter_mean=3.0,
        filter_spread=2.0,
        epochs=2,
        wave=False,
    )


SAVINGS = {
    "drop-unused": "neurons",
    "stop-early": "steps_run",
    "merge-edges": "synapses",
    "drop-zeros": "synapses",
    "share-axons": "cores",
    "partition": "messages_between_chips",
}


@pytest.mark.parametrize(("name", "figure"), SAVINGS.items())
def test_each_option_saves_something_and_changes_no_spike(wasteful, tmp_path, name, figure):
    chip = chip_file(tmp_path / "chip.toml")
    tight, loose = (kgc.compile_model(wasteful, chip=chip, without=w) for w in ([], [name]))
    assert kgc.report(tight)[figure] < kgc.report(loose)[figure]
    printed = [name in [row["pass"] for row in p.summary["passes"]] for p in (tight, loose)]
    assert printed == [figure in ("neurons", "steps_run"), False]
    np.testing.assert_array_equal(first_spikes(tight), first_spikes(loose))


@pytest.mark.parametrize("seed", range(12))
def test_the_packers_count_equals_the_checkers(seed):
    rng = np.random.default_rng(seed)
    storage = Storage(share_axons=seed % 2 == 0, drop_zeros=seed % 3 == 0)
    network = replace(random_network(seed), storage=storage)
    network = network.changed(first := network.populations[0], used=np.ones_like(first.used))
    neurons, entries, axons = rng.integers([10, 90, 90], [60, 600, 400]).tolist()
    target = Target("random", 999, neurons, entries, 2.8, axons, 300, 1, [])
    packing = pack(network, Job(target, []), rng.permutation(12))
    for population, core in zip(network.populations, packing.cores, strict=True):
        network = network.changed(population, core=core)
    usage = check_placement(replace(network, chip_of_core=np.zeros(len(packing.use), int)), target)
    np.testing.assert_array_equal(np.stack([usage[name] for name in LIMITS], axis=1), packing.use)


def test_each_network_on_one_chip_is_packed_once(model, monkeypatch):
    calls = []
    monkeypatch.setattr(placement, "pack", lambda *given: calls.append(1) or pack(*given))
    kgc.report(kgc.compile_model(model))
    assert len(calls) == 2


def test_a_chip_file_may_set_formats_prices_and_neuron_kinds(model, program, tmp_path):
    path = tmp_path / "chip.toml"
    usual = chip_file(path).read_text()
    path.write_text(usual + "[prices]\nneuron_joules = 0\n")
    assert kgc.report(kgc.compile_model(model, chip=path))["energy_joules"] < (
        kgc.report(program)["energy_joules"] / 2
    )
    for text, cause in (
        ("[formats]\nthreshold = [0, 9]", "allows 0 to 9"),
        ('neuron_kinds = ["graded"]', "needs lif neurons"),
        ("colour = 1", "unknown key 'colour'"),
    ):
        path.write_text(usual + text)
        with pytest.raises(kgc.ChipError, match=cause):
            kgc.compile_model(model, chip=path)


def test_the_checker_catches_an_overfull_core(program):
    ((_, crowded),) = program.placed()
    for population in crowded.populations:
        crowded = crowded.changed(population, core=np.zeros_like(population.core))
    with pytest.raises(kgc.ChipError, match=r"core 0 needs [\d,]+ neurons"):
        check_placement(crowded, program.target)


def test_a_hub_is_copied_until_its_axons_fit(tmp_path):
    model = kgc.train([(f"leaf{k}", "r", "hub") for k in range(200)], dimension=8, epochs=2)
    program = kgc.compile_model(
        model, chip=chip_file(tmp_path / "chip.toml", neurons=9, output_axons=40)
    )
    assert program.network.populations[0].nodes > 201
    for _, network in program.placed():
        assert core_usage(network, program.target)["output_axons"].max() <= 36
    np.testing.assert_array_equal(first_spikes(program), first_spikes(kgc.compile_model(model)))


def test_what_does_not_fit_names_resource_need_limit_and_remedy(model, tmp_path):
    with pytest.raises(
        kgc.ChipError, match=r"needs \d+ cores.* allows 8\. Most cores run out of .*Train with --"
    ):
        kgc.compile_model(model, chip=chip_file(tmp_path / "chip.toml"), max_chips=1)
    with pytest.raises(
        kgc.ChipError, match=r"one neuron of layer2 needs \d+ input axons.* allows 9"
    ):
        kgc.compile_model(model, chip=chip_file(tmp_path / "chip.toml", input_axons=10))


def test_a_chip_of_no_generation_and_a_mistyped_option_are_refused(model, tmp_path):
    with pytest.raises(kgc.ChipError, match="generation must be 1 or 2"):
        kgc.compile_model(model, chip=chip_file(tmp_path / "chip.toml", generation=0))
    with pytest.raises(kgc.InputError, match="Did you mean 'max_chips'"):
        kgc.compile_model(model, maxchips=1)


def network_of(weights, exponent=0, **neuron):
    projection = single_synapses([(0, k, w) for k, w in enumerate(weights)], 1, exponent)
    return chain(30, len(weights), (projection, Lif(**{"threshold": 50, "decay": 100} | neuron)))


def job(*stimuli):
    return Job(load_target("loihi2"), list(stimuli), Options())


@pytest.mark.parametrize(
    ("network", "field"),
    [
        (network_of([256]), "weight is 256"),
        (network_of([255, -2]), "weight is 255"),
        (network_of([3, -2]), "no multiple of 2"),
        (network_of([1], threshold=2**17), "threshold"),
        (network_of([1], decay=4096), "decay"),
        (network_of([1], exponent=8), "exponent"),
        (network_of([2], exponent=-1), "exponent"),
        (network_of([255, 255], exponent=7), "input in one step"),
        (network_of([200]), "spike count"),
    ],
)
def test_a_field_out_of_range_is_refused(network, field):
    with pytest.raises(kgc.ChipError, match=field):
        check_ranges(network, job(spikes_at(*[0] * network.inputs[0].nodes)))


def test_state_is_checked_for_each_given_stimulus():
    network = network_of([255, 255], exponent=7, threshold=2**17 - 1, decay=4095)
    check_ranges(network, job(spikes_at(0, 1)))
    with pytest.raises(kgc.ChipError, match="stimulus: a neuron's input in one step is 65,280"):
        check_ranges(network, job(spikes_at(0, 1), spikes_at(1, 1)))


def test_inhibition_leaves_the_first_spike_and_no_other():
    network = network_of([200, 250, 250], exponent=2)
    both = network, fire_once(network, job())
    free, once = (simulate(each, spikes_at(0, 5, 9))["layer1"] for each in both)
    assert free.most_spikes > 10
    assert (once.most_spikes, once.output) == (1, free.output)
