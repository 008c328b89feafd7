"""The two training loops of docs/torch.md, run as they are written there."""

import contextlib
import re
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import mean
from typing import Any

import torch

import kgc
from benchmarks.common import Row, Workspace, main

PAGE = Path(__file__).parents[1] / "docs" / "torch.md"
SEEDS = 3


def run_example(title: str, folder: Path, seed: int) -> dict[str, Any]:
    """Run the code under a title of the page, in a folder with its data, and give its variables."""
    section = PAGE.read_text(encoding="utf-8").split(f"## {title}\n")[1]
    code, variables = re.findall(r"```py\n(.*?)```", section, re.S)[0], {}
    torch.manual_seed(seed)
    with contextlib.chdir(folder):
        exec(code, variables)
    return variables


def classifying(space: Workspace) -> Iterator[Row]:
    for seed in range(SEEDS):
        found = run_example("Classifying entities", space.data / "cora", seed)
        labels = found["labels"][found["unknown"]]
        yield {
            "seed": seed,
            "accuracy in torch": found["in_torch"],
            "on the chip": found["on_chip"],
            "the commonest class": labels.bincount().max().item() / len(labels),
            "spikes that differ in Lava": kgc.verify(found["program"])["differing"],
        }


def predicting_links(space: Workspace) -> Iterator[Row]:
    """Test MRR of the compiled programs, and the time to train, compile and evaluate."""

    def by_hand(seed: int) -> float:
        return run_example("Predicting links", space.data, seed)["mrr"]

    def by_train(seed: int) -> float:
        program = kgc.compile_model(kgc.train(space.data / "umls", wave=False, seed=seed))
        return kgc.evaluate(program, space.data / "umls")["mrr"]

    for name, training in (("the example", by_hand), ("train --no-wave", by_train)):
        start, mrr = time.perf_counter(), mean(map(training, range(SEEDS)))
        yield {"training": name, "mrr": mrr, "seconds": (time.perf_counter() - start) / SEEDS}


if __name__ == "__main__":
    main(classifying, predicting_links)
