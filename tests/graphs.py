"""Small graphs and networks for the tests."""

import numpy as np

from kgc.hardware.network import Layer, Network, Projection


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


def write(path, rows):
    path.write_text("".join("\t".join(map(str, row)) + "\n" for row in rows), encoding="utf-8")
    return path


def single_synapses(name, edges, nodes, exponent=0):
    """A projection between one-neuron populations, from sorted (target, source, weight) edges."""
    target, source, weight = np.array(edges).T
    starts = np.searchsorted(target, np.arange(nodes + 1))
    count = len(edges)
    shifts, levels = np.zeros((count, 1), int), weight.reshape(-1, 1, 1)
    return Projection(
        name,
        starts,
        source,
        np.arange(count),
        np.full(count, 4096),
        shifts,
        levels,
        0,
        1,
        1,
        exponent,
    )


def one_neuron_layer(projection, **neuron):
    nodes = len(projection.starts) - 1
    return Layer("spiking", np.arange(nodes), np.ones((nodes, 1), bool), [projection], **neuron)


def random_network(seed):
    """Weights of either sign up to the ends of their ranges, extreme decays and thresholds."""
    rng, graded = np.random.default_rng(seed), seed % 4 == 3
    steps = 3 if graded else 24
    stimulus = rng.integers(-300, 300, (4, 6)) if graded else rng.integers(-1, 10, (1, 6))
    layers, (sources, source_width) = [], stimulus.shape
    for depth in range(2):
        nodes, width, projections = 12, int(rng.integers(5, 20)), []
        for index in range(2):
            low, high, quantum = [(-128, 127, 2), (0, 255, 1), (-255, 0, 1)][
                rng.integers(3) if index else rng.integers(2)
            ]
            heard = [
                rng.permutation(sources)[: rng.integers(sources + 1) or 1] for _ in range(nodes)
            ]
            edges, span = sum(map(len, heard)), int(rng.integers(3, source_width + 1))
            levels = rng.choice([low, high, 0, *rng.integers(low, high, 5)], (3, 3, width))
            projections.append(
                Projection(
                    f"p{index}",
                    starts=np.cumsum([0, *map(len, heard)]),
                    source=np.concatenate(heard),
                    filter=rng.integers(3, size=edges),
                    gain=rng.choice([4096, 4096, 2048, 1365], edges),
                    shifts=np.array([rng.permutation(span)[:3] for _ in range(3)]),
                    levels=levels,
                    offset=int(rng.integers(source_width - span + 1)),
                    span=span,
                    quantum=quantum,
                    exponent=int(rng.integers(-7, 2))
                    if graded
                    else 7
                    if seed % 2
                    else int(rng.integers(3)),
                )
            )
        used = rng.random((nodes, width)) < 0.9
        neuron = {
            "threshold": [2000, 100_000, 0, 0, 5000, 131_070][seed % 6]
            if depth == 0
            else [9000, 131_070, 3000][seed % 3],
            "decay": [300, 0, 4095, 0, 60, 100][seed % 6],
            "inhibition": int(rng.choice([0, 40, 255])),
            "inhibition_exponent": int(rng.integers(8)),
        }
        kind = ["rectified", "graded"][depth] if graded else "spiking"
        layers.append(
            Layer(kind, np.arange(nodes), used, projections, **({} if graded else neuron))
        )
        sources, source_width = nodes, width
    return Network(steps, stimulus, layers)
