"""Queries through the answer network."""

from dataclasses import replace

import numpy as np
import psutil
import pytest
import torch

import kgc
from kgc.compile.answering.network import AnswerNetwork
from kgc.compile.lowering.link import LinkLowering
from kgc.compile.lowering.wave import WaveLowering
from kgc.hardware.chips import cost
from kgc.hardware.chips.queries import count_traffic
from kgc.hardware.chips.target import Prices
from kgc.hardware.engines import supervisor
from kgc.hardware.engines.event import simulate
from kgc.hardware.engines.pushing import Pushing
from kgc.hardware.network.formats import LOIHI
from kgc.hardware.network.ir import Input, Stimuli, Storage
from kgc.hardware.network.neurons import Graded
from kgc.models.graph.graph import build_graph
from kgc.models.model import TrainedModel
from kgc.models.nn.wave import WaveModule
from kgc.models.settings.fields import WaveSettings
from kgc.models.terms.wave import WaveTerm
from tests.graphs import chain, clubs, families, single_synapses, with_decoder, with_link

QUESTION = {"subject": "person0.0", "relation": "knows", "top": 0}


def every_query(model):
    graph = model.graph
    return np.divmod(
        np.arange(len(graph.entities) * 2 * len(graph.relations)), 2 * len(graph.relations)
    )


def all_scores(source):
    session = kgc.Session(source)
    return session.snapshot.scorer.answers(*every_query(session.model))


def scores_on_the_host(program):
    """With the program's own vectors."""
    return kgc.Session(program).snapshot.host().answers(*every_query(program.model))


def encoder_of(program):
    return program.encoder(kgc.Session(program).snapshot.host())


@pytest.fixture(scope="module")
def wave_program(folder):
    return kgc.compile_model(kgc.train(folder, model="wave"))


def test_the_chips_wave_is_the_trained_one(wave_program):
    chip, trained = all_scores(wave_program), all_scores(wave_program.model)
    assert np.abs(trained).mean() > 0.5
    assert np.isclose(chip, trained, atol=1e-3, rtol=0).mean() > 0.999


@pytest.mark.parametrize("decoder", ["complex", "distmult", "rescal"])
def test_the_matchs_synapses_are_the_first_spikes(folder, decoder):
    program = kgc.compile_model(kgc.train(folder, decoder=decoder, wave=False, epochs=10))
    levels = encoder_of(program).network.projection("match").levels[..., 0]
    spikes = kgc.run(program, engine="event").first_spike
    spikes = np.where(spikes < 0, 12, spikes)  # Silence stands for the step of a neuron at rest.
    np.testing.assert_array_equal(levels - levels[0], spikes - spikes[0])
    np.testing.assert_allclose(all_scores(program), scores_on_the_host(program), atol=2e-3)


def test_the_sum_is_that_of_floating_point(program):
    np.testing.assert_allclose(all_scores(program), scores_on_the_host(program), atol=0.1)


def test_a_hubs_direct_links_come_from_the_host(wave_program, monkeypatch):
    """With room for seven links, a club is a hub, and a person becomes one."""
    monkeypatch.setattr(LinkLowering, "of", lambda *_: LinkLowering(most_edges=7))
    program = kgc.compile_model(with_link(wave_program.model, -3))
    friends = [("person0.0", "knows", f"person{k}.1") for k in range(1, 6)]
    changed, _ = kgc.update(program, add=friends)
    hubs = [
        (x.answering.network.projection("link").edges.counts == 0).sum() for x in (program, changed)
    ]
    assert 0 < hubs[0] < hubs[1] < 44
    for each in (program, changed):
        assert np.isclose(all_scores(each), all_scores(each.model), atol=1e-2).mean() > 0.999


def test_an_edge_removed_from_the_programs_wave_changes_the_answer():
    parents, grandparents = families(20)
    program = kgc.compile_model(kgc.train(parents + grandparents[4:], model="wave"))
    number, network = program.model.graph.entity.number, program.answering.network
    wave, *others = network.projections
    edges = wave.edges
    gain = edges.gain * ~((edges.source == number("f0.2")) & (edges.target == number("f0.4")))
    network = replace(
        network, projections=[replace(wave, edges=replace(edges, gain=gain)), *others]
    )
    cut = replace(program, answering=replace(program.answering, network=network))
    before, after = (
        {
            row["entity"]
            for row in kgc.query(each, subject="f0.1", relation="grandparent_of", top=4)["results"][
                0
            ]["answers"]
            if row["score"] > 1
        }
        for each in (program, cut)
    )
    assert (before - after, len(before)) == ({"f0.4"}, 4)


def test_lava_gives_events_answers_to_many_queries_from_one_start(folder, program, monkeypatch):
    starts, start = [], supervisor.Worker.__init__
    monkeypatch.setattr(supervisor.Worker, "__init__", lambda *x: starts.append(1) or start(*x))
    children = psutil.Process().children(recursive=True)
    with kgc.Session(program, engine="lava", spikes=kgc.run(program, engine="event")) as session:
        some = [column[::7] for column in every_query(program.model)]
        np.testing.assert_array_equal(
            session.snapshot.scorer.answers(*some), all_scores(program)[::7]
        )
        assert session.query(**QUESTION)["ran"] == {
            "embeddings": "event",
            "match": "lava",
            "wave": "lava",
        }
        assert session.evaluate(folder)["mrr"] == kgc.evaluate(program, folder)["mrr"]
    assert len(starts) == 1
    assert psutil.Process().children(recursive=True) == children


def test_verify_finds_a_query_on_which_the_engines_differ(wave_program, monkeypatch):
    def faulty(engine, stimuli):
        outputs = run(engine, stimuli)
        outputs["sums"][:, 3, 1] += 1
        return outputs

    run = Pushing.run_many
    monkeypatch.setattr(Pushing, "run_many", faulty)
    result = kgc.verify(wave_program, queries=3)
    assert (result["queries"], result["differing"]) == (3, 3)
    assert result["differences"][2]["layer"] == "sums, query 3"


def test_a_query_leaves_the_network_at_rest(program):
    chip = encoder_of(program)
    longer = replace(chip.network, steps=chip.network.steps + 3)
    rasters = Pushing(longer).rasters(chip.encode(np.array([1]), np.array([1])).stimuli)
    assert all(rasters[each.name].nnz for each in longer.populations)
    assert not any(raster[chip.network.steps :].nnz for raster in rasters.values())


@pytest.mark.parametrize(
    ("training", "chip", "ran", "reason"),
    [
        ({"decoder": "transe"}, "loihi2", {"match": "host", "wave": "event"}, "no dot product"),
        ({}, "loihi1", {"match": "host", "wave": "host"}, "no graded spikes"),
        ({"decoder": "transr", "wave": False}, "loihi2", {"match": "host"}, "no dot product"),
    ],
)
def test_what_the_chip_cannot_do_runs_on_the_host_and_is_named(folder, training, chip, ran, reason):
    model = kgc.train(folder, epochs=20, **training)
    program = kgc.compile_model(model, chip=chip)
    assert reason in program.summary["on_the_host_because"]
    assert kgc.query(program, **QUESTION)["ran"] == {"embeddings": "event", **ran}
    assert kgc.evaluate(program, folder)["mrr"] == pytest.approx(
        kgc.evaluate(model, folder)["mrr"], abs=0.05
    )
    assert (kgc.report(program)["query"]["energy_joules"] > 0) == ("event" in ran.values())


def test_a_wave_alone_does_every_job_that_needs_no_embedding(cli, folder, wave_program):
    kgc.save(wave_program, "w.kgc")
    assert cli("evaluate", "w.kgc", folder, "--json")["mrr"] > 0.9
    assert cli("report", "w.kgc", "-o", "r.html", "--json")["query"]["spikes"] > 0
    assert "One query" in cli("report", "w.kgc", folder / "model.kgc", "-o", "r.html")
    assert cli("explain", "w.kgc", "person0.0", "lives_in", "town0", "--json")["edges"]
    assert cli("info", "w.kgc", "--json")["model"] == "wave"
    for job in (["run"], *(["export", "--format", x, "-o", "x"] for x in ("nir", "embeddings"))):
        assert "no embeddings" in cli(*job, "w.kgc", code=2)
    with pytest.raises(kgc.ChipError, match="needs graded neurons"):
        kgc.compile_model(wave_program.model, chip="loihi1")


def test_known_facts_come_first_and_the_subject_is_no_answer(program, wave_program):
    for source in (program, wave_program):
        answers = kgc.query(source, **QUESTION, include_known=True)["results"][0]["answers"]
        assert {row["entity"] for row in answers[:5]} == {f"person0.{k}" for k in range(1, 6)}


def loudest_wave(graph):
    """Every parameter at the end of its range."""
    module = WaveModule(graph, WaveSettings(hops=3, channels=16, gain_exponent=0.0))
    with torch.no_grad():
        for parameter in module.parameters():
            parameter.fill_(1e3)
    module.constrain()
    return module.spec()


def test_the_loudest_wave_on_a_hub_with_parallel_edges_stays_in_range(wave_program):
    facts = [("hub", "r0", f"leaf{k}") for k in range(9000)]
    graph = build_graph(facts + [("a", f"r{k}", "hub") for k in range(70)], [])
    term = WaveTerm(np.ones(140, np.float32), loudest_wave(graph))
    model = replace(wave_program.model, graph=replace(graph, valid=graph.train[:1]), terms=[term])
    chip = encoder_of(kgc.compile_model(model, tolerance=1))
    stimulus = chip.encode(np.array([0]), np.array([0])).stimuli.dense(0, chip.network)
    extremes = {
        name: trace.input_extremes[1] for name, trace in simulate(chip.network, stimulus).items()
    }
    assert 2**22 < max(extremes.values()) < 2**23 and extremes["sums"] > 2**21


@pytest.mark.parametrize(
    ("field", "factor", "what"),
    [
        ("gates", 40, "a sum"),
        ("gates", 2, "relay's product"),
        ("caps", 3, "relay's input"),
        ("caps", -1, "cap"),
    ],
)
def test_a_wave_that_could_overflow_is_refused(field, factor, what):
    graph = build_graph(clubs(2, 3), [])
    wave = loudest_wave(graph)
    term = WaveTerm(np.ones(len(wave.itself)), wave)
    lowering = WaveLowering.of(term, LOIHI)
    network = AnswerNetwork.of(TrainedModel(graph, [term], {}), [lowering]).network
    lowering.check_ranges(term, network, LOIHI)
    with pytest.raises(kgc.ChipError, match="a score"):
        WaveLowering(lowering.evidence_weight + 1).check_ranges(term, network, LOIHI)
    louder = replace(term, wave=replace(wave, **{field: factor * getattr(wave, field)}))
    with pytest.raises(kgc.ChipError, match=what):
        WaveLowering(1).check_ranges(louder, network, LOIHI)


def test_a_huge_match_is_scaled_into_range(program):
    table = 1e4 * program.model.match.decoder.table
    loud = replace(program, model=with_decoder(program.model, table=table))
    exact = scores_on_the_host(loud)
    np.testing.assert_allclose(all_scores(loud), exact, atol=1e-3 * exact.max())


def test_a_querys_traffic_counted_by_hand():
    """The input reaches two neurons in steps 1 and 2; one fires twice, to two more on one core."""
    first, second = (
        single_synapses([(0, 0, 9), (1, 0, 1)], 2),
        single_synapses([(0, 0, 1), (1, 0, 0)], 2),
    )
    network = chain(4, 1, (first, Graded(threshold=5)), (second, Graded()))
    network = network.changed(network.populations[1], core=np.ones((2, 1), int))
    network = replace(network, inputs=[Input("input", 1, 1, False)], outputs=["layer2"])
    network = replace(network, storage=Storage(share_axons=True), chip_of_core=np.zeros(2, int))
    stimuli = Stimuli.of(1, [(0, np.array([0, 1]), 0, 0, 1)])
    (traffic,) = count_traffic(network, [Pushing(network).rasters(stimuli)])
    assert traffic.events.tolist() == [[0, 2, 2, 0], [0, 0, 2, 2]]
    assert traffic.spikes.tolist() == traffic.sent.tolist() == [[0, 1, 1, 0], [0, 0, 1, 1]]
    joules = (8 * 33.6 + 16 * 72.8 + 4 * 69.3 + (4 + 2) * 111) * 1e-12
    assert cost.cost_figures([cost.costs(traffic, Prices())])["energy_joules"] == pytest.approx(
        joules, rel=1e-9, abs=0
    )


def test_the_report_and_the_compiler_describe_the_answer_network(program):
    query, size = kgc.report(program)["query"], program.summary["query"]
    assert size["neurons"] == 44 * (3 * program.model.wave.channels + 6)
    assert size.items() <= query.items()
    assert 0 < query["active_fraction"] < 1 and 0 < query["cpu_seconds"] < 1
    assert query["static_joules"] == pytest.approx(
        query["latency_seconds"] * size["cores"] * 0.23 / 74
    )
