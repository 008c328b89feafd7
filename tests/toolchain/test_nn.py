"""Every module of `kgc.nn` behaves as torch's own do."""

import copy
import io

import numpy as np
import pytest
import torch

import kgc
from kgc import nn
from kgc.nn.decoders import Decoder
from kgc.nn.encoders import Encoder
from tests.graphs import clubs

GRAPH = kgc.read_graph(clubs(3))
TRIPLES = torch.tensor(GRAPH.train[:12])
RANDOM = torch.Generator().manual_seed(0)
VECTORS = torch.randn(len(GRAPH.entities), 8, generator=RANDOM)
SPIKES = torch.randint(0, 30, (12, 10), generator=RANDOM).float()
CASES = [(name, {}) for name in nn.__all__]
CASES += [("SRGCN", {"drive": False, "layers": 2}), ("SpikE", {"preset": "paper"})]
CASES += [("RGCN", {"filters": "dense"}), ("ComplEx", {"inverse_relations": False})]


@pytest.fixture(params=CASES, ids=str)
def build(request):
    name, settings = request.param

    def built(seed=0):
        torch.manual_seed(seed)
        if name == "NLIF":
            return nn.NLIF(10, 8)
        if name == "Wave":
            return nn.Wave(GRAPH, channels=4, hops=2)
        return getattr(nn, name)(GRAPH, dimension=8, **settings)

    return built


def output(module, part=slice(None)):
    """Call a module in each of its ways, on some of twelve examples."""
    like = next(module.parameters())
    triples = TRIPLES[part].to(like.device)
    if isinstance(module, Encoder):
        return module(triples[:, ::2]).flatten(1)
    if isinstance(module, nn.NLIF):
        return module(SPIKES[part].to(like)) / 64
    given = (VECTORS.to(like), triples) if isinstance(module, Decoder) else (triples,)
    return torch.cat([module(*given)[:, None], module.objects(*given), module.subjects(*given)], 1)


def loss(module, part=slice(None)):
    found = output(module, part)
    return torch.nn.functional.huber_loss(found, torch.full_like(found, 0.4), reduction="sum")


def gradients(module):
    return [each.grad.float().cpu() for each in module.parameters() if each.requires_grad]


def assert_alike(found, expected, tolerance=1e-4):
    for ours, theirs in zip(found, expected, strict=True):
        assert (ours - theirs).norm() <= tolerance * theirs.norm() + 1e-3


@pytest.mark.parametrize(
    "optimiser", [torch.optim.AdamW, torch.optim.RMSprop], ids=["AdamW", "RMS"]
)
def test_torchs_optimisers_train_every_parameter(build, optimiser):
    module = build()
    before, first = copy.deepcopy(module), loss(module).item()
    steps = optimiser(module.parameters(), lr=0.02, weight_decay=0)
    for _ in range(20):
        steps.zero_grad()
        loss(module).backward()
        steps.step()
    assert loss(module).item() < 0.97 * first
    still = [
        name
        for (name, now), old in zip(module.named_parameters(), before.parameters(), strict=True)
        if now.requires_grad and torch.equal(now, old)
    ]
    assert not still


def test_a_state_and_a_copy_give_the_same_output(build):
    module, other, file = build(0), build(1), io.BytesIO()
    expected = output(module)
    assert not torch.equal(output(other), expected)
    torch.save(module.state_dict(), file)
    other.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    torch.save(module, whole := io.BytesIO())
    pickled = torch.load(io.BytesIO(whole.getvalue()), weights_only=False)
    copied = copy.deepcopy(module).to("cpu")
    for each in (other, pickled, copied, build(0)):
        assert torch.equal(output(each), expected)
    assert torch.equal(output(other.eval()), output(module.eval()))
    next(copied.parameters()).data += 0.3
    assert torch.equal(output(module.train()), expected)
    assert not torch.equal(output(copied), expected)


def test_gradients_add_up_over_passes(build):
    whole, accumulated, joined, twice = (build() for _ in range(4))
    halves = slice(5), slice(5, None)
    loss(whole).backward()
    for half in halves:
        loss(accumulated, half).backward()
    sum(loss(joined, half) for half in halves).backward()
    halved = loss(twice) / 2
    halved.backward(retain_graph=True)
    halved.backward()
    for module in (accumulated, joined, twice):
        assert_alike(gradients(module), gradients(whole))


@pytest.mark.parametrize("to", [torch.float64, *["cuda"] * torch.cuda.is_available()], ids=str)
def test_kernels_give_the_output_and_gradients_of_plain_torch(build, to):
    fast, plain = build(), build().to(to)
    for training in (False, True):
        ours, theirs = (output(each.train(training)) for each in (fast, plain))
        torch.testing.assert_close(ours.to(to), theirs, atol=1e-4, rtol=1e-4)
    loss(fast).backward()
    loss(plain).backward()
    assert_alike(gradients(fast), gradients(plain), 2e-3)


def test_no_example_gives_no_rows(build):
    module = build()
    assert output(module, slice(0)).shape == (0, output(module).shape[1])


@pytest.mark.parametrize("name", ["ComplEx", "DistMult", "RESCAL", "TransE", "TransR"])
def test_a_decoders_gradients_are_the_numerical_ones(name):
    decoder, vectors = getattr(nn, name)(GRAPH, 4).double(), VECTORS[:, :4].double()
    assert torch.autograd.gradcheck(decoder.objects, (vectors.requires_grad_(), TRIPLES[:3]))


def test_a_neuron_fires_when_its_equation_says():
    """A weight w lifts the potential to w (1 - exp(-t / tau)), t steps after its spike arrives."""
    layer = nn.NLIF(1, 3, steps=512, tau=0.125)
    layer.weight.data = torch.tensor([[2.0], [4.0], [0.9]])
    sent = torch.tensor([[100.0]], requires_grad=True)
    expected = [101 + 64 * np.log(2), 101 + 64 * np.log(4 / 3), 512]
    for training in (True, False):
        np.testing.assert_allclose(layer.train(training)(sent).detach()[0], expected, atol=1.5)
    layer(sent)[0, 0].backward()
    assert sent.grad.item() == pytest.approx(1, abs=0.01)
    assert layer.weight.grad[0, 0].item() == pytest.approx(-64 / 2, rel=0.05)


def test_a_layer_in_floating_point_nearly_is_the_chips():
    torch.manual_seed(0)
    layer = nn.NLIF(10, 50)
    apart = (layer(SPIKES) - layer.eval()(SPIKES)).abs()
    assert apart.max() <= 1 and apart.mean() < 0.03 and layer(SPIKES).std() > 3


def test_a_wave_sees_a_triples_own_edge_only_in_eval():
    graph = kgc.read_graph([("a", "r", "b"), ("c", "r", "d")])
    torch.manual_seed(0)
    wave = nn.Wave(graph, channels=8)
    assert not wave(graph.train).any() and wave.eval()(graph.train).all()


def test_sparse_gradients_are_the_dense_ones():
    found = []
    for sparse in (False, True):
        torch.manual_seed(0)
        encoder = nn.SRGCN(GRAPH, 8, sparse_grad=sparse)
        (loss(encoder, slice(2)) + loss(encoder, slice(1, 3))).backward()
        assert all(each.is_sparse == sparse for each in gradients(encoder))
        found.append([each.to_dense() for each in gradients(encoder)])
    assert_alike(*found)
    torch.optim.SparseAdam(encoder.parameters()).step()


def test_what_would_give_a_wrong_result_is_refused():
    encoder, decoder, wave = nn.SRGCN(GRAPH, 8), nn.ComplEx(GRAPH, 8), nn.Wave(GRAPH)
    reordered = nn.SRGCN(kgc.read_graph(clubs(3), seed=1), 8)
    for call, cause in (
        (lambda: encoder([len(GRAPH.entities)]), "numbered from 0"),
        (lambda: encoder(torch.tensor([-1])), "not -1"),
        (lambda: encoder(torch.tensor([0.5])), "whole numbers"),
        (lambda: wave([[0, len(GRAPH.relations), 0]]), "relations are numbered"),
        (lambda: wave(TRIPLES[0]), "rows of three"),
        (lambda: decoder(VECTORS[:5], TRIPLES), "every entity's vector"),
        (lambda: nn.SRGCN(clubs(3)), "kgc.read_graph"),
        (lambda: nn.SRGCN(GRAPH, epochs=3), "unknown setting 'epochs'"),
        (lambda: nn.ComplEx(GRAPH, 7), "even dimension"),
        (lambda: nn.NLIF(3, 2)(SPIKES), "3 inputs"),
        (lambda: reordered.load_state_dict(encoder.state_dict()), "another graph"),
    ):
        with pytest.raises(kgc.InputError, match=cause):
            call()
