"""Small graphs and networks for the tests."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from kgc.hardware.network.edges import Edges
from kgc.hardware.network.ir import Input, Network, Population, Projection, Stimuli
from kgc.hardware.network.neurons import Graded, Lif, Product
from kgc.models.terms.link import DirectLink


def clubs(count=6, size=6):
    """People who know the others in their club; each club meets in one of two towns."""
    facts = []
    for club in range(count):
        members = [f"person{club}.{k}" for k in range(size)]
        facts.append((f"club{club}", "meets_in", f"town{club % 2}"))
        for member in members:
            facts += [(member, "member_of", f"club{club}"), (member, "lives_in", f"town{club % 2}")]
            facts += [(member, "knows", other) for other in members if other != member]
    return facts


def with_link(model, weight):
    return model.with_part(DirectLink(np.full(2 * len(model.graph.relations), weight, np.float32)))


def with_embedding(model, **changes):
    return model.with_part(replace(model.match, embedding=replace(model.embedding, **changes)))


def with_decoder(model, **changes):
    return model.with_part(replace(model.match, decoder=replace(model.match.decoder, **changes)))


def write(path, rows):
    path.write_text("".join("\t".join(map(str, row)) + "\n" for row in rows), encoding="utf-8")
    return path


def chip_file(path, link="", **limits):
    usual = {"cores": 8, "neurons": 200, "synapse_entries": 2000, "synapses_per_entry": 3}
    usual |= {"input_axons": 1000, "output_axons": 400, "thresholds": 1}
    lines = ['name = "small"', *(f"{key} = {value}" for key, value in (usual | limits).items())]
    path.write_text("\n".join([*lines, *["[link]", link] * bool(link), ""]))
    return path


def run_python(*arguments):
    done = subprocess.run(
        [sys.executable, *arguments],
        capture_output=True,
        text=True,
        timeout=120,
        cwd=Path(__file__).parents[1],
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def single_synapses(edges, nodes, exponent=0):
    """A projection between one-neuron nodes, from sorted (target, source, weight) edges."""
    target, source, weight = np.array(edges).T
    starts, count = np.searchsorted(target, np.arange(nodes + 1)), len(edges)
    wiring = starts, source, np.arange(count), np.ones(count, np.float32)
    bank = np.zeros((count, 1), int), weight.reshape(-1, 1, 1)
    return Projection("neighbours", "", "", Edges(*wiring), *bank, 0, 1, exponent=exponent)


def chain(steps, inputs, *layers):
    """A network of one-neuron nodes. Each layer is a projection and the Lif that it feeds."""
    populations, projections, sender = [], [], "input"
    for projection, neuron in layers:
        name, nodes = f"layer{len(populations) + 1}", projection.edges.nodes
        populations.append(
            Population(name, neuron, np.zeros(nodes, int), np.ones((nodes, 1), bool))
        )
        projections.append(replace(projection, sender=sender, receiver=name))
        sender = name
    return Network(steps, [Input("input", inputs, 1)], populations, projections, []).showing_all()


def spikes_at(*steps):
    """A stimulus for `chain`: one spike from each input node."""
    return {"input": (np.arange(max(steps) + 1)[:, None, None] == np.c_[list(steps)]).astype(int)}


def random_projection(rng, sender, receiver, exponent, signs):
    low, high, quantum = [(-128, 127, 2), (0, 255, 1), (-255, 0, 1)][rng.integers(signs)]
    heard = [
        rng.permutation(sender.nodes)[: rng.integers(sender.nodes + 1) or 1]
        for _ in range(receiver.nodes)
    ]
    edges, span = sum(map(len, heard)), int(rng.integers(3, sender.width + 1))
    return Projection(
        f"{sender.name} {signs}",
        sender.name,
        receiver.name,
        Edges(
            starts=np.cumsum([0, *map(len, heard)]),
            source=np.concatenate(heard),
            filter=rng.integers(3, size=edges),
            gain=rng.choice([1, 1, 1 / 2, 1 / 3], edges).astype(np.float32),
        ),
        shifts=np.array([rng.permutation(span)[:3] for _ in range(3)]),
        levels=rng.choice([low, high, 0, *rng.integers(low, high, 5)], (3, 3, receiver.width)),
        offset=int(rng.integers(sender.width - span + 1)),
        span=span,
        quantum=quantum,
        exponent=int(exponent),
    )


def random_network(seed, loops=False):
    """Weights of either sign up to the ends of their ranges, extreme decays and thresholds."""
    rng, graded = np.random.default_rng(seed), seed % 4 == 3
    groups, projections = [Input("input", 4 if graded else 1, 6, not graded)], []
    thresholds = [2000, 100_000, 0, 0, 5000, 131_070][seed % 6], [9000, 131_070, 3000][seed % 3]
    for depth in range(2):
        used = rng.random((12, rng.integers(5, 20))) < 0.9
        decay, inhibition = [300, 0, 4095, 0, 60, 100][seed % 6], int(rng.choice([0, 40, 255]))
        lif = Lif(thresholds[depth], decay, inhibition, int(rng.integers(8)))
        neuron = Graded(rectified=depth == 0) if graded else lif
        groups.append(Population(f"layer{depth + 1}", neuron, np.arange(12), used))
        for signs in (2, 3):
            exponent = rng.integers(-7, 2) if graded else 7 if seed % 2 else rng.integers(3)
            projections.append(random_projection(rng, *groups[-2:], exponent, signs))
    # A skip, a loop on one population, and a loop through both.
    for sender, receiver in [(0, 2), (2, 2), (2, 1)] if loops else []:
        exponent = -7 if graded else rng.integers(-2, 4)
        projections.append(random_projection(rng, groups[sender], groups[receiver], exponent, 1))
    steps = 3 + loops if graded else 24
    return Network(steps, groups[:1], groups[1:], projections, []).showing_all()


def random_stimulus(network, seed):
    """Some inputs spike twice, and some never."""
    rng, (group,) = np.random.default_rng(seed), network.inputs
    if group.spiking:
        return {"input": (rng.random((10, group.nodes, group.width)) < 0.1).astype(int)}
    # Graded sums must stay within 24 bits, and loops let them grow.
    size = 3 if network.steps > 3 else 300
    return {"input": rng.integers(-size, size, (1, group.nodes, group.width))}


def from_one_node(rng, sender, receiver, own=False, gate=False):
    """Every node hears all of `sender`, through one filter or through its `own`."""
    filters, nodes = receiver.nodes if own else 1, np.arange(receiver.nodes)
    edges = np.arange(len(nodes) + 1), nodes * 0, nodes * own, np.ones(len(nodes), np.float32)
    shifts = np.tile(np.arange(sender.width), (filters, 1))
    levels = rng.integers(-3, 4, (*shifts.shape, receiver.width))
    ends = f"{sender.name} {own} {gate}", sender.name, receiver.name
    return Projection(*ends, Edges(*edges), shifts, levels, 0, sender.width, 2, gate=gate)


def random_gated_network(seed):
    """Graded and product neurons in loops, with gates, a bias and a table. Sums may wrap."""
    rng = np.random.default_rng(seed)
    starts, gates = Input("starts", 9, 4, False), Input("gates", 1, 19, False)
    neurons = Graded(seed % 2 == 0, 300 * (seed % 3)), Product(3, 14 + seed % 5), Product(0, 8)
    sums, relays, answer = (
        Population(name, neuron, np.arange(9), np.ones((9, width), bool))
        for name, neuron, width in zip(
            ("sums", "relays", "answer"), neurons, (21, 7, 1), strict=True
        )
    )
    pairs = (starts, relays), (relays, sums), (sums, relays), (relays, relays), (relays, answer)
    projections = [random_projection(rng, *pair, rng.integers(2), 3) for pair in pairs]
    edges = projections[1]
    projections.append(
        replace(edges, shifts=edges.shifts[:, :1] * 0, levels=edges.levels[:, :1], name="diagonal")
    )
    projections += [from_one_node(rng, gates, each, gate=True) for each in (relays, answer)]
    projections += [from_one_node(rng, gates, sums), from_one_node(rng, gates, answer, own=True)]
    return Network(7, [starts, gates], [sums, relays, answer], projections, []).showing_all()


def random_stimuli(network, seed, runs=4):
    """Gates are shut in some steps, which ends the loops, and left open at the end of some runs."""
    rng, parts = np.random.default_rng(seed), []
    for number, each in enumerate(network.inputs):
        shape = runs, network.steps, each.nodes * each.width
        values = rng.integers(-40, 40, shape) * (rng.random(shape) < 0.15)
        run, step, neuron = np.indices(shape)
        parts.append((run, step, number, neuron, values * (rng.random((*shape[:2], 1)) < 0.7)))
    return Stimuli.of(runs, parts)


def families(count, prefix="f"):
    """Three generations with two children each. The grandparent facts follow from the others."""
    parents, grandparents = [], []
    for family in range(count):
        name = f"{prefix}{family}.{{}}".format
        parents += [(name(k // 2), "parent_of", name(k)) for k in range(2, 8)]
        grandparents += [(name(1), "grandparent_of", name(k)) for k in range(4, 8)]
    return parents, grandparents
