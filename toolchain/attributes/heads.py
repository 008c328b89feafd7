"""Learning one attribute, and filling in its missing values."""

from dataclasses import replace
from typing import Any

import numpy as np

from kgc.api.training import open_graph
from kgc.attributes.embeddings import train_embedding
from kgc.attributes.head import Head, check_column, fit_head
from kgc.attributes.literals import Column, Literals, read_literals
from kgc.attributes.options import EMBEDDINGS, HeadSettings
from kgc.attributes.vectors import given_vectors
from kgc.keywords import known_keywords
from kgc.models.settings.fields import check_fields
from kgc.readers.text import Layout
from kgc.readers.triples import TripleSource
from kgc.reasoning.similarity import alike_in_roles
from kgc.results import Predictions
from kgc.runtime.labels import with_labels
from kgc.runtime.spikes import Spikes
from kgc.storage.files import read_item, save
from kgc.storage.outputs import PathLike, check_output, write_table


@known_keywords(Layout, HeadSettings)
def train(
    graph: TripleSource,
    output: PathLike | None = None,
    *,
    literals: Any,
    attribute: str,
    embedding: Any = EMBEDDINGS[0],
    engine: str | None = None,
    spikes: PathLike | Spikes | None = None,
    deadline: float | None = None,
    progress: bool = False,
    **settings: Any,
) -> Head:
    """Learn `attribute`. The head's `summary` has its errors on the held-out values.

    `embedding` is a kind to train, a model, a program, or a table of vectors. `settings` are the
    fields of `HeadSettings`, and the options for reading a table.
    """
    check_output(output, graph, literals, embedding, spikes)
    layout = Layout.taken_from(settings)
    check_fields(settings, HeadSettings)
    chosen = HeadSettings(**settings)
    loaded = open_graph(graph, chosen.seed, layout)
    values = read_literals(literals, loaded, layout, chosen.decimal)
    column = target_column(values, attribute, chosen)
    if embedding in EMBEDDINGS:
        others = values.matrix(attribute)
        vectors = train_embedding(embedding, loaded, others, chosen.seed, progress)
        notes = {"embedding": embedding}
    else:
        vectors, notes = given_vectors(
            embedding, loaded, layout, engine=engine, spikes=spikes, deadline=deadline
        )
    head = fit_head(loaded, vectors, column, chosen, progress)
    head = replace(head, summary={**head.summary, "attribute": attribute, **notes})
    if output:
        save(head, output)
    return head


def target_column(literals: Literals, attribute: str, settings: HeadSettings) -> Column:
    literals.refuse_near_spellings(attribute)
    column = literals.column(attribute, "auto" if settings.bins else settings.task)
    check_column(column, attribute, settings)
    return column


@known_keywords()
def predict(
    head: PathLike | Head, output: PathLike | None = None, *, all: bool = False
) -> Predictions:
    """Predict for the entities that lack a value and are like those with one; or for `all`."""
    check_output(output, head)
    loaded = head if isinstance(head, Head) else read_item(head, Head)
    without = np.setdiff1d(np.arange(len(loaded.graph.entities)), loaded.valued)
    lacking = without if all else without[alike_in_roles(loaded.graph, loaded.valued)[without]]
    values = loaded.coding.decode(loaded.outputs(lacking)).tolist() if len(lacking) else []
    rows = list(zip((loaded.graph.entities[entity] for entity in lacking), values, strict=True))
    if output:
        write_table(output, ("entity", "value"), rows)
    results = [{"entity": entity, "value": value} for entity, value in rows]
    found: Predictions = {"unlike_entities": len(without) - len(lacking), "results": results}
    return with_labels(loaded.graph, found)
