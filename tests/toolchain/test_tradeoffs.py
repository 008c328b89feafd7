"""What the default saves, and faults inside the simulation."""

from dataclasses import replace

import numpy as np
import pytest

import kgc
from kgc.hardware.engines.event import simulate
from kgc.hardware.engines.faults import Faults
from kgc.hardware.network.ir import Input
from kgc.hardware.network.neurons import Graded, Lif
from tests.graphs import chain, single_synapses, spikes_at

MANY = 4000


def test_drives_take_a_third_of_the_energy_of_relays_at_most(folder, program):
    relayed = kgc.compile_model(kgc.train(folder, drive=False, wave=False, epochs=20))
    assert kgc.report(program)["energy_joules"] < kgc.report(relayed)["energy_joules"] / 3


def test_a_neuron_at_rest_is_silent_and_reads_as_zero(model, program):
    silent = kgc.run(program, engine="event").first_spike < 0
    assert 0.05 < silent.mean() < 0.5
    vectors = program.readout.vectors(kgc.run(program, engine="event").first_spike, lambda: None)
    assert (vectors[silent] == 0).all() and (abs(vectors[~silent]) > 0.1).mean() > 0.95
    assert (kgc.embeddings(program)[1] == kgc.embeddings(model)[1]).mean() > 0.95


def relays(weight=20):
    """Neurons that each fire in step 11, and as many that each repeat one of them in step 12."""
    neuron = Lif(threshold=10, decay=4095)
    first, second = ([(k, k * own, weight) for k in range(MANY)] for own in (0, 1))
    return chain(30, 1, *((single_synapses(x, MANY), neuron) for x in (first, second)))


def test_dead_neurons_silence_those_that_hear_them():
    first, second = Faults(dead=0.1).run(relays(), spikes_at(10)).values()
    assert (first < 0).sum() == 0.1 * MANY and (second[first < 0] < 0).all()
    assert (second < 0).mean() == pytest.approx(1 - 0.9**2, abs=0.01)


def test_jitter_adds_up_from_layer_to_layer():
    first, second = Faults(jitter=2).run(relays(), spikes_at(10)).values()
    # Rounding adds a twelfth.
    assert (first.mean(), first.var()) == pytest.approx((11, 4 + 1 / 12), abs=0.3)
    assert (second.mean(), second.var()) == pytest.approx((12, 8 + 2 / 12), abs=0.5)


def test_each_synapse_has_a_noise_of_its_own():
    shared = single_synapses([(k, 0, 200) for k in range(MANY)], MANY)
    network = chain(
        2,
        1,
        (replace(shared, edges=replace(shared.edges, filter=shared.edges.filter * 0)), Graded()),
    )
    network, stimulus = replace(network, inputs=[Input("input", 1, 1, False)]), spikes_at(0)
    weights = Faults(weight_noise=0.1).run(network, stimulus)["layer1"]
    assert (weights.mean(), weights.std()) == pytest.approx((200, 20), abs=1)
    np.testing.assert_equal(
        Faults().run(network, stimulus)["layer1"], simulate(network, stimulus)["layer1"].output
    )


def test_evaluate_on_a_faulty_chip(cli, folder):
    model = kgc.train(folder, "m.pt", wave=False)
    kgc.compile_model(model, "p.kgc")
    usual = cli("evaluate", "p.kgc", folder, "--json")["mrr"]
    assert cli("evaluate", "p.kgc", folder, "--dead", 0.05, "--json")["mrr"] > usual - 0.05
    for fault in (["--dead", 1], ["--jitter", 10], ["--weight-noise", 2]):
        assert cli("evaluate", "p.kgc", folder, *fault, "--json")["mrr"] < usual - 0.2
    assert "Compile it first" in cli("evaluate", "m.pt", folder, "--dead", 0.1, code=2)
    assert "from 0 to 1" in cli("evaluate", "p.kgc", folder, "--dead", 5, code=2)
