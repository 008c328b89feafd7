import itertools
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from kgc.cli.arguments import build_parser
from tests.graphs import run_python

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


def verdicts(table):
    """Each row's words, and whether its probability is high."""
    rows = [line.split() for line in table.splitlines()]
    titles, number = rows[0], re.compile(r"-?[\d.]*")
    at = titles.index("probability") if "probability" in titles else None
    return {
        (*itertools.filterfalse(number.fullmatch, row), at and row[at] > "0.5") for row in rows[2:]
    }


def test_the_tutorial_gives_the_answers_that_it_shows(cli, tmp_path):
    shutil.copy(ROOT / "docs/plant.csv", tmp_path)
    text, compared = (ROOT / "docs/tutorial.md").read_text(encoding="utf-8"), 0
    for block, shown in re.findall(
        r"^```sh\n(.*?)^```\n(?:```text\n(.*?)^```)?", text, re.M | re.S
    ):
        for shell, command in re.findall(r"(.*?)^kgc ([^\n]*)\n", block, re.M | re.S):
            subprocess.run(shell, shell=True, check=True)
            output = cli(*shlex.split(command))
        if shown:
            table = re.search(r"^.*\n---.*\n(.+\n)+", output, re.M)[0]
            assert verdicts(table) == verdicts(shown)
            compared += 1
    assert compared == 6
    assert (tmp_path / "report.html").exists()


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name
)
def test_python_examples_hold(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(blocks(page, "python")), {})


def test_the_lava_example_gets_data_from_its_own_sink(folder):
    (example,) = blocks(ROOT / "docs/python.md", "py")
    run_python("-c", example.replace("ring.kgc", str(folder / "model.kgc")))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_commands_parse(page):
    for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8")):
        assert (page.parent / link).exists()
    for command in re.findall(r"^kgc (.*)", "".join(blocks(page, "console")), re.M):
        build_parser().parse_args(shlex.split(command))
