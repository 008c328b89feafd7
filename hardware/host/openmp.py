"""Keeping OpenMP from starving a busy machine, and from hanging after a fork.

By default a waiting thread spins for milliseconds. If its partner has lost its core, each of the
thousands of small parallel operations in an epoch then costs a scheduler's time slice. OpenMP reads
its environment once, when torch or Numba first loads it.
"""

import os
import sys

from kgc.hardware.host.locks import after_fork

# Some tens of microseconds: no slower on a quiet machine, unlike OMP_WAIT_POLICY=passive.
SHORT_WAITS = {"GOMP_SPINCOUNT": "1000", "KMP_BLOCKTIME": "0"}

_chosen = not os.environ.keys().isdisjoint({"OMP_WAIT_POLICY", *SHORT_WAITS})
LOADED_BEFORE_KGC = not _chosen and not sys.modules.keys().isdisjoint({"torch", "numba"})
if not _chosen:
    os.environ.update(SHORT_WAITS)


def _do_without_threads() -> None:
    """Keep torch to one thread, as GNU OpenMP would wait for ever for those of the parent."""
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)


after_fork(_do_without_threads)
