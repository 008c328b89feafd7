"""The answer network in users' own Lava code, which runs in an interpreter of its own."""

from pathlib import Path

import pytest

import kgc
from tests.graphs import run_python
from tests.test_docs import ROOT, blocks

FIXTURES = Path(__file__).parents[1] / "fixtures"
# This follows the docs' example, so that Lava is imported once.
CHECKS = """
import sys, pytest

def expected(path, graph, asked):
    (result,) = kgc.query(path, **asked, top=0, include_known=True)["results"]
    theirs = {answer["entity"]: answer["score"] for answer in result["answers"]}
    return [theirs[name] for name in graph.entities]

assert scores.tolist() == expected(sys.argv[1], graph, first)
with pytest.raises(kgc.InputError, match="has stopped"):
    graph.ask(**first)
with pytest.raises(kgc.InputError, match="one value for each"):
    graph.scores(query, scores[1:])
with pytest.raises(kgc.InputError, match="one of subject= and object="):
    graph.encode(subject=graph.entities[0], object=graph.entities[1])
with pytest.raises(kgc.InputError, match="nobody"):
    graph.encode(subject="nobody", relation=first["relation"])

names = kgc.load(sys.argv[2]).model.graph
with kgc.lava_graph(sys.argv[2], network="answers", per_chip=True) as graph:
    for end, k in (("subject", 0), ("object", -1), ("subject", 1)):
        asked = {end: names.entities[k], "relation": names.relations[0]}
        assert graph.ask(**asked).tolist() == expected(sys.argv[2], graph, asked)
print("equal")
"""


def test_lava_gives_the_scores_of_query_also_with_a_match_on_the_host():
    linked = FIXTURES / "v2-linked.kgc"
    graph = kgc.load(linked).model.graph
    subject, relation, _ = graph.decode(graph.train[0])
    (example,) = blocks(ROOT / "docs/exporting-answers.md", "py")
    for shown, ours in {"model.kgc": str(linked), "Ben": subject, "leads": relation}.items():
        example = example.replace(f'"{shown}"', repr(ours))
    script = f"{example}\nfirst = dict({subject=}, {relation=})\n{CHECKS}"
    assert run_python("-c", script, linked, FIXTURES / "v2-transe.kgc").endswith("equal\n")


@pytest.mark.parametrize(
    ("file", "keywords", "message"),
    [
        ("v2.kgc", {"network": "answer"}, "answers"),
        ("v2.kgc", {"network": "answers", "tile": 0}, "no tiles"),
        ("v2.pt", {"network": "answers"}, "Compile it first"),
        ("v1.kgc", {"network": "answers"}, "no answer network"),
    ],
)
def test_what_cannot_be_built_is_refused(file, keywords, message):
    with pytest.raises(kgc.InputError, match=message):
        kgc.lava_graph(FIXTURES / file, **keywords)
