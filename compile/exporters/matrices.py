"""What the exporters need: a chain of spiking populations, with one matrix into each."""

import numpy as np
from scipy import sparse

from kgc.hardware.errors import ChipError
from kgc.hardware.network.ir import Network
from kgc.hardware.network.neurons import Lif
from kgc.hardware.synapses import expand


def require_spiking(network: Network, format_name: str) -> None:
    if not network.spiking:
        raise ChipError(
            f"{format_name} has no neuron that computes this model's graded sums. Export a "
            "spiking model, or embeddings."
        )


def chain_of(network: Network, format_name: str) -> list[tuple[Lif, sparse.csr_matrix]]:
    """Each population's neuron, and its weights from the one before, with exponents applied."""
    require_spiking(network, format_name)
    chain, before = [], network.inputs[0].name
    heard = np.arange(sizes_of(network)[0])
    for population in network.populations:
        projections = network.into(population)
        assert isinstance(population.neuron, Lif)
        if {projection.sender for projection in projections} != {before}:
            raise ChipError(f"only a chain of populations can be exported as {format_name}.")
        first, *rest = (expand(network, p).matrix() * 2**p.exponent for p in projections)
        neurons = np.flatnonzero(population.used)
        chain.append((population.neuron, sum(rest, first)[neurons][:, heard]))
        before, heard = population.name, neurons
    return chain


def sizes_of(network: Network) -> list[int]:
    """The input neurons, then each population's."""
    inputs = network.inputs[0].nodes * network.inputs[0].width
    return [inputs, *(int(population.used.sum()) for population in network.populations)]
