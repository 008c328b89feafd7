"""Locks that a forked process finds open, and taking turns at an object's methods."""

import functools
import os
import threading
from collections.abc import Callable
from typing import Any, ClassVar, Concatenate
from weakref import WeakSet


class Lock:
    """A re-entrant lock. In a forked child, the threads that held it are gone, so it is new."""

    _every: ClassVar[WeakSet[Lock]] = WeakSet()

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._every.add(self)

    def __reduce__(self) -> tuple:
        return Lock, ()

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *error: Any) -> None:
        self._lock.release()

    @classmethod
    def _renew_all(cls) -> None:
        for each in cls._every:
            if each._lock.acquire(blocking=False):
                each._lock.release()
            else:
                each._lock = threading.RLock()


class Once[T]:
    """A value that is worked out when it is first needed, by one thread, and never changes."""

    def __init__(self, value: T | None = None) -> None:
        self.value = value
        self._lock = Lock()

    def get(self, work_out: Callable[[], T]) -> T:
        if self.value is None:
            with self._lock:
                if self.value is None:
                    self.value = work_out()
        return self.value


def after_fork(in_child: Callable[[], object]) -> None:
    """Call this in each forked child, on systems that fork."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=in_child)


after_fork(Lock._renew_all)


def in_turn[Owner, **P, R](
    method: Callable[Concatenate[Owner, P], R],
) -> Callable[Concatenate[Owner, P], R]:
    """Let one thread at a time run the methods of an object, within its `_turn`."""

    @functools.wraps(method)
    def waiting(self: Any, /, *given: P.args, **keywords: P.kwargs) -> R:
        with self._turn:
            return method(self, *given, **keywords)

    return waiting
