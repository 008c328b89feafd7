import itertools
import os
import signal
from functools import partial

import numpy as np
import pytest
import torch

import kgc
from kgc.models.settings.fields import DECODERS, MODELS
from kgc.models.training.loop import Trainer
from tests.graphs import clubs

# A random ranking of the clubs graph scores about 0.1.
LEARNED = 0.4
QUICK = {"dimension": 16, "epochs": 20, "batch_size": 64, "validations": 2}
ENCODERS = [name for name, kind in MODELS.items() if kind.embeds]


@pytest.mark.parametrize(("encoder", "decoder"), list(itertools.product(ENCODERS, DECODERS)))
def test_every_encoder_learns_with_every_decoder(folder, encoder, decoder):
    model = kgc.train(folder, model=encoder, decoder=decoder, wave=False, **QUICK)
    assert kgc.evaluate(model, folder, split="train")["mrr"] > LEARNED


VARIANTS = [
    {"self_loop": False},
    {"layers": 2},
    {"filters": "dense"},
    {"loss": "hinge"},
    {"preset": "paper", "learning_rate": 0.03},
]


@pytest.mark.parametrize("encoder", ["sr-gcn", "hybrid", "frozen-rgcn", "rgcn"])
@pytest.mark.parametrize("variant", VARIANTS, ids=str)
def test_every_variant_compiles_to_what_it_was_trained_as(folder, tmp_path, encoder, variant):
    model = kgc.train(folder, tmp_path / "m.pt", model=encoder, wave=False, **QUICK | variant)
    exact, chip = kgc.embeddings(tmp_path / "m.pt")[1], kgc.embeddings(kgc.compile_model(model))[1]
    assert np.abs(chip - exact).mean() < 0.1 * exact.std(axis=0).mean()


def test_only_rgcn_changes_its_filters(folder):
    for encoder, frozen in (("sr-gcn", True), ("frozen-rgcn", True), ("rgcn", False)):
        early, late = (
            kgc.train(folder, model=encoder, epochs=epochs, wave=False).layers[1].filters.weights
            for epochs in (1, 3)
        )
        assert np.array_equal(early, late) == frozen


def test_sampled_candidates_learn_too():
    model = kgc.train(
        clubs(150, 4), candidates=64, dimension=32, epochs=12, validations=1, wave=False
    )
    assert model.summary["valid_mrr"] > LEARNED


def test_a_seed_repeats_and_another_differs(folder, request):
    """On two threads, which would show a race."""
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(2)
    first, again, other = (
        kgc.train(folder, seed=seed, epochs=5).embedding.first.weights for seed in (1, 1, 2)
    )
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize("stop", [9, 27], ids=["first stage", "second stage"])
def test_ctrl_c_saves_and_resuming_ends_where_one_run_would(tmp_path, monkeypatch, stop):
    facts, steps = clubs(), itertools.count(1)
    settings, step = {"epochs": 6, "batch_size": 64}, Trainer.run_step
    whole = kgc.train(facts, **settings)

    def interrupted_step(trainer):
        step(trainer)
        if next(steps) == stop:
            os.kill(os.getpid(), signal.SIGINT)

    monkeypatch.setattr(Trainer, "run_step", interrupted_step)
    with pytest.raises(KeyboardInterrupt):
        kgc.train(facts, tmp_path / "m.pt", **settings)
    assert kgc.info(tmp_path / "m.pt")["interrupted"]
    with pytest.raises(kgc.InputError, match="another graph"):
        kgc.train(clubs(2), resume=tmp_path / "m.pt")
    np.testing.assert_array_equal(
        kgc.train(facts, resume=tmp_path / "m.pt").embedding.first.weights,
        whole.embedding.first.weights,
    )


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        (
            {"model": "rgcn", "layers": 4, "learning_rate": 1e6, "decoder_learning_rate": 1e6},
            "diverged",
        ),
        ({"filter_law": "normal", "filter_mean": -1.0, "filter_spread": 0.1}, "silent"),
    ],
)
def test_a_failed_training_saves_nothing(folder, tmp_path, settings, cause):
    with pytest.raises(kgc.InputError, match=cause):
        kgc.train(folder, tmp_path / "m.pt", epochs=10, **settings)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "facts",
    [
        [("a", "r", "b"), ("b", "r", "c"), ("c", "r", "a")],
        [("a", "r", "a")],
        [("hub", "r", f"leaf{k}") for k in range(3000)],
        [(f"e{k % 50}", f"r{k}", f"e{k % 47}") for k in range(2000)],
    ],
    ids=["three triples", "one loop", "star", "many relations"],
)
def test_graphs_of_odd_shape_reach_a_report(facts):
    program = kgc.compile_model(kgc.train(facts, epochs=2, dimension=16))
    session, report = kgc.Session(program), kgc.report(program)
    assert all(row["probability"] < 0.9 for row in session.suggest()["results"])
    assert session.score()["results"][-1]["probability"] > 0.5
    assert report["silent_fraction"] < 0.5
    assert len(report["by_relation"]) == len({relation for _, relation, _ in facts})


def test_a_whole_number_is_taken_for_a_float(tmp_path):
    (tmp_path / "c.toml").write_text("gain_exponent = 1\ntau = 3\nepochs = 1")
    assert kgc.train(clubs(2, 4), config=tmp_path / "c.toml").wave.rule.exponent == 1.0
