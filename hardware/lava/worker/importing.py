"""Lets lava-nc 0.10.0 be imported on Python 3.11 and later.

Three dataclasses of its `var_model` have a `ByteEncoder` as a field's default, and Python now
wants such a default to be hashable. So that one class gets a hash, which Lava never calls.
"""

import dataclasses
import sys
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

MODULE, CLASS = "lava.magma.compiler.var_model", "ByteEncoder"


def make_lava_importable() -> None:
    """Prepare for Lava's import, whoever makes it. On Python 3.10, Lava stays as it is."""
    if sys.version_info >= (3, 11):
        sys.meta_path.insert(0, _Finder())


class _Finder:
    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == MODULE else None
        if spec and spec.origin:
            spec.loader = _Loader(name, spec.origin)
        return spec


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        usual = dataclasses.dataclass

        def hashing(cls: Any = None, /, **options: Any) -> Any:
            if cls and (cls.__module__, cls.__name__) == (MODULE, CLASS):
                options["unsafe_hash"] = True
            return usual(cls, **options)

        dataclasses.dataclass = hashing
        try:
            super().exec_module(module)
        finally:
            dataclasses.dataclass = usual
