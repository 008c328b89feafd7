import numpy as np
import pytest
import torch

from kgc.models.graph.answers import KnownAnswers
from kgc.models.scoring.decoders import DECODERS
from kgc.models.scoring.distance_gradients import differentiable_distances, plain_distances
from kgc.models.scoring.query import Answers, Query
from kgc.models.scoring.ranking import filtered_ranks
from kgc.models.scoring.scorer import DecoderWeights, VectorScorer
from tests.peers import pykeen_ranker


def as_complex(vector):
    return vector[:2] + 1j * vector[2:]


FORMULAS = {
    "complex": lambda s, r, o: (as_complex(s) * as_complex(r) * as_complex(o).conj()).sum().real,
    "distmult": lambda s, r, o: (s * r * o).sum(),
    "rescal": lambda s, r, o: s @ r @ o,
    "transe": lambda s, r, o: -abs(s + r - o).sum(),
    "transe-symmetric": lambda s, r, o: -abs(abs(s - o) - r).sum(),
    "transe-l2": lambda s, r, o: -np.linalg.norm(s + r - o),
    "transe-squared": lambda s, r, o: -np.square(s + r - o).sum(),
    "transr": lambda s, r, o: -((s @ r[:-1] + r[-1] - o @ r[:-1]) ** 2).sum(),
}


@pytest.mark.parametrize("name", DECODERS)
@pytest.mark.parametrize("wrap", [np.asarray, torch.tensor])
def test_decoder_follows_its_formula(name, wrap):
    rng, decoder = np.random.default_rng(0), DECODERS[name]
    vectors = rng.normal(size=(5, 4)).astype(np.float32)
    table = rng.normal(size=(3, *decoder.row_shape(4))).astype(np.float32)
    relations = np.array([2, 0, 1, 1, 0])
    expected = np.array(
        [[[FORMULAS[name](s, r, o) for o in vectors] for s in vectors] for r in table]
    )
    forward, backward = expected[relations, np.arange(5)], expected[relations, :, np.arange(5)]
    own, vectors, relations, table = map(
        wrap, (np.tile(vectors, (5, 1, 1)), vectors, relations, table)
    )
    np.testing.assert_allclose(
        decoder.against_all(vectors, relations, table, vectors), forward, atol=1e-4
    )
    np.testing.assert_allclose(
        decoder.against_each(vectors, relations, table, own), forward, atol=1e-4
    )
    np.testing.assert_allclose(
        decoder.against_all(vectors, relations, decoder.inverse(table), vectors),
        backward,
        atol=1e-4,
    )


@pytest.mark.parametrize("symmetric", [False, True])
def test_distance_gradients_equal_plain_torch(symmetric):
    torch.manual_seed(0)
    inputs = [torch.randn(rows, 7, requires_grad=True) for rows in (4, 4, 9)]
    ours, plain = (
        torch.autograd.grad(f(*inputs, symmetric).square().sum(), inputs)
        for f in (differentiable_distances, plain_distances)
    )
    torch.testing.assert_close(ours, plain, atol=1e-3, rtol=1e-4)


def line_scorer(values):
    weights = DecoderWeights(
        "distmult", np.ones((2, 1), np.float32), np.zeros(2, np.float32), np.zeros(1)
    )
    return VectorScorer(np.array(values, np.float32)[:, None], weights)


def test_ties_count_as_their_mean_rank_and_known_answers_not_at_all():
    triple, known = np.array([[0, 0, 1]]), np.array([[0, 0, 1], [0, 0, 5]])
    ranks = filtered_ranks(line_scorer([1, 2, 2, 2, 3, 9]), triple, KnownAnswers(known, 1))
    # Entity 4 is ahead, and 1, 2 and 3 share the places 2 to 4. Asked backwards, 0 is last.
    assert ranks.tolist() == [3, 6]


def test_scores_that_are_not_numbers_do_not_rank_first():
    triple = np.array([[0, 0, 1]])
    assert filtered_ranks(line_scorer([np.nan] * 4), triple, KnownAnswers(triple, 1)).min() >= 4


def test_ranks_equal_pykeens():
    rng = np.random.default_rng(0)
    vectors, table, reflexive = (
        rng.integers(-2, 3, shape).astype(np.float32) for shape in ((30, 4), (6, 4), 6)
    )
    scorer = VectorScorer(vectors, DecoderWeights("complex", table, reflexive, np.zeros(4)))
    triples = np.unique(rng.integers(0, [30, 3, 30], (300, 3)), axis=0)
    ranks = filtered_ranks(scorer, triples[::3], KnownAnswers(triples, 3))
    assert (ranks % 1).any()
    np.testing.assert_array_equal(ranks, pykeen_ranker(scorer)(triples[::3], triples))


@pytest.mark.parametrize("top", [1, 4, 30, 99])
def test_a_query_gets_the_start_of_the_full_ranking(top):
    rng = np.random.default_rng(top)
    scores = rng.integers(6, size=(20, 30)).astype(np.float32)
    candidates, facts = rng.random(30) < 0.8, rng.integers([20, 1, 30], size=(90, 3))
    asked, named = np.column_stack([range(20), [0] * 20]), np.array([(3, 7), (0, 29)])
    found = Answers.among(scores, Query(asked, top, candidates, [KnownAnswers(facts, 1)], named))
    assert found.named.tolist() == [scores[3, 7], scores[0, 29]]
    for row, line in enumerate(scores):
        allowed = {*np.flatnonzero(candidates)} - {*facts[facts[:, 0] == row, 2]}
        best = sorted(allowed, key=lambda entity: (-line[entity], entity))[:top]
        assert found.best[row].tolist() == best + [-1] * (min(top, 30) - len(best))
        assert found.scores[row, : len(best)].tolist() == line[best].tolist()
