"""An embedding network from kgc, in PyNN: IF_curr_exp neurons that do not leak, and fire once.

    python SCRIPT spikes.npz [--backend nest]

The weights are beside this script, in NAME.network.npz. The output has `entities`, and
`first_spike` (entities x neurons): the chip's step, or -1 for a silent neuron.
"""

import argparse
import importlib
import math
import sys
from pathlib import Path
from typing import Any

import numpy as np

DECAY_UNITY = 4096
# In milliseconds. One step is one millisecond.
NO_LEAK = 1e9
# When step 0 ends. NEST takes no input spike before this.
FIRST_TIME = 2.0


def build(sim: Any, network: Any) -> Any:
    """Set `sim` up with the network, and return its last layer. Thresholds are 1 mV."""
    sim.setup(timestep=1.0, min_delay=1.0, spike_precision="on_grid")
    times = [[step + FIRST_TIME] for step in network["input_steps"].tolist()]
    sender = sim.Population(len(times), sim.SpikeSourceArray(spike_times=times))
    for k, size in enumerate(network["neurons"].tolist()):
        lost = network["decay"][k] / DECAY_UNITY
        tau = -1 / math.log1p(-lost)
        currents = {"tau_syn_E": tau, "tau_syn_I": tau, "tau_refrac": 2.0 * network["steps"]}
        potentials = {"v_rest": 0.0, "v_reset": 0.0, "v_thresh": 1.0}
        neuron = sim.IF_curr_exp(cm=1.0, tau_m=NO_LEAK, **currents, **potentials)
        layer = sim.Population(size, neuron, initial_values={"v": 0.0})
        # In all, the chip's weight w lifts the potential by w / lost, and a current I by I * tau.
        weights = network[f"weight{k}"] / (lost * tau * network["threshold"][k])
        rows = np.column_stack([network[f"source{k}"], network[f"target{k}"], weights])
        for receptor, chosen in (("excitatory", weights > 0), ("inhibitory", weights < 0)):
            if chosen.any():
                connector = sim.FromListConnector(rows[chosen], column_names=["weight"])
                synapse = sim.StaticSynapse(delay=1.0)
                sim.Projection(sender, layer, connector, synapse, receptor_type=receptor)
        sender = layer
    return sender


def first_spikes(sim: Any, network: Any) -> np.ndarray:
    last = build(sim, network)
    steps = int(network["steps"])
    # A spike takes effect a step later than on Loihi, in each layer.
    late = FIRST_TIME + len(network["neurons"])
    last.record("spikes")
    sim.run(steps - 1 + late)
    ids, times = last.get_data().segments[0].spiketrains.multiplexed
    first = np.full(last.size + 1, -1)
    first[np.asarray(ids, int) - int(last.first_id)] = np.rint(np.asarray(times)) - late
    sim.end()
    return np.where(first < steps, first, -1)[network["outputs"]]


if __name__ == "__main__":
    del sys.path[0]  # This script may be called nest.py.
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("output", help="an .npz file for the first spikes")
    parser.add_argument("--backend", default="nest", help="a module of pyNN (default: nest)")
    arguments = parser.parse_args()
    stored = np.load(Path(__file__).with_suffix(".network.npz"))
    spikes = first_spikes(importlib.import_module(f"pyNN.{arguments.backend}"), stored)
    np.savez(arguments.output, entities=stored["entities"], first_spike=spikes)
