"""The process in which the supervisor runs Lava. It works in the current folder."""

import os
import shutil
import signal
import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
import psutil

from kgc.hardware.engines.supervisor import REFUSED
from kgc.hardware.errors import ChipError
from kgc.hardware.lava.board import board_graph
from kgc.hardware.lava.graph import STOPPING, build_graph
from kgc.hardware.program import read_network
from kgc.hardware.synapses import count_synapses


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


def main(engine: str, generation: int) -> None:
    stopping = threading.Event()

    def enter(stage: str) -> None:
        Path("stage").write_text(stage)
        if stage == STOPPING:
            stopping.set()

    # What multiprocessing leaves behind goes with our folder. A socket's path must be short.
    tempfile.tempdir = "."
    threading.Thread(target=_end_with_parent, daemon=True).start()
    enter("building its graph")
    with open("network", "rb") as file:
        network = read_network(file)
    count_synapses(network.miniature())
    start = time.perf_counter()
    graph = board_graph(network, generation) if engine == "loihi" else build_graph(network)
    _end_with_first_failure(stopping)
    outputs = graph.run(enter)
    np.savez("result.npz", *outputs, seconds=time.perf_counter() - start)


if __name__ == "__main__":
    try:
        main(sys.argv[1], int(sys.argv[2]))
    except ChipError as error:
        Path("refusal").write_text(str(error), encoding="utf-8")
        sys.exit(REFUSED)
