"""The whole path on a built-in graph."""

import tempfile
from pathlib import Path

from kgc.api.calls import query, run
from kgc.api.compiling import compile_model
from kgc.api.describing import report
from kgc.api.training import train
from kgc.keywords import known_keywords
from kgc.results import Demo
from kgc.storage.outputs import PathLike, check_unnamed, output_folder, write_files

EUROPE = Path(__file__).parents[1] / "data" / "europe.tsv"
MADE = "model.pt", "model.kgc", "spikes.npz", "report.html"


@known_keywords()
def demo(
    output: PathLike | None = None,
    *,
    engine: str | None = None,
    force: bool = False,
    progress: bool = False,
) -> Demo:
    """Run each step, and give its result under its command's name. Files go only into `output`.

    The graph does not say that Austria lies in Europe; the query asks where it lies.
    """
    if output is None:
        return _steps(None, engine, progress)
    folder = output_folder(output)
    check_unnamed([folder / name for name in (EUROPE.name, *MADE)], EUROPE, force=force)
    with tempfile.TemporaryDirectory(prefix="kgc-") as scratch:
        result = _steps(Path(scratch), engine, progress)
        files = [EUROPE, *(Path(scratch, name) for name in MADE)]
        write_files({folder / file.name: file.read_bytes() for file in files})
    return result


def _steps(folder: Path | None, engine: str | None, progress: bool) -> Demo:
    def kept(name: str) -> Path | None:
        return folder / name if folder else None

    model = train(EUROPE, kept("model.pt"), progress=progress)
    program = compile_model(model, kept("model.kgc"))
    spikes = run(program, kept("spikes.npz"), engine=engine)
    answers = query(
        program,
        subject="Austria",
        relation="located_in",
        top=3,
        spikes=spikes,
        engine=spikes.engine,
    )
    return {
        "train": model.summary,
        "compile": program.summary,
        "run": spikes.summary,
        "query": answers,
        "report": report(program, kept("report.html"), spikes=spikes),
    }
