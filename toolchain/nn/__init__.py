"""Torch modules for your own loss and training loop. `kgc.from_torch` makes a model of them."""

from kgc.nn.decoders import (
    RESCAL,
    ComplEx,
    DistMult,
    EuclideanTransE,
    SquaredTransE,
    SymmetricTransE,
    TransE,
    TransR,
)
from kgc.nn.encoders import RGCN, SRGCN, FrozenRGCN, Hybrid, SpikE, Table
from kgc.nn.nlif import NLIF
from kgc.nn.wave import Wave

__all__ = ["NLIF", "RGCN", "SRGCN", "FrozenRGCN", "Hybrid", "SpikE", "Table", "Wave"]
__all__ += ["RESCAL", "ComplEx", "DistMult", "TransR"]
__all__ += ["EuclideanTransE", "SquaredTransE", "SymmetricTransE", "TransE"]
