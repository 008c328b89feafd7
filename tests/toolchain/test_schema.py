import numpy as np
import pytest

from kgc.models.graph.graph import build_graph
from kgc.reasoning.rulings import VALUES, Ruling, Rulings
from kgc.reasoning.schema import Schema

STAFF = [(f"p{k}", "boss", f"p{(k - 1) // 2}") for k in range(1, 13)]
STAFF += [(f"p{k}", "speaks", f"l{j}") for k in range(6) for j in range(1 + k % 2)]
STAFF += [(f"p{k}", "twin", f"p{k ^ 1}") for k in range(12)]
# Two fans feed three boxes or more each, and a box one zone.
AIR = [(f"fan{k % 2}", "feeds", f"box{k}") for k in range(6)]
AIR += [(f"box{k}", "feeds", f"zone{k}") for k in range(40)]
TYPES = [(f"{kind}{k}", "is a", kind) for kind, n in (("fan", 2), ("box", 40)) for k in range(n)]


def contradicted(schema, claim):
    graph = schema.graph
    numbers, facts = schema.conflicts(graph.encode([graph.decode(graph.train[0]), claim.split()]))
    return sorted(" ".join(graph.decode(fact)) for fact in facts[numbers == 1])


def values(schema, name, relation="feeds"):
    entity, role = schema.graph.entity.number(name), schema.graph.relation.number(relation)
    return VALUES[schema.values(np.array([entity]), np.array([role]))[0]]


@pytest.mark.parametrize(
    ("claim", "facts"),
    [
        ("p5 boss p1", ["p5 boss p2"]),
        ("p0 boss p1", ["p1 boss p0"]),
        ("p1 boss p3", ["p1 boss p0", "p3 boss p1"]),
        ("p12 twin p1", ["p0 twin p1"]),
        ("p5 boss p2", []),
        ("p0 speaks l1", []),
    ],
)
def test_conflicts_worked_by_hand(claim, facts):
    assert contradicted(Schema(build_graph(STAFF, []), Rulings()), claim) == facts


@pytest.mark.parametrize("facts", [AIR + TYPES, AIR + [(x, "in", "hall") for x, *_ in TYPES[2:]]])
def test_kinds_differ_in_their_number_of_values_with_or_without_declared_types(facts):
    schema = Schema(build_graph(facts, []), Rulings())
    assert [values(schema, name) for name in ("fan0", "box0", "box9")] == ["many", "one", "one"]
    assert contradicted(schema, "fan0 feeds box9") == []
    assert contradicted(schema, "box0 feeds fan1") == ["box0 feeds zone0"]


def test_a_kind_with_one_value_is_found_among_kinds_with_many():
    facts = [(f"fan{k}", "feeds", f"box{k}.{j}") for k in range(30) for j in range(2)]
    facts += [(f"box{k}.0", "feeds", f"zone{k}") for k in range(12)]
    schema = Schema(build_graph(facts, []), Rulings())
    assert [values(schema, name) for name in ("fan0", "box0.0", "box20.1")] == [
        "many",
        "one",
        "one",
    ]


@pytest.mark.parametrize(("remarried", "verdict"), [(15, "one"), (25, "many")])
def test_a_few_second_values_are_errors_and_more_are_a_custom(remarried, verdict):
    facts = [
        (f"a{k}", "spouse", f"b{k}.{j}") for k in range(500) for j in range(1 + (k < remarried))
    ]
    assert values(Schema(build_graph(facts, []), Rulings()), "a99", "spouse") == verdict


def test_rulings_overrule_the_facts():
    ends = [
        Ruling("feeds", "subject", "box", "many", one_of=[]),
        Ruling("feeds", "subject", "", "none"),
    ]
    schema = Schema(build_graph(AIR + TYPES, []), Rulings(one_way={"feeds": False}, ends=ends))
    assert [values(schema, name) for name in ("box0", "zone0")] == ["many", "none"]
    assert contradicted(schema, "box0 feeds fan0") == []
    claims = schema.graph.encode([("zone0", "feeds", "box9"), ("box0", "feeds", "box9")])
    assert schema.forbids(claims).tolist() == [True, False]
