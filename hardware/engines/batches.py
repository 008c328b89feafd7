"""Running a network on a board, which can read only so many outputs of one run."""

from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack

import numpy as np

from kgc.hardware.engines.supervisor import Worker
from kgc.hardware.host.locks import Lock, in_turn
from kgc.hardware.network.ir import Network, Outputs, Stimuli, Stimulus


class InBatches:
    """Nothing clears a board's neurons, so each run loads the network anew, once for each batch.

    The runs of `run_many` share a load: they must end at rest, as the answer network's do.
    """

    def __init__(
        self,
        network: Network,
        batches: int,
        load: Callable[[int], AbstractContextManager[Worker]],
        kept: ExitStack,
    ) -> None:
        self._network = network
        self._batches = batches
        self._load = load
        self._kept = kept
        self._workers: list[Worker] = []
        self._loaded: Worker | None = None
        self._turn = Lock()

    @property
    def seconds(self) -> float:
        return sum(worker.seconds for worker in self._workers)

    def run(self, stimulus: Stimulus) -> Outputs:
        return self._joined(self._each(lambda worker: worker.run(stimulus), self._batches))

    @in_turn
    def run_many(self, stimuli: Stimuli) -> Outputs:
        if self._batches > 1:
            return self._joined(self._each(lambda worker: worker.run_many(stimuli), self._batches))
        if not self._loaded:
            self._loaded = self._kept.enter_context(self._load(0))
            self._workers.append(self._loaded)
        return self._loaded.run_many(stimuli)

    def membranes(self, stimulus: Stimulus) -> np.ndarray:
        return self._each(lambda worker: worker.membranes(stimulus), 1)[0]

    def _each(self, job: Callable[[Worker], object], batches: int) -> list:
        results = []
        for batch in range(batches):
            with self._load(batch) as worker:
                self._workers.append(worker)
                results.append(job(worker))
        return results

    def _joined(self, parts: list[Outputs]) -> Outputs:
        """Join the batches' outputs. A neuron is blank in every batch but its own."""
        joined = parts[0]
        for part in parts[1:]:
            for name, values in part.items():
                blank = self._network.population(name).blank
                joined[name] = np.where(values == blank, joined[name], values)
        return joined
