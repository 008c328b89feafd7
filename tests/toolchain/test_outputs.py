"""Nothing that the user did not name is replaced, and a folder's files come all or none."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import kgc
from kgc.storage import outputs
from tests.graphs import clubs, write

QUICK = "--epochs", "1", "--dimension", "8"
STUDY = """heads = ["mlp"]
train_sizes = [0.5]
repeats = 1
settings = {{ epochs = 1 }}
[[graphs]]
graph = "{graph}"
literals = "{literals}"
attributes = ["size"]
embeddings = ["{graph}/model.kgc"]
"""


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.fixture
def plan(folder, tmp_path, model):
    sizes = [(name, "size", k) for k, name in enumerate(model.graph.entities)]
    write(tmp_path / "sizes.tsv", sizes)
    (tmp_path / "plan.toml").write_text(STUDY.format(graph=folder, literals="sizes.tsv"))


@pytest.mark.parametrize(
    ("command", "mine"),
    [
        ("split @train.txt -o out", "out/test.txt"),
        ("demo -o out", "out/model.pt"),
        ("sweep @ -o out", "out/results.csv"),
        ("attributes study plan.toml -o out", "out/results.csv"),
        ("report @model.kgc --plots out -o page.html", "out/raster.svg"),
        ("export @model.kgc --format brian2 -o net.py", "net.network.npz"),
        ("export @model.kgc --format embeddings -o v.csv", "v.relations.csv"),
        ("tune @", "config.toml"),
    ],
)
def test_a_file_that_was_not_named_is_replaced_only_by_force(cli, folder, plan, command, mine):
    Path("out").mkdir()
    Path(mine).write_text("mine")
    before, words = contents("."), command.replace("@", f"{folder}/").split()
    message = cli(*words, code=2)
    assert mine in message and "--force" in message and contents(".") == before
    if words[0] in ("split", "export", "attributes"):
        cli(*words, "--force")
        assert Path(mine).read_bytes() != b"mine"


def test_a_study_goes_on_over_its_own_table_but_not_over_an_edited_one(cli, plan):
    for computed in (1, 0):
        assert cli("attributes", "study", "plan.toml", "--json")["cells_computed"] == computed
    with open("study/results.csv", "a") as table:
        table.write("my note\n")
    assert "--force" in cli("attributes", "study", "plan.toml", code=2)


def test_force_never_replaces_an_input(cli, folder, plan):
    Path("out").mkdir()
    Path("plan.toml").write_text(STUDY.format(graph=folder, literals="out/results.csv"))
    shutil.copy("sizes.tsv", "out/results.csv")
    shutil.copy(folder / "train.txt", "out/train.txt")
    shutil.copy(folder / "model.kgc", "net.network.npz")
    for command in (
        "attributes study plan.toml -o out",
        "sweep out/results.csv -o out",
        "split out/train.txt -o out",
        "train out --resume net.network.npz -o net.network.npz",
        "export net.network.npz --format pynn -o net.py",
    ):
        forcing = [] if command.startswith("train") else ["--force"]
        assert "also an input" in cli(*command.split(), *forcing, code=2)


@pytest.mark.parametrize("failing", ["fsync", "replace"])
@pytest.mark.parametrize("turn", range(3))
def test_a_split_that_fails_leaves_the_earlier_files(tmp_path, monkeypatch, failing, turn):
    kgc.split(clubs(), tmp_path)
    before, usual, calls = contents(tmp_path), getattr(os, failing), []

    def fail_once(*arguments):
        calls.append(arguments)
        if len(calls) == 1 + turn * (2 if failing == "replace" else 1):
            raise OSError(28, "No space left on device")
        return usual(*arguments)

    monkeypatch.setattr(outputs.os, failing, fail_once)
    with pytest.raises(kgc.InputError, match="No space"):
        kgc.split(clubs(), tmp_path, seed=1, force=True)
    assert contents(tmp_path) == before


def with_closed_pipe(*arguments, **options):
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "wb") as pipe:
        command = [sys.executable, "-m", "kgc", *arguments]
        return subprocess.run(command, stdout=pipe, stderr=pipe, **options).returncode


def test_a_closed_pipe_is_no_success_unless_the_work_is_done(folder, tmp_path):
    assert with_closed_pipe("train", folder, "-o", tmp_path / "x.pt", *QUICK, "--no-wave") == 0
    assert kgc.info(tmp_path / "x.pt")["settings"]["epochs"] == 1
    claim = b"club0,meets_in,town0\n"
    assert with_closed_pipe("score", folder / "model.kgc", "-", input=claim) == 141
