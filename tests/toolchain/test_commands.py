import re
import subprocess
import sys

import numpy as np
import pytest

import kgc
from kgc.cli.arguments import build_parser
from kgc.models.settings.fields import Settings
from tests.graphs import write

KEYS = {
    "train": "model decoder entities relations triples valid_mrr seconds",
    "compile": "target chip steps neurons synapses cores chips valid_mrr_float valid_mrr_chip",
    "run": "engine steps spikes seconds",
    "evaluate": "mrr hits@1 hits@3 hits@10 queries skipped tie_rate by_relation engine",
    "query": "results engine",
    "score": "results engine",
    "suggest": "results engine",
    "similar": "results engine",
    "split": "train valid test",
    "explain": "score paths edges engine",
    "report": "spikes activation_sparsity connection_sparsity silent_fraction causal_fraction "
    "synaptic_events dense_macs last_spike_step energy_joules layers engine",
    "update": "entities_added triples_added triples_removed",
    "export": "path",
    "info": "entities relations triples",
}


def test_the_whole_path_as_json_and_as_text(cli, folder):
    commands = [
        ("train", folder, "--epochs", 5),
        ("compile", "model.pt", "--target", "loihi-sim"),
        ("run", "model.kgc", "--engine", "event", "-o", "spikes.npz"),
        ("evaluate", "model.kgc", folder, "--spikes", "spikes.npz"),
        ("query", "model.kgc", "--subject", "club0", "--relation", "meets_in"),
        ("score", "model.pt", folder / "test.txt"),
        ("suggest", "model.kgc", "--top", 3),
        ("similar", "model.kgc", "club0"),
        ("split", folder / "train.txt", "-o", "parts", "--force"),
        ("explain", "model.kgc", "club0", "meets_in", "town0"),
        ("report", "model.kgc", "--by", "core"),
        ("update", "model.pt", "--add", folder / "test.txt", "-o", "new.pt"),
        ("export", "model.kgc", "--format", "embeddings", "-o", "v.tsv", "--force"),
        *(("info", what) for what in (folder, "model.pt", "model.kgc")),
    ]
    for command in commands:
        keys = KEYS[command[0]].split()
        assert set(keys) <= set(cli(*command, "--json"))
        assert keys[-1].rstrip("s").split("_")[0] in cli(*command)
    with np.load("spikes.npz", allow_pickle=False) as spikes:
        assert spikes["first_spike"].shape == (len(spikes["entities"]), 64)


def test_demo(cli, tmp_path):
    result = cli("demo", "-o", "out", "--json")
    assert result["query"]["results"][0]["answers"][0]["entity"] == "Europe"
    assert result["query"]["ran"] == dict.fromkeys(["embeddings", "match", "wave"], "lava")
    assert {"model.pt", "model.kgc", "report.html"} <= {
        path.name for path in (tmp_path / "out").iterdir()
    }


def test_verify_reports_each_differing_spike(cli, folder):
    assert cli("run", folder / "model.kgc", "-o", "s.npz", "--json")["engine"] == "lava"
    assert cli("verify", folder / "model.kgc", "--spikes", "s.npz", "--json")["differing"] == 0
    arrays = dict(np.load("s.npz"))
    arrays["first_spike"][2, 5] -= 1
    np.savez("s.npz", **arrays)
    (difference,) = cli("verify", folder / "model.kgc", "--spikes", "s.npz", "--json", code=1)[
        "differences"
    ]
    assert (difference["entity"], difference["neuron"]) == (arrays["entities"][2], 5)


def test_the_loihi_target_compiles_and_says_how_to_get_a_chip(cli, folder):
    assert (
        cli("compile", folder / "model.pt", "--target", "loihi", "--chip", "loihi1", "--json")[
            "chip"
        ]
        == "loihi1"
    )
    assert "INRC" in cli("run", "model.kgc", code=2)
    assert cli("run", "model.kgc", "--engine", "event", "--json")["spikes"] > 0


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train nowhere.tsv", "nowhere.tsv"),
        ("train @model.pt", "not a graph"),
        ("train @ --dimension 7", "even dimension"),
        ("train @ --epochs 0", "epochs must be at least 1"),
        ("train @ --config @train.txt", "not valid TOML"),
        ("train @ --device tpu", "--device"),
        ("train @ -o @train.txt", "also an input"),
        ("train @ -o missing/m.pt", "cannot write"),
        ("compile @train.txt", "neither a model nor a program"),
        ("compile @model.kgc", "already"),
        ("compile @model.pt --steps 2", "--steps"),
        ("compile @model.pt --chip loihi3", "loihi2"),
        ("train @ --model wave --no-wave", "the wave alone"),
        ("sweep @ --model wave", "has none"),
        ("verify @model.kgc --queries -1", "--queries"),
        ("run @model.pt", "Compile it first"),
        ("run @model.kgc --spikes @model.pt", "not a spikes file"),
        ("query @model.kgc --subject clubb0 --relation knows", "Did you mean 'club0'"),
        ("query @model.kgc --subject club0 --relation know", "Did you mean 'knows'"),
        ("query @model.kgc --relation knows", "give two of"),
        ("query @model.kgc --file @test.txt", "line 1"),
        ("query @model.pt --subject club0 --relation knows --engine event", "compiled program"),
        ("suggest @model.kgc --relation know", "Did you mean 'knows'"),
        ("similar @model.kgc clubb0", "Did you mean 'club0'"),
        ("score @model.kgc --negatives @test.txt", "An audit takes none"),
        ("score @model.kgc - --top 3", "in its order"),
        ("split @train.txt -o out --test 1", "--test"),
        ("split @ -o out", "split already"),
        ("update @model.pt -o new.pt", "--add"),
        ("explain @model.kgc club0 meets_in town0 --top -1", "--top"),
        ("run @model.kgc --deadline nan", "--deadline"),
        ("info @ --columns 1,1,1", "each column once"),
        ("info @ --encoding klingon", "--encoding"),
        ("info @ --delimiter ab", "--delimiter"),
    ],
)
def test_bad_input_exits_2_and_writes_nothing(cli, folder, tmp_path, command, message):
    assert message in cli(*(word.replace("@", f"{folder}/") for word in command.split()), code=2)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("decoder", "place"), [("complex", "event"), ("transe", "host")])
def test_a_table_goes_straight_into_the_match(cli, folder, decoder, place):
    model = kgc.train(folder, model="shallow", decoder=decoder)
    program = kgc.compile_model(model, "table.kgc")
    result = cli("evaluate", "table.kgc", folder, "--json")
    assert result["ran"] == {"embeddings": "host", "match": place}
    assert result["mrr"] == pytest.approx(kgc.evaluate(model, folder)["mrr"], abs=0.02)
    np.testing.assert_array_equal(kgc.embeddings(program)[1], kgc.embeddings(model)[1])
    assert cli("verify", "table.kgc", "--json")["differing"] == 0
    assert cli("report", "table.kgc", "-o", "report.html", "--json")["neurons"] == 0
    assert "no embedding network" in cli("run", "table.kgc", code=2)
    fact = "person0.0", "knows", "person1.1"
    updated, _ = kgc.update(program, add=[fact])
    before, after = (kgc.score(x, [fact])["results"][0]["score"] for x in (program, updated))
    assert after == pytest.approx(before + 10, abs=0.1)


@pytest.mark.parametrize("command", ["train", "tune", "sweep"])
def test_the_help_is_short_and_lists_every_setting_on_request(command, capsys):
    def listed(flag):
        with pytest.raises(SystemExit, match="0"):
            build_parser().parse_args([command, flag])
        return re.findall(r"^  (?:-\w, )?(--[\w-]+)", capsys.readouterr().out, re.M)

    short, whole = listed("--help"), listed("--help-all")
    assert len(short) <= 25 and "--help-all" in short
    settings = {"--" + name.replace("_", "-") for name in Settings.of().flat()}
    assert sorted(whole) == sorted({*short, *settings})
    parsed = build_parser().parse_args([command, "g.tsv", "--taps", "3", "--no-drive"])
    assert (parsed.taps, parsed.drive) == (3, False)


def test_options_overrule_the_config(cli, folder, tmp_path):
    (tmp_path / "c.toml").write_text('preset = "paper"\nmodel = "spike"\nepochs = 9\n')
    cli("train", folder, "--config", "c.toml", "--epochs", 1)
    settings = kgc.load("model.pt").settings
    assert (settings["model"], settings["loss"], settings["epochs"]) == ("spike", "hinge", 1)


def test_evaluate_counts_what_it_cannot_or_should_not_rank(program, tmp_path):
    facts = [("club0", "meets_in", "town0")] * 2 + [
        ("stranger", "knows", "club0"),
        ("club0", "knows", "club1"),
    ]
    result = kgc.evaluate(program, write(tmp_path / "t.tsv", facts))
    assert [
        result[key] for key in ("queries", "skipped", "repeated_triples", "triples_also_in_train")
    ] == [4, 2, 1, 1]


@pytest.mark.parametrize(
    ("command", "unwanted"),
    [("--help", "numpy numba torch"), ("query @ --subject club0 --relation knows", "torch lava")],
)
def test_commands_import_no_more_than_they_need(folder, command, unwanted):
    words = command.replace("@", str(folder / "model.kgc")).split()
    log = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "kgc", *words],
        capture_output=True,
        text=True,
        check=True,
    ).stderr
    assert not set(unwanted.split()) & {
        line.rpartition("|")[2].strip() for line in log.splitlines()
    }
