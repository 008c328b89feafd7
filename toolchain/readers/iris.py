"""IRIs for the names that have none, so that any graph can be written as RDF and read back.

Blank nodes get one too: a label such as `_:pump` would mean another node in another file.
"""

import re
from urllib.parse import quote, unquote

from kgc.models.graph.names import unbracketed

NAMESPACE = "urn:kgc:"
_IRI = re.compile(r'[A-Za-z][A-Za-z0-9+.-]*:[^\x00-\x20<>"{}|\\^`]+')


def as_iri(name: str) -> str:
    """Give the name itself if it is an IRI, and else the name within kgc's namespace."""
    bare = unbracketed(name)
    if _IRI.fullmatch(bare) and not bare.startswith(NAMESPACE):
        return bare
    return NAMESPACE + re.sub(r"\W", lambda mark: quote(mark[0], safe=""), name)


def from_iri(iri: str) -> str:
    """Undo `as_iri`."""
    if iri.startswith(NAMESPACE) and iri != NAMESPACE:
        return unquote(iri.removeprefix(NAMESPACE))
    return iri
