"""Dataclasses as a JSON header and named arrays: the content of every file that kgc stores.

Every field is written. A field that a file lacks takes its default, so a new field needs a default
that gives the behaviour from before it. Only the types that the annotations name are ever built,
and a number or an array that is annotated with a `Span` must lie within it.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields, is_dataclass
from types import UnionType
from typing import (
    Annotated,
    Any,
    ClassVar,
    Self,
    TypeAliasType,
    get_args,
    get_origin,
    get_type_hints,
    is_typeddict,
)

import numpy as np

type Arrays = Mapping[str, np.ndarray]


class Tagged:
    """One of several types that a field can hold. Files name it by its `tag`, which must stay."""

    tag: ClassVar[str]

    @classmethod
    def by_tag(cls) -> dict[str, type[Self]]:
        """Find this type and those derived from it."""
        found = {cls.tag: cls} if hasattr(cls, "tag") else {}
        for derived in cls.__subclasses__():
            found |= derived.by_tag()
        return found


@dataclass(frozen=True)
class Span:
    low: float
    high: float

    def check(self, values: Any, name: str) -> None:
        inside = not np.size(values) or self.low <= np.min(values) <= np.max(values) <= self.high
        require(inside, f"{name} must be from {self.low:g} to {self.high:g}")


# Products of a few of these stay within float32, and so does a quotient by a `Unit`.
type Real = Annotated[float, Span(-1e9, 1e9)]
type Reals = Annotated[np.ndarray, Span(-1e9, 1e9)]
type Unit = Annotated[float, Span(1e-15, 1e9)]
type Share = Annotated[float, Span(0, 1)]
type Count = Annotated[int, Span(0, 2**31 - 1)]


def flatten(item: Any) -> tuple[Any, dict[str, np.ndarray]]:
    """Split an item into a header and its arrays, which are named by their paths."""
    arrays: dict[str, np.ndarray] = {}
    names: dict[int, str] = {}

    def encode(value: Any, path: str) -> Any:
        if isinstance(value, np.ndarray):
            name = names.setdefault(id(value), path[1:])
            narrow = value.dtype == np.int64 and np.abs(value).max(initial=0) < 2**31
            arrays[name] = value.astype(np.int32) if narrow else value
            return {"array": name, "dtype": value.dtype.name}
        if is_dataclass(value):
            tag: dict = {"type": value.tag} if isinstance(value, Tagged) else {}
            return tag | encode({x.name: getattr(value, x.name) for x in fields(value)}, path)
        if isinstance(value, dict):
            return {key: encode(part, f"{path}.{key}") for key, part in value.items()}
        if isinstance(value, list) and value and is_dataclass(value[0]):
            return [encode(part, f"{path}.{index}") for index, part in enumerate(value)]
        return value.item() if isinstance(value, np.generic) else value

    return encode(item, ""), arrays


def restore(kind: Any, value: Any, arrays: Arrays, name: str = "it") -> Any:
    """Build a `kind`, or raise ValueError. A dataclass's own `check` is called, if it has one."""
    if isinstance(kind, TypeAliasType):
        kind = kind.__value__
    origin, parts = get_origin(kind), get_args(kind)
    if origin is Annotated:
        restored = restore(parts[0], value, arrays, name)
        parts[1].check(restored, name)
        return restored
    if origin is UnionType:
        return restore(_chosen(parts, value), value, arrays, name)
    if isinstance(kind, type) and issubclass(kind, Tagged):
        return _record(kind.by_tag()[value["type"]], value, arrays, name)
    if is_dataclass(kind):
        return _record(kind, value, arrays, name)
    if kind is np.ndarray:
        return _finite(array_of(value, arrays), name)
    if is_typeddict(kind):
        hints = {key: hint for key, hint in get_type_hints(kind).items() if key in value}
        return value | {key: restore(hint, value[key], arrays, key) for key, hint in hints.items()}
    if origin is dict:
        return {key: restore(parts[1], part, arrays, key) for key, part in value.items()}
    if origin in (list, tuple):
        plain = parts[0] is str and all(isinstance(part, str) for part in value)
        return origin(value if plain else (restore(parts[0], v, arrays, name) for v in value))
    return _single(kind, value, name)


def _chosen(union: tuple, value: Any) -> Any:
    """Pick the member of a union that a value is of, or else the first."""
    for member in union:
        tagged = isinstance(value, dict) and value.get("type", "") == getattr(member, "tag", None)
        if tagged or type(value) is member:
            return member
    return union[0]


def _record(kind: Any, value: dict[str, Any], arrays: Arrays, name: str) -> Any:
    hints = get_type_hints(kind, include_extras=True)
    given = {key: part for key, part in value.items() if key != "type"}
    for key in given.keys() - hints.keys():
        raise ValueError(f"{name} has the unknown key {key!r}")
    item = kind(**{key: restore(hints[key], part, arrays, key) for key, part in given.items()})
    if hasattr(item, "check"):
        item.check()
    return item


def array_of(value: Any, arrays: Arrays) -> np.ndarray:
    """Look up the array that a header names. A migration may have put one there itself."""
    if isinstance(value, np.ndarray):
        return value
    return arrays[value["array"]].astype(value["dtype"], casting="safe", copy=False)


def _finite(array: np.ndarray, name: str) -> np.ndarray:
    finite = array.dtype.kind in "biu" or (array.dtype.kind == "f" and np.isfinite(array).all())
    require(finite, f"{name} must hold finite numbers")
    return array


def _single(kind: Any, value: Any, name: str) -> Any:
    if kind is not Any and not isinstance(value, int | float if kind is float else kind):
        raise ValueError(f"{name} must be of type {kind.__name__}, not {value!r}")
    if kind is float:
        require(math.isfinite(value), f"{name} must be finite")
        return float(value)
    require(kind is not int or abs(value) < 2**63, f"{name} must fit 64 bits")
    return value


def require(consistent: object, problem: str) -> None:
    """Raise unless `consistent`. Kernels do not check bounds, so all that is loaded is checked."""
    if not consistent:
        raise ValueError(problem)


def within(values: np.ndarray, low: int, end: int) -> bool:
    """Tell whether these are whole numbers from `low` to below `end`."""
    whole = values.dtype.kind in "iu"
    if values.ndim and not values.strides[0]:  # All rows are views of one.
        values = values[:1]
    return values.size == 0 or bool(whole and low <= values.min() and values.max() < end)
