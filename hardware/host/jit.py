"""Compiling Numba kernels, with a cache wherever Numba finds a place that it may write."""

import contextlib
import functools
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numba

from kgc.hardware.host.locks import after_fork

_threads_lost = False


def _note_fork() -> None:
    """Note whether OpenMP's threads are lost: Numba ends a forked child that calls on them."""
    global _threads_lost
    with contextlib.suppress(ValueError):  # No parallel kernel has run.
        _threads_lost = numba.threading_layer() == "omp"


after_fork(_note_fork)


def kernel[F: Callable[..., Any]](**options: Any) -> Callable[[F], F]:
    def compiled(function: Any) -> Any:
        try:
            return numba.njit(cache=True, **options)(function)
        except RuntimeError:  # Neither the package's folder nor the user's home is writable.
            return numba.njit(**options)(function)

    return compiled


def parallel_kernel[F: Callable[..., Any]](**options: Any) -> Callable[[F], F]:
    """Compile a kernel with a `prange`. It runs serially where a fork has lost the threads."""

    def compiled(function: Any) -> Any:
        # Numba's cache tells functions apart by their names, and not by their options.
        twin = FunctionType(function.__code__, function.__globals__, None, function.__defaults__)
        twin.__qualname__ += "_serial"
        parallel = kernel(parallel=True, **options)(function)
        serial = functools.cache(lambda: kernel(**options)(twin))

        @functools.wraps(function)
        def call(*arguments: Any) -> Any:
            return (serial() if _threads_lost else parallel)(*arguments)

        return call

    return compiled


def helper[F: Callable[..., Any]](inline: bool = False, **options: Any) -> Callable[[F], F]:
    """Compile an `inner` kernel that Python must not call. That makes compiling faster."""
    return inner(inline, no_cpython_wrapper=True, no_cfunc_wrapper=True, **options)


def inner[F: Callable[..., Any]](inline: bool = False, **options: Any) -> Callable[[F], F]:
    """Compile a kernel that allocates nothing, and is given tuples of many arrays.

    Numba would count references to each array at each call, which takes longer than the work.
    """
    return kernel(_nrt=False, nogil=True, error_model="numpy", forceinline=inline, **options)
