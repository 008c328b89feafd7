"""Running a network on an engine; and the embedding network, whole or tile by tile."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from functools import partial

from kgc.compile.program import Program
from kgc.hardware.engines.engine import Engine, Loaded
from kgc.hardware.network.ir import Network, Outputs, Stimulus
from kgc.hardware.network.tiles import Tile
from kgc.hardware.synapses import LAVA_BYTES, require_expansion_memory
from kgc.runtime.jobs import Workers
from kgc.runtime.spikes import Spikes

HERE = Workers()


def load_network(
    engine: Engine, network: Network, advice: str = ""
) -> AbstractContextManager[Loaded]:
    if engine.name != "event":
        if not (advice or network.spiking):
            advice = "Use --engine event."
        require_expansion_memory(network, "running Lava", LAVA_BYTES, advice)
    return engine.load(network)


def run_once(engine: Engine, network: Network, stimulus: Stimulus) -> tuple[Outputs, float]:
    with load_network(engine, network) as loaded:
        outputs = loaded.run(stimulus)
    return outputs, loaded.seconds


def run_tiles(
    program: Program, engine: Engine, workers: Workers, hidden: bool
) -> Iterator[tuple[Tile, Outputs, float]]:
    """Yield each tile with its outputs, those of `hidden` populations if asked, and its seconds."""
    networks = (each.showing_all() if hidden else each for _, each in program.placed())
    jobs = (partial(run_once, engine, network, program.stimulus) for network in networks)
    for result, tile in zip(workers.results(jobs), program.all_tiles, strict=True):
        yield tile, *result


def run_embedding(program: Program, engine: Engine, workers: Workers = HERE) -> Spikes:
    """Run the embedding network: whole on `event` in this process, and else tile by tile."""
    if engine.name == "event" and not workers.elsewhere:
        outputs, seconds = run_once(engine, program.network.showing_all(), program.stimulus)
        return Spikes(program, outputs, engine.name, seconds)
    outputs, seconds = {}, 0.0
    for tile, given, taken in run_tiles(program, engine, workers, hidden=not engine.on_board):
        tile.enter(program.network, given, outputs)
        seconds += taken
    return Spikes(program, outputs, engine.name, seconds)
