"""Compiling, updating and exporting."""

from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any

from kgc.api.running import Opened, Spikes
from kgc.compile.options import Options
from kgc.files import (
    PathLike,
    Source,
    atomic_write,
    check_output,
    load,
    model_of,
    save,
    write_table,
)
from kgc.hardware.chips.description import Chip, load_chip
from kgc.hardware.program import Program
from kgc.memory import require_expansion_memory
from kgc.models.changes import update_model
from kgc.models.errors import InputError, unknown_name
from kgc.models.graph.graph import Triples
from kgc.models.graph.readers import TripleSource, read_triples
from kgc.models.graph.text import Layout
from kgc.models.trained import TrainedModel

FORMATS = ("netx", "nir", "embeddings")


def compile_model(
    model: Source, output: PathLike | None = None, *, chip: PathLike = "loihi2", **options: Any
) -> Program:
    """Compile a trained model. The options are those of `kgc.compile.options.Options`."""
    check_output(output, model, chip)
    known = [spec.name for spec in fields(Options)]
    for name in options.keys() - known:
        raise unknown_name("option", name, [*known, "chip"])
    chosen, described, loaded = Options(**options), load_chip(str(chip)), load(model)
    if isinstance(loaded, Program):
        raise InputError(
            "that file is a compiled program already. Give the model.pt that `kgc train` wrote."
        )
    program = _compile(loaded, described, chosen)
    if output:
        save(program, output)
    return program


def _compile(model: TrainedModel, chip: Chip, options: Options) -> Program:
    from kgc.compile.pipeline import compile_program

    return compile_program(
        model, chip, options, lambda network: require_expansion_memory(network, "compiling")
    )


def update(
    source: Source,
    output: PathLike | None = None,
    *,
    add: TripleSource = None,
    remove: TripleSource = None,
    columns: Sequence[str] | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
) -> tuple[TrainedModel | Program, dict[str, int]]:
    """Change the graph without retraining. Returns the new model or program, and what changed."""
    if add is None and remove is None:
        raise InputError("nothing to change: give --add, --remove or both.")
    check_output(output, add, remove)
    loaded, layout = load(source), Layout(columns, encoding, delimiter)
    graph = model_of(loaded).graph
    added, removed = (
        Triples([]) if facts is None else read_triples(facts, layout, graph)
        for facts in (add, remove)
    )
    model, counts = update_model(model_of(loaded), added, removed)
    result: TrainedModel | Program = model
    if isinstance(loaded, Program):
        options = Options(**loaded.host["options"])
        # Format 1 stored the steps of graded programs, which have no use for them.
        steps = options.steps if loaded.network.spiking else None
        result = _compile(model, loaded.chip, replace(options, steps=steps))
    if output:
        save(result, output)
    return result, counts


def export(
    source: Source,
    output: PathLike,
    *,
    format: str,
    engine: str | None = None,
    spikes: PathLike | Spikes | None = None,
) -> dict[str, Any]:
    """Write NetX, NIR or a table of vectors. A trained model is compiled first where need be."""
    if format not in FORMATS:
        raise unknown_name("--format", format, FORMATS)
    check_output(output, source, spikes)
    result: dict[str, Any] = {"format": format, "path": str(output)}
    if format == "embeddings":
        opened = Opened(source, engine, spikes)
        names, vectors = opened.model.graph.entities, opened.scorer.vectors
        header = ["entity", *(f"x{k}" for k in range(vectors.shape[1]))]
        write_table(
            output,
            header,
            (
                [name, *row]
                for name, row in zip(names, vectors.astype(float).round(7).tolist(), strict=True)
            ),
        )
        return {**result, "engine": opened.engine}
    from kgc.compile.exporters.netx import write_netx
    from kgc.compile.exporters.nir_graph import write_nir

    loaded = load(source)
    program = loaded if isinstance(loaded, Program) else compile_model(loaded)
    model = model_of(program)
    with atomic_write(output) as file:
        notes = list(
            (write_netx if format == "netx" else write_nir)(
                program.network, model.graph.entities, file
            )
        )
    if model.settings.model == "hybrid":
        notes.append("The file holds the spiking layer; a hybrid's convolution runs on the host.")
    return {**result, "notes": notes}
