import itertools

import networkx
import numpy as np
import pytest

from kgc.models.graph.answers import KnownAnswers
from kgc.models.graph.chains import chains_between
from kgc.models.graph.graph import build_graph
from kgc.models.scoring.ranking import ranks_and_ties
from kgc.models.scoring.schema import LITTLE_KNOWN, RIDGE, Schema
from tests.models.test_scoring import line_scorer
from tests.models.test_wave import random_graph
from tests.rule_graphs import plant

STAFF = [(f"p{k}", "boss", f"p{(k - 1) // 2}") for k in range(1, 13)]
STAFF += [(f"p{k}", "speaks", f"l{j}") for k in range(6) for j in range(1 + k % 2)]
STAFF += [(f"p{k}", "twin", f"p{k ^ 1}") for k in range(12)]


@pytest.mark.parametrize(
    ("claim", "contradicted"),
    [
        ("p5 boss p1", ["p5 boss p2"]),
        ("p0 boss p1", ["p1 boss p0"]),
        ("p1 boss p3", ["p1 boss p0", "p3 boss p1"]),
        ("p12 twin p1", ["p0 twin p1"]),
        ("p5 boss p2", []),
        ("p0 speaks l1", []),
    ],
)
def test_conflicts_worked_by_hand(claim, contradicted):
    graph = build_graph(STAFF, [])
    numbers, facts = Schema(graph).conflicts(graph.encode([("p1", "twin", "p0"), claim.split()]))
    assert sorted(" ".join(graph.decode(fact)) for fact in facts) == contradicted
    assert numbers.tolist() == [1] * len(contradicted)


def test_the_room_for_another_value_worked_by_hand():
    graph = build_graph(STAFF, [])
    schema, roles = Schema(graph), np.full(2, graph.relation.number("speaks"))
    people = np.array([graph.entity.number(name) for name in ("p0", "p1")])
    # Of six speakers, three have a second language and none a third.
    assert schema.room(people, roles)[0] == pytest.approx([(3 + 1 / 9) / 7, (0 + 1 / 4) / 4])
    assert schema.room(people, roles, held=1)[0][1] == pytest.approx((2 + 1 / 9) / 7)


def test_the_room_for_a_first_value_follows_from_the_other_roles():
    graph = build_graph(plant().hiding(30)[0], [])
    has, role = np.zeros((len(graph.entities), 18)), graph.relation.number("stands_in")
    has[graph.train[:, 0], graph.train[:, 1]] = has[graph.train[:, 2], graph.train[:, 1] + 9] = 1
    others = np.column_stack([np.delete(has, role, axis=1), np.ones(len(has))])
    weights = np.linalg.solve(others.T @ others + RIDGE * np.eye(18), others.T @ has[:, role])
    lacking = np.flatnonzero(has[:, role] == 0)
    room = Schema(graph).room(lacking, np.full(len(lacking), role))[0]
    together = has.T @ has[:, role] / (has.sum(axis=0) + 1)
    least = LITTLE_KNOWN * np.array([together[own > 0].min() for own in has[lacking]])
    regressed = (others @ weights)[lacking]
    assert room == pytest.approx(np.maximum(regressed, least).clip(0.002, 1))
    machines = [graph.entities[k].startswith("machine") for k in lacking]
    assert (room > 0.5).tolist() == machines != [False] * len(machines)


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
