"""Where two engines' spikes differ."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from kgc.compile.answering.asking import QueryEncoder
from kgc.compile.program import Program
from kgc.hardware.engines.engine import Engine, Loaded
from kgc.hardware.errors import ChipError
from kgc.hardware.network.ir import Network, Outputs
from kgc.hardware.network.tiles import part_of
from kgc.models.graph.answers import as_queries
from kgc.models.graph.graph import Graph
from kgc.models.scoring.ranking import evenly
from kgc.results import Verification
from kgc.runtime.jobs import Workers
from kgc.runtime.runs import load_network, run_embedding, run_tiles
from kgc.runtime.spikes import Spikes

type Mismatch = dict[str, Any]
TRIAL_QUERIES = QUERIES_AT_ONCE = 8


def verify(
    program: Program,
    saved: Spikes | None,
    queries: int,
    engine: Engine,
    workers: Workers,
) -> Verification:
    """Compare `event`'s run of any embedding network with a `saved` one, or else tile by tile."""
    graph = program.model.graph
    event = run_embedding(program, Engine("event")) if program.network.populations else None
    asked = np.empty((0, 3), np.int64)
    found = []
    # The answer network has no tiles. If it is too large, that is said before the tiles have run.
    if queries and program.answering:
        vectors = program.vectors(event.first_spike) if event else program.simulated_vectors()
        chip = program.encoder(program.model.scorer(vectors))
        asked = _held_out_queries(graph, queries)
        # A board would be loaded once for each batch of the other neurons, and every query.
        network = chip.network if engine.on_board else chip.network.showing_all()
        with load_network(engine, network, "--queries 0 verifies the embedding alone.") as target:
            found = [*_query_differences(chip, network, asked, target)]
    if event:
        found = [*_run_differences(program, event, saved, engine, workers), *found]
    return {
        "engine": saved.engine if saved else engine.name,
        "neurons": program.summary["neurons"],
        "queries": len(asked),
        "differing": len(found),
        "differences": found,
    }


def _run_differences(
    program: Program, event: Spikes, saved: Spikes | None, engine: Engine, workers: Workers
) -> Iterator[Mismatch]:
    whole = program.network
    graph = program.model.graph
    if saved:
        yield from _differences(whole, graph, saved.outputs, event.outputs)
        return
    for tile, theirs, _ in run_tiles(program, engine, workers, hidden=True):
        ours = tile.share(whole, event.outputs)
        yield from _differences(part_of(whole, tile.nodes), graph, theirs, ours)


def require_agreement(chip: QueryEncoder, board: Loaded) -> None:
    """Try a board on some queries, as nobody has seen one keep the answer network's 24-bit sums."""
    asked = _held_out_queries(chip.graph, TRIAL_QUERIES)
    if differing := sum(1 for _ in _query_differences(chip, chip.network, asked, board)):
        raise ChipError(
            f"on {len(asked)} trial queries, {differing:,} of the board's scores differ from the "
            "simulation's. `kgc verify` lists them. Use --engine event."
        )


def _held_out_queries(graph: Graph, count: int) -> np.ndarray:
    return evenly(as_queries(graph.held_out, len(graph.relations)), count)


def _differences(
    network: Network, graph: Graph, theirs: Outputs, ours: Outputs, query: int = 0
) -> Iterator[Mismatch]:
    for name, target in theirs.items():
        entity = network.population(name).entity
        event = ours[name]
        depth = name.removeprefix("layer")
        layer = int(depth) if depth.isdecimal() else name
        label = f"{name}, query {query}" if query else layer
        for node, neuron in np.argwhere(target != event).tolist():
            where = {"layer": label, "entity": graph.entities[entity[node]], "neuron": neuron}
            yield where | {"target": int(target[node, neuron]), "event": int(event[node, neuron])}


def _query_differences(
    chip: QueryEncoder, network: Network, queries: np.ndarray, target: Loaded
) -> Iterator[Mismatch]:
    """Compare the sum of each neuron's graded spikes, query by query."""
    with Engine("event").load(network) as event:
        for begin in range(0, len(queries), QUERIES_AT_ONCE):
            stimuli = chip.encode(*queries[begin : begin + QUERIES_AT_ONCE, :2].T).stimuli
            runs = [engine.run_many(stimuli) for engine in (target, event)]
            for k in range(stimuli.runs):
                theirs, ours = ({name: values[k] for name, values in x.items()} for x in runs)
                yield from _differences(network, chip.graph, theirs, ours, begin + k + 1)
