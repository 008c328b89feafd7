"""The commands and their options. An option's name is the keyword of the function behind it."""

import argparse
from collections.abc import Callable
from dataclasses import fields
from typing import Any

from kgc.compile.options import EXPORTS, OPTIONAL, TARGETS
from kgc.models.attributes.options import EMBEDDINGS, HeadSettings
from kgc.models.settings import CONCERNS, PRESETS

Parser = argparse.ArgumentParser
GRAPH = "a triples file, or a folder with train, valid and test files"
FILE = "a trained model.pt or a compiled model.kgc"
PROGRAM = "a compiled model.kgc"
# The settings that most users need.
MAIN_SETTINGS = ("model", "decoder", "dimension", "epochs", "seed")


def build_parser() -> Parser:
    parser = Parser(prog="kgc", description="Take a knowledge graph to a neuromorphic chip.")
    parser.add_argument("--version", action="store_true", help="print the version")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    for add in (_add_building, _add_running, _add_asking, _add_describing, _add_attributes):
        add(commands)
    return parser


def command(commands: Any, name: str, job: str, **positionals: str) -> Parser:
    parser = commands.add_parser(
        name, help=job, description=job, argument_default=argparse.SUPPRESS
    )
    for positional, text in positionals.items():
        parser.add_argument(positional, help=text)
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    return parser


def output(parser: Parser, text: str, **more: Any) -> None:
    default = f" (default: {more['default']})" if "default" in more else ""
    parser.add_argument("-o", "--output", metavar="PATH", help=text + default, **more)


def columns(parser: Any) -> None:
    parser.add_argument(
        "--columns",
        type=lambda text: text.split(","),
        metavar="S,R,O",
        help="the subject's, relation's and object's columns, by header or by number from 1",
    )
    parser.add_argument("--encoding", help="of the tables, such as cp1252 (default: detected)")
    parser.add_argument(
        "--delimiter",
        metavar="MARK",
        help="of the tables: a character, tab or space (default: detected)",
    )


def engine(parser: Parser) -> None:
    parser.add_argument("--engine", choices=("lava", "event", "loihi"), help="what runs a program")
    parser.add_argument("--spikes", metavar="NPZ", help="reuse a run that `kgc run -o` saved")


def _settings(parser: Parser) -> None:
    about = "Defaults follow the graph; `kgc info model.pt` shows those used."
    main = parser.add_argument_group("main settings", about)
    for concern in CONCERNS:
        _fields(main, concern, lambda name: name in MAIN_SETTINGS)
    main.add_argument("--preset", choices=PRESETS, help="the settings to start from")
    main.add_argument("--config", metavar="TOML", help="a file of settings; options overrule it")
    main.add_argument("--device", help="cpu (default) or cuda")
    columns(parser.add_argument_group("reading a table"))
    for concern in CONCERNS:
        group = parser.add_argument_group(concern.__name__.lower(), concern.__doc__)
        _fields(group, concern, lambda name: name not in MAIN_SETTINGS)
    parser.usage = "%(prog)s GRAPH [-o PATH] [--model M] [--decoder D] [--seed N] [more options]"


def _fields(group: Any, kind: type, wanted: Callable[[str], bool] = bool) -> None:
    for spec in (spec for spec in fields(kind) if wanted(spec.name)):
        flag, text = "--" + spec.name.replace("_", "-"), spec.metadata["help"]
        if spec.type is bool:
            group.add_argument(flag, action=argparse.BooleanOptionalAction, help=text)
        elif spec.type is str:
            group.add_argument(flag, choices=spec.metadata["choices"], help=text)
        else:
            group.add_argument(flag, type=spec.type, metavar="N", help=text)


def _add_building(commands: Any) -> None:
    demo = command(commands, "demo", "train, compile, run, query and report on a built-in graph")
    output(demo, "a folder to keep the files in")
    demo.add_argument("--engine", choices=("lava", "event"), help="what runs the program")

    train = command(commands, "train", "train a model", graph=GRAPH)
    output(train, "the model", default="model.pt")
    train.add_argument(
        "--resume",
        nargs="?",
        const=True,
        metavar="PATH",
        help="go on after Ctrl-C, from the output or PATH",
    )
    _settings(train)

    tune = command(commands, "tune", "search training settings on validation data", graph=GRAPH)
    output(tune, "the best settings, for `kgc train --config`", default="config.toml")
    tune.add_argument("--minutes", type=float, metavar="N", help="the time budget (default: 10)")
    _settings(tune)

    build = command(commands, "compile", "compile a model for a chip", model="a trained model.pt")
    output(build, "the program", default="model.kgc")
    build.add_argument(
        "--target", choices=TARGETS, help="Lava's simulation (default) or a real chip"
    )
    build.add_argument("--chip", help="loihi2 (default), loihi1, or a TOML description")
    build.add_argument(
        "--steps",
        type=lambda text: int(text) if text.isdecimal() else text,
        metavar="N|auto",
        help="time steps in the window (default: as trained)",
    )
    build.add_argument(
        "--tolerance",
        type=float,
        metavar="MRR",
        help="what --steps auto may lose (default: 0.005); above 0.02, what any compile may",
    )
    build.add_argument(
        "--max-chips", type=int, metavar="N", help="refuse a program that needs more"
    )
    build.add_argument(
        "--without", action="append", choices=OPTIONAL, help="leave this out; may be repeated"
    )

    update = command(commands, "update", "change the graph without retraining", source=FILE)
    output(update, "the new model or program", required=True)
    update.add_argument("--add", metavar="TRIPLES", help="facts to add, new entities included")
    update.add_argument("--remove", metavar="TRIPLES", help="facts to remove")
    columns(update)


def _add_running(commands: Any) -> None:
    run = command(commands, "run", "run a program and read its first spikes", program=PROGRAM)
    output(run, "an .npz file for the spikes")
    verify = command(
        commands, "verify", "compare the target's spikes with the event engine's", program=PROGRAM
    )
    for parser in (run, verify):
        engine(parser)
        parser.add_argument(
            "--deadline", type=float, metavar="SECONDS", help="how long Lava may take"
        )


def _add_asking(commands: Any) -> None:
    evaluate = command(
        commands, "evaluate", "filtered ranking in both directions", source=FILE, graph=GRAPH
    )
    evaluate.add_argument(
        "--split", choices=("test", "valid", "train"), help="the folder's file (default: test)"
    )

    query = command(commands, "query", "rank the answers to a query", source=FILE)
    query.add_argument("--subject", help="ask for this entity's objects")
    query.add_argument("--relation", help="the relation asked about")
    query.add_argument("--object", help="ask for this entity's subjects")
    query.add_argument(
        "--file", metavar="QUERIES", help="many queries: triples with ? for the unknown"
    )
    query.add_argument(
        "--top", type=int, metavar="N", help="answers to list; 0 for all (default: 10)"
    )
    query.add_argument(
        "--include-known", action="store_true", help="keep the facts that the graph holds"
    )

    score = command(
        commands, "score", "judge given facts", source=FILE, triples="the facts to judge"
    )
    score.add_argument("--negatives", metavar="TRIPLES", help="false facts to calibrate against")
    score.add_argument(
        "--least-plausible-first", action="store_true", help="sort, to find anomalies"
    )

    explain = command(
        commands,
        "explain",
        "list the facts that carry a prediction",
        source=FILE,
        subject="an entity",
        relation="a relation",
        object="an entity",
    )
    explain.add_argument("--top", type=int, metavar="N", help="facts to list (default: all)")
    for parser in (evaluate, query, score):
        columns(parser)
    for parser in (evaluate, query, score, explain):
        engine(parser)


def _add_describing(commands: Any) -> None:
    report = command(commands, "report", "spike sparsity and estimated cost")
    report.add_argument("program", nargs="+", help=f"{PROGRAM}, or several to compare")
    output(report, "a self-contained HTML page")
    report.add_argument(
        "--by", choices=("relation", "entity", "core"), help="add this breakdown to the table"
    )
    report.add_argument("--plots", metavar="DIR", help="save the plots there, as PDF and SVG")
    report.add_argument("--entity", help="whose raster to show")
    engine(report)

    export = command(commands, "export", "hand over to other software", source=FILE)
    export.add_argument("--format", choices=EXPORTS, required=True)
    output(export, "the file to write", required=True)
    engine(export)

    columns(
        command(
            commands, "info", "describe a graph, a model or a program", source=f"{GRAPH}; or {FILE}"
        )
    )


def _add_attributes(commands: Any) -> None:
    parser = commands.add_parser("attributes", help="predict node attributes from embeddings")
    actions = parser.add_subparsers(dest="action", metavar="ACTION", required=True)
    train = command(actions, "train", "learn a node attribute", graph=GRAPH)
    train.add_argument(
        "--literals",
        required=True,
        metavar="TABLE",
        help="entity, attribute, value rows, or an RDF file",
    )
    train.add_argument("--attribute", required=True, metavar="NAME", help="the attribute to learn")
    train.add_argument(
        "--embedding",
        metavar="KIND|FILE",
        help=f"{', '.join(EMBEDDINGS)} (default: the first); or a model, program or table",
    )
    output(train, "the trained head", default="head.pt")
    columns(train)
    engine(train)
    _fields(train.add_argument_group("settings", "The first choice is the default."), HeadSettings)

    predict = command(actions, "predict", "values for the entities that lack one", head="a head.pt")
    output(predict, "also write the values there, as CSV or TSV")

    study = command(actions, "study", "run a grid of experiments", plan="a TOML file of the grid")
    output(study, "a folder for results and caches", default="study")
    study.add_argument("--jobs", type=int, metavar="N", help="cells to run at once (default: 1)")
    study.add_argument("--dask", metavar="ADDRESS", help="send the cells to this Dask scheduler")
