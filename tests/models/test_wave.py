import os
import signal
from dataclasses import replace

import numpy as np
import pytest
import torch

import kgc
from kgc.models.graph.answers import KnownAnswers, as_queries
from kgc.models.graph.graph import build_graph
from kgc.models.nn.kernel_wave import KernelWave
from kgc.models.nn.plain_wave import PlainWave
from kgc.models.nn.wave import RULE, WaveModule
from kgc.models.settings import defaults
from kgc.models.settings.fields import WaveSettings
from kgc.models.terms.link import DirectLink
from kgc.models.training import mixing, waves
from kgc.models.training.control import Control
from kgc.models.wave.edges import edges_into, outgoing
from kgc.models.wave.host import HostWave
from kgc.models.wave.kernels import Constants
from kgc.models.wave.spec import Wave
from tests.graphs import clubs, families
from tests.peers import geometric_wave


def random_graph(seed, entities=40, facts=90):
    rows = np.random.default_rng(seed).integers([entities, 3, entities], size=(facts, 3))
    return build_graph([(f"e{s}", f"r{r}", f"e{o}") for s, r, o in rows], [])


def wave_edges(facts, entities, rule):
    return edges_into(facts, np.arange(entities), rule)


def shaken_module(graph, seed, **settings):
    torch.manual_seed(seed)
    module = WaveModule(graph, WaveSettings(**settings))
    with torch.no_grad():
        for parameter in module.parameters():
            parameter += 0.7 * torch.randn_like(parameter)
    module.constrain()
    return module


@pytest.mark.parametrize(("seed", "channels", "hops"), [(0, 5, 3), (1, 16, 4), (2, 12, 1)])
def test_the_kernels_give_the_loss_and_gradients_of_plain_torch(seed, channels, hops):
    graph = random_graph(seed)
    module = shaken_module(graph, seed, channels=channels, hops=hops)
    wave, facts = module.spec(), torch.from_numpy(as_queries(graph.train, 3)[::7].copy())
    edges, constants = (
        wave_edges(graph.train_answers, len(graph.entities), wave.rule),
        Constants.of(wave),
    )
    odds = torch.rand(len(facts), edges.nodes) * (torch.rand(len(facts), edges.nodes) < 0.8)
    odds[range(len(facts)), facts[:, 2]] = 0.3
    results, plain = [], PlainWave(edges, constants, "cpu")
    for form in (KernelWave(edges, constants), plain if seed else geometric_wave(edges, constants)):
        loss, events = form.loss(module.whole_numbers(facts[:, 1]), facts, odds, 1e-3)
        results.append((loss.item(), events, torch.autograd.grad(loss, [*module.parameters()])))
    ours, theirs = results
    assert ours[:2] == pytest.approx(theirs[:2], rel=1e-5)
    for found, expected in zip(ours[2], theirs[2], strict=True):
        assert expected.abs().max() > 0
        assert (found - expected).abs().max() <= 1e-4 * expected.abs().max() + 1e-7


def test_a_wave_worked_by_hand():
    """a -> b -> c, with one channel. Gates of 4 and a shift of 4 quarter what a relay hears."""
    graph = build_graph([("a", "r", "b"), ("b", "r", "c")], [])
    gates = np.tile([4, 4, 0, 0, 0], (2, 3, 1))
    filters, mixing, caps = (
        np.array([[-5], [5], [1]]),
        np.array([[1, 3, 0, 0, 0]]),
        [[[70], [999]]] * 2,
    )
    formats = {"sum_threshold": 20, "relay_threshold": 2, "shift": 4, "quantum": 2}
    wave = Wave(
        RULE, filters, mixing, gates, np.array(caps), np.zeros(2), **formats, start=40, unit=1
    )
    # a sends 10. b sums 100 and is capped at 70, so its evidence is 105 and it sends 35; a's own 20
    # stays at the threshold. Then c sums 350, b hears 70 of itself, and a's -350 fires nothing.
    scores = HostWave(wave, outgoing(wave_edges(graph.train_answers, 3, RULE))).answers(
        np.array([0]), np.array([0])
    )
    assert scores.tolist() == [[0, 105 + 105, 525]]


def test_the_edges_depend_on_the_facts_and_not_on_their_order():
    graph, rule = random_graph(0, facts=400), replace(RULE, exponent=0.3, most_edges=12)
    one, other = (
        wave_edges(KnownAnswers(facts, 3), 40, rule) for facts in (graph.train, graph.train[::-1])
    )
    np.testing.assert_equal(vars(one), vars(other))
    assert np.bincount(one.target).max() == 12


def test_gains_worked_by_hand():
    facts = np.array([(0, 0, k) for k in range(1, 5)] + [(5, 0, 1)])
    edges = wave_edges(KnownAnswers(facts, 1), 6, replace(RULE, exponent=0.5))
    np.testing.assert_allclose(edges.gain[edges.source == 0], [1, 8**-0.5, 0.5, 0.5, 0.5])


def best(source, subject, relation, top):
    answers = kgc.query(source, subject=subject, relation=relation, top=top)["results"][0][
        "answers"
    ]
    return {answer["entity"] for answer in answers}


@pytest.mark.parametrize("settings", [{}, {"model": "wave"}, {"frozen_wave": True}], ids=str)
def test_a_rule_carries_over_to_entities_that_training_never_saw(settings):
    parents, grandparents = families(30)
    model = kgc.train(parents + grandparents, epochs=10, **settings)
    program = kgc.update(kgc.compile_model(model), add=families(2, "new")[0])[0]
    assert best(program, "new1.1", "grandparent_of", 4) == {f"new1.{k}" for k in range(4, 8)}


def test_frozen_filters_stay_as_drawn():
    graph = random_graph(0)
    short, long, trained = (
        waves.train_wave(
            graph, WaveSettings(frozen_wave=frozen, wave_steps=steps), None, Control(), seed=0
        )
        for frozen, steps in ((True, 1), (True, 9), (False, 9))
    )
    assert (short.filters == long.filters).all() and (short.gates != long.gates).any()
    assert (trained.filters != long.filters).any()


def test_a_lower_budget_gives_fewer_events():
    graph, events = random_graph(0, 300, 2500), []
    for budget in (10**9, 1000):
        program = kgc.compile_model(
            kgc.train(graph, model="wave", wave_events=budget, wave_steps=200)
        )
        events.append(kgc.report(program)["query"]["synaptic_events"])
    assert events[1] < 0.7 * events[0]


def test_only_sr_gcn_has_a_wave_by_default_and_never_in_the_papers_preset():
    def waved(**settings):
        return bool(kgc.train(clubs(2, 3), epochs=1, wave_steps=1, **settings).wave)

    assert waved() and waved(model="shallow", wave=True)
    assert not any(
        map(lambda s: waved(**s), [{"wave": False}, {"preset": "paper"}, {"model": "spike"}])
    )


def test_a_dense_graphs_wave_is_left_out_where_it_gains_nothing(monkeypatch):
    """The match alone finds everyone in a club. It cannot tell a grandparent's own family."""
    monkeypatch.setattr(defaults, "DENSE", 1)
    monkeypatch.setattr(mixing, "FEWEST_TO_TELL", 30)
    facts = clubs(6, 8)
    held = [fact for fact in facts if fact[1] == "knows"][::9]
    graph = build_graph([fact for fact in facts if fact not in held], held)
    model = kgc.train(graph)
    assert not model.wave and not model.settings["wave"]
    assert "--wave keeps it" in model.summary["wave_left_out_because"]
    assert kgc.explain(model, *held[0])["paths"]
    assert kgc.train(graph, wave=True, epochs=5).wave
    parents, grandparents = families(40)
    assert kgc.train(build_graph(parents + grandparents[40:], grandparents[:40]), epochs=20).wave


def test_a_mix_moves_only_as_far_as_its_facts_support():
    doubts, rng = (
        np.array([mixing.DOUBT, mixing.DOUBT, mixing.MORE_DOUBT]),
        np.random.default_rng(0),
    )
    noise = rng.normal(0, 0.2, (400, 3))
    noise -= noise.mean(axis=0)
    gains = [(0, 0.01, 0.01), (0, 0.05, 0.055), (0, 0.05, 0.1)]
    assert [mixing._supported(noise + gain, 0, doubts) for gain in gains] == [0, 1, 2]
    assert mixing._supported((noise + gains[2])[:10], 0, doubts) == 0


def test_a_direct_link_counts_where_validation_facts_avoid_linked_pairs():
    """Friends come in pairs of two facts, except the friends to be found."""
    rng, train, valid = np.random.default_rng(0), [], []
    for club in range(40):
        a, b, c, d = (f"p{club}.{k}" for k in rng.permutation(4))
        train += [(x, "in", f"club{club}") for x in (a, b, c, d)]
        train += [
            (a, "likes", b),
            (a, "knows", b),
            (a, "knows", c),
            (b, "likes", c),
            (b, "knows", c),
        ]
        train += [(d, "knows", b), (d, "knows", c)]
        valid += [(a, "likes", d)]
    graph = build_graph(train, valid)
    assert waves.unseen_facts_lie_apart(replace(graph, valid=graph.valid.repeat(3, axis=0)))
    assert not waves.unseen_facts_lie_apart(build_graph(clubs()[::2], clubs()[1::2]))
    linked, plain = (kgc.train(graph, epochs=20, direct_link=flag) for flag in (True, False))
    assert linked.part(DirectLink) and not plain.part(DirectLink)
    assert linked.summary["valid_mrr"] > plain.summary["valid_mrr"] + 0.1
    assert kgc.compile_model(linked).summary["valid_mrr_chip"] == pytest.approx(
        linked.summary["valid_mrr"], abs=0.02
    )
    known = kgc.score(linked, train)["results"]
    assert np.mean([row["probability"] for row in known]) > 0.8


@pytest.mark.parametrize("settings", [{"epochs": 5}, {"model": "wave"}], ids=str)
def test_training_interrupted_in_the_wave_ends_where_one_run_would(settings, tmp_path, monkeypatch):
    whole, step = kgc.train(clubs(3), **settings), waves.WaveTrainer.run_step
    with monkeypatch.context() as patch, pytest.raises(kgc.TrainingInterrupted):
        patch.setattr(
            waves.WaveTrainer,
            "run_step",
            lambda *x: step(*x) or os.kill(os.getpid(), signal.SIGINT),
        )
        kgc.train(clubs(3), tmp_path / "m.pt", **settings)
    question = {"subject": "person0.0", "relation": "knows"}
    assert kgc.query(tmp_path / "m.pt", **question) != kgc.query(whole, **question)
    assert kgc.query(kgc.train(clubs(3), resume=tmp_path / "m.pt"), **question) == kgc.query(
        whole, **question
    )


def test_a_facts_effect_on_the_wave_is_what_removing_it_does():
    """With equal gains, silencing an edge leaves the others as an update would."""
    parents, grandparents = families(20)
    model = kgc.train(parents + grandparents[1:], gain_exponent=0.0, epochs=10)
    for fact in grandparents[:2]:
        result = kgc.explain(model, *fact)
        for edge in result["edges"][:3]:
            without = kgc.update(
                model, remove=[(edge["subject"], edge["relation"], edge["object"])]
            )[0]
            fall = result["score"] - kgc.score(without, [fact])["results"][0]["score"]
            assert edge["effect"] == pytest.approx(fall, abs=1e-3)
    chain = {
        (edge["subject"], edge["object"])
        for edge in kgc.explain(model, *grandparents[0], top=2)["edges"]
    }
    assert ("f0.2", "f0.4") in chain
