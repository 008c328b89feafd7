"""A plan as stock Lava neurons, with a Dense or a Sparse between those that touch."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
from lava.magma.core.process.ports.connection_config import ConnectionConfig
from lava.magma.core.process.ports.ports import InPort, OutPort
from lava.magma.core.process.process import AbstractProcess
from lava.magma.core.run_conditions import RunSteps
from lava.magma.core.run_configs import Loihi2SimCfg, RunConfig
from lava.proc.dense.process import Dense
from lava.proc.graded.process import GradedReluVec, GradedVec
from lava.proc.lif.process import LIF
from lava.proc.prodneuron.process import ProdNeuron
from lava.proc.sparse.process import Sparse
from scipy.sparse import csr_matrix

from kgc.hardware.lava.worker.host import Feeder, Recorder, StandIn
from kgc.hardware.lava.worker.plan import GRADED_BITS, Block, Matrix, Plan

NEURONS = {kind.__name__: kind for kind in (LIF, ProdNeuron, GradedVec, GradedReluVec)}
# Makes an adapter from a port's shape, whether it carries binary spikes, and whether to the host.
Adapter = Callable[[tuple[int], bool, bool], AbstractProcess]
# Arrays by the number of their block.
ByBlock = dict[int, np.ndarray]


class Processes:
    """`of_block[k]` is the process of the plan's block k."""

    def __init__(self, plan: Plan, adapter: Adapter = StandIn) -> None:
        self.steps = plan.steps
        self.blocks = plan.blocks
        self.config: RunConfig = Loihi2SimCfg(select_tag="fixed_pt")
        self.executable: Any = None
        self._route = plan.route
        self._adapter = adapter
        self.of_block = [self._process(block) for block in plan.blocks]
        # Each process of synapses, and the block that it feeds.
        self.synapses = {self._connect(matrix): matrix.receiver for matrix in plan.matrices}
        feeders = [process for process in self.of_block if isinstance(process, Feeder)]
        for earlier, later in itertools.pairwise(feeders):
            earlier.tie_out.connect(later.tie_in)
        self.source = feeders[0]
        self._recorders = {
            number: self._record(number, block.recording)
            for number, block in enumerate(plan.blocks)
            if block.recording
        }

    def _process(self, block: Block) -> AbstractProcess:
        if block.on_host:
            return Feeder(len(block.neurons), self.steps)
        return NEURONS[block.process](shape=(len(block.neurons),), **block.settings)

    def _connect(self, matrix: Matrix) -> AbstractProcess:
        sender, receiver = self.blocks[matrix.sender], self.blocks[matrix.receiver]
        weights = csr_matrix(matrix.weights, (len(receiver.neurons), len(sender.neurons)))
        bits = 0 if sender.spiking else GRADED_BITS
        options = {"weight_exp": matrix.exponent, "num_message_bits": bits}
        if sender.on_host and sender.spiking:
            synapses = Dense(weights=weights.toarray(), **options)
        else:
            synapses = Sparse(weights=weights, **options)
        port = self.of_block[matrix.sender].s_out
        if sender.on_host:
            self._cross(port, synapses.s_in, sender.spiking, to_host=False)
        else:
            port.connect(synapses.s_in)
        neurons = self.of_block[matrix.receiver]
        if isinstance(neurons, ProdNeuron):
            synapses.a_out.connect(neurons.a_in2 if matrix.gate else neurons.a_in1)
        else:
            synapses.a_out.connect(neurons.a_in)
        return synapses

    def _record(self, number: int, settings: dict[str, Any]) -> Recorder:
        block = self.blocks[number]
        recorder = Recorder(len(block.neurons), self.steps, **settings, unsigned=bool(self._route))
        self._cross(self.of_block[number].s_out, recorder.s_in, block.spiking, to_host=True)
        return recorder

    def _cross(self, port: OutPort, to: InPort, spiking: bool, to_host: bool) -> None:
        """Connect two ports, of which one is the host's."""
        if not self._route:
            port.connect(to)
        elif self._route.adapters:
            adapter = self._adapter(port.shape, spiking, to_host)
            port.connect(adapter.inp)
            adapter.out.connect(to)
        else:
            port.connect(to, ConnectionConfig(**self._route.connection))

    def start(self) -> None:
        self.source.create_runtime(self.config, self.executable)

    def feed(self, stimulus: dict[str, np.ndarray]) -> None:
        """Set what the feeders send in the next run, and empty the recorders."""
        for block, process in zip(self.blocks, self.of_block, strict=True):
            if block.group in stimulus:
                raster = stimulus[block.group][: self.steps]
                process.rows[:] = 0
                process.rows[: len(raster)] = raster.reshape(len(raster), -1)[:, block.neurons]
        for recorder in self._recorders.values():
            recorder.values[:] = recorder.blank

    def advance(self, steps: int) -> None:
        self.source.run(RunSteps(steps), self.config)

    def read(self) -> ByBlock:
        """Read the recorders' values, and the latches' currents."""
        values = {number: recorder.values for number, recorder in self._recorders.items()}
        latched = (number for number, block in enumerate(self.blocks) if block.latched)
        return values | {number: self.of_block[number].u.get() for number in latched}

    def run(self, stimulus: dict[str, np.ndarray]) -> ByBlock:
        """Run once more. The `config`, or the network's own gates, must have set it at rest."""
        self.feed(stimulus)
        self.advance(self.steps)
        return self.read()

    def membranes(self, stimulus: dict[str, np.ndarray], group: str) -> ByBlock:
        """Trace a population's currents and potentials, as neurons x steps x 2."""
        self.feed(stimulus)
        states: dict[int, list] = {k: [] for k, x in enumerate(self.blocks) if x.group == group}
        for _ in range(self.steps):
            self.advance(1)
            for number, seen in states.items():
                seen.append([self.of_block[number].u.get(), self.of_block[number].v.get()])
        return {number: np.transpose(seen, (2, 0, 1)) for number, seen in states.items()}
