"""NIR: each layer as Delay -> Linear -> LI (the current) -> IF, with a loop that inhibits it."""

import itertools
from typing import IO, Any

import nir
import numpy as np

from kgc.compile.exporters.matrices import SMALLER, chain_of, sizes_of
from kgc.hardware.errors import ChipError
from kgc.hardware.fixed_point import DECAY_UNITY
from kgc.hardware.network import Network

MAX_WEIGHTS = 2**29
NOTES = [
    "The unit of time is one step. Forward Euler with dt = 1 gives first spikes within a step of "
    "the chip's.",
    "NIR cannot express integer rounding, wrap-around and saturation, sparse storage, or the "
    "placement on cores.",
    "NIR has no refractory period; a loop through a Scale node keeps each neuron to one spike.",
    "Send input neuron k one spike at step metadata['input_steps'][k].",
]


def write_nir(network: Network, metadata: dict[str, Any], file: IO[bytes]) -> list[str]:
    sizes = sizes_of(network)
    weights = sum(a * b for a, b in itertools.pairwise(sizes))
    if weights > MAX_WEIGHTS and network.spiking:
        raise ChipError(
            f"NIR stores weights densely: this program needs {weights:,}, and the limit is "
            f"{MAX_WEIGHTS:,}. {SMALLER}"
        )
    nodes: dict[str, nir.NIRNode] = {"input": nir.Input(np.array(sizes[:1]))}
    nodes["output"] = nir.Output(np.array(sizes[-1:]))
    edges: list[tuple[str, str]] = []
    sender = "input"
    for depth, (lif, matrix) in enumerate(chain_of(network, "NIR")):
        ones = np.ones(sizes[depth + 1])
        tau = ones * DECAY_UNITY / (lif.decay + 1)
        chain = {
            "delay": nir.Delay(np.ones(sizes[depth])),
            "weights": nir.Linear(matrix.astype(np.float32).toarray()),
            "current": nir.LI(tau=tau, r=tau, v_leak=0 * ones),
            "neurons": nir.IF(r=ones, v_threshold=ones * lif.threshold),
            "loop_delay": nir.Delay(ones),
            "inhibition": nir.Scale(-ones * (lif.inhibition << lif.inhibition_exponent)),
        }
        names = [f"{name}{depth + 1}" for name in chain]
        nodes |= dict(zip(names, chain.values(), strict=True))
        edges += zip([sender, *names], [*names, names[2]], strict=True)
        sender = names[3]
    metadata["entities"] = np.array([name.encode() for name in metadata["entities"]])
    nir.write(file, nir.NIRGraph(nodes, [*edges, (sender, "output")], metadata=metadata))
    return NOTES
