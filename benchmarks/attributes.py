"""Attribute prediction on Cora and FB15k-237: means of three splits."""

import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tomli_w

import kgc
from benchmarks.common import Row, Workspace, main
from kgc.attributes.options import EMBEDDINGS
from kgc.storage.outputs import write_table

HEIGHT, LATITUDE = "people.person.height_meters", "location.geocode.latitude"
OTHERS = ["location.geocode.longitude", "location.location.area", "topic_server.population_number"]


def _study(space: Workspace, **graph: Any) -> list[Row]:
    plan = space.models / "study.toml"
    entry = {
        key: str(value.resolve()) if isinstance(value, Path) else value
        for key, value in graph.items()
    }
    plan.write_text(tomli_w.dumps({"graphs": [entry]}), encoding="utf-8")
    jobs = int(os.environ.get("OMP_NUM_THREADS") or os.cpu_count() or 1)
    return kgc.attributes.study(plan, space.models / "study", jobs=jobs)["results"]


def _cora(space: Workspace) -> tuple[Path, Path, Path]:
    content, subjects = space.data / "cora" / "cora.content", space.models / "cora-subjects.tsv"
    rows = [line.split() for line in content.read_text().splitlines()]
    write_table(
        subjects, ("entity", "attribute", "value"), [(row[0], "subject", row[-1]) for row in rows]
    )
    return space.data / "cora" / "cora.cites", subjects, content.resolve()


def _freebase(space: Workspace, attributes: list[str], **more: Any) -> list[Row]:
    folder = space.data / "fb15k-237"
    return _study(
        space,
        graph=folder,
        literals=folder / "literals.txt",
        attributes=attributes,
        train_sizes=[0.8],
        **more,
    )


def cora(space: Workspace) -> Iterator[Row]:
    graph, subjects, words = _cora(space)
    for row in _study(
        space, graph=graph, literals=subjects, attributes=["subject"], embeddings=[str(words)]
    ):
        yield {
            key: row[key]
            for key in ("train_size", "head", "accuracy", "accuracy_std", "accuracy_baseline")
        }


def default_set_up(space: Workspace) -> Iterator[Row]:
    for row in _freebase(
        space, [HEIGHT, LATITUDE, *OTHERS], embeddings=[EMBEDDINGS[0]], heads=["gnn"]
    ):
        yield {key: row[key] for key in ("attribute", "mae", "mae_std", "mae_baseline")}


def embeddings(space: Workspace) -> Iterator[Row]:
    chip = str(space.program("fb15k-237").resolve())
    rows = _freebase(space, [HEIGHT, LATITUDE], embeddings=[*EMBEDDINGS, chip])
    for name in (*EMBEDDINGS, chip):
        errors = {
            f"{row['attribute'].rpartition('.')[2]}, {row['head']}": row["mae"]
            for row in rows
            if row["embedding"] == name
        }
        yield {"embedding": "sr-gcn, from the chip" if name == chip else name, **errors}


def cell_time(space: Workspace) -> Iterator[Row]:
    """One graph network on given vectors, reading the files included."""
    folder = space.data / "fb15k-237"
    cells = {
        "cora": (*_cora(space), "subject"),
        "fb15k-237": (folder, folder / "literals.txt", space.program("fb15k-237"), HEIGHT),
    }
    for name, (graph, literals, vectors, attribute) in cells.items():
        start = time.perf_counter()
        kgc.attributes.train(graph, literals=literals, attribute=attribute, embedding=vectors)
        yield {"graph": name, "seconds": time.perf_counter() - start}


if __name__ == "__main__":
    main(cora, default_set_up, embeddings, cell_time)
