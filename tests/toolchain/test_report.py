import re
from dataclasses import replace

import numpy as np
import pytest
import torch

import kgc
from kgc.compile.exporters.matrices import chain_of
from kgc.formatting import with_unit
from kgc.hardware.chips.activity import count_activity
from kgc.hardware.chips.target import Prices
from kgc.hardware.engines.event import simulate
from kgc.hardware.network.ir import Storage
from kgc.hardware.network.neurons import Lif
from kgc.reporting import raster
from kgc.reporting.embedding import run_figures
from tests.graphs import chain, single_synapses, spikes_at


def test_figures_of_a_network_counted_by_hand():
    """With a current that lasts one step, a neuron fires as soon as its weights pass 10."""
    neuron, stimulus = Lif(threshold=10, decay=4095, inhibition=255), spikes_at(0, 3)
    # Inputs fire at 0 and 3. First layer: steps 1, 4 and never. Second layer: steps 2 and 5.
    first = single_synapses([(0, 0, 20), (1, 1, 20), (2, 0, 4)], 3)
    second = single_synapses([(0, 0, 20), (0, 1, 2), (1, 0, 6), (1, 1, 6), (1, 2, 6)], 2)
    network = chain(6, 2, (first, neuron), (second, neuron))
    network = network.changed(network.populations[1], core=np.ones((2, 1), int))
    network = replace(network, storage=Storage(share_axons=True), chip_of_core=np.array([0, 1]))
    outputs = {name: trace.output for name, trace in simulate(network, stimulus).items()}
    figures = run_figures([(network, count_activity(network, stimulus, outputs))], Prices())
    expected = {
        "spikes": 4,
        "silent_fraction": 1 / 5,
        "activation_sparsity": 1 - 4 / 30,
        "connection_sparsity": 1 - 8 / 12,
        "dense_macs": 8,
        # Three from the inputs, four between the layers, and all inhibitions but the last spike's.
        "synaptic_events": 3 + 4 + 3,
        "causal_fraction": 3 / 4,
        "last_spike_step": 5,
        "messages": 2 + 2 + 3,
        "messages_between_chips": 2,
        "messages_from_host": 2,
        "messages_to_host": 4,
        "energy_joules": (10 * 33.6 + 30 * 72.8 + 4 * 69.3 + (5 + 2 + 4) * 111) * 1e-12,
    }
    assert {key: figures[key] for key in expected} == pytest.approx(expected, rel=1e-9, abs=0)
    assert [layer["synaptic_events"] for layer in figures["layers"]] == [5, 5]


def test_breakdowns_add_up(program):
    report = kgc.report(program)
    for part in ("layers", "by_entity", "by_core"):
        for key in ("spikes", "synaptic_events"):
            assert sum(row[key] for row in report[part]) == report[key]
    on_edges = sum(row["synaptic_events"] for row in report["by_relation"])
    assert (
        on_edges
        == report["layers"][1]["synaptic_events"]
        - report["layers"][1]["inhibition_events"]
        - report["layers"][1]["spikes"]
    )


def test_sparsities_equal_neurobenchs(folder):
    program = kgc.compile_model(kgc.train(folder, drive=False, wave=False, epochs=5))
    from neurobench.metrics import static as metrics
    from neurobench.metrics.workload import ActivationSparsity
    from neurobench.models import TorchModel

    class Replay(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.weights, self.neurons = (
                torch.nn.ModuleList(),
                torch.nn.ModuleList([torch.nn.ReLU(), torch.nn.ReLU()]),
            )
            for _, matrix in chain_of(program.network, "torch"):
                self.weights.append(torch.nn.Linear(1, 1, bias=False))
                self.weights[-1].weight.data = torch.tensor(matrix.toarray()).float()

        def forward(self, rasters):
            return [neurons(spikes) for neurons, spikes in zip(self.neurons, rasters, strict=True)]

    wrapped, report = TorchModel(Replay()), kgc.report(program)
    wrapped.register_hooks()
    runs = zip(program.network.populations, kgc.run(program, engine="event").layers, strict=True)
    wrapped(
        [
            torch.tensor(steps[layer.used][:, None] == np.arange(program.network.steps)).float()
            for layer, steps in runs
        ]
    )
    assert report["activation_sparsity"] == pytest.approx(ActivationSparsity()(wrapped, None, None))
    assert report["connection_sparsity"] == pytest.approx(
        metrics.ConnectionSparsity()(wrapped), abs=5e-4
    )


def test_plots_are_saved_for_spiking_and_graded_programs(folder, program, tmp_path):
    graded = kgc.compile_model(kgc.train(folder, model="frozen-rgcn", epochs=1))
    assert len(kgc.report([program, graded], plots=tmp_path)["programs"]) == 2
    assert (tmp_path / "raster.pdf").read_bytes().startswith(b"%PDF")
    kgc.report(graded, tmp_path / "graded.html")
    assert "Map of the entities" in (tmp_path / "graded.html").read_text()


def test_a_page_over_its_budget_holds_fewer_entities(program, tmp_path, monkeypatch):
    monkeypatch.setattr(raster, "BUDGET", 2500)
    kgc.report(program, tmp_path / "r.html", entity="person5.5")
    page = (tmp_path / "r.html").read_text()
    assert "To stay small" in page
    assert '"first":"person5.5"' in page


def test_energies_add_up_and_static_energy_stands_apart(program):
    report = kgc.report(program)
    for part in ("layers", "by_core"):
        assert sum(x["energy_joules"] for x in report[part]) == pytest.approx(
            report["energy_joules"]
        )
    for costs in (report, report["query"]):
        assert sum(costs["energy_by_operation"].values()) == pytest.approx(costs["energy_joules"])
        assert costs["static_joules"] == pytest.approx(
            costs["latency_seconds"] * costs["cores"] * 0.23 / 74
        )
    updates = report["neurons"] * report["steps_run"] * 72.8e-12
    assert report["energy_by_operation"]["neuron_updates"] == pytest.approx(updates)


def test_with_a_graph_the_accuracy_is_evaluates_and_without_it_says_what_it_is(cli, folder):
    program = folder / "model.kgc"
    report, evaluated = (
        cli("report", program, "--graph", folder, "--json"),
        kgc.evaluate(program, folder),
    )
    assert all(report[key] == evaluated[key] for key in ("mrr", "hits@1", "mrr_facts"))
    text = " ".join(cli("report", program).split())
    assert "MRR of validation facts" in text and "--graph gives" in text
    assert re.search(r"energy of an embedding run [\d.]+ µJ", text)


def test_a_hybrids_work_on_the_host_is_counted():
    model = kgc.train([("a", "r", "b")], model="hybrid", dimension=4, messages=2, epochs=1)
    # Each of two entities has one neighbour with two taps, and its self-loop with one.
    assert kgc.report(kgc.compile_model(model))["host_macs"] == 2 * (2 + 1) * 4


def test_the_wave_of_the_shown_query_spreads_one_edge_a_hop():
    line = [(f"n{k}", "next", f"n{k + 1}") for k in range(30)]
    program = kgc.compile_model(kgc.train(line, model="wave", hops=3, wave_steps=1))
    example = kgc.report(program, entity="n10")["query"]["example"]
    assert (example["subject"], example["object"]) == ("n10", "n11")
    assert [hop["entities"] for hop in example["hops"]] == [3, 5, 7]


@pytest.mark.parametrize(
    ("value", "unit", "text"),
    [(4.772e-5, "J", "47.7 µJ"), (999.7e-6, "s", "1 ms"), (0, "J", "0 J"), (292_066, "", "292 k")],
)
def test_units(value, unit, text):
    assert with_unit(value, unit) == text
