"""The process in which the supervisor runs Lava. It works in the current folder."""

import functools
import os
import shutil
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import psutil

from kgc.hardware.errors import ChipError
from kgc.hardware.lava.board import board_graph, rehearsal
from kgc.hardware.lava.building import Builder
from kgc.hardware.lava.reruns import rerunning_config
from kgc.hardware.synapses import expand


def _end_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    shutil.rmtree(Path.cwd(), ignore_errors=True)
    os.killpg(0, signal.SIGTERM)


def _end_with_first_failure(stopping: threading.Event) -> None:
    """Lava would wait for a dead process for ever.

    Each is noted as it is forked: one that dies early is reaped when the next one starts.
    """
    worker = psutil.Process()
    forked: set[psutil.Process] = set()

    def note_children() -> None:
        forked.update(worker.children() if os.getpid() == worker.pid else [])

    def watch() -> None:
        while not stopping.wait(0.2):
            if not all(map(_alive, set(forked))) and not stopping.is_set():
                print("a Lava process ended before its run did", file=sys.stderr, flush=True)
                os._exit(1)

    os.register_at_fork(after_in_parent=note_children)
    threading.Thread(target=watch, daemon=True).start()


def _alive(process: psutil.Process) -> bool:
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def serve(line: Connection) -> None:
    """Take a network, then calls on its graph until None. Answers have the seconds so far."""
    seconds, stopping = 0.0, threading.Event()

    def work(stage: str, job: Callable[[], Any]) -> Any:
        nonlocal seconds
        line.send(("stage", stage))
        start, result = time.perf_counter(), job()
        seconds += time.perf_counter() - start
        return result

    def answer(result: object) -> Any:
        line.send(("done", (result, seconds)))
        return line.recv()

    network, engine, board, batch = answer(None)
    small = network.miniature()
    expand(small, small.projections[0])
    if engine == "lava":
        graph = work("building its graph", Builder(network).build)
        graph.config = rerunning_config(network.steps)
    else:
        build = board_graph if engine == "loihi" else rehearsal
        graph = work("compiling for the board", lambda: build(network, board, batch))
    _end_with_first_failure(stopping)
    work("waiting for the board" if engine == "loihi" else "starting its processes", graph.start)
    call = answer(None)
    while call is not None:
        method, stimulus = call
        call = answer(work("running", functools.partial(getattr(graph, method), stimulus)))
    stopping.set()
    work("stopping", graph.source.stop)
    answer(None)


if __name__ == "__main__":
    # What multiprocessing leaves behind goes with our folder. A socket's path must be short.
    tempfile.tempdir = "."
    threading.Thread(target=_end_with_parent, daemon=True).start()
    to_supervisor = Connection(int(sys.argv[1]))
    try:
        serve(to_supervisor)
    except ChipError as error:
        to_supervisor.send(("refusal", str(error)))
