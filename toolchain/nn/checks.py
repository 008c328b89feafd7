"""Checking what users give the public modules. Kernels would not notice a number out of range."""

import zlib
from collections.abc import Collection
from typing import Any

import numpy as np
import torch
from torch import Tensor

from kgc.hardware.errors import InputError, unknown_name
from kgc.models.graph.answers import as_queries
from kgc.models.graph.graph import Graph
from kgc.models.settings.defaults import choose_settings
from kgc.models.settings.fields import Settings


def module_settings(
    graph: Graph, given: dict[str, Any], allowed: Collection[str], preset: str, **fixed: Any
) -> Settings:
    """Give the preset's settings for a graph, overruled by those `given`, which must be allowed."""
    if not isinstance(graph, Graph):
        kind = type(graph).__name__
        raise InputError(f"a module needs a graph from `kgc.read_graph`, not a {kind}.")
    for name in given:
        if name not in allowed:
            raise unknown_name("setting", name, allowed)
    plain = {k: v.item() if isinstance(v, np.generic) else v for k, v in given.items()}
    return choose_settings(graph, preset, fixed | {k: v for k, v in plain.items() if v is not None})


def numbers(given: Any, count: int, what: str) -> np.ndarray:
    """Read a tensor, an array or a list as numbers below `count`."""
    array = np.asarray(given.detach().cpu() if isinstance(given, Tensor) else given)
    if array.size and array.dtype.kind not in "iu":
        raise InputError(f"{what} are given by their whole numbers, not as {array.dtype}.")
    if len(wrong := array[(array < 0) | (array >= count)]):
        raise InputError(f"the graph's {what} are numbered from 0 to {count - 1}, not {wrong[0]}.")
    return array.astype(np.int64)


def queries_of(graph: Graph, triples: Any, device: torch.device) -> tuple[Tensor, Tensor]:
    """Give rows of (anchor, role, answer): those that ask for objects, and those for subjects."""
    rows = triples if isinstance(triples, Tensor) else np.asarray(triples)
    if rows.ndim != 2 or rows.shape[1] != 3:
        raise InputError(f"triples are rows of three numbers, not of shape {tuple(rows.shape)}.")
    entities, relations = graph.shape
    ends = numbers(rows[:, ::2], entities, "entities")
    checked = np.insert(ends, 1, numbers(rows[:, 1], relations, "relations"), axis=1)
    queries = torch.tensor(as_queries(checked, relations), device=device)
    return queries[: len(rows)], queries[len(rows) :]


def digest(*parts: Any) -> int:
    """Give a checksum of arrays and of lists of names."""
    total = 0
    for part in parts:
        content = "\0".join(part).encode() if isinstance(part, list) else np.ravel(part)
        total = zlib.crc32(content, total)
    return total


class OfOneGraph:
    """Keeps a module's `state_dict` from being loaded where its rows would mean something else."""

    graph_digest: int

    def get_extra_state(self) -> Tensor:
        return torch.tensor(self.graph_digest)

    def set_extra_state(self, state: Tensor) -> None:
        if int(state) != self.graph_digest:
            raise InputError(
                f"this state is that of a {type(self).__name__} for another graph. Read the same "
                "file, with the same seed."
            )
