"""Probabilities and MRRs mean what they say."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

import kgc
from kgc.api.demonstration import EUROPE
from kgc.compile.embedding.readout import Readout
from kgc.models.graph.graph import build_graph
from kgc.models.graph.wiring import wire_graph
from kgc.models.nn.design import neighbour_rule
from kgc.models.settings.fields import Architecture, Settings
from kgc.models.training.loop import Trainer
from kgc.models.training.predictor import LinkPredictor
from tests.graphs import clubs

RING = [(f"n{k}", "rq"[k % 2], f"n{(k + step) % 12}") for k in range(12) for step in (1, 5)]


@pytest.fixture(scope="module")
def europe():
    return kgc.train(EUROPE)


@pytest.mark.parametrize("size", [1, 4, 24])
def test_a_tiny_graph_trusts_its_facts_and_makes_up_none(size):
    model = kgc.train(RING[:size], epochs=2)
    graph = model.graph
    claims = list(itertools.product(graph.entities, graph.relations, graph.entities))
    results = kgc.score(model, claims)["results"]
    assert [row["probability"] > 0.5 for row in results] == [x in RING[:size] for x in claims]


def test_the_facts_set_aside_are_learned_like_the_rest(europe):
    graph = europe.graph
    scores = [row["score"] for row in kgc.score(europe, map(graph.decode, graph.train))["results"]]
    standing = np.argsort(np.argsort(scores)) / len(scores)
    assert len(graph.train) == 361
    assert standing[graph.contains(europe.set_aside.facts, graph.train)].mean() > 0.35


def test_every_mrr_names_its_facts(europe, folder, program, tmp_path):
    kgc.report(kgc.compile_model(europe), tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text()
    assert "MRR of training facts" in page
    assert f"{europe.summary['valid_mrr']:.3f} on facts set aside" in page
    assert europe.summary["valid_mrr_facts"] == "set aside, before they were learned"
    assert europe.summary["valid_mrr"] < 0.99 < kgc.evaluate(europe, EUROPE)["mrr"]
    assert kgc.evaluate(europe, EUROPE)["mrr_facts"] == "training"
    assert kgc.info(kgc.compile_model(europe))["mrr_facts"] == "training"
    assert kgc.train(RING[:4], epochs=1).summary["valid_mrr_facts"] == "training"
    assert kgc.report(program)["mrr_facts"] == "validation"
    assert kgc.evaluate(program, folder)["mrr_facts"] == "test"
    assert kgc.evaluate(program, folder / "valid.txt", split="valid")["mrr_facts"] == "unseen"
    with pytest.raises(kgc.InputError, match="has learned 361 of its 361 facts"):
        kgc.evaluate(europe, EUROPE, split="valid")


def test_the_validation_mrr_follows_an_update(folder, model):
    graph = model.graph
    stripped = kgc.update(model, remove=map(graph.decode, graph.train[::2]))[0]
    current = kgc.evaluate(stripped, folder / "valid.txt")["mrr"]
    assert kgc.info(stripped)["valid_mrr"] == pytest.approx(current)
    assert current < model.summary["valid_mrr"] - 0.05
    unjudged = kgc.update(model, remove=folder / "valid.txt")[0]
    assert kgc.info(unjudged)["valid_mrr_facts"] == "training"


@pytest.mark.parametrize("leaves", [2049, 10_000])
@pytest.mark.parametrize("encoder", ["frozen-rgcn", "sr-gcn"])
def test_a_hubs_gains_sum_to_one(leaves, encoder):
    graph = build_graph([("hub", "r", f"leaf{k}") for k in range(leaves)], [])
    wiring = wire_graph(graph, neighbour_rule(Architecture(encoder, neighbours=0, self_loop=False)))
    gains = wiring.gain[wiring.target == 0]
    assert gains.sum(dtype=float) == pytest.approx(1)
    # A spiking synapse is a whole number, and must not round away.
    assert np.rint(100 * gains).all() if encoder == "sr-gcn" else len(gains) == leaves


@pytest.mark.parametrize(("lead", "kept"), [(0.01, 2), (0.2, 1)])
def test_an_earlier_epoch_needs_a_lead_beyond_the_noise(lead, kept):
    trainer = Trainer(LinkPredictor(build_graph(clubs()), Settings.of()))
    noise = np.random.default_rng(0).normal(0, 0.3, 1000)
    for epoch, ranks in enumerate((0.5 + lead + noise - noise.mean(), np.full(1000, 0.5)), 1):
        trainer.step = epoch * trainer.steps_per_epoch
        trainer.predictor.reciprocal_ranks = lambda _, ranks=ranks: ranks
        trainer.validate()
    assert trainer.settle() == kept


def test_a_compile_that_loses_accuracy_takes_other_steps_or_is_refused(model, monkeypatch):
    def blurred(windows):
        def read(readout, output, wiring):
            return exact(
                readout, output[::-1] if readout.times.steps in windows else output, wiring
            )

        monkeypatch.setattr(Readout, "vectors", read)

    exact, model = Readout.vectors, replace(model, terms=[model.match])
    blurred({20})
    assert kgc.info(kgc.compile_model(model))["steps"] == 40
    blurred({20, 40, 80})
    with pytest.raises(kgc.ChipError, match=r"lower the MRR from .*--tolerance"):
        kgc.compile_model(model)
    accepted = kgc.info(kgc.compile_model(model, tolerance=1))
    assert accepted["valid_mrr_chip"] < accepted["valid_mrr_float"] - 0.1


def test_the_papers_sr_gcn_fires_on_the_chip_as_in_training(folder):
    model = kgc.train(folder, preset="paper", epochs=20)
    chip, exact = kgc.embeddings(kgc.compile_model(model))[1], kgc.embeddings(model)[1]
    assert np.isclose(chip, exact).mean() > 0.7


def test_graded_programs_refuse_loihi_1_and_steps(folder):
    model = kgc.train(folder, model="frozen-rgcn", epochs=1)
    for option, cause in (({"chip": "loihi1"}, "has none"), ({"steps": 32}, "--steps")):
        with pytest.raises(kgc.ChipError, match=cause):
            kgc.compile_model(model, **option)


def test_no_generation_makes_the_cpu_pass_for_a_loihi(program):
    with pytest.raises(kgc.ChipError, match="INRC"):
        kgc.run(replace(program, target=replace(program.target, generation=0)), engine="loihi")
