"""The commands and their options. An option's name is the keyword of the function behind it."""

import argparse
from dataclasses import Field, fields
from typing import Any

from kgc.attributes.options import EMBEDDINGS, HeadSettings
from kgc.compile.options import EXPORTS, OPTIONAL, TARGETS
from kgc.models.scoring.decoders import DECODERS
from kgc.models.settings.fields import CONCERNS, PRESETS, WaveSettings

POSITIONALS = {
    "graph": "a triples file, or a folder with train, valid and test files",
    "source": "a trained model.pt or a compiled model.kgc",
    "model": "a trained model.pt",
    "program": "a compiled model.kgc",
    "facts": "a triples file",
    "head": "a head.pt",
    "plan": "a TOML file of the grid",
}
ENGINES = ("lava", "event", "loihi", "lava-board")
CONFIG = "config.toml"
SPLITS = ("test", "valid", "train")
CHIPS = "loihi2 (default), loihi1, or a TOML description"
WITH_PROGRESS = ("demo", "train", "import", "tune", "sweep", "score", "suggest", "study")
# The settings that most users need.
MAIN_SETTINGS = ("model", "wave", "decoder", "dimension", "epochs", "seed")


def build_parser() -> argparse.ArgumentParser:
    about = "Take a knowledge graph to a neuromorphic chip."
    parser = argparse.ArgumentParser(prog="kgc", description=about)
    parser.add_argument("--version", action="store_true", help="print the version")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    for add in (_add_building, _add_importing, _add_asking, _add_describing, _add_attributes):
        add(commands)
    return parser


def command(commands: Any, usage: str, job: str) -> Any:
    """Add a command. `usage` is its name, then its positional arguments."""
    name, *positionals = usage.split()
    unset = argparse.SUPPRESS
    parser = commands.add_parser(name, help=job, description=job, argument_default=unset)
    for positional in positionals:
        parser.add_argument(positional, help=POSITIONALS.get(positional))
    option(parser, "--json", "print one JSON object")
    if name in WITH_PROGRESS:
        parser.set_defaults(progress=True)
    return parser


def option(parser: Any, usage: str, text: str, **more: Any) -> None:
    """Add an option. `usage` is its flag, then its value's name; a lone flag is a switch."""
    flag, _, value = usage.partition(" ")
    if value:
        more["metavar"] = value
    elif "choices" not in more:
        more.setdefault("action", "store_true")
    parser.add_argument(flag, help=text, **more)


def output(parser: Any, text: str, **more: Any) -> None:
    default = f" (default: {more['default']})" if "default" in more else ""
    parser.add_argument("-o", "--output", metavar="PATH", help=text + default, **more)


def force(parser: Any) -> None:
    option(parser, "--force", "also replace files that -o does not name")


def reading(parser: Any) -> None:
    group = parser.add_argument_group("reading a table")
    option(group, "--columns S,R,O", "the three columns, by header or by number", type=_listed)
    option(group, "--encoding NAME", "such as cp1252 (default: detected)")
    option(group, "--delimiter MARK", "a character, tab or space (default: detected)")
    either = argparse.BooleanOptionalAction
    option(group, "--header", "whether the first row is one (default: detected)", action=either)
    option(group, "--sheet NAME", "of a workbook that has several")


def engine(parser: Any) -> None:
    option(parser, "--engine", "what runs a program", choices=ENGINES)
    option(parser, "--spikes NPZ", "reuse a run that `kgc run -o` saved")
    option(parser, "--deadline SECONDS", "how long Lava may take", type=float)


def parallel(parser: Any, what: str = "trainings") -> None:
    option(parser, "--jobs N", f"{what} to work on at once (default: 1)", type=int)
    option(parser, "--dask ADDRESS", "send them to this Dask scheduler")


class _HelpAll(argparse.Action):
    """Prints a command's help, and then the settings that it leaves out."""

    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        listing = argparse.ArgumentParser(usage=argparse.SUPPRESS, add_help=False)
        for concern in CONCERNS:
            title = concern.__name__.lower().removesuffix("settings")
            group = listing.add_argument_group(title, concern.__doc__)
            for spec in fields(concern):
                if spec.name not in MAIN_SETTINGS:
                    _setting(group, spec)
        print(parser.format_help(), listing.format_help(), sep="\n", end="")
        parser.exit()


def _training_settings(parser: Any) -> None:
    """Add every training setting. Only the main ones show in --help."""
    parser.usage = "%(prog)s GRAPH [-o PATH] [--model M] [--decoder D] [--seed N] [more options]"
    parser.add_argument("--help-all", action=_HelpAll, nargs=0, help="also list all other settings")
    about = "Defaults follow the graph; `kgc info model.pt` shows those used."
    main = parser.add_argument_group("main settings", about)
    for concern in CONCERNS:
        for spec in fields(concern):
            _setting(main, spec, shown=spec.name in MAIN_SETTINGS)
    option(main, "--preset", "the settings to start from", choices=PRESETS)
    option(main, "--config TOML", "a file of settings; options overrule it")
    option(main, "--device NAME", "cpu (default) or cuda")
    reading(parser)


def _setting(group: Any, spec: Field, shown: bool = True) -> None:
    """Add the option for a field of a settings class."""
    flag = "--" + spec.name.replace("_", "-")
    text = spec.metadata["help"] if shown else argparse.SUPPRESS
    if spec.type is bool:
        option(group, flag, text, action=argparse.BooleanOptionalAction)
    elif spec.type is str:
        option(group, flag, text, choices=spec.metadata["choices"])
    else:
        option(group, f"{flag} N", text, type=spec.type)


def _listed(text: str) -> list[str]:
    return text.split(",")


def _steps(text: str) -> int | str:
    return int(text) if text.isdecimal() else text


def _add_building(commands: Any) -> None:
    command(commands, "setup", "install Lava, or check that of KGC_LAVA_PYTHON")

    demo = command(commands, "demo", "train, compile, run, query and report on a built-in graph")
    output(demo, "a folder to keep the files in")
    option(demo, "--engine", "what runs the program", choices=("lava", "event"))

    split = command(commands, "split facts", "one file into train, valid and test files")
    output(split, "a folder for the three files", required=True)
    option(split, "--test SHARE", "of the facts (default: 0.1)", type=float)
    option(split, "--valid SHARE", "of the facts (default: as --test)", type=float)
    option(split, "--seed N", "of the draw (default: 0)", type=int)
    reading(split)

    train = command(commands, "train", "train a model")
    train.add_argument("graph", help=f"{POSITIONALS['graph']}; with --resume, also an updated file")
    output(train, "the model", default="model.pt")
    going_on = "go on from this model (default: an updated GRAPH, or -o), after Ctrl-C or a change"
    option(train, "--resume PATH", going_on, nargs="?", const=True)
    option(train, "--max-chips N", "choose sizes whose answer network fits", type=int)
    option(train, "--chip NAME", f"for --max-chips: {CHIPS}")
    _training_settings(train)

    tune = command(commands, "tune graph", "search training settings on validation data")
    output(tune, f"the best settings, for `kgc train --config` (default: {CONFIG})")

    sweep = command(commands, "sweep graph", "trace accuracy against cost, over models and sizes")
    output(sweep, "a folder for the results; a later sweep goes on there", default="sweep")
    option(sweep, "--chip NAME", CHIPS)
    for parser in (tune, sweep):
        option(parser, "--minutes N", "the time budget (default: 10)", type=float)
        parallel(parser)
        _training_settings(parser)

    build = command(commands, "compile model", "compile a model for a chip")
    output(build, "the program", default="model.kgc")
    option(build, "--target", "Lava's simulation (default) or a real chip", choices=TARGETS)
    option(build, "--chip NAME", CHIPS)
    option(build, "--steps N|auto", "time steps in the window (default: as trained)", type=_steps)
    loss = "what --steps auto may lose (default: 0.005); above 0.02, what any compile may"
    option(build, "--tolerance MRR", loss, type=float)
    option(
        build, "--max-chips N", "chips at hand (default: 8 a tile, any number to answer)", type=int
    )
    option(build, "--without", "leave this out; may be repeated", action="append", choices=OPTIONAL)
    parallel(build, "stretches of tiles")

    update = command(commands, "update source", "change the graph without retraining")
    output(update, "the new model or program", required=True)
    option(update, "--add TRIPLES", "facts to add, new entities included")
    option(update, "--remove TRIPLES", "facts to remove")
    option(update, "--reject TRIPLES", "triples to record as false, and to remove if held")
    reading(update)
    for parser in (train, update):
        option(parser, "--schema TOML", "an edited file of `kgc schema -o`, to overrule the facts")
    for parser in (demo, split, tune, sweep):
        force(parser)


def _add_importing(commands: Any) -> None:
    parser = command(commands, "import graph", "make a model of vectors trained elsewhere")
    option(parser, "--entities TABLE", "rows of an entity and its numbers", required=True)
    relations = "rows of a relation and its numbers, then any of its inverse"
    option(parser, "--relations TABLE", relations, required=True)
    formula = "the scoring function that they were trained with"
    option(parser, "--decoder", formula, choices=tuple(DECODERS), required=True)
    output(parser, "the model", default="model.pt")
    unseen = "facts that the vectors have not learned (default: a folder's valid file)"
    option(parser, "--validation TRIPLES", unseen)
    option(parser, "--seed N", "of everything random (default: 0)", type=int)
    wave = parser.add_argument_group("wave", WaveSettings.__doc__)
    for spec in fields(WaveSettings):
        _setting(wave, spec)
    option(wave, "--device NAME", "cpu (default) or cuda")
    reading(parser)


def _add_asking(commands: Any) -> None:
    run = command(commands, "run program", "run a program and read its first spikes")
    output(run, "an .npz file for the spikes")
    verify = command(commands, "verify program", "compare the target's spikes with event's")
    option(verify, "--queries N", "queries to compare the answer network on (default: 8)", type=int)

    evaluate = command(commands, "evaluate source graph", "filtered ranking in both directions")
    option(evaluate, "--split", "the folder's file (default: test)", choices=SPLITS)
    option(evaluate, "--by", "add this breakdown", choices=("relation",))
    faults = evaluate.add_argument_group("faults of the embedding network")
    option(faults, "--dead P", "the share of each layer's neurons that never fire", type=float)
    option(faults, "--jitter STEPS", "standard deviation of each spike's time", type=float)
    option(faults, "--weight-noise S", "the same of each weight, as a share of it", type=float)
    option(faults, "--seed N", "of the faults (default: 0)", type=int)

    query = command(commands, "query source", "rank the answers to a query")
    option(query, "--subject NAME", "ask for this entity's objects")
    option(query, "--relation NAME", "leave it out to ask what links the other two")
    option(query, "--object NAME", "ask for this entity's subjects")
    option(query, "--file QUERIES", "many queries: triples with ? for the unknown")
    option(query, "--top N", "answers to list; 0 for all (default: 10)", type=int)
    option(query, "--include-known", "keep the facts that the graph holds")

    score = command(commands, "score source", "judge claims, or audit the graph's own facts")
    claims = "a file of claims, or - for a stream; none for an audit"
    score.add_argument("triples", nargs="?", help=claims)
    option(score, "--negatives TRIPLES", "false facts to calibrate against")
    option(score, "--relation NAME", "audit only this relation's facts")
    option(score, "--least-plausible-first", "sort, as an audit does")
    option(score, "--top N", "rows to list (default: all)", type=int)

    suggest = command(commands, "suggest source", "list the most probable missing facts")
    option(suggest, "--top N", "facts to list; 0 for all above 0.5 (default: 20)", type=int)
    option(suggest, "--relation NAME", "only of this relation")

    similar = command(commands, "similar source entity", "list the entities most like one")
    option(similar, "--top N", "entities to list; 0 for all (default: 10)", type=int)

    fact = "subject relation object"
    explain = command(commands, f"explain source {fact}", "list the facts that carry a prediction")
    listed = "chains and facts to list (default: 10 strongest and 10 shortest chains; all facts)"
    option(explain, "--top N", listed, type=int)
    for parser in (evaluate, query):
        option(parser, "--candidates NAMES", "rank within this file of entities, one a row")
    for parser in (query, score, suggest):
        output(parser, "also write the rows as .csv, .tsv or .ttl, for `kgc update`")
    for parser in (evaluate, query, score):
        reading(parser)
    for parser in (run, verify, evaluate, query, score, suggest, similar, explain):
        engine(parser)
    for parser in (run, verify, evaluate, query, score, suggest):
        parallel(parser, "tiles or shares of the queries")


def _add_describing(commands: Any) -> None:
    report = command(commands, "report", "spike sparsity and estimated cost")
    report.add_argument("program", nargs="+", help="a compiled model.kgc, or several to compare")
    output(report, "a self-contained HTML page")
    option(report, "--by", "add this breakdown", choices=("relation", "entity", "core"))
    option(report, "--plots DIR", "save the plots there, as PDF and SVG")
    option(report, "--entity NAME", "whose raster and query to show")
    option(report, "--graph GRAPH", "take the accuracy from `kgc evaluate` on this")
    option(report, "--split", "of that folder (default: test)", choices=SPLITS)
    reading(report)
    engine(report)
    force(report)

    export = command(commands, "export source", "hand over to other software")
    option(export, "--format", "what to write", choices=EXPORTS, required=True)
    output(export, "the file to write; a folder of tiles, if one file is too small", required=True)
    option(export, "--dt SECONDS", "of a step in NIR (default: 1; snnTorch needs 1e-4)", type=float)
    engine(export)
    force(export)

    info = command(commands, "info", "describe a graph, a model or a program")
    schema = command(commands, "schema", "show what kgc believes of each relation")
    output(schema, "a TOML file to edit, for --schema")
    for parser in (info, schema):
        parser.add_argument("source", help=f"{POSITIONALS['graph']}; or {POSITIONALS['source']}")
        reading(parser)


def _add_attributes(commands: Any) -> None:
    parser = commands.add_parser("attributes", help="predict node attributes from embeddings")
    actions = parser.add_subparsers(dest="action", metavar="ACTION", required=True)
    train = command(actions, "train graph", "learn a node attribute")
    option(train, "--literals TABLE", "entity, attribute, value rows, or RDF", required=True)
    option(train, "--attribute NAME", "the attribute to learn", required=True)
    kinds = f"{', '.join(EMBEDDINGS)} (default: the first); or a model, program or table"
    option(train, "--embedding KIND|FILE", kinds)
    output(train, "the trained head", default="head.pt")
    reading(train)
    engine(train)
    settings = train.add_argument_group("settings", "The first choice of each is its default.")
    for spec in fields(HeadSettings):
        _setting(settings, spec)

    predict = command(actions, "predict head", "values for the entities that lack one")
    output(predict, "also write the values there, as CSV or TSV")
    option(predict, "--all", "also for entities unlike those that have a value")

    study = command(actions, "study plan", "run a grid of experiments")
    output(study, "a folder for results and caches", default="study")
    parallel(study)
    force(study)
