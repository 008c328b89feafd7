"""NIR: each layer as Delay -> Linear -> LI (the current) -> IF, with a loop that inhibits it."""

import itertools
from typing import IO

import nir
import numpy as np

from kgc.compile.exporters.matrices import SMALLER, layer_matrix, layer_sizes, require_spiking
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


def write_nir(network: Network, entities: list[str], file: IO[bytes]) -> list[str]:
    require_spiking(network, "NIR")
    sizes = layer_sizes(network)
    weights = sum(a * b for a, b in itertools.pairwise(sizes))
    if weights > MAX_WEIGHTS:
        raise ChipError(
            f"NIR stores weights densely: this program needs {weights:,}, and the limit is "
            f"{MAX_WEIGHTS:,}. {SMALLER}"
        )
    nodes: dict[str, nir.NIRNode] = {
        "input": nir.Input(np.array(sizes[:1])),
        "output": nir.Output(np.array(sizes[-1:])),
    }
    edges: list[tuple[str, str]] = []
    sender = "input"
    for depth, layer in enumerate(network.layers):
        ones = np.ones(sizes[depth + 1])
        tau = ones * DECAY_UNITY / (layer.decay + 1)
        chain = {
            "delay": nir.Delay(np.ones(sizes[depth])),
            "weights": nir.Linear(layer_matrix(network, depth).astype(np.float32).toarray()),
            "current": nir.LI(tau=tau, r=tau, v_leak=0 * ones),
            "neurons": nir.IF(r=ones, v_threshold=ones * layer.threshold),
            "loop_delay": nir.Delay(ones),
            "inhibition": nir.Scale(-ones * (layer.inhibition << layer.inhibition_exponent)),
        }
        names = [f"{name}{depth + 1}" for name in chain]
        nodes |= dict(zip(names, chain.values(), strict=True))
        edges += zip([sender, *names], [*names, names[2]], strict=True)
        sender = names[3]
    metadata = {
        "input_steps": network.stimulus[0],
        "steps": network.steps,
        "entities": np.array([name.encode() for name in entities]),
    }
    nir.write(file, nir.NIRGraph(nodes, [*edges, (sender, "output")], metadata=metadata))
    return NOTES
