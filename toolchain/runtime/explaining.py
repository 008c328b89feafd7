"""An explanation by name, from a snapshot."""

import numpy as np

from kgc.hardware.errors import InputError
from kgc.reasoning.answers import named
from kgc.reasoning.explanation import chain_effects, chains_to_show, fact_effects
from kgc.results import Explanation, Fact
from kgc.runtime.snapshot import Snapshot


def explain(snapshot: Snapshot, triple: np.ndarray, top: int) -> Explanation:
    model, graph = snapshot.model, snapshot.model.graph
    if not (model.convolutions or model.wave):
        raise InputError(
            "this model has neither a convolution nor a wave, so no chain of facts moves its "
            "scores. Give it a wave, with `kgc train GRAPH --resume model.pt --wave`."
        )
    host = snapshot.host("inspect")
    effects = fact_effects(host, triple, snapshot.embed)
    chains = chain_effects(model, host, triple, effects)
    shortest = [chain for chain in chains if chain.shortest]
    rows = sorted(effects, key=lambda row: (-effects[row], row))[: top or None]
    on_board = snapshot.is_compiled and snapshot.engine("answer").on_board
    scorer = host if on_board else snapshot.scorer

    def fact(row: int) -> Fact:
        return named(graph, graph.train[row])

    return {
        **named(graph, triple),
        "score": float(scorer.facts(triple[None])[0]),
        "engine": snapshot.engine("inspect").name if snapshot.is_compiled else "torch",
        "shortest_length": len(shortest[0].rows) if shortest else None,
        "shortest_help": any(chain.helps for chain in shortest),
        "paths": [
            {"edges": [*map(fact, x.rows)], "effect": x.effect, "shortest": x.shortest}
            for x in chains_to_show(chains, top)
        ],
        "edges": [{**fact(row), "effect": effects[row]} for row in rows],
    }
