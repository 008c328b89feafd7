"""From a knowledge graph to a neuromorphic chip. Each command of `kgc` is a function here.

Names load on first use: torch, Numba and Lava take seconds to import.
"""

import lazy_loader

# Before anything loads OpenMP.
import kgc.hardware.host.openmp  # noqa: F401
from kgc.hardware.lava.worker.importing import make_lava_importable as _make_lava_importable

# Users' own code may import Lava next.
_make_lava_importable()

# The names are those of __init__.pyi, which type checkers read too.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
