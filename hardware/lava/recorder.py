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


def shared_array(size: int) -> np.ndarray:
    """Memory that forked models share: `Var.get` and `Var.set` move one value at a time."""
    return np.frombuffer(mmap.mmap(-1, 4 * size), np.int32)


class Recorder(AbstractProcess):
    """`values` holds each neuron's first spike step, or the sum of its graded spikes."""

    def __init__(self, neurons: int, steps: int, graded: bool = False) -> None:
        self.values = shared_array(neurons)
        self.values[:] = self.blank = 0 if graded else SILENT
        super().__init__(values=self.values, steps=steps, graded=graded)
        self.s_in = InPort(shape=(neurons,))


@implements(proc=Recorder, protocol=LoihiProtocol)
@requires(CPU)
class RecorderModel(PyLoihiProcessModel):
    s_in: PyInPort = LavaPyType(PyInPort.VEC_DENSE, np.int32)

    def run_spk(self) -> None:
        values, received = self.proc_params["values"], self.s_in.recv()
        if self.proc_params["graded"]:
            values += received.astype(np.int32)
        else:
            fired = np.flatnonzero(received != 0)
            step = (self.time_step - 1) % self.proc_params["steps"]
            values[fired[values[fired] == SILENT]] = step
