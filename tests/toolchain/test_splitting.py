"""Splits that give no test fact away, and evaluations that say when one does."""

import itertools
import random

import numpy as np
import pytest

import kgc
from kgc.models.graph.graph import build_graph
from kgc.models.graph.mirrors import has_mirror
from kgc.readers.triples import SPLITS, read_triples
from tests.graphs import write

INVERSES = {"trades": "trades", "sells_to": "buys_from"}


def mirrored(seed=0):
    pairs = random.Random(seed).sample([*itertools.combinations(range(40), 2)], 150)
    facts = []
    for (a, b), relation in zip(pairs, itertools.cycle(INVERSES)):
        facts += [(f"e{a}", relation, f"e{b}"), (f"e{b}", INVERSES[relation], f"e{a}")]
    return facts


@pytest.mark.parametrize("seed", range(3))
def test_a_fact_and_its_mirror_stay_in_one_file(tmp_path, seed):
    facts = [*mirrored(seed), ("e1", "recalled_by", "inspector")]
    result = kgc.split(facts, tmp_path, seed=seed)
    parts = [read_triples(next(tmp_path.glob(f"{x}.*"))).facts for x in SPLITS]
    assert sorted(itertools.chain(*parts)) == sorted(facts)
    for part in parts[1:]:
        assert {(s, o) for s, _, o in part} == {(o, s) for s, _, o in part} and len(part) == 30
    assert result["relations_without_test_facts"] == ["recalled_by"]


def test_mirrors_are_those_of_a_relation_or_its_inverse():
    facts = mirrored()
    others = [(f"e{k}", "admires", f"x{k}") for k in range(9)]
    graph = build_graph([*facts[2::2], *facts[3::2], *others], [])
    trade, sale = facts[4], facts[2]
    asked = [trade, sale, (trade[0], "admires", trade[2]), facts[0], ("e1", "trades", "e1")]
    train = graph.train[~graph.contains(graph.encode(asked), graph.train)]
    np.testing.assert_equal(has_mirror(graph, graph.encode(asked), train), [1, 1, 0, 0, 0])


def test_evaluate_counts_the_test_facts_whose_mirror_was_learned(tmp_path):
    facts = mirrored()
    write(tmp_path / "train.txt", facts[1:10:2] + facts[14:])
    write(tmp_path / "test.txt", facts[0:10:2] + facts[10:14])
    model = kgc.train(tmp_path, model="shallow", epochs=1)
    assert kgc.evaluate(model, tmp_path)["triples_mirrored_in_train"] == 5


def test_a_split_of_rdf_keeps_its_labels_and_prefixes(tmp_path):
    lines = ["@prefix e: <http://e.org/> . @prefix s: <http://www.w3.org/2000/01/rdf-schema#> ."]
    lines += ["e:{} e:{} e:{} .".format(*fact) for fact in mirrored()]
    (tmp_path / "g.ttl").write_text("\n".join([*lines, 'e:e1 s:label "First" .']))
    kgc.split(tmp_path / "g.ttl", tmp_path / "parts")
    model = kgc.train(tmp_path / "parts", model="shallow", epochs=1)
    result = kgc.query(model, subject="First", relation="e:trades")
    assert result["labels"]["http://e.org/e1"] == "First"


def test_a_split_reads_back_when_its_first_fact_stands_alone(tmp_path):
    facts = [(a, "near", b) for a, b in itertools.permutations("uvwx", 2)]
    facts += [(f"lone{x}", f"unlike{x}", f"other{x}") for x in "abcdefghijkl"]
    for seed in range(4):
        count = kgc.split(facts, tmp_path / str(seed), seed=seed)["train"]
        assert kgc.info(tmp_path / str(seed))["triples"] == count
