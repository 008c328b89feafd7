"""The worker's side of its line to `kgc.hardware.engines.supervisor`."""

import multiprocessing.connection
import multiprocessing.util
import os
import platform
import shutil
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

import numpy as np
from lava.utils import loihi

from kgc.hardware.lava.worker.board import compiled_for_board
from kgc.hardware.lava.worker.plan import Refusal, send
from kgc.hardware.lava.worker.processes import Processes
from kgc.hardware.lava.worker.reruns import rerunning_config


def serve(descriptor: int, folder: str) -> None:
    """Answer the supervisor on this descriptor. Whatever is left behind lies in `folder`."""
    os.chdir(folder)
    tempfile.tempdir = folder
    # A socket's path has at most 108 bytes, so multiprocessing must name its own from here.
    multiprocessing.util.get_temp_dir = lambda: "."  # type: ignore[assignment]
    threading.Thread(target=_end_with_parent, args=[folder], daemon=True).start()
    line = Connection(descriptor)
    try:
        _converse(line)
    except Refusal as error:
        send(line, ("refusal", str(error)))


def _converse(line: Connection) -> None:
    """Say who we are, take a plan, and then calls until None. Answers have the seconds so far."""
    seconds = 0.0

    def work(stage: str, job: Callable[[], Any]) -> Any:
        nonlocal seconds
        send(line, ("stage", stage))
        start = time.perf_counter()
        result = job()
        seconds += time.perf_counter() - start
        return result

    def answer(result: object) -> Any:
        send(line, ("done", (result, seconds)))
        return line.recv()

    versions = {"python": platform.python_version(), "numpy": np.__version__}
    plan, on_chip = answer({**versions, "loihi_extension": loihi.is_installed()})
    if on_chip:
        processes = work("compiling for the board", partial(compiled_for_board, plan))
    else:
        processes = work("building its graph", partial(Processes, plan))
    if not plan.route:
        processes.config = rerunning_config(plan.steps)
    del plan
    stopping = threading.Event()
    threading.Thread(target=_end_with_failure, args=[processes, stopping], daemon=True).start()
    work("waiting for the board" if on_chip else "starting its processes", processes.start)
    call = answer(None)
    while call is not None:
        method, *arguments = call
        call = answer(work("running", partial(getattr(processes, method), *arguments)))
    stopping.set()
    work("stopping", processes.source.stop)
    answer(None)


def _end_with_parent(folder: str) -> None:
    os.read(sys.stdin.fileno(), 1)
    shutil.rmtree(folder, ignore_errors=True)
    os.killpg(0, signal.SIGTERM)


def _end_with_failure(processes: Processes, stopping: threading.Event) -> None:
    """Exit as soon as one of Lava's processes has died. Lava would wait for it for ever."""
    while not stopping.wait(0.2):
        forking = getattr(processes.source.runtime, "_messaging_infrastructure", None)
        sentinels = [actor.sentinel for actor in forking.actors] if forking else []
        if multiprocessing.connection.wait(sentinels, timeout=0) and not stopping.is_set():
            print("a Lava process ended before its run did", file=sys.stderr, flush=True)
            os._exit(1)
