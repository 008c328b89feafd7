"""Making Lava ready, and proving that it runs."""

import numpy as np

from kgc.hardware.chips.link import Board
from kgc.hardware.engines.supervisor import supervised
from kgc.hardware.errors import ChipError, EngineError
from kgc.hardware.lava.installation import (
    install_lava,
    lava_python,
    named_python,
    unusable_python,
)
from kgc.hardware.network.edges import Edges
from kgc.hardware.network.ir import SILENT, Input, Network, Population, Projection
from kgc.hardware.network.neurons import Lif
from kgc.keywords import known_keywords
from kgc.results import Setup

# A current that halves in each step takes the potential to 1, 1.5, 1.75, ... times the weight.
HALVING = Lif(threshold=150, decay=2047)
FIRST_SPIKE_BY_WEIGHT = {200: 1, 120: 2, 90: 3, 60: SILENT}


@known_keywords()
def setup() -> Setup:
    """Install Lava in this Python, and run a small network in it.

    A Python that KGC_LAVA_PYTHON names is checked in its place, and is left as it is.
    """
    installed = False if named_python() else install_lava()
    try:
        with supervised(_trial_network(), "lava", Board(), deadline=None) as worker:
            spikes = worker.run({"input": np.ones((1, 1, 1), np.int32)})["neurons"][0].tolist()
    except EngineError as error:
        raise unusable_python(str(error)) if named_python() else error from None
    if spikes != (expected := [*FIRST_SPIKE_BY_WEIGHT.values()]):
        raise ChipError(f"the Lava of {lava_python()} fired in steps {spikes}, not in {expected}.")
    return {"interpreter": lava_python()} | worker.about | {"installed_now": installed}


def _trial_network() -> Network:
    """Build one node, whose neurons each hear the input through one of the weights."""
    weights = np.array([[[*FIRST_SPIKE_BY_WEIGHT]]])
    first = np.zeros(1, np.int64)
    neurons = Population("neurons", HALVING, first, np.ones(weights.shape[1:], bool))
    projection = Projection.of_matrices("input", "input", "neurons", Edges.one_each(first), weights)
    return Network(8, [Input("input", 1, 1)], [neurons], [projection], ["neurons"])
