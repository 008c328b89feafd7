"""The process in which the supervisor runs Lava. It works in the current folder."""

import os
import signal
import sys
import threading
import time
from pathlib import Path

import numpy as np
import psutil

from kgc.hardware.engines.supervisor import REFUSED
from kgc.hardware.errors import ChipError
from kgc.hardware.lava.board import board_graph
from kgc.hardware.lava.graph import build_graph
from kgc.hardware.program import read_network
from kgc.hardware.synapses import count_synapses


def _end_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os.killpg(0, signal.SIGTERM)


def _end_with_first_failure(running: threading.Event) -> None:
    """Lava would wait for a dead process for ever."""
    while running.wait():
        time.sleep(0.2)
        try:
            dead = any(
                child.status() == psutil.STATUS_ZOMBIE for child in psutil.Process().children()
            )
        except psutil.NoSuchProcess:
            dead = True
        if dead and running.is_set():
            print("a Lava process ended before its run did", file=sys.stderr, flush=True)
            os._exit(1)


def main(generation: int) -> None:
    threading.Thread(target=_end_with_parent, daemon=True).start()
    with open("network", "rb") as file:
        network = read_network(file)
    count_synapses(network.miniature())
    start = time.perf_counter()
    graph = board_graph(network, generation) if generation else build_graph(network)
    running = threading.Event()
    threading.Thread(target=_end_with_first_failure, args=(running,), daemon=True).start()
    outputs = graph.run(running)
    np.savez("result.npz", *outputs, seconds=time.perf_counter() - start)


if __name__ == "__main__":
    try:
        main(int(sys.argv[1]))
    except ChipError as error:
        Path("refusal").write_text(str(error), encoding="utf-8")
        sys.exit(REFUSED)
