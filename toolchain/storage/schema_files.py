"""A schema by name: as a result, as a TOML file to edit, and as the rulings of such a file."""

from functools import partial
from typing import Any

import numpy as np
import tomli_w

from kgc import results
from kgc.hardware.errors import InputError, unknown_name
from kgc.models.graph.answers import opposite
from kgc.models.graph.graph import Graph
from kgc.reasoning.kinds import LIKE, Kinds
from kgc.reasoning.rulings import ENDS, MANY, VALUES, Ruling, Rulings
from kgc.reasoning.schema import Schema
from kgc.storage.files import read_toml
from kgc.storage.outputs import PathLike, atomic_write

# Of the kinds at one end that have its usual values, so many are listed: the largest.
LISTED_KINDS = 12
COUNTS = {"facts", "both_ways", "entities", "with_several", "more_kinds"}
PREFACE = """\
# What kgc believes of each relation. Edit it, and give it to `train` or `update` with --schema.
#
# one_way    true if a fact cannot also hold the other way round
# values     "one" or "many" for each entity at that end; "none" if it cannot stand there
# one_of     kinds at the other end, of each of which a kind with many values has only one
# kinds      a kind without its own `values` has those of its end, as has one that is not listed
#
# A kind is a type, as the relation `types` declares it. "like X" stands for the entities that have
# the same other relations as X, and no type; as subjects of `types` itself, types play no part.
# The counts are for you, and are not read back.

"""


def describe(schema: Schema) -> results.Schema:
    graph = schema.graph
    types = schema.kinds.type_relation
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
    census = schema.census(role)
    ruled, rulings = schema.ruled(role), schema.ruled_kinds(role)
    usual = ruled.get(None, census.usual)
    kinds: list[results.KindSchema] = []
    for k in np.argsort(-census.entities, kind="stable").tolist():
        kind, example = int(census.kinds[k]), int(census.examples[k])
        values = ruled.get(kind, ruled.get(None, census.values[k]))
        one_of = _one_of(schema, role, example) if values == MANY else []
        if len(kinds) < LISTED_KINDS or values != usual or one_of or kind in rulings:
            kinds.append(
                {
                    "kind": schema.kinds.name(kind, example),
                    "entities": int(census.entities[k]),
                    "with_several": int(census.several[k]),
                    "values": VALUES[values],
                    "one_of": one_of,
                    "other_roles": _other_roles(schema, role, example) if kind < 0 else [],
                    "ruled": bool(values != census.values[k]),
                }
            )
    more_kinds = len(census.kinds) - len(kinds)
    # The user may rule on a kind that no fact has put there.
    for ruling in (ruling for kind, ruling in rulings.items() if kind not in census.kinds):
        kinds.append(
            {
                "kind": ruling.kind,
                "entities": 0,
                "with_several": 0,
                "values": ruling.values or VALUES[usual],
                "one_of": ruling.one_of or [],
                "other_roles": [],
                "ruled": True,
            }
        )
    return {
        "entities": int(census.entities.sum()),
        "with_several": int(census.several.sum()),
        "values": VALUES[usual],
        "ruled": usual != census.usual,
        "kinds": kinds,
        "more_kinds": more_kinds,
    }


def _one_of(schema: Schema, role: int, example: int) -> list[str]:
    """Name the kinds of which an entity has one value."""
    slots = schema.slots_in(role)
    if not len(slots.pairs):
        return []
    here, there = np.divmod(slots.pairs, len(slots.here))
    others = [int((slots.there == x).argmax()) for x in there[here == slots.here[example]]]
    kinds = schema.kinds.in_role(opposite(role, len(schema.graph.relations)))
    return [schema.kinds.name(kinds[other], other) for other in others]


def _other_roles(schema: Schema, role: int, example: int) -> list[str]:
    graph = schema.graph
    own = schema.kinds.roles_of(example)
    ends, relations = np.divmod(own[own != role], len(graph.relations))
    names = (graph.relation.shown(graph.relations[k]) for k in relations)
    return [f"~{name}" if end else name for end, name in zip(ends.tolist(), names, strict=True)]


def write_schema(described: results.Schema, path: PathLike) -> None:
    relations: dict[str, Any] = {}
    for relation in described["results"]:
        entry: dict[str, Any] = dict(relation)
        for name in ENDS:
            end = {key: value for key, value in entry[name].items() if key != "ruled"}
            entry[name] = end | {"kinds": [_as_entry(x, end["values"]) for x in end["kinds"]]}
        relations[entry.pop("relation")] = entry
    text = PREFACE + tomli_w.dumps({"types": described["types"] or "", "relations": relations})
    with atomic_write(path) as file:
        file.write(text.encode(errors="backslashreplace"))


def _as_entry(kind: results.KindSchema, usual: str) -> dict[str, Any]:
    """Keep only how a kind differs from its end, so that an edit of the end reaches it."""
    entry = {key: value for key, value in kind.items() if key not in ("other_roles", "ruled")}
    if kind["values"] == usual:
        del entry["values"]
    if not kind["one_of"]:
        del entry["one_of"]
    return entry


def read_rulings(path: PathLike, graph: Graph) -> Rulings:
    """Read a schema file. Every name in it must be one of the graph's."""
    given = _checked(read_toml(path), {"types": str, "relations": dict}, str(path))
    types = given.get("types")
    if types:
        types = graph.relations[graph.relation.number(types, f"{path}, types")]
    kinds = Kinds(graph, types)
    one_way, ends = {}, []
    for name, entry in given.get("relations", {}).items():
        number = graph.relation.number(name, str(path))
        where = f"{path}, {name}"
        entry = _checked(entry, {"one_way": bool, "subject": dict, "object": dict}, where)
        if "one_way" in entry:
            one_way[graph.relations[number]] = entry["one_way"]
        for end, role in zip(ENDS, (number, number + len(graph.relations)), strict=True):
            ends += _rulings_on(kinds, role, entry.get(end, {}), f"{where}, {end}")
    return Rulings(types, one_way, ends)


def _rulings_on(kinds: Kinds, role: int, table: Any, where: str) -> list[Ruling]:
    relations = kinds.graph.relations
    end, number = divmod(role, len(relations))
    ruling = partial(Ruling, relations[number], ENDS[end])
    table = _checked(table, {"values": str, "kinds": list}, where)
    found = {"": ruling("", table["values"])} if "values" in table else {}
    for entry in table.get("kinds", []):
        entry = _checked(entry, {"kind": str, "values": str, "one_of": list}, where)
        if entry.keys() & {"values", "one_of"}:
            kind = _kind(kinds, role, entry.get("kind", ""), where)
            if one_of := entry.get("one_of"):
                one_of = [_kind(kinds, opposite(role, len(relations)), x, where) for x in one_of]
            said = ruling(kind, entry.get("values"), one_of)
            if found.setdefault(kind, said) != said:
                raise InputError(f"{where}: {kind!r} is listed twice. Keep one of the two.")
    return list(found.values())


def _kind(kinds: Kinds, role: int, name: Any, where: str) -> str:
    """Check that a kind can stand in a role, and spell its name as the graph does."""
    graph = kinds.graph
    name = str(name)
    if name.startswith(LIKE) and graph.entity.find(name) < 0:
        return LIKE + graph.entities[graph.entity.number(name.removeprefix(LIKE), where)]
    in_role = kinds.in_role(role)
    types = np.unique(in_role[in_role >= 0]).tolist()
    if graph.entity.find(name) in types:
        return graph.entities[graph.entity.find(name)]
    if types:
        shown = (graph.entity.shown(graph.entities[k]) for k in types)
        raise unknown_name("kind", name, shown, where)
    raise InputError(
        f'{where}: {name!r} is no kind, as no types count here. Write "like X" for the entities '
        "like X, or name the relation that declares types under `types`."
    )


def _checked(table: Any, types: dict[str, type], where: str) -> dict[str, Any]:
    if not isinstance(table, dict):
        raise InputError(f"{where}: {table!r} must be a table, as `kgc schema -o` writes it.")
    for key in table.keys() - COUNTS:
        if key not in types:
            raise unknown_name("key", key, types, where)
        if key == "values" and table[key] not in VALUES:
            raise InputError(
                f'{where}: values must be "one", "many" or "none", not {table[key]!r}.'
            )
        if not isinstance(table[key], types[key]):
            raise InputError(f"{where}: {key} cannot be {table[key]!r}. See `kgc schema -o`.")
    return table
