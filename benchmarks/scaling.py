"""Every command's time and peak memory, through the CLI and the API, on generated graphs."""

import json
from collections.abc import Iterator
from pathlib import Path

import kgc
from benchmarks.common import Row, Workspace, command_line, main, measured
from benchmarks.generated import write_economy
from kgc.readers.triples import read_triples
from kgc.storage.outputs import write_table

HEADER = "subject", "relation", "object"
FUNCTIONS = {"compile": "compile_model", "audit": "score"}
# The API's time is that of the call alone, with its modules imported.
API = """
import json, operator, sys, time, torch, kgc
function = operator.attrgetter(sys.argv[1])(kgc)
arguments, options = json.loads(sys.argv[2])
start = time.perf_counter()
function(*arguments, **options)
print(time.perf_counter() - start)
"""


def _generate(space: Workspace, entities: int) -> Path:
    folder = space.models / f"economy-{entities}"
    write_economy(folder, entities)
    write_table(folder / "add.tsv", HEADER, [("newcomer", "works_at", "company7")])
    sizes = [(f"company{k}", "size", k) for k in range(entities // 20)]
    write_table(folder / "literals.tsv", ("entity", "attribute", "value"), sizes)
    return folder


def _jobs(folder: Path) -> dict[str, tuple[list, dict]]:
    """Each command's arguments and options."""
    facts, test = folder / "facts.tsv", folder / "test.tsv"
    model, program = folder / "model.pt", folder / "model.kgc"
    attribute = {"literals": folder / "literals.tsv", "attribute": "size", "embedding": program}
    return {
        "info": ([facts], {}),
        "split": ([facts], {"output": folder / "split", "force": True}),
        "train": ([facts], {"output": model}),
        "compile": ([model], {"output": program}),
        "run": ([program], {"engine": "event"}),
        "verify": ([program], {}),
        "evaluate": ([program, test], {}),
        "query": ([program], {"subject": "person7", "relation": "knows"}),
        "score": ([program, test], {}),
        "audit": ([program], {"top": 20}),
        "suggest": ([program], {}),
        "similar": ([program, "person7"], {}),
        "explain": ([program, "person7", "lives_in", "city0"], {}),
        "update": ([program], {"output": folder / "new.kgc", "add": folder / "add.tsv"}),
        "report": ([program], {"output": folder / "report.html"}),
        "export": (
            [program],
            {"output": folder / "vectors.tsv", "format": "embeddings", "force": True},
        ),
        "attributes train": ([facts], {"output": folder / "head.pt", "epochs": 10, **attribute}),
        "attributes predict": ([folder / "head.pt"], {}),
    }


def _as_command(name: str, arguments: list, options: dict) -> tuple[float, float, Row]:
    flags = [f"--{key}" if value is True else f"--{key}={value}" for key, value in options.items()]
    return command_line(*name.replace("audit", "score").split(), *arguments, *flags)


def commands(space: Workspace) -> Iterator[Row]:
    """`--graphs` are numbers of entities. Training is done once, and has a clock of its own."""
    for entities in map(int, space.chosen("2000", "20000")):
        for name, job in _jobs(_generate(space, entities)).items():
            taken, memory, result = _as_command(name, *job)
            function = FUNCTIONS.get(name, name.replace(" ", "."))
            call = "-c", API, function, json.dumps(job, default=str)
            called = result["seconds"] if name == "train" else float(measured(*call)[2])
            yield {
                "entities": entities,
                "command": name,
                "CLI s": taken,
                "API s": called,
                "GB": memory,
            }


def million(space: Workspace) -> Iterator[Row]:
    """From a file to answers, with default settings."""
    jobs = _jobs(_generate(space, int(*space.chosen("1000000"))))
    for name in ("info", "train", "compile", "query", "evaluate", "update", "explain", "report"):
        taken, memory, _ = _as_command(name, *jobs[name])
        yield {"command": name, "s": taken, "GB": memory}


def rules(space: Workspace) -> Iterator[Row]:
    """Of the program that `million` leaves."""
    folder = space.models / f"economy-{int(*space.chosen('1000000'))}"
    session, facts = kgc.Session(folder / "model.kgc"), read_triples(folder / "test.tsv").facts
    for row in session.evaluate(facts)["by_relation"]:
        own = [fact for fact in facts if fact[1] == row["relation"]]
        found = session.query(file=[(s, r, "?") for s, r, _ in own], top=1)["results"]
        first = [x["answers"][0]["entity"] == fact[2] for x, fact in zip(found, own, strict=True)]
        yield {"relation": row["relation"], "MRR": row["mrr"], "first": sum(first) / len(own)}


if __name__ == "__main__":
    main(commands, million, rules)
