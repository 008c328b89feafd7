"""Reading RDF through rdflib: facts between resources, and literal values."""

import hashlib
import json
import re
from codecs import BOM_UTF8
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from types import SimpleNamespace
from typing import Any
from urllib.parse import urljoin

from kgc.hardware.errors import InputError
from kgc.hardware.host.locks import Lock
from kgc.models.graph.facts import Triple
from kgc.models.graph.graph import Triples
from kgc.models.graph.names import Labels, clean
from kgc.readers.iris import NAMESPACE, from_iri
from kgc.readers.text import File, file_ending, not_read, read_bytes

FORMATS = {"ttl": "turtle", "nt": "nt", "nq": "nquads", "trig": "trig", "n3": "n3"}
FORMATS |= {"jsonld": "json-ld", "rdf": "xml", "xml": "xml", "owl": "xml"}
OTHER_XML = {b"Ontology": "OWL/XML", b"graphml": "GraphML", b"gexf": "GEXF"}
LABELS = (
    "http://www.w3.org/2004/02/skos/core#prefLabel",
    "http://www.w3.org/2000/01/rdf-schema#label",
    "http://schema.org/name",
    "https://schema.org/name",
    "http://xmlns.com/foaf/0.1/name",
    "http://www.w3.org/2004/02/skos/core#altLabel",
)
_BLANK_LABEL = re.compile(r"(?:_:|nodeID=.)([\w.-]*[\w-])")
# How to make each parser keep the labels of blank nodes. Turtle's have no such option.
_AS_WRITTEN = {"bnode_context": SimpleNamespace(get=lambda label, _: label)}
_KEEP_LABELS: dict[str, Any] = {
    "nt": _AS_WRITTEN,
    "nquads": _AS_WRITTEN,
    "xml": {"preserve_bnode_ids": 1},
}
_PATCHING = Lock()


def read_rdf(file: File, shares_labels: Callable[[str], bool]) -> Triples:
    """Read a file of RDF.

    A blank node bears the file's digest, unless it has a label and `shares_labels(digest)`.
    """
    import rdflib
    from rdflib.plugins.parsers.notation3 import BadSyntax
    from rdflib.plugins.stores.memory import Memory

    class Recorder(Memory):
        """Keeps the file's order, as rdflib's own varies between runs."""

        def add(self, triple: Any, context: Any, quoted: bool = False) -> None:
            if not quoted:
                statements.append(triple)

    statements: list[Any] = []
    data = read_bytes(file).removeprefix(BOM_UTF8)
    form = FORMATS[file_ending(file)]
    root = re.search(rb"<([\w:]+)[\s>]", data) if form == "xml" else None
    if root and root[1] in OTHER_XML:
        raise not_read(file, OTHER_XML[root[1]])
    if form == "xml" and re.match(rb"(?i)(\s|#.*\n)*@?(prefix|base) ", data):
        form = "turtle"
    graph = rdflib.Graph(Recorder(), bind_namespaces="core")
    try:
        if form == "json-ld":
            json.loads(data, object_hook=_refuse_remote_context)
        with _mended_parsers():
            graph.parse(data=data, format=form, publicID="file:///", **_KEEP_LABELS.get(form, {}))
    except Exception as error:  # Each of rdflib's parsers has errors of its own.
        if form != "xml" and re.search(rb"\{\||<<", data):
            raise not_read(file, "RDF-star, with statements about statements") from error
        cause = f"line {error.lines + 1}: {error._why}" if isinstance(error, BadSyntax) else error
        raise InputError(f"{file} cannot be read as {form}: {cause!s:.300}") from error
    digest = hashlib.sha256(data).hexdigest()[:8]
    labels = set(_BLANK_LABEL.findall(data.decode(errors="ignore")))
    scope = "" if shares_labels(digest) else f"@{digest}"
    unlabelled: dict[str, str] = {}

    def blank(node: str) -> str:
        if node in labels:
            return node + scope
        return unlabelled.setdefault(node, f"{len(unlabelled)}@{digest}")

    read = sort_statements(statements, graph.namespaces(), blank)
    return replace(read, origin=str(file), digest=digest)


@contextmanager
def _mended_parsers() -> Iterator[None]:
    """Have rdflib keep Turtle's blank labels, resolve `..` anywhere, and need no spaces in NT."""
    from unittest.mock import patch

    from rdflib import BNode
    from rdflib.plugins.parsers import notation3, ntriples

    with _PATCHING:
        usual = notation3.join

        def join(base: str, iri: str) -> str:
            dotted = re.match(r"(?![\w+.-]+:)([^?#]*/)?\.\.?([/?#]|$)", iri)
            resolved = urljoin(base, iri) if dotted else iri
            if iri.endswith("#") != resolved.endswith("#"):
                resolved += "#"  # urljoin drops an empty fragment.
            return usual(base, resolved)

        with (
            patch.object(notation3.SinkParser, "anonymousNode", lambda _, label: BNode(label)),
            patch.object(notation3, "join", join),
            patch.object(ntriples, "r_wspaces", ntriples.r_wspace),
        ):
            yield


def _refuse_remote_context(node: dict[str, Any]) -> dict[str, Any]:
    given = [node.get("@context"), node.get("@import")]
    for part in given:
        if isinstance(part, str):
            raise ValueError(f"kgc fetches nothing, so paste the context {part} into the file.")
        if isinstance(part, list):
            given += part
    return node


def sort_statements(
    statements: Iterable, namespaces: Iterable = (), blank: Callable[[str], str] = str
) -> Triples:
    """Part facts from literal values and labels."""
    from rdflib import BNode, Literal, URIRef

    def name_of(term: Any) -> str:
        if isinstance(term, BNode):
            return f"_:{blank(str(term))}"
        return from_iri(clean(term)) if isinstance(term, URIRef) else clean(term)

    facts: list[Triple] = []
    literals, ranked = [], []
    for terms in statements:
        s, r, o = map(name_of, terms[:3])
        if isinstance(terms[2], Literal):
            literals.append((s, r, terms[2].toPython()))
            if r in LABELS and o:
                foreign = (terms[2].language or "en").partition("-")[0] != "en"
                ranked.append((foreign, LABELS.index(r), s, o))
        else:
            facts.append((s, r, o))
    labels: Labels = {}
    for *_, name, label in sorted(ranked):
        if label not in labels.setdefault(name, []):
            labels[name].append(label)
    prefixes = {prefix: str(iri) for prefix, iri in namespaces if str(iri) != NAMESPACE}
    notes = {"literals": len(literals)}
    return Triples(facts, notes=notes, prefixes=prefixes, literals=literals, labels=labels)
