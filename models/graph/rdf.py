"""Reading RDF through rdflib: facts between resources, and literal values."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kgc.models.errors import InputError
from kgc.models.graph.graph import Triple
from kgc.models.graph.text import clean, read_bytes

FORMATS = {".ttl": "turtle", ".nt": "nt", ".n3": "n3", ".rdf": "xml", ".xml": "xml", ".owl": "xml"}


@dataclass(frozen=True)
class RdfContent:
    """Names are full IRIs. A literal is (subject, predicate, its value in Python)."""

    facts: list[Triple]
    literals: list[tuple[str, str, Any]]
    prefixes: dict[str, str]


def rdf_format(path: Path) -> str | None:
    return next(
        (FORMATS[s.lower()] for s in path.suffixes[-2:][::-1] if s.lower() in FORMATS), None
    )


def read_rdf(path: Path) -> RdfContent:
    import rdflib
    from rdflib.plugins.stores.memory import Memory

    statements = []

    class Recorder(Memory):
        """Keeps the file's order: rdflib's own, and its blank nodes' names, vary between runs."""

        def add(self, triple: Any, context: Any, quoted: bool = False) -> None:
            if not quoted:
                statements.append(triple)

    graph, data = rdflib.Graph(Recorder(), bind_namespaces="core"), read_bytes(path)
    try:
        graph.parse(
            data=data.removeprefix(b"\xef\xbb\xbf"), format=rdf_format(path), publicID="file:///"
        )
    except Exception as error:  # Each of rdflib's parsers has errors of its own.
        raise InputError(f"{path} is not valid {rdf_format(path)}: {str(error)[:300]}") from error
    blanks: dict[Any, str] = {}

    def name(term: Any) -> str:
        return (
            clean(term)
            if isinstance(term, rdflib.URIRef)
            else blanks.setdefault(term, f"_:b{len(blanks)}")
        )

    facts, literals = [], []
    for subject, predicate, value in statements:
        if isinstance(value, rdflib.Literal):
            literals.append((name(subject), name(predicate), value.toPython()))
        else:
            facts.append((name(subject), name(predicate), name(value)))
    return RdfContent(facts, literals, {prefix: str(iri) for prefix, iri in graph.namespaces()})
