"""Finding a table's header and its three columns, by the rules of docs/input.md."""

import re
from array import array
from collections.abc import Mapping, Sequence
from itertools import product

import numpy as np

from kgc.models.errors import InputError
from kgc.models.graph.graph import ONLY_RELATION, Triples
from kgc.models.graph.names import essence
from kgc.models.graph.rows import Facts, Rows

# Each column's header words; a bar leads on to vaguer ones. A "relation" column may be missing,
# and a "value" column may have empty cells.
type Roles = Mapping[str, str]
ROLES = {
    "subject": "subject subj sub startid | head entity1 node1 e1 | s h | source src | from start",
    "relation": "predicate | relation relationship relationtype relationshiptype reltype | rel "
    "pred property edgetype etype edgelabel labele metaedge interaction verb | edge type label "
    "kind | p r",
    "object": "object obj endid | tail entity2 node2 e2 | o t | target dst | to end destination",
}
# Seldom names in the data, unlike "type" or "head". R and pandas begin with v1 and 0.
HEADER_WORDS = {"subject", "relation", "predicate", "object", "attribute", "value", "v1", "0"}
HEADER_DEPTH, NO_FIT = 20, 99


def pick_columns(rows: Rows, roles: Roles, columns: Sequence | None, origin: str) -> Triples:
    """Take the roles' columns: those that `columns` gives, or a header names, or else in order."""
    names, chosen = [str(name) for name in columns or ()], []
    if len(set(names)) < len(names) or not rows:
        raise InputError("--columns: give each column once." if rows else f"{origin} is empty.")
    if names and all(name.isdecimal() and int(name) for name in names):
        chosen = _three([int(name) - 1 for name in names], roles, -1, "--columns")
    elif names:
        words = _three([*map(essence, names)], roles, "", "--columns")
        roles = dict(zip(roles, words, strict=True))
    start, at = _find_header(rows, roles, chosen, bool(names), origin)
    if names and not chosen and sum(k >= 0 for k in at) < len(names):
        raise InputError(f"{origin} has no header with {names}. Numbers count from 1.")
    header, body = rows.row(start - 1)[1] if at else [], rows[start:]
    counts = np.bincount(body.sizes).tolist()
    sizes = [size for size, count in enumerate(counts) if count]
    width = len(header) or max(sizes, key=lambda size: (size > 1, counts[size], size))
    if chosen:
        at, width = chosen, max(width, *sizes, max(chosen) + 1)
    elif not at:
        indent = min(next(k for k, cell in enumerate(c) if cell) for _, c in body[:50])
        at = _three(list(range(indent, width)), roles, -1, f"{origin}, line {body.lines[0]}")
    used = {role: k for role, k in zip(roles, at, strict=True) if k >= 0}
    body = _filled(body, used, width, header, origin)
    facts = Facts([*body.texts, ONLY_RELATION], np.stack([*map(body.column, at)], axis=1))
    facts.numbers[facts.numbers[:, 1] == 0, 1] = len(body.texts)
    titles = [f" ({title})" for title in header] + [""] * width
    notes = {
        "columns": ", ".join(f"{role} {k + 1}{titles[k]}" for role, k in used.items()),
        "heading_rows": len(rows) - len(body),
        "unused_columns": width - len(used),
    }
    return Triples(facts, origin, array("i", body.lines.tobytes()), notes)


def _filled(body: Rows, used: dict[str, int], width: int, header: list[str], origin: str) -> Rows:
    """The rows that are facts. Under a header, one may repeat it, or have none of its columns."""
    filled = np.stack([body.column(k) > 0 for role, k in used.items() if role != "value"])
    lacking = ~filled.all(axis=0) & (filled.any(axis=0) | (not header))
    for line, cells in body[lacking | (body.sizes > width)]:
        found = f"expected {width} cells ({', '.join(used)}), found {cells!s:.120}"
        raise InputError(f"{origin}, line {line}: {found}. Mend it, or give the --columns.")
    return body[filled[0] & ~body.equal_to(header)]


def _three(items: list, roles: Roles, missing: object, where: str) -> list:
    if len(items) not in ((2, 3) if "relation" in roles else (3,)):
        expected = f"expected the columns {', '.join(roles)}, found {len(items)}"
        raise InputError(f"{where}: {expected}. Give a header, the --columns or the --delimiter.")
    return items if len(items) == 3 else [items[0], missing, items[1]]


def _rank(title: str, words: str) -> int:
    """How vaguely a title names a role. Neo4j's titles are like `pump:START_ID(Pump)`."""
    word = essence(re.sub(r".*:(START_ID|END_ID|TYPE)\b.*", r"\1", title))
    spellings = {word, essence(title)}, {re.sub("(id|name|label|entity|node)+$", "", word)}
    fits = [spelled & {*group.split()} for group in words.split("|") for spelled in spellings]
    return next((rank for rank, fit in enumerate(fits) if fit), NO_FIT)


def match(cells: list[str], roles: Roles = ROLES) -> list[int]:
    """Each role's best column, or -1. Ends that are named alike, as source and target, win."""
    ranks = [[NO_FIT, *(_rank(cell, words) for cell in cells)] for words in roles.values()]
    pairs = product(sorted({*ranks[0]}), sorted({*ranks[2]}))
    first, last = min(pairs, key=lambda ends: sum(ends) + 4 * (ends[0] != ends[1]))
    return [ranks[k].index(best) - 1 for k, best in enumerate((first, min(ranks[1]), last))]


def names_both_ends(cells: list[str], roles: Roles = ROLES) -> bool:
    return -1 not in match(cells, roles)[::2]


def _recurring(row: list[str], rows: Rows) -> int:
    """How many of a row's cells are names in other rows. A header's seldom are, a fact's often."""
    others = rows[~rows.equal_to(row)]
    return sum(map(others.holds, set(row) - {""}))


def _find_header(
    rows: Rows, roles: Roles, chosen: list[int], told: bool, origin: str
) -> tuple[int, list[int]]:
    """The first row of data, and the header's column for each role; none if there is no header."""
    advice = "Give --columns: by name if it is a header, by number (1,2,3) if it is a fact."
    advice = advice if "relation" in roles else f"Begin with the header {', '.join(roles)}."
    for index, (line, cells) in enumerate(rows[:HEADER_DEPTH]):
        at = match(cells, roles)
        sure = (told and not chosen) or essence(cells[at[1]]) in HEADER_WORDS - {"0"}
        if -1 in at[::2] or (not sure and _recurring(cells, rows) > 1):
            continue
        doubt = _second_reading(cells, at, rows[index + 1 :][:50], roles)
        above = [(n, c) for n, c in rows[:index] if sum(map(bool, c)) >= len(cells)]
        if above and len(cells) > len({*at} - {-1}):
            continue
        if misplaced := [n for n, c in above if -1 in at or _recurring(c, rows)]:
            doubt = f"line {misplaced[0]} like data."
        if doubt and not told:
            raise InputError(f"{origin}: line {line} looks like a header, but {doubt} {advice}")
        if not (chosen and (misplaced or (doubt and -1 in at and chosen[::2] != at[::2]))):
            return index + 1, at
    start = next((k for k, (_, cells) in enumerate(rows) if sum(map(bool, cells)) > 1), 0)
    line, first = rows.row(start)
    suspect = HEADER_WORDS & {*map(essence, first)} and rows[start + 1 :] and not told
    if suspect and not _recurring(first, rows):
        raise InputError(f"{origin}, line {line}: {first[:8]} looks like a header. {advice}")
    return start, []


def _second_reading(header: list[str], at: list[int], below: Rows, roles: Roles) -> str:
    spare = [(k, title) for k, title in enumerate(header) if title and k not in at]
    for ((role, words), best), (k, title) in product(zip(roles.items(), at, strict=True), spare):
        if best >= 0 and _rank(title, words) == _rank(header[best], words):
            return f"is the column {header[best]!r} or {title!r} the {role}?"
        worded = any(re.match(r"[\W_]*[^\W\d]", "".join(cells[k : k + 1])) for _, cells in below)
        before_relation = best == at[0] > at[1] == k + 1 and essence(title) != "id"
        if (best < 0 and (worded or at[0] < k < at[2])) or (worded and before_relation):
            return f"is the column {title!r} the {role}?"
    return ""
