"""A step that touches few entities, against plain torch on the whole graph."""

import numpy as np
import pytest
import torch
from torch.nn import functional

from kgc.models.graph.graph import build_graph
from kgc.models.graph.wiring import wire_graph
from kgc.models.nn.decoder import DecoderModule
from kgc.models.nn.sources import EntityWeights
from kgc.models.nn.stack import float_vectors
from kgc.models.settings.defaults import choose_settings
from kgc.models.settings.fields import Architecture, Objective
from kgc.models.training import losses, optimiser, sampling, softmax
from kgc.models.training.loop import Trainer
from kgc.models.training.predictor import LinkPredictor
from kgc.models.training.sampling import Sampler
from tests.graphs import clubs

CPU = torch.device("cpu")


class Contest:
    """Random vectors on a graph with hubs, whose first triples are the batch."""

    def __init__(self, entities, triples, decoder="complex", **objective):
        torch.manual_seed(0)
        hubs = np.random.default_rng(0).zipf(1.5, 3 * entities) % entities
        facts = [(f"e{k % entities}", f"r{k % 4}", f"e{hub}") for k, hub in enumerate(hubs)]
        self.graph, self.batch = build_graph(facts, []), np.arange(triples)
        shape = Architecture(dimension=8, messages=0, decoder=decoder)
        self.decoder = DecoderModule(self.graph, shape, 0.7)
        torch.nn.init.normal_(self.decoder.self_scores, std=0.5)
        self.vectors = torch.randn(entities, 8).mul_(0.7).requires_grad_()
        self.objective = Objective(**{"n3": 0, "relation_loss": 0} | objective)
        self.sampler = Sampler(self.graph, self.objective)

    def ours(self):
        sample = self.sampler.draw(self.batch, CPU)
        vectors = self.vectors[sample.entities]
        return self._graded(losses.link_loss(self.decoder, self.objective, vectors, sample))

    def plain(self, shift=0):
        """`shift` goes to every score but that of the entity that asks."""
        triples, vectors = torch.tensor(self.graph.train[self.batch]), self.vectors
        anchors, answers = triples[:, [0, 2]].T.flatten(), triples[:, [2, 0]].T.flatten()
        relations, table = torch.cat([triples[:, 1], triples[:, 1] + 4]), self.decoder.table()
        scores = self.decoder.formula.against_all(vectors[anchors], relations, table, vectors)
        own, bonus = functional.one_hot(anchors, len(vectors)), self.decoder.reflexive()[relations]
        loss = functional.cross_entropy(
            scores + torch.where(own > 0, bonus[:, None], shift), answers
        )
        if self.decoder.architecture.decoder == "complex":
            s, r, o = (
                torch.complex(*x.chunk(2, 1)) for x in (vectors[anchors], table, vectors[answers])
            )
            on_relation = functional.cross_entropy(((s * o.conj()) @ r.T).real, relations)
            cubes = sum(x.abs().pow(3).sum(1).mean() for x in (s, r[relations], o))
            loss = loss + self.objective.relation_loss * on_relation + self.objective.n3 * cubes
        return self._graded(loss)

    def _graded(self, loss):
        learned = self.vectors, self.decoder.rows, self.decoder.self_scores
        return loss.detach(), *torch.autograd.grad(loss, learned)


def errors(found, exact):
    return [float((a - b).norm() / b.norm()) for a, b in zip(found, exact, strict=True)]


def mean_of(draw, times):
    return [torch.stack(part).mean(0) for part in zip(*(draw() for _ in range(times)), strict=True)]


@pytest.mark.parametrize("decoder", ["complex", "transe"])
def test_the_loss_on_few_entities_equals_torchs(decoder):
    weights = {"n3": 0.1, "relation_loss": 0.5} if decoder == "complex" else {}
    contest = Contest(300, 600, decoder, **weights)
    torch.testing.assert_close(contest.ours(), contest.plain())


def test_gradients_through_a_few_rivals_are_right_on_average():
    contest = Contest(1000, 100)
    once, mean = (errors(mean_of(contest.ours, n), contest.plain()) for n in (1, 100))
    assert once[0] < 1e-6 and once[1] > 0.03
    assert max(mean[:3]) < 0.02 and mean[3] < 0.06


@pytest.mark.parametrize("decoder", ["complex", "transe"])
def test_the_sampled_softmax_is_torchs_over_the_pool_less_each_ones_chance(decoder, precision):
    contest = Contest(3000, 600, decoder, candidates=100)
    sample = contest.sampler.draw(contest.batch, CPU)
    contest.sampler.draw = lambda *_: sample
    shift = torch.full((600, 3000), -torch.inf)
    for part, pool in zip(shift.split(sampling.CHUNK), sample.pools, strict=True):
        part[:, sample.entities[pool.members]] = -pool.log_chance
    assert len(sample.entities) < 1000 and shift.max() > 1
    found = errors(mean_of(contest.ours, 30), contest.plain(shift.repeat(2, 1)))
    if decoder == "complex" and precision == torch.bfloat16:
        # Each query's loss is rounded to eight bits, and the errors of 1,200 average out.
        assert 1e-6 < found[0] < torch.finfo(precision).eps / 1200**0.5
    else:
        assert found[0] < 1e-6
    assert max(found[:3]) < (0.02 if decoder == "complex" else 1e-4)


def test_an_entity_is_in_a_pool_as_often_as_the_loss_assumes():
    contest, rng = Contest(3000, 0, candidates=100), np.random.default_rng(0)
    counted = np.zeros(3000)
    for _ in range(300):
        batch = rng.choice(len(contest.graph.train), 1024, replace=False)
        sample = contest.sampler.draw(batch, CPU)
        members, log_chance = vars(sample.pools[1]).values()
        counted[sample.entities[members]] += np.exp(-log_chance.numpy()) / 300
    by_facts = np.argsort(contest.sampler.facts)
    for group in (by_facts[:1000], by_facts[-200:-20], by_facts[-20:]):
        assert counted[group].mean() == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize("entities", [300, 1000], ids=["all rivals", "a few"])
def test_bfloat16_products_give_nearly_the_same_loss_and_gradients(monkeypatch, entities):
    monkeypatch.setattr(softmax, "LOW_PRECISION_FROM", 0)
    contest, found = Contest(entities, 100, relation_loss=0.5), {}
    for low in (False, True):
        monkeypatch.setattr(softmax, "has_bfloat16", lambda low=low: low)
        found[low] = errors(mean_of(contest.ours, 50), contest.plain())
    assert found[True][0] > 10 * found[False][0]
    assert max(found[True][:3]) < 0.02 and found[True][3] < 0.1


@pytest.mark.parametrize("plain", [False, True], ids=["kernel", "for GPUs"])
def test_adam_by_rows_is_torchs_on_the_rows_that_it_is_given(monkeypatch, plain):
    if plain:
        monkeypatch.setattr(optimiser, "kernel_update", optimiser.plain_update)
    table = EntityWeights(torch.randn(6, 2), sparse_grad=True)
    start, whole, rows = table.latent.detach().clone(), torch.randn(5), np.array([4, 1])
    ours = optimiser.RowAdam([[table.latent], [whole.requires_grad_()]], 1e-3)
    copies = [x.detach().clone().requires_grad_() for x in (start[rows], whole)]
    groups = [{"params": [each], "lr": rate} for each, rate in zip(copies, (0.1, 0.2), strict=True)]
    torchs = torch.optim.Adam(groups, betas=(0.9, 0.99), eps=1e-3)
    for step in range(1, 20):
        torchs.zero_grad()
        for part in (table(rows), whole, *copies):
            (part * step).sin().sum().div(step**2).add(part.square().sum()).backward()
        ours.step(step, [0.1, 0.2])
        torchs.step()
    start[rows] = copies[0].detach()
    torch.testing.assert_close((table.latent, whole), (start, copies[1]), atol=1e-3, rtol=0)


SHAPES = [
    {},
    {"drive": False},
    {"layers": 3},
    {"self_loop": False, "layers": 2},
    {"model": "hybrid"},
    {"model": "rgcn", "layers": 2, "filters": "dense"},
    {"model": "spike", "preset": "paper"},
]


def predictor_of(graph, preset="default", **settings):
    return LinkPredictor(graph, choose_settings(graph, preset, {"dimension": 16} | settings))


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_some_entities_are_encoded_as_in_the_whole_graph(shape):
    predictor, some = predictor_of(build_graph(clubs(30, 4), []), **shape), np.array([77, 3, 40])
    with torch.no_grad():
        part = predictor.encoder.encode(some).vectors
    embedding = predictor.encoder.spec()
    whole = float_vectors(embedding, wire_graph(predictor.graph, embedding.rule))
    np.testing.assert_allclose(part, whole[some], atol=1e-5)


def test_a_step_changes_only_its_entities_and_whom_they_hear():
    ring = [(f"e{k}", "next", f"e{(k + 1) % 5000}") for k in range(5000)]
    predictor = predictor_of(build_graph(ring, []), batch_size=10, candidates=30)
    before = [table.latent.detach().clone() for table in predictor.encoder.tables]
    Trainer(predictor).run_step()
    pairs = zip(predictor.encoder.tables, before, strict=True)
    own, messages = ((table.latent != old)[:, 0].any(1) for table, old in pairs)
    # Ten facts and 30 candidates are up to 50 entities, and each hears two neighbours.
    assert 40 < own.sum() <= 50 and 80 < messages.sum() <= 100


def test_the_hinge_loss_on_shared_negatives_is_the_plain_one():
    contest = Contest(1000, 20, "transe", loss="hinge", margin=2.0)
    contest.decoder.self_scores.data.zero_()
    sample = contest.sampler.draw(contest.batch, CPU)
    vectors, table = contest.vectors[sample.entities], contest.decoder.table()
    hinges = []
    for k, (s, r, o) in enumerate(sample.triples):
        for query, anchor, answer, row in ((2 * k, s, o, r), (2 * k + 1, o, s, r + 4)):
            distances = (vectors[anchor] + table[row] - vectors).abs().sum(1)
            hinges.append((2 + distances[answer] - distances[sample.negatives[query]]).relu())
    ours = losses.link_loss(contest.decoder, contest.objective, vectors, sample)
    torch.testing.assert_close(ours, torch.cat(hinges).mean())
    assert len(sample.entities) <= 60 and sample.negatives.shape == (40, 5)
