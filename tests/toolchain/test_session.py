import os
import subprocess
import sys
from pathlib import Path

import pytest

import kgc
from kgc.hardware.engines import engine
from kgc.models.terms.term import Sum
from tests.toolchain.test_stored_answers import FIXTURES

QUESTION = {"subject": "person0.0", "relation": "knows"}
FACT = "person0.0", "knows", "person0.1"


@pytest.mark.parametrize("name", ["model.pt", "model.kgc"])
def test_a_session_answers_as_the_functions_do(folder, name):
    session, path = kgc.Session(folder / name), folder / name
    session.embeddings()[1][:] = 0
    assert session.query(**QUESTION) == kgc.query(path, **QUESTION)
    assert session.score([FACT]) == kgc.score(path, [FACT])
    assert session.evaluate(folder) == kgc.evaluate(path, folder)
    assert session.explain(*FACT) == kgc.explain(path, *FACT)


def test_many_calls_share_one_run_until_an_update(folder, program, monkeypatch):
    runs, run = [], engine._Simulation.run
    monkeypatch.setattr(engine._Simulation, "run", lambda *given: runs.append(1) or run(*given))
    session = kgc.Session(program)
    before = session.query(**QUESTION), session.score([FACT]), session.evaluate(folder)
    assert (len(runs), {result["engine"] for result in before}) == (1, {"event"})
    change = {"add": [("newcomer", "knows", "person0.0")], "remove": [FACT]}
    assert session.update(**change)["entities_added"] == 1
    assert session.query(**QUESTION) == kgc.query(kgc.update(program, **change)[0], **QUESTION)
    assert session.query(**QUESTION) != before[0]


def test_a_type_checker_sees_signatures_and_result_keys(tmp_path):
    root = Path(__file__).parents[2]
    subprocess.run([root / ".ci/link"], check=True)
    (tmp_path / "user.py").write_text(
        "import kgc\n"
        "best: float = kgc.Session('m').query(top=1)['results'][0]['answers'][0]['score']\n"
        "kgc.train('g', device=3)\n"
        "kgc.evaluate('m', 'g')['mmr']\n"
        "kgc.query('m', enigne='event')\n"
    )
    # Other libraries' sources take half a minute to check.
    (tmp_path / "mypy.ini").write_text("[mypy]\nfollow_imports = silent\n")
    command = [sys.executable, "-m", "mypy", "--no-site-packages", "user.py"]
    environment = os.environ | {"MYPYPATH": str(root / ".linked")}
    found = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    lines = [line.split(":")[1] for line in found.stdout.splitlines() if ": error:" in line]
    assert lines == ["3", "4", "5"]


def test_only_a_full_ranking_asks_for_all_scores(folder, monkeypatch):
    """All else goes through `ask`, which a chip can answer with few spikes."""
    session = kgc.Session(FIXTURES / "v2-linked.kgc")
    every_score, calls = Sum.answers, []
    monkeypatch.setattr(Sum, "answers", lambda *x: calls.append("all") or every_score(*x))
    ask = Sum.ask
    monkeypatch.setattr(Sum, "ask", lambda *x: calls.append("ask") or ask(*x))
    session.query(**QUESTION), session.score([FACT]), session.suggest()
    assert calls[:2] == ["ask", "all"] and calls == calls[:2] * (len(calls) // 2)
