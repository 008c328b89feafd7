"""What both exporters need: a spiking network as one dense matrix per layer."""

import numpy as np
from scipy import sparse

from kgc.hardware.errors import ChipError
from kgc.hardware.network import Network
from kgc.hardware.synapses import expand

SMALLER = "Train with a smaller --dimension or on fewer entities, or export embeddings."


def require_spiking(network: Network, format_name: str) -> None:
    if not network.spiking:
        raise ChipError(
            f"{format_name} has no neuron that computes this model's graded sums. Export a spiking "
            "model, or embeddings."
        )


def layer_sizes(network: Network) -> list[int]:
    """The input neurons, then each layer's."""
    return [network.stimulus.size, *(int(layer.used.sum()) for layer in network.layers)]


def layer_matrix(network: Network, depth: int) -> sparse.csr_matrix:
    """All of a layer's projections with their exponents applied, between the used neurons."""
    layer = network.layers[depth]
    total = sum(expand(network, depth, p).matrix() * 2**p.exponent for p in layer.projections)
    total = total[np.flatnonzero(layer.used)]  # type: ignore[index]
    return total[:, np.flatnonzero(network.layers[depth - 1].used)] if depth else total
