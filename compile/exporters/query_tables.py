"""The host's part of every query, as plain arrays. docs/exporting-answers.md describes them.

`QueryEncoder.encode` makes the spikes of a few queries. Here each term lists them for all queries,
as rules. A term's weight depends on the role and on the anchor's familiarity alone, so weights are
small tables of familiarities x roles.
"""

from typing import Any

import numpy as np

from kgc.compile.answering.asking import QueryEncoder
from kgc.compile.lowering.term import ANY, BONUS, Rule
from kgc.hardware.errors import ChipError
from kgc.models.terms.match import MatchScorer
from kgc.models.terms.term import TermScorer

Array = np.ndarray
# The input of a rule whose value is no spike, but goes straight into a score; and its number.
HOST, HOST_NUMBER = "host", -1
# The decoders that no chip computes, and whose formulas the format defines.
HOST_DECODERS = ("transe", "transe-symmetric", "transe-l2", "transe-squared", "transr")


def query_tables(encoder: QueryEncoder) -> dict[str, Any]:
    """Tabulate the encoding, or raise ChipError if the format cannot express some term."""
    last = encoder.network.steps - 2
    everyone = np.arange(len(encoder.graph.entities))
    roles = np.arange(2 * len(encoder.graph.relations))
    familiarity = encoder.terms[0][0].context.familiarity
    _, examples, rank = np.unique(familiarity, return_index=True, return_inverse=True)
    arrays: dict[str, Any] = {}
    rules: list[Rule] = []
    reaches = []
    own = np.zeros((len(examples), len(roles)))
    for scorer, term_encoder in encoder.terms:
        weights = _weights(scorer, examples, roles)
        tables = term_encoder.tables(weights, last)
        if tables is None:
            raise _inexpressible(f"the {scorer.term.tag} term")
        arrays |= tables.arrays
        rules += tables.rules + _bonus_rules(scorer, weights, rank, last, BONUS)
        reaches.append(tables.reach)
        own += weights * scorer.own_scores(roles)
    rules.append(Rule(everyone, ANY, last, BONUS, everyone, 1, own))
    for scorer in encoder.on_host:
        weights = _weights(scorer, examples, roles)
        arrays |= _host_match(scorer, weights)
        rules += _bonus_rules(scorer, weights, rank, last, HOST)
        itself = weights * scorer.own_scores(roles)
        rules.append(Rule(everyone, ANY, last, HOST, everyone, 1, itself))
    inputs = {each.name: number for number, each in enumerate(encoder.network.inputs)}
    return {
        "familiarity": rank.astype(np.int32),
        "reach": sum(reversed(reaches)) + np.abs(own),
        "range": encoder.host_range,
        "finest": float(encoder.finest),
        "weights": np.stack([np.broadcast_to(x.weights, own.shape) for x in rules], dtype=float),
        **_columns(rules, inputs | {HOST: HOST_NUMBER}),
        **arrays,
    }


def _weights(scorer: TermScorer, anchors: Array, roles: Array) -> Array:
    """Give a term's weights, as anchors x roles."""
    return np.stack([scorer.weights(np.full(len(roles), anchor), roles) for anchor in anchors])


def _bonus_rules(scorer: TermScorer, weights: Array, rank: Array, last: int, to: str) -> list[Rule]:
    """List a term's bonuses. `rank` has each entity's row of the `weights`."""
    anchors, roles, _ = scorer.graph.train_answers.queries()
    rules = []
    for query, entity, score in scorer.bonuses(anchors, roles):
        if query.ndim == 2:
            # Such a bonus is the same for all queries whose anchors are equally familiar.
            applies = np.isin(np.arange(len(weights)), rank[anchors[query]])
            rules.append(Rule(ANY, ANY, last, to, entity, score, weights * applies[:, None]))
        else:
            value = scorer.weights(anchors, roles)[query] * score
            rules.append(Rule(anchors[query], roles[query], last, to, entity, value))
    return rules


def _host_match(scorer: TermScorer, weights: Array) -> dict[str, Any]:
    if not isinstance(scorer, MatchScorer):
        raise _inexpressible(f"the {scorer.term.tag} term")
    decoder = scorer.term.decoder
    if decoder.name not in HOST_DECODERS:
        raise _inexpressible(f"the decoder {decoder.name}")
    return {
        "vectors": scorer.decoder.vectors,
        "match_weights": weights.astype(float),
        "host_decoder": decoder.name,
        "role_parameters": decoder.table,
    }


def _inexpressible(part: str) -> ChipError:
    return ChipError(
        f"--format answers cannot express {part}, and would give other scores without it. "
        '`kgc.lava_graph` with network="answers" computes every term.'
    )


def _columns(rules: list[Rule], inputs: dict[str, int]) -> dict[str, Array]:
    """Join the rules into one table, which has a row for each spike."""
    kinds = {
        "anchor": np.int32,
        "role": np.int32,
        "step": np.int16,
        "input": np.int16,
        "neuron": np.int32,
        "value": np.float64,
        "weights": np.int16,
        "scaled": np.bool_,
    }
    blocks = []
    for number, rule in enumerate(rules):
        fields = rule._asdict() | {"input": inputs[rule.input], "weights": number}
        blocks.append(np.broadcast_arrays(*(np.asarray(fields[x], kinds[x]) for x in kinds)))
    columns = zip(kinds, zip(*blocks, strict=True), strict=True)
    return {f"rule_{name}": np.concatenate(parts) for name, parts in columns}
