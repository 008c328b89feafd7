"""Handing a program, its vectors or its facts over to other software."""

import io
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
from kgc.compile.exporters import answers
from kgc.compile.exporters.chain import as_chain
from kgc.compile.exporters.sparse import SIMULATORS, network_arrays, script_for
from kgc.compile.options import EXPORTS, Job
from kgc.compile.program import Program
from kgc.hardware.errors import InputError, unknown_name
from kgc.hardware.network.ir import Network, first_steps
from kgc.hardware.synapses import require_expansion_memory
from kgc.keywords import known_keywords
from kgc.models.graph.graph import Graph
from kgc.results import Exported
from kgc.runtime.answer_network import answer_encoder
from kgc.runtime.session import Session
from kgc.storage.fact_files import check_fact_output, is_rdf, write_graph
from kgc.storage.files import Source, load, load_model
from kgc.storage.outputs import (
    PathLike,
    atomic_folder,
    atomic_write,
    check_output,
    check_unnamed,
    open_descriptor,
    table_bytes,
    write_files,
)

# Memory for each synapse of a sparse export.
EXPORT_BYTES = 70
SUFFIXES = {"netx": "h5", "nir": "nir"}
TILE_FILE = re.compile(rf"tile\d{{4}}\.({'|'.join(SUFFIXES.values())})")


@known_keywords()
def export(
    source: Source,
    output: PathLike,
    *,
    format: str,
    dt: float = 1.0,
    force: bool = False,
    **running: Unpack[Running],
) -> Exported:
    """Write a network, vectors or facts. A trained model is compiled first where need be.

    A network too large for one NetX or NIR file makes `output` a folder of tiles. `dt` is the
    length of a step in NIR.
    """
    if format not in EXPORTS:
        raise unknown_name("--format", format, EXPORTS)
    if not 0 < dt < math.inf or (dt != 1 and format != "nir"):
        raise InputError("--dt must be a positive number, and is for --format nir alone.")
    inputs = source, running.get("spikes")
    if format == "facts":
        check_fact_output(output, *inputs)
        return _export_facts(load_model(source).graph, output)
    if format in SUFFIXES and os.path.isdir(output):
        check_unnamed(_earlier_tiles(Path(output)), *inputs, force=force)
    else:
        check_output(output, *inputs)
    beside = _side_file(format, Path(output))
    check_unnamed([beside] if beside else [], *inputs, force=force)
    if format == "embeddings":
        return _export_vectors(Session(source, **running), output, beside)
    loaded = load(source)
    if format == "answers":
        program = loaded if isinstance(loaded, Program) else compile_model(loaded)
        return _export_answers(Session(program, **running), output)
    Session(loaded).snapshot.require_embedding_network()
    program = loaded if isinstance(loaded, Program) else compile_model(loaded)
    if program.network.spiking:
        network, stimulus = as_chain(program.network, program.stimulus, program.target)
        program = replace(program, network=network, stimulus=stimulus)
    if format in SIMULATORS:
        files, notes = _export_sparse(program, format, output, beside)
    else:
        files, notes = _export_dense(program, format, output, dt)
    if program.answering:
        notes.append(
            "The export holds the embedding network. `--format answers` writes the answer network."
        )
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
        write = partial(nir_graph.write_nir, dt=dt)
        notes = nir_graph.nir_notes(dt)
    tiles = dense_tiles(program.network, Job(program.target, []), format)
    if len(tiles) == 1 and not os.path.isdir(output):
        with atomic_write(output) as file:
            write(tiles[0], _metadata(program, tiles[0]), file)
        return [Path(output)], notes
    if not (_is_plain_file(output) or os.path.isdir(output)):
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


def _earlier_tiles(folder: Path) -> list[Path]:
    """List the files of a folder that is to be replaced whole. All must be tiles."""
    files = sorted(folder.iterdir())
    if others := [file.name for file in files if not TILE_FILE.fullmatch(file.name)]:
        raise InputError(f"the output {folder} is a folder that holds {others[0]}. Name another.")
    if not files:
        check_output(folder)
    return files


def _side_file(format: str, output: Path) -> Path | None:
    """Name the file for a script's weights, or for the relations' vectors. A stream has none."""
    if format in (*SUFFIXES, "answers") or not _is_plain_file(output):
        return None
    if format in SIMULATORS:
        return output.with_suffix(".network.npz")
    return output.with_name(f"{output.stem}.relations{output.suffix}")


def _export_sparse(
    program: Program, format: str, output: PathLike, beside: Path | None
) -> tuple[list[Path], list[str]]:
    if not beside:
        raise InputError(f"--format {format} writes a script and its weights. Give a file name.")
    network = program.network
    weights = io.BytesIO()
    require_expansion_memory(network, "exporting", EXPORT_BYTES)
    np.savez(weights, **_metadata(program, network), **network_arrays(network, format))
    write_files({Path(output): script_for(format), beside: weights.getbuffer()})
    return [Path(output), beside], [f"Run `python {output} spikes.npz`."]


def _export_answers(session: Session, output: PathLike) -> Exported:
    encoder = answer_encoder(session.snapshot, "exporting", answers.BYTES_PER_SYNAPSE)
    with atomic_write(output) as file:
        answers.write_answers(encoder, file)
    notes = ["docs/exporting-answers.md has a NumPy script that answers queries from this file."]
    if encoder.on_host:
        notes.append("The match is no part of the network. The file holds it for the host to add.")
    return {"format": "answers", "path": str(output), "files": [str(output)], "notes": notes}


def _is_plain_file(path: PathLike) -> bool:
    return open_descriptor(path) is None and (os.path.isfile(path) or not os.path.exists(path))


def _export_facts(graph: Graph, output: PathLike) -> Exported:
    write_graph(output, graph)
    notes = []
    if graph.notes.get("literals"):
        notes.append("Of the literal values in RDF, a model keeps only labels.")
    if graph.labels and not is_rdf(output):
        notes.append("A table has no labels. To keep them, write a .ttl file.")
    return {"format": "facts", "path": str(output), "triples": len(graph.known), "notes": notes}


def _export_vectors(session: Session, output: PathLike, beside: Path | None) -> Exported:
    exported: Exported = {"format": "embeddings", "path": str(output)}
    files = {Path(output): _vector_table(output, "entity", *session.embeddings())}
    if beside:
        relations, both = session.relation_embeddings()
        files[beside] = _vector_table(beside, "relation", relations, both.reshape(len(both), -1))
        exported["relations_path"] = str(beside)
    write_files(files)
    return {**exported, "engine": session.snapshot.embedded().engine}


def _vector_table(path: PathLike, kind: str, names: list[str], vectors: np.ndarray) -> bytes:
    header = [kind, *(f"x{k}" for k in range(vectors.shape[1]))]
    rows = zip(names, vectors, strict=True)
    return table_bytes(
        path, header, ([name, *x.astype(float).round(7).tolist()] for name, x in rows)
    )
