"""The engines beside a bare graph of stock Lava processes, and beside Brian2's C++ mode."""

import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import psutil

import kgc
from benchmarks.common import Row, Workspace, command_line, main, measured
from kgc.compile.exporters.scripts import for_brian2
from kgc.compile.program import Program
from kgc.hardware.engines.engine import Engine
from kgc.hardware.engines.supervisor import WORKER
from tests.peers import NEST_PYTHON

# The stock processes alone: no readout, and the weights expanded before the clock starts.
BARE = """
import sys, time, kgc
graph = kgc.lava_graph(sys.argv[1], readout=False)
start = time.perf_counter()
graph.run()
print(time.perf_counter() - start)
"""


def _median_seconds(program: object, engine: str, repeats: int) -> float:
    return statistics.median(
        kgc.run(program, engine=engine).summary["seconds"] for _ in range(repeats)
    )


def lava(space: Workspace) -> Iterator[Row]:
    for name in space.chosen("umls", "codex-s"):
        program = kgc.load(space.program(name))
        event, whole = _median_seconds(program, "event", 15), _median_seconds(program, "lava", 3)
        bare = statistics.median(
            float(measured("-c", BARE, space.program(name))[2]) for _ in range(3)
        )
        differing = kgc.verify(program)["differing"]
        yield {
            "graph": name,
            "event s": event,
            "lava s": whole,
            "bare s": bare,
            "lava / event": whole / event,
            "lava / bare": whole / bare,
            "differing": differing,
        }


def reruns(space: Workspace) -> Iterator[Row]:
    """A network loaded once: the first run, with loading, and the later ones."""
    for name in space.chosen("umls", "codex-s"):
        program = kgc.load(space.program(name))
        with Engine("lava").load(program.network) as lava:
            totals = []
            for _ in range(4):
                lava.run(program.stimulus)
                totals.append(lava.seconds)
        yield {"graph": name, "first s": totals[0], "later s": float(np.median(np.diff(totals)))}


def repeated_runs(space: Workspace) -> Iterator[Row]:
    """What is left in this session and on the machine after many Lava runs."""
    program, session = kgc.load(space.program("countries-s1")), psutil.Process()
    for runs in (1, 49):
        _median_seconds(program, "lava", runs)
        workers = sum(WORKER in (p.info["cmdline"] or []) for p in psutil.process_iter(["cmdline"]))
        yield {
            "more runs": runs,
            "processes": workers,
            "descriptors": session.num_fds(),
            "shared memory": len(list(Path("/dev/shm").iterdir())),
        }


def brian2(space: Workspace) -> Iterator[Row]:
    for name in space.chosen("codex-s"):
        program = kgc.load(space.program(name))
        theirs, first = min(
            (_run_brian2(program, threads) for threads in (0, 2)), key=lambda run: run[0]
        )
        ours, same = (
            _median_seconds(program, "event", 15),
            first == kgc.run(program, engine="event").first_spike.ravel(),
        )
        yield {
            "graph": name,
            "event s": ours,
            "Brian2 s": theirs,
            "ratio": theirs / ours,
            "equal spikes": float(same.mean()),
        }


def _run_brian2(program: Program, threads: int) -> tuple[float, np.ndarray]:
    """The seconds of Brian2's simulation loop alone, and the last layer's first spikes."""
    import brian2 as b

    b.set_device("cpp_standalone", build_on_run=False)
    b.device.reinit()
    b.prefs.devices.cpp_standalone.openmp_threads = threads
    with tempfile.TemporaryDirectory() as folder:
        kgc.export(program, Path(folder, "net.py"), format="brian2")
        first = for_brian2.first_spikes(np.load(Path(folder, "net.network.npz")), f"{folder}/cpp")
        return b.device._last_run_time, first.ravel()


def exports(space: Workspace) -> Iterator[Row]:
    """The exported scripts, as a user runs them."""
    for name, form in (("codex-s", "brian2"), ("umls", "pynn")):
        program, script, spikes = (
            space.program(name),
            space.models / "net.py",
            space.models / "s.npz",
        )
        exporting = command_line("export", program, "--format", form, "-o", script, "--force")[:2]
        running = measured(script, spikes, python=NEST_PYTHON if form == "pynn" else None)[:2]
        apart = np.load(spikes)["first_spike"] - kgc.run(program, engine="event").first_spike
        yield {
            "graph": name,
            "format": form,
            "equal spikes": float((apart == 0).mean()),
            "most steps apart": int(np.abs(apart).max()),
            "export": "{:.0f} s, {:.1f} GB".format(*exporting),
            "run": "{:.0f} s, {:.1f} GB".format(*running),
        }


if __name__ == "__main__":
    main(lava, reruns, repeated_runs, brian2, exports)
