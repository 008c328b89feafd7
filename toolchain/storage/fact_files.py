"""Writing facts and rows of results as tables or RDF, which kgc reads back to the same names."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from kgc.formatting import as_exact_text
from kgc.hardware.errors import InputError
from kgc.models.graph.facts import Triple
from kgc.models.graph.graph import Graph
from kgc.models.graph.names import Labels
from kgc.readers import rdf
from kgc.readers.iris import NAMESPACE, as_iri
from kgc.readers.titles import ROLES
from kgc.readers.triples import MARKED_HEADER
from kgc.results import AnsweredQuery
from kgc.storage.outputs import PathLike, check_output, table_bytes, write_files

TABLE_ENDINGS = ("csv", "tsv", "txt")
RDF_ENDINGS = ("ttl", "nt", "jsonld")


def check_fact_output(path: PathLike | None, *inputs: object) -> None:
    """Do `check_output`, and refuse an ending under which the file would not be read back."""
    check_output(path, *inputs)
    if path and _ending(path) not in ("", *TABLE_ENDINGS, *RDF_ENDINGS):
        endings = ", ".join(f".{ending}" for ending in TABLE_ENDINGS + RDF_ENDINGS)
        raise InputError(f"-o {path}: give the file of facts one of the endings {endings}.")


def answer_rows(queries: Iterable[AnsweredQuery]) -> Iterator[dict[str, Any]]:
    """Turn each answer into a row, with the triple that it completes."""
    for query in queries:
        asked = {role: query.get(role) for role in ROLES}
        unknown = next(role for role in ROLES if asked[role] is None)
        for answer in query["answers"]:
            row = asked | dict(answer)
            if unknown != "relation":
                row[unknown] = row.pop("entity")
            yield row


def write_rows(path: PathLike, graph: Graph, results: Iterable[Mapping[str, Any]]) -> None:
    """Write the results' triples; in a table, followed by each of their single values."""
    rows = list(results)
    facts = [(row["subject"], row["relation"], row["object"]) for row in rows]
    if is_rdf(path):
        content = _rdf_bytes(path, facts, graph.prefixes, {})
    else:
        keys = dict.fromkeys(key for row in rows for key in row if key not in ROLES)
        titles = [x for x in keys if not any(isinstance(row.get(x), list | dict) for row in rows)]
        cells = [[*fact, *map(row.get, titles)] for fact, row in zip(facts, rows, strict=True)]
        content = _table_bytes(path, titles, cells)
    write_files({Path(path): content})


def write_graph(path: PathLike, graph: Graph) -> None:
    """Write the graph's facts, sorted so that two exports compare; in RDF, with their labels."""
    facts = sorted(map(graph.decode, graph.known.tolist()))
    if is_rdf(path):
        content = _rdf_bytes(path, facts, graph.prefixes, graph.labels)
    else:
        content = _table_bytes(path, [], facts)
    write_files({Path(path): content})


def is_rdf(path: PathLike) -> bool:
    return _ending(path) in RDF_ENDINGS


def _ending(path: PathLike) -> str:
    return Path(path).suffix.lower().removeprefix(".")


def _table_bytes(path: PathLike, titles: list[str], rows: Sequence[Sequence[Any]]) -> bytes:
    """Make a table whose header is marked if any name needs a protecting apostrophe."""
    names = dict.fromkeys(name for row in rows for name in row[:3])
    not_for_tsv = (name for name in names if {*"\t\r\n"}.intersection(name))
    if _ending(path) != "csv" and (name := next(not_for_tsv, None)):
        raise InputError(f"-o {path}: {name!r} has a tab or a line break. Write a .csv file.")
    marked = any(as_exact_text(name) != name for name in names)
    header = [*(MARKED_HEADER if marked else ROLES), *titles]
    return table_bytes(path, header, rows, protect=as_exact_text if marked else str)


def _rdf_bytes(
    path: PathLike, facts: Sequence[Triple], prefixes: dict[str, str], labels: Labels
) -> bytes:
    import rdflib

    written = rdflib.Graph(bind_namespaces="core")
    for prefix, iri in ({"kgc": NAMESPACE, "skos": str(rdflib.SKOS)} | prefixes).items():
        written.bind(prefix, iri, replace=True)
    terms = {name: rdflib.URIRef(as_iri(name)) for name in {x for fact in facts for x in fact}}
    for subject, relation, target in facts:
        written.add((terms[subject], terms[relation], terms[target]))
    for name in terms.keys() & labels.keys():
        for place, label in enumerate(labels[name]):
            # The best label is then read back as the best.
            kind = rdflib.SKOS.altLabel if place else rdflib.RDFS.label
            written.add((terms[name], kind, rdflib.Literal(label)))
    return written.serialize(format=rdf.FORMATS[_ending(path)], encoding="utf-8")
