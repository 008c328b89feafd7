"""Compiling Numba kernels, with a cache wherever Numba finds a place that it may write."""

from collections.abc import Callable
from typing import Any, Protocol

import numba


class Decorator(Protocol):
    def __call__[F: Callable[..., Any]](self, function: F, /) -> F: ...


def kernel(**options: Any) -> Decorator:
    def compiled(function: Any) -> Any:
        try:
            return numba.njit(cache=True, **options)(function)
        except RuntimeError:  # Neither the package's folder nor the user's home is writable.
            return numba.njit(**options)(function)

    return compiled


def inner(inline: bool = False) -> Decorator:
    """For kernels that allocate nothing, and are given tuples of many arrays.

    Numba would count references to each array at each call, which takes longer than the work.
    """
    return kernel(_nrt=False, nogil=True, error_model="numpy", forceinline=inline)
