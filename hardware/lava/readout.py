"""A Lava process that keeps one number per neuron, and hands them all over at once."""

import mmap

import numpy as np
from lava.magma.core.decorator import implements, requires
from lava.magma.core.model.py.model import PyLoihiProcessModel
from lava.magma.core.model.py.ports import PyInPort
from lava.magma.core.model.py.type import LavaPyType
from lava.magma.core.process.ports.ports import InPort
from lava.magma.core.process.process import AbstractProcess
from lava.magma.core.resources import CPU
from lava.magma.core.sync.protocols.loihi_protocol import LoihiProtocol

from kgc.hardware.network import SILENT


class Readout(AbstractProcess):
    """`values` holds each neuron's first spike step, or the sum of its graded spikes.

    They lie in memory that the forked model shares: `Var.get` would move them one at a time.
    """

    def __init__(self, neurons: int, graded: bool = False) -> None:
        self.values = np.frombuffer(mmap.mmap(-1, 4 * neurons), np.int32)
        self.values[:] = 0 if graded else SILENT
        super().__init__(values=self.values, graded=graded)
        self.s_in = InPort(shape=(neurons,))


@implements(proc=Readout, protocol=LoihiProtocol)
@requires(CPU)
class ReadoutModel(PyLoihiProcessModel):
    s_in: PyInPort = LavaPyType(PyInPort.VEC_DENSE, np.int32)

    def run_spk(self) -> None:
        values, received = self.proc_params["values"], self.s_in.recv()
        if self.proc_params["graded"]:
            values += received.astype(np.int32)
        else:
            fired = np.flatnonzero(received != 0)
            values[fired[values[fired] == SILENT]] = self.time_step - 1
