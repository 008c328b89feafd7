"""Estimating memory, to refuse a job at once rather than be killed halfway."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import psutil

from kgc.models.errors import InputError
from kgc.models.settings import Settings

if TYPE_CHECKING:
    from kgc.hardware.network import Network
    from kgc.models.graph.graph import Graph

# Peak bytes per synapse once they are expanded: by the compiler or a report, and by Lava.
EXPANDED_BYTES = 26
LAVA_BYTES = 90
# And per neuron: beside those, or where none are.
NEURON_BYTES, SIMULATED_BYTES = 120, 30
# Addresses that training takes beside its arrays: for modules and kernels, and for each thread.
LIBRARY_ADDRESSES, THREAD_ADDRESSES = 400 << 20, 140 << 20
# Synapses and neurons are numbered with 32 bits.
MAX_SYNAPSES = 2**31 - 1
CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def address_limit() -> float:
    """The bytes that `ulimit -v` allows."""
    cap = psutil.Process().rlimit(psutil.RLIMIT_AS)[0] if hasattr(psutil, "RLIMIT_AS") else -1
    return math.inf if cap < 0 else cap


def available_memory(reserved_addresses: int = 0) -> int:
    """What the machine, the container and `ulimit -v` still allow this process."""
    used = psutil.Process().memory_info()
    room = [psutil.virtual_memory().available, address_limit() - used.vms - reserved_addresses]
    for path in map(Path, CGROUP_LIMITS):
        if path.is_file() and (limit := path.read_text().strip()).isdecimal():
            room.append(int(limit) - used.rss)
    return int(max(0, min(room)))


def require_memory(needed: int, job: str, advice: str, reserved_addresses: int = 0) -> None:
    room = available_memory(reserved_addresses)
    if needed > room:
        sizes = f"about {needed / 1e9:.2g} GB of memory, and {room / 1e9:.2g} GB are free"
        raise InputError(f"{job} needs {sizes}. {advice}{_limit_advice()}")


def _limit_advice() -> str:
    if address_limit() == math.inf:
        return ""
    return (
        f" `ulimit -v` allows {address_limit() / 1e9:.1f} GB of addresses, which libraries use up "
        "long before memory: torch's CUDA build takes over 4 GB. Raise that limit."
    )


@contextmanager
def naming_lack_of_memory() -> Iterator[None]:
    """Under `ulimit -v`, libraries that cannot load or allocate raise errors of many kinds."""
    try:
        yield
    except (MemoryError, ImportError, OSError, RuntimeError, SystemError) as error:
        limited = address_limit() < math.inf and not getattr(error, "filename", None)
        if not (limited or isinstance(error, MemoryError)):
            raise
        advice = _limit_advice() or " Use a smaller --dimension, or a larger machine."
        raise InputError(f"out of memory ({error!r:.100}).{advice}") from error


def training_bytes(graph: Graph, settings: Settings) -> int:
    shape, objective = settings.architecture, settings.objective
    width, batch = shape.dimension, min(settings.schedule.batch_size, len(graph.train))
    entities, rows = len(graph.entities), 2 * len(graph.relations)
    row = width**2 if shape.decoder in ("rescal", "transr") else width
    inputs = shape.inputs if shape.kind.spiking_input else 1
    # Kept: the weights, their moments, the best so far and the result; and the vectors.
    floats = entities * (6 * inputs * shape.first_width + 3 * width)
    drawn = batch * objective.negatives if objective.loss == "hinge" else objective.candidates
    nodes = (2 * batch + drawn) * (shape.neighbours or entities) ** max(shape.convolutions - 1, 0)
    nodes *= (shape.neighbours or entities) if shape.convolutions and not shape.messages else 1
    copies = 4 * inputs + 10 + 12 * shape.convolutions
    floats += (min(nodes, entities) + batch) * shape.first_width * copies
    floats += (8 * rows + 10 * batch) * row
    floats += 6 * shape.convolutions * rows * shape.diagonals * width
    if shape.filters == "dense" and shape.kind.convolution != "spiking":
        floats += 5 * shape.convolutions * min(2 * len(graph.train), rows * entities) * width
    if objective.loss == "hinge":
        floats += 6 * batch * (objective.negatives + 4) * width
    else:
        pool, chunks = min(entities, objective.candidates + 512), batch // 512 + 1
        floats += 3 * batch * (pool + rows) + 3 * pool * width * chunks
        floats += (shape.decoder == "transr") * 2 * pool * width * min(rows, 1024) * chunks
    return max(4 * floats * shape.kind.embeds, _wave_bytes(graph, settings)) + 400 * len(
        graph.train
    )


def _wave_bytes(graph: Graph, settings: Settings) -> int:
    wave, threads = settings.wave, os.cpu_count() or 1
    floats = len(graph.entities) * (threads * (2 * wave.hops + 1) * (wave.channels + 15) + 200)
    floats += 2 * len(graph.relations) * 12 * (wave.hops + 1) * (wave.channels + 4)
    return (4 * floats + 64 * 48 * wave.wave_steps) * wave.wave


def require_training_memory(graph: Graph, settings: Settings) -> None:
    import torch

    reserved = LIBRARY_ADDRESSES + THREAD_ADDRESSES * torch.get_num_threads()
    width, batch = settings.architecture.dimension, settings.schedule.batch_size
    advice, room = "No settings would fit.", available_memory(reserved)
    while width >= 8:
        plain = {"messages": 0, "taps": 1, "drive": False}
        smaller = settings.changed(**plain, dimension=width, batch_size=batch)
        if 2 * training_bytes(graph, smaller) <= room:
            advice = f"--dimension {width} --batch-size {batch} would fit."
            break
        width, batch = width // 4 * 2, max(batch // 2, 64)
    require_memory(training_bytes(graph, settings), "training", advice, reserved)


def require_expansion_memory(
    network: Network,
    job: str,
    bytes_per_synapse: int = EXPANDED_BYTES,
    advice: str = "",
    bytes_per_neuron: int = NEURON_BYTES,
) -> None:
    from kgc.hardware.synapses import most_synapses

    synapses = most_synapses(network)
    needed = synapses * bytes_per_synapse + network.neurons * bytes_per_neuron
    factor = max(needed / max(available_memory(), 1), synapses / MAX_SYNAPSES)
    width = network.populations[-1].width
    # Dense filters grow with the square of the dimension, so this errs on the safe side.
    fitting = max(2, int(width / max(factor, 1) / 2) * 2)
    usual = f"Train with --dimension {fitting} or less (it is {width}), or fewer --neighbours."
    advice = advice or usual
    if synapses > MAX_SYNAPSES:
        raise InputError(
            f"{job} needs {synapses:,} synapses, of {MAX_SYNAPSES:,} allowed. {advice}"
        )
    require_memory(needed, f"{job} ({synapses:,} synapses)", advice)
