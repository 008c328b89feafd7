"""Sparse exports: the network as lists of synapses, and a script that builds it in a simulator."""

from importlib import resources
from typing import Any

import numpy as np

from kgc.compile.exporters.matrices import chain_of
from kgc.hardware.network.ir import Network

SIMULATORS = {"brian2": "Brian2", "pynn": "PyNN"}


def script_for(simulator: str) -> bytes:
    return (resources.files(__package__) / "scripts" / f"for_{simulator}.py").read_bytes()


def network_arrays(network: Network, simulator: str) -> dict[str, Any]:
    """Give a script's arrays. `outputs` has each entity's neurons in the last layer, or -1."""
    neurons, matrices = zip(*chain_of(network, SIMULATORS[simulator]), strict=True)
    used = network.populations[-1].used
    arrays: dict[str, Any] = {
        "neurons": [matrix.shape[0] for matrix in matrices],
        "threshold": [lif.threshold for lif in neurons],
        "decay": [lif.decay + 1 for lif in neurons],
        "inhibition": [lif.scaled_inhibition for lif in neurons],
        "outputs": np.where(used, used.cumsum().reshape(used.shape) - 1, -1),
    }
    for k, matrix in enumerate(matrices):
        # By source, the order in which simulators deliver spikes.
        listed = matrix.T.tocsr().tocoo()
        listed.eliminate_zeros()
        columns = {"source": listed.row, "target": listed.col, "weight": listed.data}
        arrays |= {f"{x}{k}": part.astype(np.int32) for x, part in columns.items()}
    return arrays
