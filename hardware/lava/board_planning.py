"""The plan for a real Loihi. None of this has run on a chip.

Lava numbers cores in the order of the processes, and fills one chip after another. A placement is
numbered in the same way, so each run of one population's cores becomes a process, in that order.
"""

from dataclasses import replace

import numpy as np

from kgc.hardware.chips.link import Board
from kgc.hardware.errors import ChipError
from kgc.hardware.lava.planning import Planner
from kgc.hardware.lava.worker.plan import Plan, Route
from kgc.hardware.network.ir import Input, Network, Population

# Lava's compiler recurses once for each process, and fails at about 1,000.
MOST_PROCESSES = 600


class BoardPlanner(Planner):
    """Of the outputs, only those of one `batch` reach the host."""

    def __init__(self, network: Network, board: Board, batch: int) -> None:
        super().__init__(network)
        chips = network.core_chips
        in_order = np.array_equal(chips, np.arange(len(chips)) // board.cores)
        if not in_order or any(projection.exponent < 0 for projection in network.projections):
            raise ChipError("this program is too old for a board. Compile its model again.")
        self._route = Route(board.generation, board.link.adapters, board.link.connection)
        self._read = board.link.batch_of_core(network) == batch
        owner = np.zeros(len(chips), np.int64)
        for number, population in enumerate(network.populations):
            owner[population.cores[population.used.ravel()]] = number
        # An adapter serves one chip.
        traits = [owner, self._read, chips] if board.link.adapters else [owner, self._read]
        self._run_of_core = np.diff(traits, prepend=-1).any(axis=0).cumsum()

    def parts(self, population: Population) -> list[np.ndarray]:
        neurons = population.in_core_order()
        runs = self._run_of_core[population.cores[neurons]]
        return np.split(neurons, np.flatnonzero(np.diff(runs)) + 1)

    def feeder(self, group: Input, heard: np.ndarray) -> int:
        """Make a feeder for each matrix, as Lava gives a port from the host just one receiver."""
        return self.new_feeder(group, heard)

    def reads(self, core: int) -> bool:
        return bool(self._read[core])

    def plan(self, readout: bool = True) -> Plan:
        plan = super().plan(readout)
        feeders = sum(block.on_host for block in plan.blocks)
        recorders = sum(bool(block.recording) for block in plan.blocks)
        adapters = feeders + recorders if self._route.adapters else 0
        processes = len(plan.blocks) + len(plan.matrices) + recorders + adapters
        if processes > MOST_PROCESSES:
            raise ChipError(
                f"the board's graph has {processes:,} processes, and Lava's compiler is safe with "
                f"{MOST_PROCESSES}. Compile with a lower --max-chips."
            )
        return replace(plan, route=self._route)
