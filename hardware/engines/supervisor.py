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
from pathlib import Path

import numpy as np
import psutil

from kgc.hardware.errors import ChipError, EngineError
from kgc.hardware.network import Network
from kgc.hardware.program import write_network
from kgc.hardware.synapses import most_synapses

WORKER = [sys.executable, "-m", "kgc.hardware.lava.worker"]
# The worker's exit code for a ChipError.
REFUSED = 2
# Time for Python's resource tracker to free the shared memory of a killed run.
GRACE_SECONDS = 3


def default_deadline(network: Network) -> float:
    """Some twenty times what two cores need."""
    return 90 + network.steps * (most_synapses(network) * 1e-7 + network.neurons * 2e-6)


def run_in_worker(
    network: Network, engine: str, generation: int, deadline: float | None
) -> tuple[list[np.ndarray], float]:
    """Run in Lava's simulation, or on a Loihi of this generation. Returns outputs and seconds."""
    deadline = deadline or default_deadline(network)
    with tempfile.TemporaryDirectory(prefix="kgc-") as name:
        folder = Path(name)
        with open(folder / "network", "wb") as file:
            write_network(network, file)
        (stage := folder / "stage").write_text("being imported")
        with open(folder / "log", "wb") as log:
            # The worker ends its group when its standard input closes, even if we are killed.
            worker = subprocess.Popen(
                [*WORKER, engine, str(generation)],
                cwd=folder,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        try:
            code = worker.wait(deadline)
        except subprocess.TimeoutExpired:
            raise EngineError(
                f"Lava did not finish within {deadline:g} s, and was stopped while "
                f"{stage.read_text()}. Allow more with --deadline, or use --engine event."
            ) from None
        finally:
            _end_group(worker)
        if code == REFUSED:
            raise ChipError((folder / "refusal").read_text(encoding="utf-8"))
        if code:
            said = "\n".join((folder / "log").read_text(errors="replace").splitlines()[-12:])
            raise EngineError(
                f"Lava failed while {stage.read_text()} (exit code {code}). Its last words:\n{said}"
            )
        with np.load(folder / "result.npz") as result:
            return [result[f"arr_{depth}"] for depth in range(len(network.layers))], float(
                result["seconds"]
            )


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
