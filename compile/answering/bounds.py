"""The wave's range check, for every query that can be asked.

A capped sum lies between zero and its cap whatever the subject is. So each hop's values have bounds
that follow from the relation alone, and no query needs to be run.
"""

import numpy as np

from kgc.compile.answering.asking import WAVE_SHARE
from kgc.compile.passes.ranges import require_range
from kgc.hardware.fixed_point import Formats
from kgc.hardware.network import Network
from kgc.hardware.synapses import expand
from kgc.models.wave.spec import Wave

# Lava multiplies a neuron's input and its gate in 32 bits.
PRODUCT_RANGE = (-(2**31), 2**31 - 1)
RETRAIN = "Train the model again."


def _relay_bounds(wave: Wave) -> tuple[np.ndarray, np.ndarray]:
    """The most that a relay can hear, and that times its gate, as relations x hops + 1 x relays."""
    capped = wave.caps.astype(np.int64) + wave.sum_threshold
    mixing = wave.mixing * wave.quantum
    heard = np.maximum(capped @ mixing.clip(min=0), capped @ -mixing.clip(max=0))
    heard = np.concatenate([np.full_like(heard[:, :1], wave.start), heard], axis=1)
    return heard, heard * np.abs(wave.gates)


def _most_sent(wave: Wave) -> np.ndarray:
    return -(-_relay_bounds(wave)[1] >> wave.shift)


def _most_evidence(wave: Wave) -> int:
    return int(_most_sent(wave)[..., wave.channels :].sum(axis=(1, 2)).max())


def evidence_weight(wave: Wave, formats: Formats) -> int:
    """The largest that keeps the wave within its share; the match then gets the finest steps."""
    room = int(WAVE_SHARE * formats.state[1]) // max(_most_evidence(wave), 1)
    return max(1, min(room, formats.single_sign_weight[1]))


def check_wave(network: Network, wave: Wave, weight: int, formats: Formats) -> None:
    heard, products = _relay_bounds(wave)
    edges = next(projection for projection in network.projections if projection.name == "edges")
    weights = np.asarray(abs(expand(network, edges).matrix()).sum(axis=1), np.int64)
    loudest = weights.reshape(-1, wave.channels).max(axis=0)
    sums = _most_sent(wave)[:, :-1, : wave.channels] * loudest + wave.caps
    share = 0, int(WAVE_SHARE * formats.state[1])
    for what, most, allowed in (
        ("cap", wave.caps.min(), (0, formats.state[1])),
        ("gate", np.abs(wave.gates).max(), formats.state),
        ("sum", sums.max(), formats.state),
        ("relay's input", heard.max(), formats.state),
        ("relay's product", products.max(), PRODUCT_RANGE),
        ("score", _most_evidence(wave) * weight, share),
    ):
        require_range(f"the wave, on some query: a {what}", [int(most)], allowed, RETRAIN)
