"""The whole path on a built-in graph."""

import shutil
from pathlib import Path
from typing import Any

from kgc.api.calls import query, run
from kgc.api.compiling import compile_model
from kgc.api.describing import report
from kgc.api.training import train
from kgc.outputs import PathLike, make_folder
from kgc.results import Demo

EUROPE = Path(__file__).parents[1] / "data" / "europe.tsv"


def demo(
    output: PathLike | None = None, *, engine: str | None = None, progress: bool = False
) -> Demo:
    """Each step's result by its command's name. Files are written only into the folder `output`.

    The graph does not say that Austria lies in Europe; the query asks where it lies.
    """
    if output is not None:
        shutil.copyfile(EUROPE, make_folder(output) / EUROPE.name)

    def kept(name: str) -> Path | None:
        return Path(output, name) if output else None

    model = train(EUROPE, kept("model.pt"), progress=progress)
    program = compile_model(model, kept("model.kgc"))
    spikes = run(program, kept("spikes.npz"), engine=engine)
    question: dict[str, Any] = {"subject": "Austria", "relation": "located_in", "top": 3}
    return {
        "train": model.summary,
        "compile": program.summary,
        "run": spikes.summary,
        "query": query(program, **question, spikes=spikes, engine=spikes.engine),
        "report": report(kept("model.kgc") or program, kept("report.html"), spikes=spikes),
    }
