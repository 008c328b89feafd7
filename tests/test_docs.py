import re
import shlex
import subprocess
from pathlib import Path

import pytest

from kgc.cli.arguments import build_parser

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


def test_the_tutorial_runs(cli, tmp_path):
    outputs = {}
    for block in blocks(ROOT / "docs/tutorial.md", "sh"):
        for shell, command in re.findall(r"(.*?)^kgc ([^\n]*)\n", block, re.M | re.S):
            subprocess.run(shell, shell=True, check=True)
            outputs[command.split()[0]] = cli(*shlex.split(command))
    assert "Graphs" in outputs["query"]
    assert (tmp_path / "report.html").exists()


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name
)
def test_python_examples_hold(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(blocks(page, "python")), {})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_commands_parse(page):
    for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8")):
        assert (page.parent / link).exists()
    for command in re.findall(r"^kgc (.*)", "".join(blocks(page, "console")), re.M):
        build_parser().parse_args(shlex.split(command))
