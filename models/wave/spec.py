"""A trained wave, in the chip's whole numbers.

Every entity has c channels. A query with the relation r starts the subject's relays, and each hop
then passes three kinds of neuron, of which only those above a threshold fire:

    sum        x[v] = Σ over edges (u, f, v) of quantum · rint(gain · filters[f]) ∘ h[u]
    excess     x[v] - caps[r, hop]; the sum less its excess is y[v], the sum cut off at the cap
    relay      h[v] = (gates[r, hop] ∘ quantum · (y[v] @ mixing)) >> shift

The first c relays feed the next hop. The others are evidence, and add up to the entity's score.
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from kgc.hardware.host.records import Reals, Share, Span, Unit, require, within
from kgc.hardware.network.formats import Quantum, Threshold

# Evidence relays of each entity.
EVIDENCE = 4


@dataclass(frozen=True)
class GainRule:
    """An edge's gain is (its sender's edges x its receiver's, within the relation)^-`exponent`.

    The limits keep any graph within the chip's ranges. A node hears `most_edges` edges at most, and
    their gains add up to `most_gain`. Parallel edges become one synapse of `most_levels` levels,
    and a filter has `filter_levels`.
    """

    exponent: Share
    most_edges: Annotated[int, Span(1, 2**31)]
    most_gain: Unit
    most_levels: Annotated[int, Span(1, 2**15)]
    filter_levels: Annotated[int, Span(1, 2**15)]


@dataclass(frozen=True, eq=False)
class Wave:
    """`gates`, `caps` and `itself` have a row for each role that a query may ask about.

    `filters` has one for each role in which a node hears an edge, and a last one for the self-loop.
    gates[r, 0] are for the subject's relays, which hear `start`. One count of evidence is the score
    `unit`; the subject also gets `itself`."""

    rule: GainRule
    filters: np.ndarray
    mixing: np.ndarray
    gates: np.ndarray
    caps: np.ndarray
    itself: Reals
    sum_threshold: Threshold
    relay_threshold: Threshold
    shift: Annotated[int, Span(0, 30)]
    quantum: Quantum
    start: Annotated[int, Span(1, 2**23 - 1)]
    unit: Unit

    @property
    def channels(self) -> int:
        return self.filters.shape[1]

    @property
    def hops(self) -> int:
        return self.caps.shape[1]

    def check(self) -> None:
        rows = len(self.itself)
        channels = self.channels
        relays = self.channels + EVIDENCE
        arrays = self.filters, self.mixing, self.gates, self.caps
        shapes = (rows + 1, channels), (channels, relays), (rows, self.hops + 1, relays)
        fits = [array.shape for array in arrays] == [*shapes, (rows, self.hops, channels)]
        require(fits and self.hops and channels, "the wave's arrays differ")
        require(all(within(array, -(2**23), 2**23) for array in arrays), "the wave is not whole")
