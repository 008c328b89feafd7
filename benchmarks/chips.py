"""What programs need on a chip, what placement saves, and our cost model beside SANA-FE's."""

from collections.abc import Iterator

import numpy as np

import kgc
from benchmarks.common import Row, Workspace, command_line, main
from kgc.compile.exporters.matrices import chain_of
from kgc.hardware.chips.activity import CORES_PER_ROUTER
from kgc.hardware.fixed_point import DECAY_UNITY
from kgc.hardware.network import first_steps


def fit(space: Workspace) -> Iterator[Row]:
    keys = (
        "steps_run",
        "neurons",
        "synapses",
        "cores",
        "chips",
        "synaptic_events",
        "energy_joules",
        "latency_seconds",
    )
    for name in space.chosen("umls", "codex-s", "industrial", "fb15k-237"):
        report = kgc.report(space.program(name))
        yield {"graph": name, **{key: report[key] for key in keys}}


def traffic(space: Workspace) -> Iterator[Row]:
    """Messages between chips in one run."""
    for name in space.chosen("industrial", "fb15k-237"):
        programs = kgc.compile_model(space.model(name), without=["partition"]), space.program(name)
        plain, placed = (kgc.report(program)["messages_between_chips"] for program in programs)
        yield {"graph": name, "file order": plain, "placed": placed, "ratio": placed / plain}


def large_program(space: Workspace) -> Iterator[Row]:
    for name in space.chosen("fb15k-237"):
        model = space.model(name)
        program = model.with_suffix(".kgc")
        for job in (
            ("compile", model, "-o", program),
            ("run", program, "--engine", "event"),
            ("verify", program),
            ("report", program, "-o", model.with_suffix(".html")),
        ):
            taken, memory, result = command_line(*job)
            yield {
                "command": job[0],
                "seconds": taken,
                "peak GB": memory,
                "differing": result.get("differing"),
            }
        yield {
            "command": f"(the page has {model.with_suffix('.html').stat().st_size / 1e6:.1f} MB)"
        }


def fewer_spikes(space: Workspace) -> Iterator[Row]:
    """Trading accuracy for a smaller and shorter run, on UMLS."""
    for training, steps in (
        ({}, None),
        ({}, "auto"),
        ({"spike_penalty": 1.0}, None),
        ({"neighbours": 4, "dimension": 64}, "auto"),
    ):
        program = kgc.compile_model(space.model("umls", wave=False, **training), steps=steps)
        report, mrr = kgc.report(program), kgc.evaluate(program, space.data / "umls")["mrr"]
        yield {
            "training": str(training),
            "--steps": steps,
            "mrr": mrr,
            **{key: report[key] for key in ("steps_run", "spikes", "synaptic_events")},
        }


def sana_fe(space: Workspace) -> Iterator[Row]:
    """SANA-FE simulates the UMLS program, with our placement, on its own description of Loihi 1."""
    import sanafe

    program = kgc.compile_model(space.model("umls"), chip="loihi1")
    network, architecture, net = program.network, sanafe.load_loihi(), sanafe.Network()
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
            neuron.connect_to_neuron(
                neuron, {"weight": -(lif.inhibition << lif.inhibition_exponent)}
            )
            neuron.map_to_core(cores[core])
        senders = neurons
    chip = sanafe.SpikingChip(architecture)
    chip.load(net)
    theirs, ours = chip.sim(network.steps), kgc.report(program)
    yield {
        "model": "kgc",
        "spikes": ours["spikes"],
        "synaptic events": ours["synaptic_events"],
        "joules": ours["energy_joules"],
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
    main(fit, traffic, large_program, fewer_spikes, sana_fe)
