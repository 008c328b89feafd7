import itertools

import networkx
import numpy as np
import pytest

from kgc.models.graph.answers import KnownAnswers
from kgc.models.graph.chains import chains_between
from kgc.models.graph.graph import build_graph
from kgc.models.scoring.ranking import ranks_and_ties
from tests.models.test_scoring import line_scorer
from tests.models.test_wave import random_graph


@pytest.mark.parametrize("seed", range(3))
def test_the_chains_are_networkxs_simple_paths(seed):
    graph, network = random_graph(seed), networkx.MultiGraph()
    rows = enumerate(graph.train.tolist())
    network.add_edges_from((s, o, row) for row, (s, _, o) in rows if row and s != o)
    paths = networkx.all_simple_edge_paths(network, *graph.train[0, ::2].tolist(), cutoff=4)
    chains = chains_between(graph, graph.train[0], 4)
    found = sorted((chain % len(graph.train)).tolist() for chain in chains)
    assert found == sorted([row for *_, row in path] for path in paths) != []


def test_a_rare_kind_of_chain_is_not_crowded_out():
    facts = [("a", "via", "hub"), ("hub", "via", "b")] + [("hub", "has", f"x{k}") for k in range(9)]
    for k, end in itertools.product(range(900), "ab"):
        facts.append((end, "common", f"m{k}"))
    graph = build_graph(facts, [])
    chains = chains_between(graph, graph.encode([("a", "has", "b")])[0], 2)
    assert any(
        (graph.train[c % len(facts), 1] == graph.relation.number("via")).all() for c in chains
    )


def test_ties_are_counted():
    triple = np.array([[0, 0, 1]])
    tied = ranks_and_ties(line_scorer([1, 2, 2, 3]), triple, KnownAnswers(triple, 1))[1]
    assert tied.tolist() == [True, False]
