"""Running Lava in a process group of its own, under a deadline.

Lava forks a process per node of its graph, insists on choosing the start method, and hangs when
one of them fails. A fresh interpreter keeps all of that away from the caller.
"""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from multiprocessing.connection import Pipe
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from kgc.hardware.errors import ChipError, EngineError
from kgc.hardware.link import Board
from kgc.hardware.network import Network, Outputs, Stimuli, Stimulus
from kgc.hardware.synapses import most_synapses

WORKER = [sys.executable, "-m", "kgc.hardware.lava.worker"]
# Time for Python's resource tracker to free the shared memory of a killed run.
GRACE_SECONDS = 3
# A board is shared: a job may wait for hours, and Intel's compiler is slow too.
QUEUE_SECONDS = 12 * 3600


def default_deadline(network: Network, engine: str) -> float:
    """Some twenty times what two cores need."""
    running = network.steps * (most_synapses(network) * 1e-7 + network.neurons * 2e-6)
    return {"loihi": QUEUE_SECONDS, "lava-board": 600, "lava": 90}[engine] + running


class Worker:
    """Our end of the line to `kgc.hardware.lava.worker`. Starting counts towards the first run."""

    def __init__(self, network: Network, folder: Path, deadline: float) -> None:
        self.seconds, self._network, self._log = 0.0, network, folder / "log"
        self._stage, self._deadline, self._waited = "being imported", deadline, 0.0
        self._line, theirs = Pipe()
        with theirs, open(self._log, "wb") as log:
            # The worker ends its group when its standard input closes, even if we are killed.
            self.process = subprocess.Popen(
                [*WORKER, str(theirs.fileno())],
                cwd=folder,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )

    def run(self, stimulus: Stimulus) -> Outputs:
        return self._on("run_on", stimulus)

    def membranes(self, stimulus: Stimulus) -> np.ndarray:
        return self._on("membranes", stimulus)

    def _on(self, method: str, stimulus: Stimulus) -> Any:
        self._network.check_stimulus(stimulus)
        result, self._waited = self.ask((method, stimulus)), 0.0
        return result

    def run_many(self, stimuli: Stimuli) -> Outputs:
        self._network.check_stimuli(stimuli)
        runs = [self.run(stimuli.dense(run, self._network)) for run in range(stimuli.runs)]
        return {name: np.stack([run[name] for run in runs]) for name in self._network.outputs}

    def ask(self, request: object) -> Any:
        with contextlib.suppress(ConnectionError):  # `wait` says why the worker is gone.
            self._line.send(request)
        return self.wait()

    def wait(self) -> Any:
        start = time.monotonic() - self._waited
        while (waited := time.monotonic() - start) < self._deadline:
            kind, content = self._receive()
            if kind == "stage":
                self._stage = content
            elif kind == "refusal":
                raise ChipError(content)
            elif kind == "done":
                result, self.seconds = content
                self._waited = waited
                return result
        raise EngineError(
            f"Lava did not finish within {self._deadline:g} s, and was stopped while "
            f"{self._stage}. Allow more with --deadline, or use --engine event."
        )

    def _receive(self) -> tuple[str, Any]:
        # Lava's processes inherit the line, so it may stay open after the worker has died.
        ended = self.process.poll() is not None
        with contextlib.suppress(EOFError, ConnectionError):
            if self._line.poll(0.05):
                return self._line.recv()
        if ended:
            said = "\n".join(self._log.read_text(errors="replace").splitlines()[-12:])
            raise EngineError(f"Lava failed while {self._stage}. Its last words:\n{said}")
        return "nothing", None

    def close(self) -> None:
        _end_group(self.process)
        self._line.close()


@contextlib.contextmanager
def supervised(
    network: Network, engine: str, board: Board, deadline: float | None, batch: int = 0
) -> Iterator[Worker]:
    """Load the network in Lava's simulation; or on a board, which reads one `batch` of outputs."""
    with tempfile.TemporaryDirectory(prefix="kgc-") as folder:
        worker = Worker(network, Path(folder), deadline or default_deadline(network, engine))
        with contextlib.closing(worker):
            worker.wait()
            worker.ask((network, engine, board, batch))
            yield worker
            worker.ask(None)


def _end_group(worker: subprocess.Popen) -> None:
    """Terminate first: the resource tracker ignores that, cleans up, and leaves by itself."""
    for stop in (signal.SIGTERM, signal.SIGKILL):
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(worker.pid, stop)
            os.killpg(worker.pid, signal.SIGCONT)
        end = time.monotonic() + GRACE_SECONDS
        while _group_alive(worker.pid) and time.monotonic() < end:
            time.sleep(0.01)
    worker.communicate()


def _group_alive(group: int) -> bool:
    for pid in psutil.pids():
        with contextlib.suppress(OSError, psutil.Error):
            if os.getpgid(pid) == group and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
                return True
    return False
