"""NIR: each layer as Linear -> CubaLIF, with a diagonal loop that inhibits all but the last.

These are the nodes that Norse, snnTorch and Rockpool all have. None of them shares a Delay.
"""

import itertools
from typing import IO, Any

import nir
import numpy as np

from kgc.compile.exporters.matrices import chain_of
from kgc.hardware.network.formats import DECAY_UNITY
from kgc.hardware.network.ir import Network

# The dense weights of one file: 270 MB once it is loaded.
MOST_WEIGHTS = 2**26
# The membrane's time constant, in steps: it hardly leaks.
NO_LEAK = 1e6
# snnTorch has this dt built in, and insists on r = tau_mem / dt. The threshold makes up for it.
SNNTORCH_DT = 1e-4


def fullness(network: Network) -> float:
    """Tell how full a network makes one file, in proportion to its neurons."""
    sizes = [network.inputs[0].size, *(int(each.used.sum()) for each in network.populations)]
    forward = sum(before * size for before, size in itertools.pairwise(sizes))
    loops = sum(2 * size**2 for size in sizes[1:-1])
    return ((forward + loops) / MOST_WEIGHTS) ** 0.5


def nir_notes(dt: float) -> list[str]:
    other_dt = [] if dt == SNNTORCH_DT else [f"snnTorch and Rockpool need --dt {SNNTORCH_DT:g}."]
    return [
        f"Simulate with dt = {dt:g}, for metadata['steps'] steps. Send input neuron k one spike at "
        "step metadata['input_steps'][k].",
        *other_dt,
        "Without delays, spikes come metadata['steps_early'] steps before the chip's.",
        "The last layer has no inhibition: only each neuron's first spike counts.",
        "NIR cannot express integer rounding, wrap-around and saturation, sparse storage, or the "
        "placement on cores.",
    ]


def write_nir(network: Network, metadata: dict[str, Any], file: IO[bytes], dt: float) -> None:
    nodes: dict[str, nir.NIRNode] = {"input": nir.Input(np.array([network.inputs[0].size]))}
    edges: list[tuple[str, str]] = []
    sender = "input"
    for depth, (lif, matrix) in enumerate(chain_of(network, "NIR"), 1):
        weights, neurons = f"weights{depth}", f"neurons{depth}"
        ones = np.ones(matrix.shape[0])
        tau = DECAY_UNITY / (lif.decay + 1)
        nodes[weights] = nir.Linear(matrix.astype(np.float32).toarray())
        nodes[neurons] = nir.CubaLIF(
            tau_syn=ones * tau * dt,
            w_in=ones * tau,
            tau_mem=ones * NO_LEAK * dt,
            r=ones * NO_LEAK * dt / SNNTORCH_DT,
            v_leak=ones * 0,
            v_threshold=ones * lif.threshold * dt / SNNTORCH_DT,
        )
        edges += [(sender, weights), (weights, neurons)]
        if depth < len(network.populations):
            # snnTorch takes a loop of one node for a subgraph, which it then fails to load.
            copy, loop = f"copy{depth}", f"loop{depth}"
            inhibition = np.float32(lif.scaled_inhibition)
            identity = np.eye(len(ones), dtype=np.float32)
            nodes[copy], nodes[loop] = nir.Linear(identity), nir.Linear(-inhibition * identity)
            edges += [(neurons, copy), (copy, loop), (loop, neurons)]
        sender = neurons
    nodes["output"] = nir.Output(np.array([network.populations[-1].used.sum()]))
    edges.append((sender, "output"))
    names = np.array([name.encode() for name in metadata["entities"]])
    more = {"dt": dt, "steps_early": len(network.populations), "entities": names}
    nir.write(file, nir.NIRGraph(nodes, edges, metadata=metadata | more))
