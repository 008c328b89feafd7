"""Where a training runs, whom it tells of its progress, and when it stops."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch

from kgc.hardware.errors import InputError


class Progress(NamedTuple):
    stage: str
    done: int
    total: int
    note: str = ""


@dataclass(frozen=True)
class Control:
    """Both functions are called after every step."""

    device: str = "cpu"
    report: Callable[[Progress], None] = lambda progress: None
    should_stop: Callable[[], bool] = lambda: False

    @property
    def place(self) -> torch.device:
        name = self.device
        if name == "cpu":
            return torch.device(name)
        if name.partition(":")[0] != "cuda":
            raise InputError(f"unknown --device {name!r}. Use cpu or cuda.")
        if not torch.cuda.is_available():
            raise InputError(f"--device {name}: torch finds no CUDA device here. Use --device cpu.")
        present = ["cuda", *(f"cuda:{k}" for k in range(torch.cuda.device_count()))]
        if name not in present:
            raise InputError(f"unknown --device {name!r}. Use cpu, {', '.join(present)}.")
        return torch.device(name)
