"""Models that were trained elsewhere: PyKEEN's, and tables of vectors from any tool."""

import math
import time
from dataclasses import replace
from typing import Any

import numpy as np

from kgc.api.assembling import completed
from kgc.api.training import chosen_settings, open_graph
from kgc.hardware.errors import InputError
from kgc.hardware.host.memory import naming_lack_of_memory
from kgc.keywords import known_keywords
from kgc.models.graph.graph import Graph, no_triples, unseen_facts
from kgc.models.model import TrainedModel
from kgc.models.scoring.decoders import DECODERS
from kgc.models.settings.defaults import choose_settings
from kgc.models.settings.fields import Architecture, Settings, WaveSettings, check_fields
from kgc.models.training.control import Control
from kgc.models.training.imported import Imported, imported_model
from kgc.progress import stage_bars
from kgc.readers.pykeen_models import read_pykeen
from kgc.readers.text import Layout
from kgc.readers.triples import TripleSource, is_path, read_triples
from kgc.readers.vector_tables import VectorSource, VectorTable, read_vectors
from kgc.storage.files import save
from kgc.storage.outputs import PathLike, check_output


@naming_lack_of_memory()
@known_keywords(Layout, WaveSettings)
def import_embeddings(
    graph: TripleSource,
    output: PathLike | None = None,
    *,
    entities: VectorSource,
    relations: VectorSource,
    decoder: str,
    validation: TripleSource = None,
    seed: int = 0,
    device: str = "cpu",
    progress: bool = False,
    **settings: Any,
) -> TrainedModel:
    """Make a model of vectors that have learned `graph`, and save it if `output` is given.

    `entities` and `relations` are tables as `export` writes them, or pairs of names and an array.
    `validation` has facts that the vectors have not learned, in place of a folder's valid file.
    `wave=True` trains a wave beside them. Its `settings` go with the options for reading the graph.
    """
    began = time.perf_counter()
    check_output(output, graph, entities, relations, validation)
    layout = Layout.taken_from(settings)
    chosen = _chosen(settings | {"decoder": decoder, "seed": seed})
    loaded = open_graph(graph, chosen["seed"], layout)
    if loaded.set_aside:
        # The vectors have learned all facts of one file, so none of them can validate.
        loaded = replace(loaded, train=loaded.known, valid=no_triples(), set_aside=False)
    loaded = _validated(loaded, validation, layout)
    of_entities = read_vectors(entities, loaded.entity, layout.encoding)
    of_relations = read_vectors(relations, loaded.relation, layout.encoding)
    origin = "tables" if is_path(entities) else "arrays"
    imported = _from_tables(origin, decoder, of_entities, of_relations)
    left_out = {
        "entity_rows_left_out": len(of_entities.others),
        "relation_rows_left_out": len(of_relations.others),
    }
    model = _whole(_noted(loaded, left_out), imported, chosen, device, progress, began)
    if output:
        save(model, output)
    return model


@naming_lack_of_memory()
@known_keywords(Layout, WaveSettings)
def from_pykeen(
    result: Any,
    triples_factory: Any = None,
    *,
    output: PathLike | None = None,
    validation: TripleSource = None,
    seed: int = 0,
    device: str = "cpu",
    progress: bool = False,
    **settings: Any,
) -> TrainedModel:
    """Make a model of PyKEEN's ComplEx, DistMult, RESCAL or TransE, and save it to any `output`.

    `result` is a PipelineResult, or a model with the `triples_factory` that it was trained on.
    `validation` has facts that it has not learned: a factory, or anything else that kgc reads.
    `wave=True` trains a wave beside it. Its `settings` go with the options for reading those facts.
    """
    began = time.perf_counter()
    check_output(output, validation)
    layout = Layout.taken_from(settings)
    chosen = _chosen(settings | {"seed": seed})
    graph, imported = read_pykeen(result, triples_factory, chosen["seed"])
    model = _whole(_validated(graph, validation, layout), imported, chosen, device, progress, began)
    if output:
        save(model, output)
    return model


def _chosen(settings: dict[str, Any]) -> dict[str, Any]:
    """Check the user's settings. Those of a wave need one."""
    _, chosen = chosen_settings(None, None, settings)
    of_wave = [name for name in vars(WaveSettings()) if name != "wave" and name in chosen]
    if of_wave and not chosen.get("wave"):
        option = of_wave[0].replace("_", "-")
        raise InputError(f"--{option} is a setting of the wave. Give --wave too, or leave it out.")
    return chosen


def _validated(graph: Graph, validation: TripleSource, layout: Layout) -> Graph:
    """Give a graph these validation facts, if there are any, in place of its own."""
    if validation is None:
        return graph
    triples = read_triples(validation, layout, about=graph)
    valid, dropped = unseen_facts(graph, graph.train, triples.facts)
    if not len(valid):
        raise InputError(
            f"--validation: no fact of {triples.origin} can validate: "
            f"{dropped['valid_also_in_train']} are training facts, and "
            f"{dropped['valid_with_unknown_names']} have unknown names. Give unseen facts."
        )
    return _noted(replace(graph, valid=valid), dropped)


def _noted(graph: Graph, counts: dict[str, int]) -> Graph:
    return replace(graph, notes={name: n for name, n in (graph.notes | counts).items() if n})


def _from_tables(
    origin: str, decoder: str, entities: VectorTable, relations: VectorTable
) -> Imported:
    """Shape the relations' rows for a decoder. Their length tells whether they have inverses."""
    width = entities.vectors.shape[1]
    try:
        check_fields({"dimension": width}, Architecture)
        Architecture(model="shallow", decoder=decoder, dimension=width)
    except InputError as error:
        raise InputError(f"{entities.first}: {error}") from None
    shape = DECODERS[decoder].row_shape(width)
    size = math.prod(shape)
    count, found = relations.vectors.shape
    if found not in (size, 2 * size):
        raise InputError(
            f"{relations.first}: for entities of {width} numbers, {decoder} needs {size} for a "
            f"relation, or {2 * size} with its inverse; found {found}. Is --decoder right?"
        )
    if found == size and len(relations.others) >= count:
        where, name = relations.others[-1]
        raise InputError(
            f"{where}: {name!r} is no relation of the graph, and may be an inverse one. Put an "
            "inverse's numbers after its relation's, in the same row; or delete the other rows."
        )
    directions = np.swapaxes(relations.vectors.reshape(count, -1, *shape), 0, 1)
    return Imported(origin, decoder, entities.vectors, *directions)


def _whole(
    graph: Graph,
    imported: Imported,
    chosen: dict[str, Any],
    device: str,
    progress: bool,
    began: float,
) -> TrainedModel:
    """Make the model, with any wave, its probabilities and its summary."""
    settings = _settings(graph, imported, chosen)
    with stage_bars(progress) as report:
        model = imported_model(graph, imported, settings, Control(device, report))
    # With a wave, the scale is part of the match's weight.
    return completed(model, began, 1.0 if model.wave else model.summary["score_scale"])


def _settings(graph: Graph, imported: Imported, chosen: dict[str, Any]) -> Settings:
    """Give the settings of a shallow model of this shape, which `train --resume` goes on with."""
    shape = {
        "model": "shallow",
        "decoder": imported.decoder,
        "dimension": imported.vectors.shape[1],
        "inverse_relations": imported.backward is not None,
        "decoder_terms": False,
    }
    return choose_settings(graph, "default", shape | chosen)
