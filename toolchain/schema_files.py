"""A schema by name: as a result, as a TOML file to edit, and as the rulings of such a file."""

from typing import Any

import numpy as np
import tomli_w

from kgc import results
from kgc.files import read_toml
from kgc.models.errors import InputError, unknown_name
from kgc.models.graph.graph import Graph
from kgc.models.reasoning.schema import ENDS, LIKE, VALUES, Ruling, Rulings, Schema
from kgc.outputs import PathLike, atomic_write

# Of the kinds at one end that have its usual values, so many are listed: the largest.
LISTED_KINDS = 12
COUNTS = {"facts", "both_ways", "entities", "with_several", "more_kinds"}
PREFACE = """\
# What kgc believes of each relation. Edit it, and give it to `train` or `update` with --schema.
#
# one_way    true if a fact cannot also hold the other way round
# values     "one" or "many" for each entity at that end; "none" if it cannot stand there
# kinds      a kind without its own `values` has those of its end, as has one that is not listed
#
# A kind is a type, as the relation `types` declares it. "like X" stands for the entities that have
# no type, and the same other relations as X. The counts are for you, and are not read back.

"""


def describe(schema: Schema) -> results.Schema:
    graph, types = schema.graph, schema.type_relation
    relations: list[results.RelationSchema] = []
    for number, name in enumerate(graph.relations):
        facts, both_ways = schema.mutual(number)
        relations.append(
            {
                "relation": name,
                "facts": facts,
                "both_ways": both_ways,
                "one_way": schema.one_way(number),
                "subject": _end(schema, number),
                "object": _end(schema, number + len(graph.relations)),
            }
        )
    return {"types": None if types is None else graph.relations[types], "results": relations}


def _end(schema: Schema, role: int) -> results.EndSchema:
    census, ruled = schema.census(role), schema.ruled(role)
    usual = ruled.get(None, census.usual)
    kinds: list[results.KindSchema] = []
    for k in np.argsort(-census.entities, kind="stable").tolist():
        kind = int(census.kinds[k])
        values = ruled.get(kind, ruled.get(None, census.values[k]))
        if len(kinds) < LISTED_KINDS or values != usual:
            kinds.append(
                {
                    "kind": schema.kind_name(kind, census.examples[k]),
                    "entities": int(census.entities[k]),
                    "with_several": int(census.several[k]),
                    "values": VALUES[values],
                }
            )
    more_kinds = len(census.kinds) - len(kinds)
    # The user may rule on a kind that no fact has put there.
    for kind, name in schema.ruled_kinds(role).items():
        if kind not in census.kinds:
            values = VALUES[ruled[kind]]
            kinds.append({"kind": name, "entities": 0, "with_several": 0, "values": values})
    return {
        "entities": int(census.entities.sum()),
        "with_several": int(census.several.sum()),
        "values": VALUES[usual],
        "kinds": kinds,
        "more_kinds": more_kinds,
    }


def write_schema(described: results.Schema, path: PathLike) -> None:
    relations: dict[str, Any] = {}
    for relation in described["results"]:
        entry: dict[str, Any] = dict(relation)
        for end in ENDS:
            kinds = [dict(kind) for kind in entry[end]["kinds"]]
            for kind in kinds:
                if kind["values"] == entry[end]["values"]:
                    del kind["values"]
            entry[end] = entry[end] | {"kinds": kinds}
        relations[entry.pop("relation")] = entry
    text = PREFACE + tomli_w.dumps({"types": described["types"] or "", "relations": relations})
    with atomic_write(path) as file:
        file.write(text.encode(errors="backslashreplace"))


def read_rulings(path: PathLike, graph: Graph) -> Rulings:
    """Read a schema file. Every name in it must be one of the graph's."""
    given = _checked(read_toml(path), {"types": str, "relations": dict}, str(path))
    types = given.get("types")
    if types:
        types = graph.relations[graph.relation.number(types, f"{path}, types")]
    one_way, ends = {}, []
    for name, entry in given.get("relations", {}).items():
        relation, where = graph.relations[graph.relation.number(name, str(path))], f"{path}, {name}"
        entry = _checked(entry, {"one_way": bool, "subject": dict, "object": dict}, where)
        if "one_way" in entry:
            one_way[relation] = entry["one_way"]
        for end in ENDS:
            said = _values_by_kind(entry.get(end, {}), graph, f"{where}, {end}")
            ends += [Ruling(relation, end, kind, values) for kind, values in said.items()]
    return Rulings(types, one_way, ends)


def _values_by_kind(end: dict[str, Any], graph: Graph, where: str) -> dict[str, str]:
    end = _checked(end, {"values": str, "kinds": list}, where)
    said = {"": end["values"]} if "values" in end else {}
    for entry in end.get("kinds", []):
        entry = _checked(entry, {"kind": str, "values": str}, where)
        if "values" in entry:
            kind = _kind(entry.get("kind", ""), graph, where)
            if said.setdefault(kind, entry["values"]) != entry["values"]:
                raise InputError(f"{where}: {kind!r} is listed twice. Keep one of the two.")
    for values in {*said.values()} - {*VALUES}:
        raise InputError(f'{where}: values must be "one", "many" or "none", not {values!r}.')
    return said


def _kind(name: str, graph: Graph, where: str) -> str:
    """The name of a kind, with its entity spelled as the graph has it."""
    prefix = LIKE if name.startswith(LIKE) and graph.entity.find(name) < 0 else ""
    return prefix + graph.entities[graph.entity.number(name.removeprefix(prefix), where)]


def _checked(table: Any, types: dict[str, type], where: str) -> dict[str, Any]:
    if not isinstance(table, dict):
        raise InputError(f"{where}: {table!r} must be a table, as `kgc schema -o` writes it.")
    for key in table.keys() - COUNTS:
        if key not in types:
            raise unknown_name("key", key, types, where)
        if not isinstance(table[key], types[key]):
            raise InputError(f"{where}: {key} cannot be {table[key]!r}. See `kgc schema -o`.")
    return table
