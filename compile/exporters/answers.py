"""The answer network as an .npz of plain arrays. docs/exporting-answers.md describes them."""

import zipfile
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import IO, Any

import numpy as np
from scipy import sparse

from kgc.compile.answering.asking import QueryEncoder
from kgc.compile.exporters.query_tables import query_tables
from kgc.hardware.host.memory import require_memory
from kgc.hardware.network.ir import Network, Storage
from kgc.hardware.synapses import expand

# It rises with each change after which a reader of the earlier files would give other scores.
VERSION = 1
# Peak memory: one projection's synapses, the rules, and the compressed file.
BYTES_PER_SYNAPSE = 20
# NumPy pads each name to the longest, at four bytes a character.
BYTES_PER_CHARACTER = 4
type Named = Iterator[tuple[str, Any]]


def write_answers(encoder: QueryEncoder, file: IO[bytes]) -> None:
    """Write the network, and all that a host needs to ask it any query."""
    arrays = {
        "version": VERSION,
        "entities": _names(encoder.graph.entities),
        "relations": _names(encoder.graph.relations),
        **_description(encoder.network),
        **query_tables(encoder),
    }
    # `np.savez_compressed` would hold all projections at once, and has only a slow compression.
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, array in chain(_plain(arrays), _synapses(encoder.network)):
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.asarray(array), allow_pickle=False)


def _names(names: list[str]) -> np.ndarray:
    longest = max(map(len, names))
    advice = f"The longest name has {longest:,} characters, and each takes as much room."
    require_memory(len(names) * longest * BYTES_PER_CHARACTER, "exporting the names", advice)
    return np.array(names, str)


def _description(network: Network) -> dict[str, Any]:
    inputs, populations, projections = network.inputs, network.populations, network.projections
    return {
        "steps": network.steps,
        "input_name": [each.name for each in inputs],
        "input_size": [each.size for each in inputs],
        "population_name": [each.name for each in populations],
        "population_size": [each.size for each in populations],
        "population_gated": [each.neuron.gated for each in populations],
        "population_shift": [each.neuron.shift for each in populations],
        "population_rectified": [each.neuron.rectified for each in populations],
        "population_threshold": [each.neuron.threshold for each in populations],
        "projection_name": [each.name for each in projections],
        "projection_sender": [each.sender for each in projections],
        "projection_receiver": [each.receiver for each in projections],
        "projection_gate": [each.gate for each in projections],
    }


def _plain(arrays: dict[str, Any]) -> Named:
    """List the arrays, with each sparse matrix in its parts."""
    for name, array in arrays.items():
        if sparse.issparse(array):
            yield from _matrix(name, array.data, array.indices, array.indptr, array.shape)
        else:
            yield name, array


def _synapses(network: Network) -> Named:
    """Expand one projection after another, with no zeros and one synapse between two neurons."""
    network = replace(network, storage=Storage(merge_edges=True, drop_zeros=True))
    for each in network.projections:
        synapses = expand(network, each)
        weights = synapses.weight
        if each.exponent:
            weights = weights.astype(np.int32) * 2**each.exponent
        shape = len(synapses.starts) - 1, synapses.sources
        starts = synapses.starts.astype(np.int32)
        yield from _matrix(each.name, weights, synapses.source, starts, shape)


def _matrix(name: str, *parts: Any) -> Named:
    names = (f"{name}.{part}" for part in ("data", "indices", "indptr", "shape"))
    return zip(names, parts, strict=True)
