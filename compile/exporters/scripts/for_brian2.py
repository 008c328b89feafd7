"""An embedding network from kgc, in Brian2 with Loihi's integer arithmetic.

    python SCRIPT spikes.npz [--cpp FOLDER]

The weights are beside this script, in NAME.network.npz. The output has `entities`, and
`first_spike` (entities x neurons): the step, or -1 for a silent neuron.
"""

import argparse
import sys
from pathlib import Path
from typing import Any

import numpy as np

# Weights and thresholds meet the state at this scale, and decays are in these units.
STATE_SCALE, DECAY_UNITY = 64, 4096


def build(network: Any) -> tuple[Any, Any]:
    """Build the Brian2 network, one step a millisecond, and a monitor of its last layer."""
    import brian2 as b

    b.defaultclock.dt = b.ms
    inputs = network["input_steps"]
    sender = b.SpikeGeneratorGroup(len(inputs), np.arange(len(inputs)), inputs * b.ms)
    parts = [sender]
    for k, size in enumerate(network["neurons"].tolist()):
        group = b.NeuronGroup(
            size,
            "u : integer\nv : integer\narriving : integer",
            threshold=f"v > {network['threshold'][k] * STATE_SCALE}",
            reset=f"v = 0\narriving -= {network['inhibition'][k] * STATE_SCALE}",
        )
        kept = 1 - int(network["decay"][k]) / DECAY_UNITY
        group.run_regularly(f"u = int(u * {kept!r}) + arriving\nv += u\narriving = 0")
        synapses = b.Synapses(sender, group, "w : integer", on_pre="arriving += w")
        synapses.connect(i=network[f"source{k}"], j=network[f"target{k}"])
        synapses.w = network[f"weight{k}"] * STATE_SCALE
        parts += [group, synapses]
        sender = group
    monitor = b.SpikeMonitor(sender)
    return b.Network(*parts, monitor), monitor


def first_spikes(network: Any, cpp_folder: str | None = None) -> np.ndarray:
    import brian2 as b

    if cpp_folder:
        b.set_device("cpp_standalone", directory=cpp_folder, with_output=False)
    else:
        b.prefs.codegen.target = "numpy"
    built, monitor = build(network)
    built.run(int(network["steps"]) * b.ms)
    first = np.full(len(monitor.source) + 1, -1)
    first[monitor.i[:][::-1]] = np.rint(monitor.t[:] / b.ms)[::-1]
    return first[network["outputs"]]


if __name__ == "__main__":
    del sys.path[0]  # This script may be called brian2.py.
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("output", help="an .npz file for the first spikes")
    parser.add_argument("--cpp", metavar="FOLDER", help="build and run C++ there")
    arguments = parser.parse_args()
    stored = np.load(Path(__file__).with_suffix(".network.npz"))
    spikes = first_spikes(stored, arguments.cpp)
    np.savez(arguments.output, entities=stored["entities"], first_spike=spikes)
