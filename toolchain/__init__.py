"""From a knowledge graph to a neuromorphic chip. Each command of `kgc` is a function here.

Names load on first use: torch, Numba and Lava take seconds to import.
"""

import importlib
from typing import Any

# Before anything loads OpenMP.
import kgc.openmp  # noqa: F401

_HOMES = {
    "api.training": ("train", "tune", "TrainingInterrupted"),
    "api.compiling": ("compile_model", "update", "export"),
    "api.running": ("run", "verify", "lava_graph", "embeddings", "Spikes"),
    "api.answers": ("evaluate", "query", "score", "explain"),
    "api.describing": ("info", "report"),
    "api.demonstration": ("demo",),
    "files": ("load", "save"),
    "models.errors": ("InputError",),
    "hardware.errors": ("ChipError", "EngineError"),
}
_MODULES = {name: module for module, names in _HOMES.items() for name in names}
__all__ = [*_MODULES, "attributes"]


def __getattr__(name: str) -> Any:
    if name == "attributes":
        return importlib.import_module("kgc.attributes")
    if name not in _MODULES:
        raise AttributeError(f"module 'kgc' has no attribute {name!r}")
    return getattr(importlib.import_module(f"kgc.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
