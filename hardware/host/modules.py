"""Finding classes without a list of them, so that a new one needs only its own module."""

import importlib
import pkgutil


def import_all(package: str) -> None:
    """Import every module of a package, and so define its classes."""
    for module in pkgutil.iter_modules(importlib.import_module(package).__path__):
        importlib.import_module(f"{package}.{module.name}")
