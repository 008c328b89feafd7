"""Seeding torch's one random generator for a while, without disturbing anyone else's."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from kgc.hardware.host.locks import Lock

_GENERATOR = Lock()


@contextmanager
def seeded(seed: int, device: torch.device | None = None) -> Iterator[None]:
    """Seed torch within a block. Threads take turns, as they would draw each other's numbers."""
    on_gpu = device is not None and device.type == "cuda"
    with _GENERATOR, torch.random.fork_rng(devices=[device] if on_gpu else []):
        reseed(seed, device)
        yield


def reseed(seed: int, device: torch.device | None) -> None:
    """Seed again inside `seeded`. A GPU has a generator of its own, which dropout draws from."""
    torch.default_generator.manual_seed(seed)
    if device is not None and device.type == "cuda":
        with torch.cuda.device(device):
            torch.cuda.manual_seed(seed)
