"""Stored files give the scores and probabilities that they gave when they were written."""

from pathlib import Path

import numpy as np
import pytest

import kgc
from kgc.reasoning.calibration import Calibration

FIXTURES = Path(__file__).parents[1] / "fixtures"
# New entities with one, several and no trained neighbours, and a change between trained ones.
ADDED = [
    ("Ada", "knows", "person0.0"),
    *(("Ben", "knows", f"person1.{k}") for k in range(4)),
    ("Ben", "member_of", "club1"),
    ("Cleo", "knows", "Dan"),
    ("person0.1", "knows", "person1.1"),
]
REMOVED = [("person0.0", "member_of", "club0")]
CLAIMS = [*ADDED, *REMOVED, ("person0.1", "lives_in", "town1"), ("club0", "knows", "club0")]
# The first three have stored probabilities. The others fit theirs as they are first asked.
FILES = ["v2-linked.kgc", "v2-transe.kgc", "v2-wave-alone.kgc", "v2-wave.kgc", "v1-updated.kgc"]


def answers_of(session):
    """Every score and probability for a few anchors, in the order of the names."""
    graph = session.model.graph
    anchors = [name for name in ("person0.0", "club1", "Ada", "Ben", "Cleo") if graph.knows(name)]
    queries = [(name, relation, "?") for name in anchors for relation in graph.relations]
    queries += [query[::-1] for query in queries]
    results = session.query(file=queries, top=0, include_known=True)["results"]
    rows = [row for each in results for row in sorted(each["answers"], key=lambda x: x["entity"])]
    claims = [row for row in session.score(CLAIMS)["results"] if not row["unknown"]]
    effects = session.explain("person0.1", "knows", "person1.1")["edges"]
    return {
        "scores": [row["score"] for row in rows + claims],
        "probabilities": [row["probability"] for row in rows + claims],
        "p_values": [row["p_value"] for row in claims],
        "effects": sorted(edge["effect"] for edge in effects),
    }


def before_and_after_an_update(source):
    session = kgc.Session(source)
    found = {f"{key} before": values for key, values in answers_of(session).items()}
    session.update(add=ADDED, remove=REMOVED)
    found |= {f"{key} after": values for key, values in answers_of(session).items()}
    return found, session.source


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("form", ["program", "model"])
def test_a_stored_file_answers_as_it_did(name, form, tmp_path):
    pinned = np.load(FIXTURES / "answers.npz")
    program = kgc.load(FIXTURES / name)
    found, updated = before_and_after_an_update(program if form == "program" else program.model)
    kgc.save(updated, tmp_path / "again")
    again = {f"{key} after": x for key, x in answers_of(kgc.Session(tmp_path / "again")).items()}
    for key, values in [*found.items(), *again.items()]:
        # A fit's last digits depend on the processor.
        fitted_now = not program.model.part(Calibration) and key.startswith("p")
        expected = pinned[f"{name} {form} {key}"]
        np.testing.assert_allclose(values, expected, atol=0.05 if fitted_now else 1e-4, err_msg=key)
