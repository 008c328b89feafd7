"""The Lava processes on the host: one that sends a stimulus, and one that keeps what comes back.

They have a folder to themselves: to find a process's model, Lava runs each file beside it, often.
"""

import mmap

import numpy as np
from lava.magma.core.decorator import implements, requires
from lava.magma.core.model.py.model import PyLoihiProcessModel
from lava.magma.core.model.py.ports import PyInPort, PyOutPort
from lava.magma.core.model.py.type import LavaPyType
from lava.magma.core.process.ports.ports import InPort, OutPort
from lava.magma.core.process.process import AbstractProcess
from lava.magma.core.resources import CPU
from lava.magma.core.sync.protocols.loihi_protocol import LoihiProtocol

from kgc.hardware.lava.worker.plan import GRADED_BITS, SILENT


def shared_array(*shape: int) -> np.ndarray:
    """Allocate memory that forked models share, as a `Var` moves one value at a time."""
    return np.frombuffer(mmap.mmap(-1, 4 * int(np.prod(shape))), np.int32).reshape(shape)


class Feeder(AbstractProcess):
    """Sends one row of `rows` in each step, and then begins again.

    Lava compiles only what is connected, so feeders are chained by ports that carry nothing.
    Their names sort after `s_out`, as Lava finds the ConnectionConfig of the first port alone.
    """

    def __init__(self, neurons: int, steps: int) -> None:
        self.rows = shared_array(steps, neurons)
        super().__init__(rows=self.rows)
        self.s_out = OutPort(shape=(neurons,))
        self.tie_in, self.tie_out = InPort(shape=(1,)), OutPort(shape=(1,))


@implements(proc=Feeder, protocol=LoihiProtocol)
@requires(CPU)
class FeederModel(PyLoihiProcessModel):
    s_out: PyOutPort = LavaPyType(PyOutPort.VEC_DENSE, np.int32)
    tie_in: PyInPort = LavaPyType(PyInPort.VEC_DENSE, np.int32)
    tie_out: PyOutPort = LavaPyType(PyOutPort.VEC_DENSE, np.int32)

    def run_spk(self) -> None:
        rows = self.proc_params["rows"]
        self.s_out.send(rows[(self.time_step - 1) % len(rows)])


class Recorder(AbstractProcess):
    """`values` holds each neuron's first spike step, or the sum of its graded spikes.

    With `bits`, it has a column for each bit of a graded spike: the step in which that was first
    set. A board's graded spikes come `unsigned`.
    """

    def __init__(
        self, neurons: int, steps: int, graded: bool = False, bits: int = 1, unsigned: bool = False
    ) -> None:
        self.values = shared_array(neurons * bits)
        self.values[:] = self.blank = 0 if graded else SILENT
        super().__init__(values=self.values, steps=steps, graded=graded, unsigned=unsigned)
        self.s_in = InPort(shape=(neurons,))


@implements(proc=Recorder, protocol=LoihiProtocol)
@requires(CPU)
class RecorderModel(PyLoihiProcessModel):
    s_in: PyInPort = LavaPyType(PyInPort.VEC_DENSE, np.int32)

    def run_spk(self) -> None:
        values, received = self.proc_params["values"], self.s_in.recv().astype(np.int32)
        if self.proc_params["graded"]:
            spare = 32 - GRADED_BITS if self.proc_params["unsigned"] else 0
            values += (received << spare) >> spare
            return
        bits = len(values) // len(received)
        senders = np.flatnonzero(received)
        sender, bit = np.nonzero((received[senders, None] >> np.arange(bits)) & 1)
        fired = senders[sender] * bits + bit
        values[fired[values[fired] == SILENT]] = (self.time_step - 1) % self.proc_params["steps"]


class StandIn(AbstractProcess):
    """For Intel's adapters, on the CPU. Towards the host, it drops the sign as they do."""

    def __init__(self, shape: tuple[int], spiking: bool, to_host: bool) -> None:
        super().__init__(mask=2**GRADED_BITS - 1 if to_host else -1)
        self.inp, self.out = InPort(shape=shape), OutPort(shape=shape)


@implements(proc=StandIn, protocol=LoihiProtocol)
@requires(CPU)
class StandInModel(PyLoihiProcessModel):
    inp: PyInPort = LavaPyType(PyInPort.VEC_DENSE, np.int32)
    out: PyOutPort = LavaPyType(PyOutPort.VEC_DENSE, np.int32)

    def run_spk(self) -> None:
        self.out.send(self.inp.recv().astype(np.int32) & self.proc_params["mask"])
