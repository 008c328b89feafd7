import numpy as np
import pytest
import torch

import kgc
from benchmarks.frontend import run_example
from kgc import nn
from tests.graphs import clubs, write

GRAPH = kgc.read_graph(clubs(3))
ABSENT = np.array([(0, 0, 15), (16, 1, 2), (3, 0, 3)])


def shaken(module, size):
    """Move the parameters as a wild optimiser might."""
    for parameter in module.parameters():
        parameter.data += parameter.requires_grad * size * torch.randn_like(parameter)
    return module


@pytest.mark.parametrize("size", [0.3, 100])
@pytest.mark.parametrize("name", ["SRGCN", "SpikE", "Hybrid", "FrozenRGCN", "RGCN", "Table"])
def test_any_parameters_compile_and_give_the_vectors_of_eval(name, size):
    torch.manual_seed(0)
    encoder = getattr(nn, name)(GRAPH, 8).eval()
    before = encoder()
    model = kgc.from_torch(shaken(encoder, size), shaken(nn.DistMult(GRAPH, 8), 0.3))
    vectors = kgc.embeddings(kgc.compile_model(model, tolerance=1))[1]
    np.testing.assert_array_equal(vectors, encoder().detach())
    assert not torch.equal(encoder(), before)


@pytest.mark.parametrize("name", ["ComplEx", "RESCAL", "TransE"])
def test_a_program_scores_as_the_modules_do(name, tmp_path):
    torch.manual_seed(0)
    modules = nn.SRGCN(GRAPH, 8), getattr(nn, name)(GRAPH, 8), nn.Wave(GRAPH, hops=2)
    encoder, decoder, wave = (shaken(each, 0.2).eval() for each in modules)
    kgc.from_torch(encoder, decoder, wave, output=tmp_path / "m.pt")
    session = kgc.Session(kgc.compile_model(tmp_path / "m.pt", tolerance=1))
    assert not GRAPH.contains(GRAPH.known, ABSENT).any()
    scored = session.score([*map(GRAPH.decode, ABSENT)])["results"]
    expected = decoder(encoder(), ABSENT) + wave(ABSENT)
    np.testing.assert_allclose([row["score"] for row in scored], expected.detach(), atol=0.01)


def test_a_wild_wave_compiles_alone():
    torch.manual_seed(0)
    model = kgc.from_torch(shaken(nn.Wave(GRAPH), 100))
    assert kgc.compile_model(model, tolerance=1).summary["ran"]["wave"] == "chip"


def test_a_model_from_torch_is_updated_and_resumed():
    torch.manual_seed(0)
    model = kgc.from_torch(nn.SRGCN(GRAPH, 16), wave=nn.Wave(GRAPH), mix=True)
    assert kgc.update(model, add=[("new", "knows", "person0.0")])[1]["entities_added"] == 1
    resumed = kgc.train(clubs(4), resume=model, epochs=40)
    assert kgc.evaluate(resumed, clubs(4))["mrr"] > 0.5


def test_what_the_chip_would_not_compute_is_refused_by_name():
    class Scaled(nn.SRGCN):
        def forward(self, entities=None):
            return 2 * super().forward(entities)

    class Renamed(nn.Table):
        pass

    table, hooked, diverged = (nn.Table(GRAPH, 8) for _ in range(3))
    hooked.register_forward_hook(lambda module, given, vectors: 2 * vectors)
    for modules, cause in (
        ([torch.nn.Embedding(20, 8)], r"Embedding cannot be lowered.*kgc\.nn\.SRGCN"),
        ([table, torch.nn.Linear(8, 8)], r"Linear cannot be lowered.*kgc\.nn\.ComplEx"),
        ([Scaled(GRAPH, 8)], "Scaled cannot be lowered.*forward"),
        ([hooked], "hooks"),
        ([shaken(diverged, torch.inf)], "not finite"),
        ([table, nn.ComplEx(GRAPH, 16)], "dimension 8"),
        ([table, nn.ComplEx(kgc.read_graph(clubs(4)), 8)], "different graphs"),
        ([None, nn.ComplEx(GRAPH, 8)], "needs an encoder"),
    ):
        with pytest.raises(kgc.InputError, match=cause):
            kgc.from_torch(*modules)
    assert kgc.from_torch(Renamed(GRAPH, 8), nn.ComplEx(GRAPH, 8)).summary["model"] == "shallow"


def test_the_example_classifies_as_well_on_the_chip(tmp_path):
    """Each paper cites four of its own subject, in files of Cora's form."""
    rng = np.random.default_rng(0)
    cited = [(k, k % 3 + 3 * other) for k in range(150) for other in rng.integers(50, size=4)]
    write(tmp_path / "cora.cites", [(1000 + a, 1000 + b) for a, b in cited])
    write(tmp_path / "cora.content", [(1000 + k, 0, 1, f"subject{k % 3}") for k in range(150)])
    found = run_example("Classifying entities", tmp_path, 0)
    assert found["on_chip"] > 0.8 and found["on_chip"] == pytest.approx(found["in_torch"], abs=0.04)
    assert torch.equal(found["from_chip"], found["encoder"].eval()())
    assert kgc.verify(found["program"])["differing"] == 0


def test_the_example_predicts_links(folder, tmp_path):
    (tmp_path / "umls").symlink_to(folder)
    assert run_example("Predicting links", tmp_path, 0)["mrr"] > 0.4
