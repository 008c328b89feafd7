"""NetX HDF5, which lava-dl loads and runs to the same first spikes.

NetX has one exponent per layer, for forward weights and inhibition alike. Where either is too
large for it, the sending layer is copied, and the copies share the weight between them.
"""

import itertools
import math
from collections.abc import Sequence
from typing import IO, Any

import h5py
import numpy as np
from scipy import sparse

from kgc.compile.exporters.matrices import chain_of
from kgc.hardware.errors import ChipError
from kgc.hardware.network.formats import LOIHI
from kgc.hardware.network.ir import Network

# The loader holds several 64-bit copies of each dense matrix: some 3 GB at this size.
MOST_NEURONS = 8192
LOWEST, HIGHEST = LOIHI.mixed_sign_weight
NOTES = [
    "Send input neuron k one spike at step kgc/input_steps[k], and run for kgc/steps steps.",
    "The last layer has no inhibition: only each neuron's first spike counts.",
]


def fullness(network: Network) -> float:
    """Give the widest layer, with its copies, as a share of what a file may hold."""
    matrices = [matrix for _, matrix in chain_of(network, "NetX")]
    return max(np.multiply(_copies(matrices), [each.shape[0] for each in matrices])) / MOST_NEURONS


def write_netx(network: Network, metadata: dict[str, Any], file: IO[bytes]) -> None:
    neurons, matrices = zip(*chain_of(network, "NetX"), strict=True)
    unusable = any((matrix.data & 1).any() or not matrix.count_nonzero() for matrix in matrices)
    if unusable or abs(matrices[0]).max() > HIGHEST:
        raise ChipError(
            f"NetX needs even weights, some in every layer, and at most {HIGHEST} from the inputs. "
            "This program's are not so."
        )
    copies = _copies(matrices)
    with h5py.File(file, "w") as root:
        for depth, (lif, matrix) in enumerate(zip(neurons, matrices, strict=True)):
            group = root.create_group(f"layer/{depth}")
            last = depth == len(matrices) - 1
            shared = _shared(matrix, copies[depth - 1] if depth else 1)
            weights = np.tile(shared, (copies[depth], 1))
            group["type"] = np.bytes_("dense" if last else "dense_rec")
            group["shape"] = [len(weights)]
            group.create_dataset("weight", data=weights, compression="gzip")
            if not last:
                itself = np.eye(matrix.shape[0], dtype=np.int16) * LOWEST
                inhibition = np.tile(itself, (copies[depth], copies[depth]))
                group.create_dataset("weight_rec", data=inhibition, compression="gzip")
            decays = {"iDecay": lif.decay + 1, "vDecay": 0, "refDelay": 1}
            neuron = {"type": np.bytes_("CUBA"), "vThMant": lif.threshold, **decays}
            group.create_group("neuron").update(neuron)
        root.create_group("kgc").update(metadata)


def _copies(matrices: Sequence[sparse.csr_matrix]) -> list[int]:
    """Count the copies that cancel all of a neuron's excitation, and carry its largest weight."""
    needs = (
        max(into.maximum(0).sum(axis=1).max() / -LOWEST, abs(onward).max() / HIGHEST)
        for into, onward in itertools.pairwise(matrices)
    )
    return [*map(math.ceil, needs), 1]


def _shared(matrix: sparse.csr_matrix, copies: int) -> np.ndarray:
    """Split each weight into even parts, one for each copy of the senders."""
    halves = matrix.astype(np.int16).toarray() // 2
    return np.hstack([(halves + part) // copies * 2 for part in range(copies)])
