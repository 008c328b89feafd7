"""The memory that a training needs."""

import math
import os

import torch

from kgc.hardware.host.memory import available_memory, require_memory
from kgc.models.graph.graph import Graph
from kgc.models.settings.fields import Settings

# Addresses that training takes beside its arrays: for modules and kernels, and for each thread.
LIBRARY_ADDRESSES, THREAD_ADDRESSES = 400 << 20, 140 << 20


def training_bytes(graph: Graph, settings: Settings) -> int:
    shape, objective = settings.architecture, settings.objective
    width, batch = shape.dimension, min(settings.schedule.batch_size, len(graph.train))
    entities, rows = len(graph.entities), 2 * len(graph.relations)
    row = math.prod(shape.formula.row_shape(width))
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
        pool = min(entities, objective.candidates + 512)
        chunks = batch // 512 + 1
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
    reserved = LIBRARY_ADDRESSES + THREAD_ADDRESSES * torch.get_num_threads()
    width, batch = settings.architecture.dimension, settings.schedule.batch_size
    advice, free = "No settings would fit.", available_memory(reserved)
    while width >= 8:
        plain = {"messages": 0, "taps": 1, "drive": False}
        smaller = settings.changed(**plain, dimension=width, batch_size=batch)
        if 2 * training_bytes(graph, smaller) <= free:
            advice = f"--dimension {width} --batch-size {batch} would fit."
            break
        width, batch = width // 4 * 2, max(batch // 2, 64)
    require_memory(training_bytes(graph, settings), "training", advice, reserved)
