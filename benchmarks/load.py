"""Training while other programs keep every core busy."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from benchmarks.common import Row, Workspace, main, measured

# torch comes first, so that OpenMP has read its environment before kgc can set it.
API = "import sys, torch, kgc; kgc.train(sys.argv[1], wave=False)"


@contextmanager
def _rivals(count: int) -> Iterator[None]:
    loops = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(count)]
    try:
        yield
    finally:
        for loop in loops:
            loop.kill()
            loop.wait()


def busy_machine(space: Workspace) -> Iterator[Row]:
    """One endless loop for each core leaves training half of the processor."""
    for name in space.chosen("umls"):
        graph = space.data / name
        routes = {
            "command line": (
                "-m",
                "kgc",
                "train",
                graph,
                "--no-wave",
                "-o",
                space.models / "busy.pt",
            ),
            "Python, after importing torch": ("-c", API, graph),
        }
        for route, command in routes.items():
            quiet = min(measured(*command)[0] for _ in range(2))
            with _rivals(os.cpu_count() or 1):
                busy = measured(*command)[0]
            yield {"route": route, "quiet s": quiet, "busy s": busy, "ratio": busy / quiet}


if __name__ == "__main__":
    main(busy_machine)
