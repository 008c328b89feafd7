"""Training speed beside kgc 0.1.0, and the time to a given MRR beside PyKEEN's ComplEx."""

import io
import json
import subprocess
import tarfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch

import kgc
from benchmarks.common import Row, Workspace, main, measured
from kgc.models.graph.graph import Graph
from kgc.models.scoring.ranking import validation_mrr
from kgc.models.scoring.scorer import DecoderWeights, VectorScorer
from kgc.readers.triples import read_graph
from tests.peers import import_unscripted

RELEASE = "2c7f5a9"
JOBS = {
    "codex-s": ("paper", {"model": "spike"}),
    "wn18rr": ("default", {}),
    "fb15k-237": ("default", {}),
}
IMPORTS_THEN = """
from kgc.models.defaults import choose_settings
from kgc.models.graph.readers import read_graph
"""
IMPORTS_NOW = """
from kgc.models.settings.defaults import choose_settings
from kgc.readers.triples import read_graph
"""
# Both versions have these calls. The first steps compile kernels, and one validation warms the
# allocator, which halves the steps of 0.1.0.
EPOCH = """
import json, sys, time
from kgc.models.training.loop import Trainer
from kgc.models.training.predictor import LinkPredictor
folder, preset, chosen = json.loads(sys.argv[1])
graph = read_graph(folder)
trainer = Trainer(LinkPredictor(graph, choose_settings(graph, preset, chosen)))
trainer.run_step(), trainer.validate(), trainer.run_step()
trainer.validate = lambda: None
start = time.perf_counter()
while time.perf_counter() < start + 15:
    trainer.run_step()
epoch = (time.perf_counter() - start) / (trainer.step - 2) * trainer.steps_per_epoch
print(json.dumps([epoch, trainer.steps // trainer.steps_per_epoch]))
"""
# PyKEEN's settings, the best that we found on validation facts; and how long it may train.
PYKEEN = {
    "codex-s": {"rate": 0.2, "n3": 7e-3, "batch": 512, "epochs": 30},
    "fb15k-237": {"rate": 0.1, "n3": 1e-2, "batch": 1024, "epochs": 5},
}
# The MRR to reach, as a share of PyKEEN's best: the last of that comes slowly, and by luck.
SHARE = 0.98


def _release(space: Workspace) -> str:
    """A first line of Python that puts 0.1.0, from the checkout's history, before this kgc."""
    home = space.models.resolve() / RELEASE
    if not home.exists():
        archive = subprocess.check_output(
            ["git", "archive", RELEASE], cwd=Path(__file__).parents[1]
        )
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(home, filter="data")
        (home / "toolchain").rename(home / "kgc")
        for part in ("compile", "hardware", "models"):
            (home / part).rename(home / "kgc" / part)
    return f"import sys; sys.path.insert(0, {str(home)!r})"


def epochs(space: Workspace) -> Iterator[Row]:
    """The embedding alone, each version with its own defaults."""
    for name in space.chosen(*JOBS):
        job = json.dumps([str(space.data / name), *JOBS[name]])
        (then, old_epochs), (now, new_epochs) = (
            json.loads(measured("-c", first + EPOCH, job)[2])
            for first in (_release(space) + IMPORTS_THEN, IMPORTS_NOW)
        )
        yield {
            "graph": name,
            "0.1.0 epoch s": then,
            "epoch s": now,
            "0.1.0 epochs": old_epochs,
            "epochs": new_epochs,
            "ratio": then * old_epochs / (now * new_epochs),
        }


def whole_runs(space: Workspace) -> Iterator[Row]:
    """The same to the end, validation included."""
    command = "; from kgc.cli.main import main; main()"
    for name in space.chosen(*JOBS):
        preset, chosen = JOBS[name]
        options = ["--preset", preset, *(x for key in chosen for x in (f"--{key}", chosen[key]))]
        options += ["-o", space.models / "timed.pt", "--json"]
        for version, first, more in (("0.1.0", _release(space), []), ("now", "0", ["--no-wave"])):
            output = measured("-c", first + command, "train", space.data / name, *options, *more)[2]
            summary = json.loads(output)
            yield {
                "graph": name,
                "kgc": version,
                **{k: summary[k] for k in ("seconds", "valid_mrr")},
            }


def pykeen_curve(graph: Graph, rate: float, n3: float, batch: int, epochs: int) -> np.ndarray:
    """Seconds and validation MRR after each epoch; its evaluation is not on the clock.

    As Lacroix et al. 2018: inverse relations, cross-entropy over all entities, N3 and Adagrad.
    """
    import_unscripted("pykeen.models")
    from pykeen.models import ComplEx
    from pykeen.training import LCWATrainingLoop
    from pykeen.training.callbacks import TrainingCallback
    from pykeen.triples import CoreTriplesFactory

    sizes = len(graph.entities), len(graph.relations)
    factory = CoreTriplesFactory(torch.tensor(graph.train), *sizes, create_inverse_triples=True)
    small = {"std": 1e-2}
    model = ComplEx(
        triples_factory=factory,
        embedding_dim=128,
        loss="crossentropy",
        regularizer="powersum",
        regularizer_kwargs={"p": 3, "weight": n3},
        entity_initializer=lambda table: torch.nn.init.normal_(table, **small),
        relation_initializer=lambda table: torch.nn.init.normal_(table, **small),
        random_seed=0,
    )
    curve, clock = [(0.0, 0.0)], [time.perf_counter()]

    class Watching(TrainingCallback):
        def post_epoch(self, epoch: int, epoch_loss: float, **more: object) -> None:
            seconds = curve[-1][0] + time.perf_counter() - clock[0]
            tables = model.entity_representations[0], model.relation_representations[0]
            vectors, rows = (torch.cat([x().real, x().imag], 1).detach().numpy() for x in tables)
            table = np.concatenate([rows[::2], rows[1::2]])
            weights = DecoderWeights("complex", table, 0 * table[:, 0], 0 * table[0])
            curve.append((seconds, validation_mrr(VectorScorer(vectors, weights), graph)))
            clock[0] = time.perf_counter()

    optimiser = torch.optim.Adagrad(model.parameters(), rate)
    LCWATrainingLoop(
        model=model,
        triples_factory=factory,
        optimizer=optimiser,
        automatic_memory_optimization=False,
    ).train(factory, epochs, batch, use_tqdm=False, callbacks=Watching(), pin_memory=False)
    return np.array(curve[1:])


def _first_to_reach(graph: Graph, mrr: float, wave: bool) -> Row:
    """kgc trains anew for ever more `--epochs`. Its time includes validation and calibration."""
    for length in (1, 2, 3, 4, 6, 8, 11, 16, 22, 32, 45, 64):
        summary = kgc.train(graph, epochs=length, wave=wave, validations=1).summary
        if summary["valid_mrr"] >= mrr:
            return {"epochs": length, "MRR": summary["valid_mrr"], "s": summary["seconds"]}
    return {"epochs": None, "MRR": summary["valid_mrr"], "s": np.inf}


def time_to_mrr(space: Workspace) -> Iterator[Row]:
    for name in space.chosen(*PYKEEN):
        graph = read_graph(space.data / name)
        curve = pykeen_curve(graph, **PYKEEN[name])
        target = SHARE * curve[:, 1].max()
        theirs = curve[curve[:, 1] >= target][0, 0]
        for label, wave in (("default", True), ("--no-wave", False)):
            ours = _first_to_reach(graph, target, wave)
            row = {"graph": name, "target": target, "PyKEEN s": theirs, "kgc": label}
            yield row | ours | {"ratio": theirs / ours["s"]}


if __name__ == "__main__":
    main(epochs, whole_runs, time_to_mrr)
