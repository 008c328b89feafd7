"""Filling cores with neurons, in a given order of entities, up to the first limit reached."""

from dataclasses import dataclass

import numpy as np

from kgc.hardware.chips.description import Chip
from kgc.hardware.errors import ChipError
from kgc.hardware.network import Network
from kgc.hardware.synapses import expand
from kgc.jit import kernel

Array = np.ndarray
LIMITS = ("neurons", "synapse_entries", "input_axons", "output_axons")
SHRINK = "Train with a smaller --dimension, fewer --neighbours or --layers, or sparse --filters."


@dataclass(frozen=True)
class Packing:
    """`cores` has each layer's core per neuron, -1 where unused; `use` is cores x LIMITS."""

    cores: list[Array]
    part_of_core: Array
    use: Array


def pack(network: Network, chip: Chip, rank: Array, part: Array) -> Packing:
    """Take entities by `rank`. A core holds one layer of one `part`, and may cut a population.

    Layers go from last to first, since a neuron's output axons depend on where its targets lie.
    """
    budget = np.array([chip.budget(resource) for resource in LIMITS])
    cores: list[Array] = []
    uses: list[Array] = []
    parts = []
    fan_out = np.zeros(network.layers[-1].used.size, np.int64)
    for depth, layer in reversed(list(enumerate(network.layers))):
        expanded = [expand(network, depth, projection) for projection in layer.projections]
        synapses = tuple((each.starts, each.source) for each in expanded)
        nodes = np.argsort(rank[layer.entity], kind="stable")
        core, use, fan_out = _fill(
            synapses,
            (layer.used, nodes, part[layer.entity], fan_out, int(layer.inhibition != 0)),
            expanded[0].sources,
            network.share_axons,
            float(chip.synapses_per_entry),
            budget,
        )
        _require_fit(use[:, :-1], budget, chip, depth)
        cores.insert(0, np.where(core >= 0, core + sum(map(len, uses)), -1).astype(np.int32))
        parts.append(use[:, -1])
        uses.append(use[:, :-1])
    return Packing(cores, np.concatenate(parts), np.concatenate(uses))


def _require_fit(use: Array, budget: Array, chip: Chip, depth: int) -> None:
    for resource, need, limit in zip(LIMITS, use.max(axis=0), budget, strict=True):
        if need > limit:
            raise ChipError(
                f"one neuron of layer {depth + 1} needs {need:,} {resource.replace('_', ' ')}, and "
                "a "
                f"{chip.name} core allows {limit:,} with headroom. {SHRINK}"
            )


@kernel()
def _fill(
    synapses: tuple, layer: tuple, sources: int, shared: bool, per_entry: float, budget: Array
) -> tuple[Array, Array, Array]:
    """Each neuron's core; each core's use of LIMITS and its part; and each source's axons."""
    used, nodes, part, fan_out, loop = layer
    width = used.shape[1]
    core, axons_out = np.full(used.shape, -1, np.int32), np.zeros(sources, np.int64)
    # An axon is open while it bears the present mark.
    marks, sizes = (
        np.zeros((len(synapses), sources), np.int32),
        np.zeros((len(synapses), sources), np.int32),
    )
    opened = np.empty(len(synapses) * sources, np.int32)
    uses = [(0, 0, 0, 0, part[nodes[0]])]
    mark = 1
    for node in nodes:
        mark += not shared
        for i in range(width):
            neuron = node * width + i
            while used[node, i]:
                entries, axons = 0, 0
                for p in range(len(synapses)):
                    starts, source = synapses[p]
                    for sender in source[starts[neuron] : starts[neuron + 1]]:
                        if marks[p, sender] != mark:
                            marks[p, sender], sizes[p, sender], opened[axons] = mark, 0, sender
                            axons += 1
                        size = sizes[p, sender]
                        entries += int(np.ceil((size + 1) / per_entry) - np.ceil(size / per_entry))
                        sizes[p, sender] = size + 1
                now = uses[-1]
                then = (
                    now[0] + 1,
                    now[1] + entries + loop,
                    now[2] + axons + loop,
                    now[3] + fan_out[neuron] + loop,
                    part[node],
                )
                fits = (
                    then[0] <= budget[0]
                    and then[1] <= budget[1]
                    and then[2] <= budget[2]
                    and then[3] <= budget[3]
                )
                if now[0] == 0 or (fits and now[4] == part[node]):
                    uses[-1], core[node, i] = then, len(uses) - 1
                    for sender in opened[:axons]:
                        axons_out[sender] += 1
                    break
                uses.append((0, 0, 0, 0, part[node]))
                mark += 1
    return core, np.array(uses), axons_out
