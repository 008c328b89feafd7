import numpy as np
import pytest
import torch

import kgc
from kgc.models.settings.defaults import choose_settings
from kgc.models.settings.fields import DECODERS, MODELS
from kgc.models.training.control import Control
from kgc.models.training.loop import Trainer, fit
from kgc.models.training.predictor import LinkPredictor
from kgc.models.training.seeding import seeded
from kgc.readers.triples import read_graph
from tests.graphs import clubs

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

# A random ranking of the clubs graph scores about 0.1.
LEARNED = 0.4
QUICK = {"dimension": 16, "epochs": 20, "batch_size": 64, "validations": 2}
ENCODERS = [name for name, kind in MODELS.items() if kind.embeds]
VARIANTS = [{"model": name} for name in ENCODERS] + [{"decoder": name} for name in DECODERS]


@pytest.mark.parametrize("encoder", MODELS)
def test_a_model_from_a_gpu_has_learned_and_compiles(folder, tmp_path, encoder):
    kgc.train(folder, tmp_path / "m.pt", model=encoder, device="cuda", **QUICK)
    model = kgc.load(tmp_path / "m.pt")
    result = kgc.compile_model(model)
    assert kgc.evaluate(result, folder, split="train")["mrr"] > LEARNED


@pytest.mark.parametrize("preset", ["default", "paper"])
@pytest.mark.parametrize("variant", VARIANTS, ids=str)
def test_a_step_has_the_gradients_of_the_cpu(folder, preset, variant):
    graph = read_graph(folder)
    # Each device draws its own dropout.
    settings = choose_settings(graph, preset, QUICK | variant | {"dropout": 0.0})

    def gradients(device):
        with seeded(0):
            predictor = LinkPredictor(graph, settings).to(device)
            predictor.loss(np.arange(64)).backward()
        learning = [each for each in predictor.parameters() if each.grad is not None]
        return [each.grad.to_dense().cpu() for each in learning]

    for found, expected in zip(gradients("cuda"), gradients("cpu"), strict=True):
        assert (found - expected).norm() <= 0.01 * expected.norm() + 1e-6


def test_a_resumed_run_repeats_its_dropout(folder):
    graph = read_graph(folder)
    settings = choose_settings(graph, "default", QUICK | {"model": "shallow", "epochs": 2})
    state = fit(graph, settings, Control("cuda", should_stop=lambda: True)).resume_state
    resumed, whole = (fit(graph, settings, Control("cuda"), start) for start in (state, None))
    np.testing.assert_allclose(resumed.predictor.vectors(), whole.predictor.vectors(), atol=1e-4)


@pytest.mark.parametrize(("first", "then"), [("cpu", "cuda"), ("cuda", "cpu")])
def test_the_best_epoch_may_come_from_another_device(folder, first, then):
    graph = read_graph(folder)
    settings = choose_settings(graph, "default", QUICK | {"epochs": 1})
    state = fit(graph, settings, Control(first)).state
    state["best"] |= {"mrr": 2.0, "by_triple": 2.0}
    predictor = fit(graph, settings, Control(then), state).predictor
    assert {each.device.type for each in predictor.parameters()} == {then}


def test_a_changed_graph_is_learned_further():
    earlier = kgc.train(clubs(3), device="cuda", **QUICK)
    model = kgc.train(clubs(4), resume=earlier, device="cuda")
    assert kgc.evaluate(model, clubs(4))["mrr"] > LEARNED


@pytest.mark.parametrize("name", ["cuda:99", "cuda:first"])
def test_a_gpu_that_is_not_there_is_refused(folder, name):
    with pytest.raises(kgc.InputError, match="cuda:0"):
        kgc.train(folder, device=name)


def test_a_full_gpu_is_named(folder, monkeypatch):
    monkeypatch.setattr(Trainer, "run_step", lambda _: torch.empty(2**40, device="cuda"))
    with pytest.raises(kgc.InputError, match="GPU is out of memory"):
        kgc.train(folder, device="cuda")
