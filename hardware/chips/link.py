"""The way between a host and its board, and how many neurons it can read at once."""

from dataclasses import dataclass, field

import numpy as np

from kgc.hardware.host.records import require
from kgc.hardware.network.ir import Network
from kgc.hardware.network.readers import sending_to_host

# From lava-nc's compiler: 900 counters on each of a chip's three embedded cores; and 65,535
# on the direct route, of which the first two are taken.
ADAPTER_OUTPUTS, DIRECT_OUTPUTS = 2700, 65_533
CONNECTION = ("ethernet_interface", "ethernet_mac_address", "loihi_mac_address")


@dataclass(frozen=True)
class Link:
    """Spikes pass through `adapters` on each chip's embedded cores, or go directly to the host.

    `outputs` neurons can send to the host: of each chip with adapters, else of the whole board.
    `connection` has fields of Lava's ConnectionConfig, for the direct route.
    """

    adapters: bool
    outputs: int
    connection: dict[str, str] = field(default_factory=dict)

    @classmethod
    def usual(cls, adapters: bool) -> Link:
        return cls(adapters, ADAPTER_OUTPUTS if adapters else DIRECT_OUTPUTS)

    def batch_of_core(self, network: Network) -> np.ndarray:
        """Assign each core's outputs to a batch, or to -1 if it sends the host nothing.

        A network with more outputs than the link is loaded and run once for each batch.
        """
        chips = network.core_chips
        sending = np.zeros(len(chips), np.int64)
        for population in sending_to_host(network):
            sending += np.bincount(population.cores[population.used.ravel()], minlength=len(chips))
        batches = np.full(len(chips), -1)
        batch, taken = np.zeros((2, len(chips)), np.int64)
        for core in np.flatnonzero(sending):
            place = chips[core] if self.adapters else 0
            if taken[place] and taken[place] + sending[core] > self.outputs:
                batch[place] += 1
                taken[place] = 0
            batches[core] = batch[place]
            taken[place] += sending[core]
        return batches

    def batches(self, network: Network) -> int:
        return max(int(self.batch_of_core(network).max()), 0) + 1

    def check(self) -> None:
        require(self.outputs > 0, "a link needs outputs")
        require({*self.connection} <= {*CONNECTION}, f"a connection has {', '.join(CONNECTION)}")


@dataclass(frozen=True)
class Board:
    """`cores` are those of one chip."""

    generation: int = 2
    cores: int = 120
    link: Link = field(default_factory=lambda: Link.usual(adapters=False))
