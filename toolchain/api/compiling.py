"""Compiling, and a program's Lava graph."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, TypedDict, Unpack, overload

from kgc.compile.options import Options
from kgc.compile.program import Program
from kgc.hardware.chips.target import load_target
from kgc.hardware.errors import ChipError, InputError, unknown_name
from kgc.hardware.lava.installation import lava_installed
from kgc.hardware.synapses import LAVA_BYTES, require_expansion_memory
from kgc.keywords import known_keywords
from kgc.runtime.answer_network import answer_encoder
from kgc.runtime.jobs import Workers
from kgc.runtime.session import Session
from kgc.runtime.snapshot import Snapshot
from kgc.storage.files import Source, load, save
from kgc.storage.outputs import PathLike, check_output

if TYPE_CHECKING:
    from kgc.hardware.lava.graph import LavaGraph
    from kgc.runtime.lava_answers import LavaAnswers

NETWORKS = ("embeddings", "answers")


class Compiling(TypedDict, total=False):
    target: str
    steps: int | str | None
    tolerance: float
    max_chips: int | None
    without: Sequence[str]


@known_keywords()
def compile_model(
    model: Source,
    output: PathLike | None = None,
    *,
    chip: PathLike = "loihi2",
    jobs: int = 1,
    dask: str | None = None,
    **options: Unpack[Compiling],
) -> Program:
    """Compile a trained model. Its figures are in the program's `summary`."""
    from kgc.compile.pipeline import compile_program

    check_output(output, model, chip)
    given: dict[str, Any] = {**options, "without": tuple(options.get("without", ()))}
    chosen = Options(**given)
    target = load_target(str(chip))
    loaded = load(model)
    if isinstance(loaded, Program):
        raise InputError("that is a compiled program already. Give the model.pt of `kgc train`.")
    program = compile_program(loaded, target, chosen, Workers(jobs, dask).results)
    if output:
        save(program, output)
    return program


@overload
def lava_graph(
    program: Source,
    *,
    network: Literal["embeddings"] = ...,
    tile: int | None = ...,
    per_chip: bool = ...,
    readout: bool = ...,
) -> LavaGraph: ...
@overload
def lava_graph(
    program: Source, *, network: Literal["answers"], per_chip: bool = ..., readout: bool = ...
) -> LavaAnswers: ...
@known_keywords()
def lava_graph(
    program: Source,
    *,
    network: str = "embeddings",
    tile: int | None = None,
    per_chip: bool = False,
    readout: bool = True,
) -> "LavaGraph":  # noqa: UP037  (`inspect.signature` would look the name up.)
    """Build one of a program's two networks as Lava processes, for your own code.

    The "embeddings" come fed with their stimulus: all of that network, or one `tile`, counted from
    0. Only a tile can have a process `per_chip`. The "answers" come whole, and wait for a query.
    """
    if network not in NETWORKS:
        raise unknown_name("network", network, NETWORKS)
    if network == "answers" and tile is not None:
        raise InputError("the answer network has no tiles. Leave tile= out.")
    if not lava_installed():
        raise ChipError("this Python has no Lava. Run `kgc setup`, with KGC_LAVA_PYTHON unset.")
    snapshot = Session(program).snapshot
    if network == "embeddings":
        return _embedding_graph(snapshot, tile, per_chip, readout)
    encoder = answer_encoder(snapshot, "building the Lava graph", LAVA_BYTES)
    from kgc.runtime.lava_answers import LavaAnswers

    return LavaAnswers(encoder, per_chip, readout)


def _embedding_graph(
    snapshot: Snapshot, tile: int | None, per_chip: bool, readout: bool
) -> LavaGraph:
    from kgc.hardware.lava.graph import LavaGraph

    snapshot.require_embedding_network()
    loaded = snapshot.program
    network = loaded.network
    if per_chip or tile is not None:
        tiles = len(loaded.all_tiles)
        if (tile is None and tiles > 1) or (tile or 0) not in range(tiles):
            raise InputError(f"this program has {tiles} tiles. Give tile=, from 0 to {tiles - 1}.")
        network = replace(loaded.all_tiles[tile or 0], reader="").network(network)
    require_expansion_memory(network, "building the Lava graph", LAVA_BYTES)
    return LavaGraph(network.showing_all(), loaded.stimulus, per_chip, readout)
