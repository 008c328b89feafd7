"""The board's graph: through Lava's compiler and mapper, and on its CPU models."""

import json
from dataclasses import replace

import numpy as np
import pytest

import kgc
from kgc.hardware.chips.link import Link
from kgc.hardware.engines import supervisor
from kgc.hardware.engines.engine import Engine
from kgc.hardware.engines.event import simulate
from kgc.hardware.engines.pushing import Pushing
from kgc.hardware.network.ir import Input
from kgc.hardware.network.neurons import Graded
from tests.graphs import chain, chip_file, clubs, run_python, single_synapses

ONLY_NEURONS = {"synapse_entries": 0, "input_axons": 0, "output_axons": 0, "headroom": 0}


@pytest.fixture(scope="module")
def small():
    return kgc.train(clubs(3, 4), dimension=32, messages=8, epochs=5, channels=3, hops=2)


@pytest.mark.parametrize(
    ("generation", "link", "reader", "board"),
    [
        (2, "outputs = 60", "collectors", "OheoGulch"),
        (1, "outputs = 40", "latches", "Nahuku"),
    ],
)
def test_lavas_mapper_gives_our_placement(small, tmp_path, generation, link, reader, board):
    limits = ONLY_NEURONS | {"cores": 7, "neurons": 12, "generation": generation}
    chip = chip_file(tmp_path / "chip.toml", link, **limits)
    program = kgc.compile_model(small, tmp_path / "p.kgc", chip=chip)
    assert (program.summary["read_through"], program.summary["tiles"] > 1) == (reader, True)
    lines = run_python("-m", "tests.hardware.extension", tmp_path / "p.kgc", "12").splitlines()
    loads = [json.loads(line) for line in lines]
    assert len(loads) == program.summary["tiles"] + (generation == 2)
    assert {(load["as placed"], load["board"]) for load in loads} == {(True, board)}
    assert max(load["chips"] for load in loads) == program.summary["chips"] == 8
    assert max(load["outputs"] for load in loads) <= program.target.board.link.outputs
    assert max(load["processes"] for load in loads) < 300


def test_the_board_graph_refuses_to_fall_back_to_the_cpu(folder):
    script = """
import sys, kgc
from lava.magma.core.run_configs import Loihi2SimCfg
from kgc.hardware.lava.board_planning import BoardPlanner
from kgc.hardware.lava.worker import board, plan
board.RUNTIMES[2] = lambda: Loihi2SimCfg(select_tag="fixed_pt"), "oheogulch"
program = kgc.load(sys.argv[1])
planner = BoardPlanner(next(program.placed())[1], program.target.board, 0)
try:
    board.compiled_for_board(planner.plan())
except plan.Refusal as error:
    print(error)
"""
    assert "processes (Dense, LIF, Sparse) on the CPU" in run_python(
        "-c", script, folder / "model.kgc"
    )


@pytest.mark.parametrize("link", ["outputs = 500", "adapters = true\noutputs = 400"])
def test_the_boards_graph_gives_our_spikes_and_answers_on_the_cpu(small, tmp_path, link):
    chip = chip_file(tmp_path / "chip.toml", link, **ONLY_NEURONS, cores=4, neurons=250)
    program = kgc.compile_model(small, chip=chip, target="loihi")
    assert program.summary["chips"] > 1 and program.summary["read_through"] != "spikes"
    question = {"subject": "person0.0", "relation": "knows", "top": 0}
    with kgc.Session(program, engine="lava-board") as board:
        ours = kgc.Session(program, engine="event")
        assert board.query(**question)["results"] == ours.query(**question)["results"]
        np.testing.assert_equal(
            board.snapshot.spikes().outputs, {"layer2": ours.snapshot.spikes().first_spike}
        )


def test_verify_reads_hidden_layers_from_a_board_in_batches(small, tmp_path):
    chip = chip_file(tmp_path / "chip.toml", "outputs = 560", **ONLY_NEURONS, neurons=250)
    program = kgc.compile_model(small, chip=chip)
    ((_, network),) = program.placed()
    link = program.target.board.link
    assert (link.batches(network), link.batches(network.showing_all())) == (1, 2)
    assert kgc.verify(program, engine="lava-board", queries=0)["differing"] == 0


def test_a_negative_graded_spike_keeps_its_sign_through_an_adapter():
    network = chain(2, 1, (single_synapses([(0, 0, -200), (1, 0, 100)], 2), Graded()))
    network = replace(network, inputs=[Input("input", 1, 1, False)])
    engine = Engine("lava-board")
    with replace(engine, board=replace(engine.board, link=Link.usual(True))).load(network) as board:
        assert board.run({"input": np.array([[[7]]])})["layer1"].tolist() == [[-1400], [700]]


def test_a_board_with_narrower_sums_is_not_believed(small, monkeypatch):
    def wrapping(worker, stimuli):
        outputs = Pushing(worker._network).run_many(stimuli)
        return {name: values.astype(np.int16) for name, values in outputs.items()}

    program = kgc.compile_model(small)
    monkeypatch.setattr(supervisor.Worker, "run_many", wrapping)
    spikes = kgc.run(program, engine="event")
    with pytest.raises(kgc.ChipError, match="scores differ from the simulation's"):
        kgc.query(program, subject="club0", relation="knows", engine="lava-board", spikes=spikes)


def test_a_boards_deadline_allows_for_a_queue(program):
    assert supervisor.default_deadline(program.network, "loihi") > 3600


def test_traces_are_equal_on_both_engines_and_end_in_the_first_spike(small):
    program = kgc.compile_model(small)
    spikes = simulate(program.network, program.stimulus)
    for layer, name in enumerate(spikes, 1):
        event = kgc.traces(program, "person1.2", neurons=[0, 1], layer=layer)
        fired = spikes[name].output[program.model.graph.entity.number("person1.2"), 0]
        current, potential = event["current"][:, 0], event["potential"][:, 0]
        np.testing.assert_array_equal(potential[:fired], current[:fired].cumsum())
        assert potential[fired - 1] <= event["threshold"] < potential[fired - 1] + current[fired]
        assert potential[fired] == 0 > current[fired + 1]
    lava = kgc.traces(program, "person1.2", neurons=[0, 1], engine="lava")
    np.testing.assert_equal(lava, event | {"engine": "lava"})
    with pytest.raises(kgc.InputError, match="has 32 neurons"):
        kgc.traces(program, "person1.2", neurons=[32])
