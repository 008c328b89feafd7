"""Estimating memory, to refuse a job at once rather than be killed halfway."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

from kgc.hardware.errors import InputError

CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def address_limit() -> float:
    """Give the bytes that `ulimit -v` allows."""
    cap = psutil.Process().rlimit(psutil.RLIMIT_AS)[0] if hasattr(psutil, "RLIMIT_AS") else -1
    return math.inf if cap < 0 else cap


def available_memory(reserved_addresses: int = 0) -> int:
    """Measure what the machine, the container and `ulimit -v` still allow this process."""
    used = psutil.Process().memory_info()
    free = [psutil.virtual_memory().available, address_limit() - used.vms - reserved_addresses]
    for path in map(Path, CGROUP_LIMITS):
        if path.is_file() and (limit := path.read_text().strip()).isdecimal():
            free.append(int(limit) - used.rss)
    return int(max(0, min(free)))


def require_memory(needed: int, job: str, advice: str, reserved_addresses: int = 0) -> None:
    free = available_memory(reserved_addresses)
    if needed > free:
        sizes = f"about {needed / 1e9:.2g} GB of memory, and {free / 1e9:.2g} GB are free"
        raise InputError(f"{job} needs {sizes}. {advice}{_limit_advice()}")


def _limit_advice() -> str:
    if address_limit() == math.inf:
        return ""
    return (
        f" `ulimit -v` allows {address_limit() / 1e9:.1f} GB of addresses, which libraries use up "
        "long before memory: torch's CUDA build takes over 4 GB. Raise that limit."
    )


@contextmanager
def naming_lack_of_memory() -> Iterator[None]:
    """Report a lack of memory as such. Under `ulimit -v`, it raises errors of many kinds."""
    try:
        yield
    except (MemoryError, ImportError, OSError, RuntimeError, SystemError) as error:
        limited = address_limit() < math.inf and not getattr(error, "filename", None)
        if not (limited or isinstance(error, MemoryError)):
            raise
        advice = _limit_advice() or " Use a smaller --dimension, or a larger machine."
        raise InputError(f"out of memory ({error!r:.100}).{advice}") from error
