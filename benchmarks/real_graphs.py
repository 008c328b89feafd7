"""Real graphs that are no link-prediction benchmarks, from the files that their makers publish."""

import ast
import re
import sysconfig
from collections.abc import Callable
from pathlib import Path
from xml.etree import ElementTree

from kgc.models.graph.facts import Triple
from kgc.readers.triples import read_triples

DEBIAN_SECTIONS = "ocaml", "httpd", "database"
IMPORTERS = "networkx", "rdflib", "optuna"


def rdf(path: Path) -> list[Triple]:
    """The facts between named entities."""
    return [fact for fact in read_triples(path).facts if all("://" in name for name in fact)]


def genealogy(path: Path) -> list[Triple]:
    """Sexes, parents and couples, from a Gramps XML file."""
    root, facts = ElementTree.parse(path).getroot(), []
    people = {person.get("handle"): person for person in root.iterfind(".//{*}person")}
    for person in people.values():
        if sex := {"M": "male", "F": "female"}.get(person.findtext("{*}gender")):
            facts.append((person.get("id"), "sex", sex))
    for family in root.iterfind(".//{*}family"):
        named = {
            tag: [people[each.get("hlink")].get("id") for each in family.iterfind("{*}" + tag)]
            for tag in ("father", "mother", "childref")
        }
        for tag, partner in (("father", "mother"), ("mother", "father")):
            facts += [(one, "spouse", other) for one in named[tag] for other in named[partner]]
            facts += [(child, tag, parent) for child in named["childref"] for parent in named[tag]]
    return facts


def packages(path: Path) -> list[Triple]:
    """Three sections of a Debian package list."""
    facts = []
    for stanza in path.read_text().split("\n\n"):
        fields = dict(re.findall(r"^([\w-]+): (.*)$", stanza, re.MULTILINE))
        if fields.get("Section") not in DEBIAN_SECTIONS:
            continue
        name = fields["Package"]
        fields["Source"] = fields.get("Source", name).split()[0]
        fields["Maintainer"] = fields["Maintainer"].partition(" <")[0]
        for key in ("Section", "Architecture", "Source", "Maintainer"):
            facts.append((name, key.lower(), f"{key.lower()} {fields[key]}"))
        for key in ("Depends", "Recommends", "Suggests"):
            others = re.findall(r"(?:^|, )([^ :,]+)", fields.get(key, ""))
            facts += [(name, key.lower(), other) for other in others]
    return facts


def imports(_: Path) -> list[Triple]:
    """The modules of three libraries in this environment: their packages, and what they import."""
    site, facts = Path(sysconfig.get_path("purelib")), []
    for path in (path for name in IMPORTERS for path in sorted((site / name).rglob("*.py"))):
        parts = path.relative_to(site).with_suffix("").parts
        parts = parts[:-1] if parts[-1] == "__init__" else parts
        module = ".".join(parts)
        facts.append((module, "of_library", f"library {parts[0]}"))
        facts += [(module, "in_package", ".".join(parts[:-1]))] * (len(parts) > 1)
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                facts += [(module, "imports", alias.name) for alias in node.names]
            elif isinstance(node, ast.ImportFrom) and not node.level:
                facts.append((module, "imports", node.module))
    return facts


# Each graph's file in the folder `real` of the data, and its reader.
SOURCES: dict[str, tuple[str, Callable[[Path], list[Triple]]]] = {
    "soda-hall": ("soda_hall.n3", rdf),
    "genealogy": ("example.gramps", genealogy),
    "debian": ("Packages", packages),
    "brick": ("Brick.ttl", rdf),
    "shields-library": ("SHIELDS.ttl", rdf),
    "imports": ("", imports),
}


def real_graph(data: Path, name: str) -> list[Triple]:
    file, read = SOURCES[name]
    return sorted({*read(data / "real" / file)})
