"""What a query costs: on the chip, on `event` beside Lava, and in training beside PyG."""

import time
from collections.abc import Iterator
from functools import partial

import numpy as np
import torch

import kgc
from benchmarks.common import Row, Workspace, main, seconds
from kgc.models.graph.answers import as_queries
from kgc.models.nn.kernel_wave import KernelWave
from kgc.models.nn.plain_wave import Parameters
from kgc.models.scoring.ranking import evenly
from kgc.models.wave.edges import edges_into
from kgc.models.wave.kernels import Constants
from tests.peers import geometric_wave

GRAPHS = "umls", "codex-s", "fb15k-237", "wn18rr"


def _queries(session: kgc.Session, count: int) -> np.ndarray:
    graph = session.model.graph
    return as_queries(evenly(graph.valid, count // 2), len(graph.relations))


def chip(space: Workspace) -> Iterator[Row]:
    for name in space.chosen("countries-s1", "kinships", *GRAPHS):
        figures = kgc.report(space.program(name))["query"]
        yield {"graph": name, **{key: x for key, x in figures.items() if not isinstance(x, dict)}}


def engines(space: Workspace) -> Iterator[Row]:
    """The same queries from encoding to scores, with both engines started."""
    for name in space.chosen(*GRAPHS):
        event = kgc.Session(space.program(name))
        anchors, relations, _ = _queries(event, 32).T
        ours = seconds(partial(event.snapshot.scorer.answers, anchors, relations)) / len(anchors)
        with kgc.Session(event.source, engine="lava", spikes=event.snapshot.spikes()) as lava:
            lava.snapshot.scorer.answers(anchors[:1], relations[:1])
            start, scores = time.perf_counter(), lava.snapshot.scorer.answers(anchors, relations)
            theirs = (time.perf_counter() - start) / len(anchors)
        yield {
            "graph": name,
            "event s": ours,
            "lava s": theirs,
            "ratio": theirs / ours,
            "equal scores": float(
                (scores == event.snapshot.scorer.answers(anchors, relations)).mean()
            ),
        }


def warm_query(space: Workspace) -> Iterator[Row]:
    """`Session.query`, one at a time, from names to the ten best names."""
    for name in space.chosen(*GRAPHS):
        session, times = kgc.Session(space.program(name)), []
        for subject, relation, target in map(
            session.model.graph.decode, evenly(session.model.graph.valid, 300)
        ):
            for end in ({"subject": subject}, {"object": target}):
                start = time.perf_counter()
                session.query(relation=relation, **end)
                times.append(time.perf_counter() - start)
        yield {"graph": name, "median s": np.median(times[1:]), "mean s": np.mean(times[1:])}


def training(space: Workspace) -> Iterator[Row]:
    """The trained wave's loss and gradients. PyG gets the batch size that suits it best."""
    for name in space.chosen(*GRAPHS[1:]):
        model = kgc.load(space.model(name))
        graph, wave = model.graph, model.wave
        edges = edges_into(graph.train_answers, np.arange(len(graph.entities)), wave.rule)
        forms = (kind(edges, Constants.of(wave)) for kind in (KernelWave, geometric_wave))
        facts = as_queries(evenly(graph.train, 32), len(graph.relations))

        def step(
            form: object, facts: np.ndarray, wave: object = wave, nodes: int = edges.nodes
        ) -> None:
            asked = (part[facts[:, 1]] for part in (wave.gates, wave.caps, wave.itself))
            arrays = wave.filters, wave.mixing, *asked
            leaves = (torch.tensor(x, dtype=torch.float32, requires_grad=True) for x in arrays)
            odds = torch.ones(len(facts), nodes)
            form.loss(Parameters(*leaves), torch.tensor(facts), odds, 1e-7)[0].backward()

        ours, peer = seconds(partial(step, next(forms), facts)) / len(facts), next(forms)
        theirs = min(seconds(partial(step, peer, facts[:size]), 2) / size for size in (1, 4, 8))
        yield {"graph": name, "kgc s": ours, "PyG s": theirs, "ratio": theirs / ours}


if __name__ == "__main__":
    main(chip, engines, warm_query, training)
