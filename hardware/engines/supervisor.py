"""Running Lava in a process group of its own, under a deadline.

Lava forks a process per node of its graph, insists on choosing the start method, and hangs when
one of them fails. A fresh interpreter keeps all of that away from the caller.
"""

import contextlib
import os
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator
from multiprocessing.connection import Pipe
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from kgc.hardware.chips.link import Board
from kgc.hardware.errors import NO_EXTENSION, ChipError, EngineError
from kgc.hardware.host.locks import Lock, in_turn
from kgc.hardware.lava.board_planning import BoardPlanner
from kgc.hardware.lava.installation import lava_python, named_python, unusable_python
from kgc.hardware.lava.planning import Planner
from kgc.hardware.lava.reading import Readings
from kgc.hardware.lava.worker import start
from kgc.hardware.lava.worker.plan import send
from kgc.hardware.network.ir import Network, Outputs, Stimuli, Stimulus
from kgc.hardware.synapses import expand, most_synapses

WORKER = start.__file__
IMPORTING = "being imported"
# Time for Python's resource tracker to free the shared memory of a killed run.
GRACE_SECONDS = 3
# A board is shared: a job may wait for hours, and Intel's compiler is slow too.
QUEUE_SECONDS = 12 * 3600


def default_deadline(network: Network, engine: str) -> float:
    """Allow some twenty times what two cores need."""
    running = network.steps * (most_synapses(network) * 1e-7 + network.neurons * 2e-6)
    return {"loihi": QUEUE_SECONDS, "lava-board": 600, "lava": 90}[engine] + running


class _Child:
    """The process of `kgc.hardware.lava.worker`, our end of the `line` to it, and its `log`."""

    def __init__(self, folder: Path) -> None:
        python = lava_python()
        self.log = folder / "log"
        self.line, theirs = Pipe()
        with theirs, open(self.log, "wb") as log:
            # The worker ends its group when its standard input closes, even if we are killed.
            try:
                self.process = subprocess.Popen(
                    [python, WORKER, str(theirs.fileno()), folder],
                    stdin=subprocess.PIPE,
                    stdout=log,
                    stderr=log,
                    pass_fds=[theirs.fileno()],
                    start_new_session=True,
                )
            except OSError as error:
                self.line.close()
                raise unusable_python(str(error.strerror)) if named_python() else error from None

    def close(self) -> None:
        """End the group. The resource tracker ignores SIGTERM, cleans up, and then leaves."""
        group = self.process.pid
        for stop in (signal.SIGTERM, signal.SIGKILL):
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(group, stop)
                os.killpg(group, signal.SIGCONT)
            end = time.monotonic() + GRACE_SECONDS
            while _group_alive(group) and time.monotonic() < end:
                time.sleep(0.01)
        self.process.communicate()
        self.line.close()


class Worker:
    """A network that a child process has loaded. Starting counts towards the first run.

    `about` has the child's versions, and whether it has Intel's extension.
    """

    def __init__(
        self,
        child: _Child,
        network: Network,
        engine: str,
        board: Board,
        batch: int,
        deadline: float,
    ) -> None:
        self._child = child
        self._network = network
        self._stage = IMPORTING
        self._deadline = deadline
        self._waited = self._its_seconds = 0.0
        self._turn = Lock()
        self._has_run = self._unanswered = False
        # We plan while the child imports Lava.
        small = network.miniature()
        expand(small, small.projections[0])  # Loading a kernel is no part of `seconds`.
        began = time.perf_counter()
        planner = Planner(network) if engine == "lava" else BoardPlanner(network, board, batch)
        plan = planner.plan()
        self._our_seconds = time.perf_counter() - began
        self._blocks = plan.blocks
        self.about = self.wait()
        if engine == "loihi" and not self.about["loihi_extension"]:
            raise ChipError(NO_EXTENSION)
        self.ask((plan, engine == "loihi"))

    @property
    def seconds(self) -> float:
        return self._our_seconds + self._its_seconds

    def run(self, stimulus: Stimulus) -> Outputs:
        network = self._network
        readings = self._call("run", stimulus)
        return {name: readings.output(network.population(name)) for name in network.outputs}

    def membranes(self, stimulus: Stimulus) -> np.ndarray:
        last = self._network.populations[-1]
        return self._call("membranes", stimulus, last.name).membranes(last)

    @in_turn
    def _call(self, method: str, stimulus: Stimulus, *more: object) -> Readings:
        self._network.check_stimulus(stimulus)
        values = self.ask((method, stimulus, *more))
        self._has_run = True
        self._waited = 0.0
        return Readings(self._network, self._blocks, values)

    def run_many(self, stimuli: Stimuli) -> Outputs:
        self._network.check_stimuli(stimuli)
        runs = [self.run(stimuli.dense(run, self._network)) for run in range(stimuli.runs)]
        return {name: np.stack([run[name] for run in runs]) for name in self._network.outputs}

    def ask(self, request: object) -> Any:
        if self._unanswered:
            # The next answer would be to that call.
            raise EngineError("an earlier call to Lava was cut short. Load the network again.")
        self._unanswered = True
        with contextlib.suppress(ConnectionError):  # `wait` says why the worker is gone.
            send(self._child.line, request)
        result = self.wait()
        self._unanswered = False
        return result

    def wait(self) -> Any:
        began = time.monotonic() - self._waited
        while (waited := time.monotonic() - began) < self._deadline:
            kind, content = self._receive()
            if kind == "stage":
                self._stage = content
            elif kind == "refusal":
                raise ChipError(content)
            elif kind == "done":
                result, self._its_seconds = content
                self._waited = waited
                return result
        raise EngineError(
            f"Lava did not finish within {self._deadline:g} s, and was stopped while "
            f"{self._stage}. Allow more with --deadline, or use --engine event."
        )

    def _receive(self) -> tuple[str, Any]:
        # Lava's processes inherit the line, so it may stay open after the worker has died.
        ended = self._child.process.poll() is not None
        with contextlib.suppress(EOFError, ConnectionError):
            if self._child.line.poll(0.05):
                return self._child.line.recv()
        if ended:
            raise self._failure()
        return "nothing", None

    def _failure(self) -> Exception:
        lines = self._child.log.read_text(errors="replace").strip().splitlines()
        if self._stage == IMPORTING and named_python():
            return unusable_python(lines[-1] if lines else "it ended without a word")
        said = "\n".join(lines[-12:])
        return EngineError(f"Lava failed while {self._stage}. Its last words:\n{said}")

    def stop(self) -> None:
        """Let Lava end by itself. It cannot do so before its first run, nor during one."""
        if self._has_run and not self._unanswered:
            self.ask(None)


@contextlib.contextmanager
def supervised(
    network: Network, engine: str, board: Board, deadline: float | None, batch: int = 0
) -> Iterator[Worker]:
    """Load the network in Lava's simulation; or on a board, which reads one `batch` of outputs."""
    owner = os.getpid()
    deadline = deadline or default_deadline(network, engine)
    folder = Path(tempfile.mkdtemp(prefix="kgc-"))
    child = None
    try:
        child = _Child(folder)
        worker = Worker(child, network, engine, board, batch, deadline)
        yield worker
        if os.getpid() == owner:
            worker.stop()
    finally:
        # A forked child leaves the worker to its parent.
        if os.getpid() == owner:
            if child:
                child.close()
            shutil.rmtree(folder, ignore_errors=True)


def _group_alive(group: int) -> bool:
    for pid in psutil.pids():
        with contextlib.suppress(OSError, psutil.Error):
            if os.getpgid(pid) == group and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
                return True
    return False
