"""The currents and potentials of single neurons, step by step."""

from collections.abc import Sequence

import numpy as np

from kgc.compile.program import Program
from kgc.hardware.engines.engine import Engine
from kgc.hardware.errors import InputError
from kgc.hardware.network.formats import STATE_SHIFT
from kgc.hardware.network.ir import Network
from kgc.hardware.network.tiles import needed_nodes, part_of, without_unheard
from kgc.results import Traces
from kgc.runtime.runs import load_network


def traces(
    program: Program, engine: Engine, entity: int, neurons: Sequence[int] | None, layer: int | None
) -> Traces:
    network, chosen = _traced_part(program.network, entity, neurons, layer)
    with load_network(engine, network) as loaded:
        current, potential = loaded.membranes(program.stimulus)[:, :, 0, chosen]
    return {
        "engine": engine.name,
        "neurons": chosen,
        "threshold": network.populations[-1].neuron.threshold << STATE_SHIFT,
        "current": current,
        "potential": potential,
    }


def _traced_part(
    network: Network, entity: int, neurons: Sequence[int] | None, layer: int | None
) -> tuple[Network, list[int]]:
    """Cut out the network that ends in these neurons of an entity, and give their numbers."""
    if not network.spiking:
        raise InputError("a graded neuron keeps no state. `run` gives its value.")
    depth = len(network.populations)
    if layer not in (None, *range(1, depth + 1)):
        raise InputError(f"layer must be from 1 to {depth}, not {layer!r}.")
    population = network.populations[(layer or depth) - 1]
    existing = np.flatnonzero(population.used[entity]).tolist()
    chosen = existing if neurons is None else list(neurons)
    if not chosen or not {*chosen} <= {*existing}:
        raise InputError(
            f"in that layer, the entity has {len(existing)} neurons, numbered within 0 to "
            f"{population.width - 1}: the compiler leaves out those that feed nothing."
        )
    part = part_of(network, needed_nodes(network, population.name, np.array([entity])))
    traced = np.isin(np.arange(population.width), chosen)[None]
    return without_unheard(part.changed(part.populations[-1], used=traced)), chosen
