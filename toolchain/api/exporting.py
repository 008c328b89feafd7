"""Handing a program, or its vectors, over to other software."""

import math
import os
import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO, Any, Unpack

import numpy as np

from kgc.api.calls import Running
from kgc.api.compiling import compile_model
from kgc.compile.exporters.chain import as_chain
from kgc.compile.exporters.sparse import SIMULATORS, network_arrays, script_for
from kgc.compile.options import EXPORTS, Job
from kgc.compile.program import Program
from kgc.files import Source, load
from kgc.hardware.network import Network, first_steps
from kgc.memory import require_expansion_memory
from kgc.models.errors import InputError, unknown_name
from kgc.outputs import (
    PathLike,
    atomic_folder,
    atomic_write,
    check_output,
    open_descriptor,
    write_table,
)
from kgc.results import Exported
from kgc.session import Session

# Memory for each synapse of a sparse export.
EXPORT_BYTES = 70
SUFFIXES = {"netx": "h5", "nir": "nir"}
TILE_FILE = re.compile(rf"tile\d+\.({'|'.join(SUFFIXES.values())})")


def export(
    source: Source, output: PathLike, *, format: str, dt: float = 1.0, **running: Unpack[Running]
) -> Exported:
    """Write a network or a table of vectors. A trained model is compiled first where need be.

    A network too large for one NetX or NIR file makes `output` a folder of tiles. `dt` is the
    length of a step in NIR.
    """
    if format not in EXPORTS:
        raise unknown_name("--format", format, EXPORTS)
    if not 0 < dt < math.inf or (dt != 1 and format != "nir"):
        raise InputError("--dt must be a positive number, and is for --format nir alone.")
    if not (format in SUFFIXES and _holds_tiles(output)):
        check_output(output, source, running.get("spikes"))
    if format == "embeddings":
        return _export_vectors(Session(source, **running), output)
    Session(loaded := load(source)).require_embedding()
    program = loaded if isinstance(loaded, Program) else compile_model(loaded)
    if program.network.spiking:
        network, stimulus = as_chain(program.network, program.stimulus, program.target)
        program = replace(program, network=network, stimulus=stimulus)
    if format in SIMULATORS:
        files, notes = _export_sparse(program, format, output)
    else:
        files, notes = _export_dense(program, format, output, dt)
    if program.answering:
        notes.append("The export holds the embedding network, and not the answer network.")
    if program.readout.convolutions:
        notes.append("The export holds the spiking layer; a hybrid's convolution runs on the host.")
    return {"format": format, "path": str(output), "files": list(map(str, files)), "notes": notes}


def _metadata(program: Program, network: Network) -> dict[str, Any]:
    return {
        "input_steps": first_steps(program.stimulus[network.inputs[0].name])[0],
        "steps": network.steps,
        "entities": [program.model.graph.entities[k] for k in network.populations[-1].entity],
    }


def _export_dense(
    program: Program, format: str, output: PathLike, dt: float
) -> tuple[list[Path], list[str]]:
    from kgc.compile.exporters import netx, nir_graph
    from kgc.compile.exporters.dense import dense_tiles

    write: Callable[[Network, dict[str, Any], IO[bytes]], None] = netx.write_netx
    notes = list(netx.NOTES)
    if format == "nir":
        write, notes = partial(nir_graph.write_nir, dt=dt), nir_graph.nir_notes(dt)
    tiles = dense_tiles(program.network, Job(program.target, []), format)
    if len(tiles) == 1 and not os.path.isdir(output):
        with atomic_write(output) as file:
            write(tiles[0], _metadata(program, tiles[0]), file)
        return [Path(output)], notes
    if not (_is_plain_file(output) or _holds_tiles(output)):
        raise InputError(f"this network needs a folder of {len(tiles)} tiles. Give it a name.")
    names = [f"tile{k:04}.{SUFFIXES[format]}" for k in range(len(tiles))]
    with atomic_folder(output) as folder:
        for name, tile in zip(names, tiles, strict=True):
            with atomic_write(folder / name) as file:
                write(tile, _metadata(program, tile), file)
    notes.append(
        f"{output} is a folder of {len(tiles)} tiles. Each runs alone, and names its entities."
    )
    return [Path(output, name) for name in names], notes


def _holds_tiles(path: PathLike) -> bool:
    """Whether this is an earlier export's folder, with nothing else in it."""
    names = os.listdir(path) if os.path.isdir(path) else []
    return bool(names) and all(map(TILE_FILE.fullmatch, names))


def _export_sparse(program: Program, format: str, output: PathLike) -> tuple[list[Path], list[str]]:
    if not _is_plain_file(output):
        raise InputError(f"--format {format} writes a script and its weights. Give a file name.")
    network = program.network
    require_expansion_memory(network, "exporting", EXPORT_BYTES)
    arrays, beside = network_arrays(network, format), Path(output).with_suffix(".network.npz")
    with atomic_write(beside) as file:
        np.savez(file, **_metadata(program, network), **arrays)
    with atomic_write(output) as file:
        file.write(script_for(format))
    return [Path(output), beside], [f"Run `python {output} spikes.npz`."]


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
    rows = zip(names, vectors, strict=True)
    write_table(path, header, ([name, *row.astype(float).round(7).tolist()] for name, row in rows))
