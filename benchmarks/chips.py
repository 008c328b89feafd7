"""What programs need on a chip, what placement saves, and our cost model beside SANA-FE's."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import replace

import numpy as np
import psutil

import kgc
from benchmarks.common import Row, Workspace, command_line, main
from kgc.compile.exporters.matrices import chain_of
from kgc.compile.options import Options
from kgc.compile.pipeline import compile_program
from kgc.hardware.chips.activity import CORES_PER_ROUTER
from kgc.hardware.chips.link import Link
from kgc.hardware.chips.target import load_target
from kgc.hardware.network.formats import DECAY_UNITY
from kgc.hardware.network.ir import first_steps
from kgc.reporting.embedding import embedding_figures

FAULTS = [("dead", x) for x in (0, 0.01, 0.05)] + [("jitter", 0.5), ("weight_noise", 0.05)]
TRADEOFFS = [{}, {"drive": False}, {"steps": 12}]
TRADEOFFS += [{"message_time": 0.84}, {"message_time": 0.84, "steps": 32}, {"message_time": 0.9}]


def fit(space: Workspace) -> Iterator[Row]:
    keys = "steps_run neurons silent_fraction synaptic_events tiles chips energy_joules"
    keys += " static_joules latency_seconds"
    for name in space.chosen("countries-s1", "umls", "kinships", "codex-s", "wn18rr", "fb15k-237"):
        report = embedding_figures(kgc.Session(space.program(name)).snapshot)
        report |= kgc.load(space.program(name)).summary
        yield {"graph": name, **{key: report[key] for key in keys.split()}}


def traffic(space: Workspace) -> Iterator[Row]:
    """What the order of the entities saves: copies in tiles, and messages between chips."""
    for name in space.chosen("fb15k-237"):
        programs = kgc.compile_model(space.model(name), without=["partition"]), space.program(name)
        for order, program in zip(("the file's", "ours"), programs, strict=True):
            report = embedding_figures(kgc.Session(program).snapshot)
            keys = "neurons", "messages_between_chips", "energy_joules"
            yield {"graph": name, "order": order, **{key: report[key] for key in keys}}


def tiles(space: Workspace) -> Iterator[Row]:
    """`verify`'s memory is that of all its processes together."""
    for name, chips in (("codex-s", 1), ("fb15k-237", 8)):
        path = space.models / "tiled.kgc"
        compiled = command_line("compile", space.model(name), "--max-chips", chips, "-o", path)
        start, peak = time.perf_counter(), 0
        with ThreadPoolExecutor() as pool:
            verified = pool.submit(command_line, "verify", path)
            while not wait([verified], timeout=0.5).done:
                peak = max(peak, sum(map(_memory, psutil.Process().children(recursive=True))))
        yield {
            "graph": name,
            "--max-chips": chips,
            "tiles": compiled[2]["tiles"],
            "compile": "{:.0f} s, {:.1f} GB".format(*compiled[:2]),
            "verify": f"{time.perf_counter() - start:.0f} s, {peak / 1e9:.1f} GB",
            "differing": verified.result()[2]["differing"],
        }


def _memory(process: psutil.Process) -> int:
    try:
        return process.memory_full_info().pss
    except psutil.Error:  # It has just ended.
        return 0


def faults(space: Workspace) -> Iterator[Row]:
    """Test MRR."""
    for name in space.chosen("umls", "kinships", "codex-s"):
        program, row = kgc.load(space.program(name)), {"graph": name}
        for fault, size in FAULTS:
            mrr = kgc.evaluate(program, space.data / name, **{fault: size})["mrr"]
            row[f"{fault} {size}"] = mrr
        yield row


def tradeoffs(space: Workspace) -> Iterator[Row]:
    """Points of the sweep on UMLS, with the match's test MRR."""
    for settings in TRADEOFFS:
        program = space.program("umls", wave=False, **settings)
        report = kgc.report(program, graph=space.data / "umls")
        keys = "mrr", "silent_fraction", "causal_fraction", "synaptic_events", "energy_joules"
        yield {"settings": str(settings), **{key: report[key] for key in keys}}


def sana_fe(space: Workspace) -> Iterator[Row]:
    """SANA-FE simulates the UMLS program, with our placement, on its own description of Loihi 1."""
    import sanafe

    # A plain chain, without latches, which SANA-FE's description has no use for.
    model = kgc.load(space.model("umls", wave=False, drive=False))
    target = replace(load_target("loihi1"), link=Link(adapters=True, outputs=10**6))
    program = compile_program(model, target, Options())
    ((_, network),) = program.placed()
    architecture, net = sanafe.load_loihi(), sanafe.Network()
    cores = [core for tile in architecture.tiles for core in tile.cores]
    units = {
        "default_synapse_hw_name": "loihi_sparse_synapse",
        "default_dendrite_hw_name": "loihi_dendrites",
    }
    senders = list(net.create_neuron_group("input", 1, soma_hw_name="loihi_inputs[0]"))
    senders[0].set_attributes(
        model_attributes={
            "spikes": (
                np.arange(network.steps) == first_steps(program.stimulus["input"]).item()
            ).tolist()
        }
    )
    senders[0].map_to_core(cores[-CORES_PER_ROUTER])
    for layer, (lif, weights) in zip(
        network.populations, chain_of(network, "SANA-FE"), strict=True
    ):
        model = {
            "threshold": lif.threshold,
            "reset": 0,
            "leak_decay": 1.0,
            "input_decay": 1 - (lif.decay + 1) / DECAY_UNITY,
            "force_update": True,
        }
        neurons = list(
            net.create_neuron_group(
                layer.name,
                int(layer.used.sum()),
                model_attributes=model,
                soma_hw_name="loihi_lif",
                **units,
            )
        )
        matrix = weights.tocoo()
        for target, source, weight in zip(
            matrix.row.tolist(), matrix.col.tolist(), matrix.data.tolist(), strict=True
        ):
            senders[source].connect_to_neuron(neurons[target], {"weight": weight})
        for neuron, core in zip(neurons, layer.core[layer.used].tolist(), strict=True):
            neuron.connect_to_neuron(neuron, {"weight": -lif.scaled_inhibition})
            neuron.map_to_core(cores[core])
        senders = neurons
    chip = sanafe.SpikingChip(architecture)
    chip.load(net)
    theirs, ours = chip.sim(network.steps), kgc.report(program)
    yield {
        "model": "kgc",
        "spikes": ours["spikes"],
        "synaptic events": ours["synaptic_events"],
        "joules": ours["energy_joules"]
        - ours["messages_to_host"] * program.target.prices.send_joules,
        "seconds": ours["latency_seconds"],
    }
    yield {
        "model": "SANA-FE",
        "spikes": theirs["neurons_fired"],
        "synaptic events": theirs["spikes"],
        "joules": theirs["energy"]["total"],
        "seconds": theirs["sim_time"],
    }


if __name__ == "__main__":
    main(fit, traffic, tiles, faults, tradeoffs, sana_fe)
