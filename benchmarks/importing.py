"""PyKEEN's models, briefly trained: their test MRR there, once compiled, and with a wave."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import joblib

import kgc
from benchmarks.common import Row, Workspace, main
from tests.peers import import_unscripted

ONE_TO_ALL = {"training_loop": "lcwa", "loss": "crossentropy"}
SAMPLED = {"negative_sampler_kwargs": {"num_negs_per_pos": 8}}
SMALL = {"embedding_dim": 32, "entity_initializer": "xavier_normal"}
# From PyKEEN's start, and under its penalty, so short a training of RESCAL learns nothing.
MATRICES = {
    "relation_initializer": "xavier_normal",
    "regularizer": "lp",
    "regularizer_kwargs": {"weight": 0.0},
}
# Whether a model has inverse relations, its epochs, and the rest of its pipeline. DistMult and
# TransE keep PyKEEN's hinge loss and unit vectors, so their scores are small.
RECIPES: dict[str, tuple[bool, int, dict[str, Any]]] = {
    "ComplEx": (True, 8, ONE_TO_ALL | {"model_kwargs": SMALL}),
    "DistMult": (False, 15, SAMPLED | {"model_kwargs": {"embedding_dim": 64, "regularizer": None}}),
    "RESCAL": (True, 12, ONE_TO_ALL | {"model_kwargs": SMALL | MATRICES}),
    "TransE": (False, 15, SAMPLED | {"model_kwargs": {"embedding_dim": 64}}),
}
WAVE_STEPS = 600


def _pipeline(folder: Path, name: str, recipe: tuple[bool, int, dict[str, Any]]) -> tuple:
    """Train in PyKEEN. Give the model, its triples, and its filtered test MRR."""
    pipeline = import_unscripted("pykeen.pipeline").pipeline
    read = import_unscripted("pykeen.triples").TriplesFactory.from_path
    inverse, epochs, options = recipe
    training = read(folder / "train.txt", create_inverse_triples=inverse)
    names = {"entity_to_id": training.entity_to_id, "relation_to_id": training.relation_to_id}
    result = pipeline(
        training=training,
        validation=read(folder / "valid.txt", **names),
        testing=read(folder / "test.txt", **names),
        model=name,
        optimizer_kwargs={"lr": 0.02},
        training_kwargs={"num_epochs": epochs, "batch_size": 256 if inverse else 1024},
        evaluation_kwargs={"batch_size": 16},
        use_tqdm=False,
        random_seed=0,
        device="cpu",
        **options,
    )
    return result.model, training, result.get_metric("both.realistic.inverse_harmonic_mean_rank")


def trained(space: Workspace, graph: str, name: str) -> tuple:
    """Give what `_pipeline` does, from the folder of models if it is kept there."""
    import_unscripted("pykeen.models")
    path = space.models / f"{graph}-{name}-{joblib.hash(RECIPES[name])[:12]}.pykeen"
    if not path.exists():
        joblib.dump(_pipeline(space.data / graph, name, RECIPES[name]), path)
    return joblib.load(path)


def pykeen(space: Workspace) -> Iterator[Row]:
    for graph in space.chosen("kinships", "codex-s"):
        folder = space.data / graph
        for name in RECIPES:
            *source, theirs = trained(space, graph, name)
            row: Row = {"graph": graph, "model": name, "PyKEEN": theirs}
            waves = {"compiled": {}, "with a wave": {"wave": True, "wave_steps": WAVE_STEPS}}
            for title, wave in waves.items():
                model = kgc.from_pykeen(*source, validation=folder / "valid.txt", **wave)
                program = kgc.compile_model(model)
                row[title] = kgc.evaluate(program, folder, engine="event")["mrr"]
            yield row


if __name__ == "__main__":
    main(pykeen)
