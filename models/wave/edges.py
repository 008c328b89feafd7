"""The edges that a wave travels along, and their gains. They depend on the facts alone."""

from dataclasses import dataclass

import numpy as np

from kgc.models.graph.runs import position_in_run, run_starts
from kgc.models.graph.wiring import self_filter
from kgc.models.scoring.scorer import as_queries
from kgc.models.wave.spec import GainRule


@dataclass(frozen=True)
class WaveEdges:
    """Sorted by source, then filter: node n sends along starts[n]:starts[n + 1].

    Filter r leads from the subject of relation r to its object, and filter r + relations back.
    """

    starts: np.ndarray
    source: np.ndarray
    target: np.ndarray
    filter: np.ndarray
    gain: np.ndarray

    @property
    def nodes(self) -> int:
        return len(self.starts) - 1


def wave_edges(facts: np.ndarray, entities: int, relations: int, rule: GainRule) -> WaveEdges:
    """Each fact in both directions, and a self-loop on every entity."""
    everyone, filters = np.arange(entities), self_filter(relations) + 1
    loops = np.stack([everyone, np.full(entities, filters - 1), everyone], axis=1)
    source, kind, target = np.concatenate([as_queries(facts, relations), loops]).T
    keys = np.sort((source * filters + kind) * entities + target)
    sending, target = np.divmod(keys, entities)
    source, kind = np.divmod(sending, filters)
    gain = (_repeats(sending) * _repeats(target * filters + kind)) ** -rule.exponent
    if np.bincount(target).max() > rule.most_edges:
        kept = _taking_turns(target, kind) < rule.most_edges
        source, kind, target, gain = source[kept], kind[kept], target[kept], gain[kept]
    gain *= np.minimum(rule.most_gain / np.bincount(target, gain)[target], 1)
    gain *= _parallel_share(source * entities + target, gain, rule)
    starts = run_starts(source, entities)
    return WaveEdges(starts, source, target, kind, gain.astype(np.float32))


def _repeats(keys: np.ndarray) -> np.ndarray:
    _, group, counts = np.unique(keys, return_inverse=True, return_counts=True)
    return counts[group]


def _taking_turns(target: np.ndarray, kind: np.ndarray) -> np.ndarray:
    """Each edge's place at its target, if relations take turns."""
    turn, place = np.empty_like(target), np.empty_like(target)
    order = np.lexsort((kind, target))
    turn[order] = position_in_run((target * (kind.max() + 1) + kind)[order])
    order = np.lexsort((turn, target))
    place[order] = position_in_run(target[order])
    return place


def _parallel_share(pairs: np.ndarray, gain: np.ndarray, rule: GainRule) -> np.ndarray:
    """Rounding adds half a level to an edge at most, and never more than doubles it."""
    _, pair, edges = np.unique(pairs, return_inverse=True, return_counts=True)
    room = np.maximum(rule.most_levels - edges / 2, rule.most_levels / 2)
    return np.minimum(room / (rule.filter_levels * np.bincount(pair, gain)), 1)[pair]
