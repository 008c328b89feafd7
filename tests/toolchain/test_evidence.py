"""Rules, samples and regressions, against counts by hand and by brute force."""

import itertools
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from threadpoolctl import threadpool_info, threadpool_limits

from kgc.models.graph.answers import as_queries
from kgc.models.graph.graph import build_graph
from kgc.reasoning import regression
from kgc.reasoning.evidence import BEST_PATH, Evidence
from kgc.reasoning.hiding import TripleSampler
from kgc.reasoning.paths import FEATURES
from kgc.reasoning.regression import Examples, Fitter
from kgc.reasoning.walks import NO_STEP
from tests.rule_graphs import kin, plant


def evidence_of(facts):
    graph = build_graph(facts, [])
    rng = np.random.default_rng(0)
    return graph, Evidence.of(graph.known, graph.known_answers, len(graph.entities), rng)


def pairs_along(graph, steps):
    """The ends of all paths that pass no entity twice."""
    links = as_queries(graph.known, len(graph.relations))
    paths = [[entity] for entity in range(len(graph.entities))]
    for step in steps[steps != NO_STEP]:
        onward = links[links[:, 1] == step].tolist()
        paths = [[*p, x] for p in paths for here, _, x in onward if here == p[-1] and x not in p]
    return {(path[0], path[-1]) for path in paths}


def test_path_rules_are_counted_and_applied_as_brute_force_does():
    graph, evidence = evidence_of(plant().hiding(30)[0])
    rules, relation = evidence.rules.paths, graph.relation.number("sends_to")
    facts = {(s, o) for s, r, o in graph.known.tolist() if r == relation}
    own = range(*rules.starts[relation : relation + 2])
    best = [graph.relations[step] for step in rules.steps[own[0]]]
    assert best == ["mounted_on", "on_line", "run_by"]

    ends = np.array([*itertools.product(range(len(graph.entities)), repeat=2)])
    expected = np.full(len(ends), 1e-3)
    for rule in reversed(own):
        pairs = pairs_along(graph, rules.steps[rule])
        assert (rules.pairs[rule], rules.held[rule]) == (len(pairs), len(pairs & facts))
        for pair in pairs:
            # The other pairs alone count.
            held, cases = len(pairs & facts - {pair}), len(pairs) - 1
            if held >= 2:
                expected[pair[0] * len(graph.entities) + pair[1]] = (held + 0.05) / (
                    cases - held + 1.5
                )
    features = evidence.features(np.insert(ends, 1, relation, axis=1))
    assert np.exp(features[:, BEST_PATH]) == pytest.approx(expected, rel=1e-4)


def test_trait_rules_worked_by_hand():
    facts = [(f"box{k}", "type", "Box") for k in range(20)]
    facts += [(f"box{k}", "has", f"valve{k}") for k in range(9)]
    facts += [(f"box{k}", "tag", "Heated") for k in range(8)]
    graph, evidence = evidence_of(facts)
    claims = graph.encode([(name, "tag", "Heated") for name in ("box0", "box8", "box9")])
    best, worst, lack = np.exp(evidence.features(claims)[:, FEATURES + 3 : FEATURES + 6]).T
    # Of the other boxes with a valve, 7 of 8 or 8 of 8 are tagged; of all others, 8 of 19.
    assert best == pytest.approx([7.05 / 2.5, 8.05 / 1.5, 8.05 / 12.5])
    assert worst[1] == pytest.approx(8.5 / 11.5)
    # All 8 tagged boxes have a valve, which box9 lacks.
    assert lack == pytest.approx([10, 10, 1.5 / 8.05])


def test_a_fact_is_judged_as_it_would_be_once_removed():
    graph, evidence = evidence_of(kin().facts)
    facts = graph.known[::9]
    removed = [evidence.without(fact[None]).features(fact[None])[0] for fact in facts]
    np.testing.assert_allclose(evidence.features(facts), removed, atol=1e-5)


def test_an_unchanged_graphs_stored_traits_are_those_that_its_links_give():
    graph, evidence = evidence_of(kin().facts)
    absent = graph.known[:, ::-1].copy()
    walked = evidence.without(graph.known[:0]).features(absent)
    np.testing.assert_allclose(evidence.features(absent), walked, atol=1e-5)


def test_the_sample_of_absent_triples_stands_for_all_of_them():
    graph, evidence = evidence_of(plant().hiding(30)[0])
    sampler = TripleSampler(evidence, np.random.default_rng(0))
    relation = graph.relation.number("stands_in")
    totals = []
    for _ in range(40):
        triples, weights = sampler.absent(evidence, 300)
        by_rule = (triples[:, 1] == relation) & (evidence.features(triples)[:, BEST_PATH] > 0)
        totals.append([weights.sum(), weights[by_rule].sum()])
    every = len(graph.entities) ** 2 * len(graph.relations) - len(graph.known)
    missing = 48 - (graph.known[:, 1] == relation).sum()
    assert np.mean(totals, axis=0) == pytest.approx([every, missing], rel=0.1)


def examples(count, seed=0):
    """True and false ones, whose log odds are 2 x0 - x1, and 1 more in relation 1."""
    rng = np.random.default_rng(seed)
    every = Examples(rng.normal(size=(count, 2)), rng.integers(2, size=count), np.ones(count))
    true = rng.random(count) < regression.probability(every.features @ [2, -1] + every.relations)
    return every[true], every[~true]


def test_the_loss_has_its_numerical_gradient():
    true, false = examples(30)
    prior, table = np.random.default_rng(0).normal(size=(2, 6, 4))
    loss = regression._Loss(Examples.joined([true, false]), len(true.weights), np.ones(2), prior)
    numerical = approx_fprime(table.ravel(), lambda flat: loss(flat)[0], 1e-3)
    assert loss(table.ravel())[1] == pytest.approx(numerical, abs=0.05)


def test_fits_in_several_threads_leave_blas_its_own_threads():
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(4) as pool:
        before = threadpool_info()
        list(pool.map(lambda k: Fitter(2, rising=1).plain(*examples(200, k)), range(8)))
        assert threadpool_info() == before


def test_a_regression_finds_the_odds_and_never_falls_where_it_must_rise():
    true, false = examples(5000)
    grid = np.array([*itertools.product([-1.0, 0, 1], repeat=2)])
    fitted = Fitter(2, rising=1).networks(true, false)
    assert fitted(grid, 1) == pytest.approx(grid @ [2, -1] + 1, abs=0.35)
    rising = Fitter(2, rising=2).networks(true, false)(grid, 0).reshape(3, 3)
    assert (np.diff(rising, axis=1) >= 0).all()
    doubled = Fitter(2, rising=1).plain(replace(true, weights=2 * true.weights), false)
    assert doubled(grid, 0) == pytest.approx(grid @ [2, -1] + np.log(2), abs=0.2)
