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
    """List each population's neuron, and its weights from the one before, exponents applied."""
    require_spiking(network, format_name)
    chain = []
    before = network.inputs[0].name
    heard = np.arange(network.inputs[0].size)
    for population in network.populations:
        projections = network.into(population)
        assert population.neuron.spiking
        if {projection.sender for projection in projections} != {before}:
            raise ChipError(f"only a chain of populations can be exported as {format_name}.")
        first, *rest = (expand(network, p).matrix() * 2**p.exponent for p in projections)
        neurons = np.flatnonzero(population.used)
        chain.append((population.neuron, sum(rest, first)[neurons][:, heard]))
        before, heard = population.name, neurons
    return chain
