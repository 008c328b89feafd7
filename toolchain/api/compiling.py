"""Compiling, and handing a program over to other software."""

import os
import re
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict

import numpy as np
from typing_extensions import Unpack

from kgc.api.calls import Running
from kgc.compile.exporters.sparse import SIMULATORS, network_arrays, script_for
from kgc.compile.options import EXPORTS, Options
from kgc.compile.program import Program
from kgc.files import Source, load, save
from kgc.hardware.chips.target import load_target
from kgc.hardware.engines.engine import require_lava
from kgc.hardware.network import Network, first_steps
from kgc.memory import LAVA_BYTES, require_expansion_memory
from kgc.models.errors import InputError, unknown_name
from kgc.outputs import PathLike, atomic_write, check_output, open_descriptor, write_table
from kgc.results import Exported
from kgc.session import Session

if TYPE_CHECKING:
    from kgc.hardware.lava.graph import LavaGraph

# Memory for each synapse of a sparse export.
EXPORT_BYTES = 70


class Compiling(TypedDict, total=False):
    target: str
    steps: int | str | None
    tolerance: float
    max_chips: int | None
    without: Sequence[str]


def compile_model(
    model: Source,
    output: PathLike | None = None,
    *,
    chip: PathLike = "loihi2",
    **options: Unpack[Compiling],
) -> Program:
    """Compile a trained model. Its figures are in the program's `summary`."""
    from kgc.compile.pipeline import compile_program

    check_output(output, model, chip)
    known = [spec.name for spec in fields(Options)]
    for name in options.keys() - known:
        raise unknown_name("option", name, [*known, "chip"])
    given: dict[str, Any] = {**options, "without": tuple(options.get("without", ()))}
    chosen, target, loaded = Options(**given), load_target(str(chip)), load(model)
    if isinstance(loaded, Program):
        raise InputError("that is a compiled program already. Give the model.pt of `kgc train`.")
    program = compile_program(loaded, target, chosen)
    if output:
        save(program, output)
    return program


def export(
    source: Source, output: PathLike, *, format: str, **running: Unpack[Running]
) -> Exported:
    """Write a network or a table of vectors. A trained model is compiled first where need be."""
    if format not in EXPORTS:
        raise unknown_name("--format", format, EXPORTS)
    check_output(output, source, running.get("spikes"))
    if format == "embeddings":
        return _export_vectors(Session(source, **running), output)
    Session(loaded := load(source)).require_embedding()
    program = loaded if isinstance(loaded, Program) else compile_model(loaded)
    network = program.network
    metadata = {
        "input_steps": first_steps(program.stimulus[network.inputs[0].name])[0],
        "steps": network.steps,
        "entities": program.model.graph.entities,
    }
    write = _export_sparse if format in SIMULATORS else _export_dense
    notes = write(network, metadata, format, output)
    if program.answering:
        notes.append("The file holds the embedding network, and not the answer network.")
    if program.readout.convolutions:
        notes.append("The file holds the spiking layer; a hybrid's convolution runs on the host.")
    return {"format": format, "path": str(output), "notes": notes}


def _export_dense(network: Network, metadata: dict, format: str, output: PathLike) -> list[str]:
    from kgc.compile.exporters.netx import write_netx
    from kgc.compile.exporters.nir_graph import write_nir

    with atomic_write(output) as file:
        return list((write_netx if format == "netx" else write_nir)(network, metadata, file))


def _export_sparse(network: Network, metadata: dict, format: str, output: PathLike) -> list[str]:
    if not _is_plain_file(output):
        raise InputError(f"--format {format} writes a script and its weights. Give a file name.")
    require_expansion_memory(network, "exporting", EXPORT_BYTES)
    arrays, beside = network_arrays(network, format), Path(output).with_suffix(".network.npz")
    with atomic_write(beside) as file:
        np.savez(file, **metadata, **arrays)
    with atomic_write(output) as file:
        file.write(script_for(format))
    return [f"The weights are in {beside}. Run `python {output} spikes.npz`."]


def _is_plain_file(path: PathLike) -> bool:
    return open_descriptor(path) is None and (os.path.isfile(path) or not os.path.exists(path))


def _export_vectors(session: Session, output: PathLike) -> Exported:
    """The relations' vectors go beside the entities', unless those go to a stream."""
    path, (names, vectors) = Path(output), session.embeddings()
    exported: Exported = {"format": "embeddings", "path": str(output)}
    if _is_plain_file(path):
        beside = path.with_name(f"{path.stem}.relations{path.suffix}")
        if beside.exists() and not re.match(rb"relation[\t,]x0\b", beside.read_bytes()):
            raise InputError(f"the relations' vectors would replace {beside}. Choose another -o.")
        relations, both = session.relation_embeddings()
        _write_vectors(beside, "relation", relations, both.reshape(len(relations), -1))
        exported["relations_path"] = str(beside)
    _write_vectors(output, "entity", names, vectors)
    return {**exported, "engine": session.embedded_by}


def _write_vectors(path: PathLike, kind: str, names: list[str], vectors: np.ndarray) -> None:
    header = [kind, *(f"x{k}" for k in range(vectors.shape[1]))]
    rows = zip(names, vectors.astype(float).round(7).tolist(), strict=True)
    write_table(path, header, ([name, *row] for name, row in rows))


def lava_graph(program: Source, *, per_chip: bool = False, readout: bool = True) -> "LavaGraph":
    """The program as Lava processes, fed with its stimulus, for your own Lava code."""
    require_lava()
    from kgc.hardware.lava.graph import build_graph

    session = Session(program)
    session.require_embedding()
    loaded = session.program
    require_expansion_memory(loaded.network, "building the Lava graph", LAVA_BYTES)
    graph = build_graph(loaded.network.showing_all(), per_chip=per_chip, readout=readout)
    graph.feed(loaded.stimulus)
    return graph
