"""The labels that tables show for RDF names. Results keep the full names."""

from collections.abc import Iterator, Mapping
from typing import Any, cast

from kgc.models.graph.graph import Graph
from kgc.reasoning.kinds import LIKE

# The keys under which results have names.
NAMES = {
    "subject",
    "relation",
    "object",
    "entity",
    "known",
    "most_active",
    "kind",
    "one_of",
    "types",
}


def with_labels[Result: Mapping[str, Any]](graph: Graph, result: Result) -> Result:
    """Add the labels of a result's names to it, if the graph has any."""
    if not (graph.prefixes or graph.labels):
        return result
    labels = {}
    for name in dict.fromkeys(_names(result)):
        if graph.entity.find(name) >= 0:
            labels[name] = graph.entity.shown(name)
        elif name.startswith(LIKE):
            labels[name] = LIKE + graph.entity.shown(name.removeprefix(LIKE))
        else:
            labels[name] = graph.relation.shown(name)
    return cast(Result, {**result, "labels": labels})


def _names(value: Any, key: str = "") -> Iterator[str]:
    if isinstance(value, dict):
        for inner, part in value.items():
            yield from _names(part, inner)
    elif isinstance(value, list):
        for part in value:
            yield from _names(part, key)
    elif key in NAMES and isinstance(value, str):
        yield value


def as_labelled(value: Any, labels: Mapping[str, str], key: str = "") -> Any:
    """Put labels in place of a result's names."""
    if isinstance(value, dict):
        return {k: as_labelled(part, labels, k) for k, part in value.items() if k != "labels"}
    if isinstance(value, list):
        return [as_labelled(part, labels, key) for part in value]
    return labels.get(value, value) if key in NAMES else value
