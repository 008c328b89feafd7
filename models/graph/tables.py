"""Finding a table's header and its three columns, by the rules of docs/input.md."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from kgc.models.errors import InputError
from kgc.models.graph.graph import ONLY_RELATION, Triples, essence
from kgc.models.graph.text import File, Layout, Row, read_rows

# A header is looked for among this many first rows.
HEADER_DEPTH = 20
# Words that are hardly ever a name in the data, unlike "type" or "head".
HEADER_WORDS = frozenset(["subject", "relation", "predicate", "object", "attribute", "value"])
NO_FIT = 9
# Each column's header words, in groups from the most specific to the vaguest. A "relation" column
# may be missing, and a "value" column may have empty cells.
Roles = Mapping[str, Sequence[str]]


def read_table(file: File, roles: Roles, layout: Layout) -> Triples:
    rows, comments, notes = read_rows(file, layout)
    # A comment made of header words alone is a header, as NumPy writes it.
    kept = [
        (n, c) for n, c in rows if n not in comments or {*match(c, roles)} >= {0, 1, len(c) - 1}
    ]
    table = pick_columns(kept, roles, layout.columns, str(file))
    return replace(table, notes={**notes, **table.notes, "comment_rows": len(rows) - len(kept)})


def pick_columns(rows: list[Row], roles: Roles, columns: Sequence | None, origin: str) -> Triples:
    """Take the roles' columns: those that `columns` gives, or a header names, or else in order."""
    names, chosen = [str(name) for name in columns or ()], []
    if len(set(names)) < len(names) or "0" in names:
        raise InputError(f"--columns {','.join(names)}: give each column once, and count from 1.")
    if not rows:
        raise InputError(f"{origin} is empty.")
    if names and all(map(str.isdecimal, names)):
        chosen = _three([int(name) - 1 for name in names], roles, -1, "--columns")
    elif names:
        words = _three([[essence(name)] for name in names], roles, [], "--columns")
        roles = dict(zip(roles, words, strict=True))
    start, at = _find_header(rows, roles, chosen, bool(names), origin)
    header, sizes = rows[start - 1][1] if at else [], Counter(len(c) for _, c in rows[start:])
    if names and not chosen and sum(k >= 0 for k in at) < len(names):
        raise InputError(f"{origin} has no header with {names}. It begins {rows[0][1][:8]}.")
    width = len(header) or max(sizes, key=lambda size: (size > 1, sizes[size], size))
    if chosen:
        at, width = chosen, max(width, *sizes, max(chosen) + 1)
    elif not at:
        indent = min(next(k for k, cell in enumerate(c) if cell) for _, c in rows[start:][:50])
        at = _three(list(range(indent, width)), roles, -1, f"{origin}, line {rows[start][0]}")
    used = {role: k for role, k in zip(roles, at, strict=True) if k >= 0}
    needed, table = [k for role, k in used.items() if role != "value"], Triples([], origin)
    for line, cells in (row for row in rows[start:] if row[1] != header):
        padded = cells + [""] * (width + 1 - len(cells))
        if len(cells) > width or not all([padded[k] for k in needed]):
            raise InputError(
                f"{origin}, line {line}: expected {width} cells ({', '.join(used)}), found "
                f"{sum(map(bool, cells))}: {cells!s:.120}. Mend the row, or give the --delimiter."
            )
        table.facts.append((padded[at[0]], padded[at[1]] or ONLY_RELATION, padded[at[2]]))
        table.lines.append(line)
    titles = [f" ({title})" for title in header] + [""] * width
    table.notes["columns"] = ", ".join(f"{role} {k + 1}{titles[k]}" for role, k in used.items())
    table.notes.update(heading_rows=len(rows) - len(table.facts), unused_columns=width - len(used))
    return table


def _three(items: list, roles: Roles, missing: object, where: str) -> list:
    if len(items) not in ((2, 3) if "relation" in roles else (3,)):
        expected = f"expected the columns {', '.join(roles)}, found {len(items)}"
        raise InputError(f"{where}: {expected}. Give a header, the --columns or the --delimiter.")
    return items if len(items) == 3 else [items[0], missing, items[1]]


def _rank(title: str, groups: Sequence[str]) -> int:
    """The first group with the title's word. Neo4j's titles are like `pump:START_ID(Pump)`."""
    word = essence(re.sub(r".*:(START_ID|END_ID|TYPE)\b.*", r"\1", title))
    spellings = [{word, essence(title)}, {re.sub("(id|name|entity|node)+$", "", word)}]
    fits = (
        2 * g + s
        for g, group in enumerate(groups)
        for s in (0, 1)
        if spellings[s] & {*group.split()}
    )
    return min(fits, default=NO_FIT)


def match(cells: list[str], roles: Roles) -> list[int]:
    """Each role's best column, or -1."""
    ranks = [[NO_FIT, *(_rank(cell, groups) for cell in cells)] for groups in roles.values()]
    return [each.index(min(each)) - 1 for each in ranks]


def _recurring(cells: list[str], rows: list[Row]) -> set[str]:
    """The cells that other rows use as names. A header's seldom are, and a fact's often."""
    wanted = set(cells) - {""}
    return wanted & {
        c for _, row in rows if not wanted.isdisjoint(row) and row != cells for c in row
    }


def _find_header(
    rows: list[Row], roles: Roles, chosen: list[int], told: bool, origin: str
) -> tuple[int, list[int]]:
    """The first row of data, and the header's column for each role; none if there is no header."""
    advice = "Give --columns: by name if it is a header, by number (1,2,3) if it is a fact."
    advice = advice if "relation" in roles else f"Begin with the header {', '.join(roles)}."
    for index, (line, cells) in enumerate(rows[:HEADER_DEPTH]):
        at = match(cells, roles)
        if -1 in at[::2]:
            continue
        if told and not chosen:
            return index + 1, at
        below, spare = rows[index + 1 :], [k for k in range(len(cells)) if k not in at]
        above = [row for row in rows[:index] if sum(map(bool, row[1])) >= len(cells)]
        recurring = _recurring(cells, below)
        if len(recurring) > 1 or recurring & {cells[k] for k in spare} or (above and spare):
            continue
        doubt = _second_reading(cells, at, spare, below, roles)
        if misplaced := above and (-1 in at or any(_recurring(row, below) for _, row in above)):
            doubt = f"line {above[0][0]} like data."
        if doubt and not told:
            raise InputError(f"{origin}: line {line} looks like a header, but {doubt} {advice}")
        if not misplaced and not (doubt and -1 in at and chosen[::2] != at[::2]):
            return index + 1, at
    start = next((k for k, (_, cells) in enumerate(rows) if sum(map(bool, cells)) > 1), 0)
    (line, first), below = rows[start], rows[start + 1 :]
    if HEADER_WORDS & {*map(essence, first)} and below and not (told or _recurring(first, below)):
        raise InputError(f"{origin}, line {line}: {first[:8]} looks like a header. {advice}")
    return start, []


def _second_reading(
    header: list[str], at: list[int], spare: list[int], below: list[Row], roles: Roles
) -> str:
    for (role, groups), k in zip(roles.items(), at, strict=True):
        for other in (other for other in spare if header[other]):
            if k >= 0 and _rank(header[other], groups) == _rank(header[k], groups):
                return f"is the column {header[k]!r} or {header[other]!r} the {role}?"
            worded = any(
                re.search(r"^[\W_]*[^\W\d]", "".join(c[other:][:1])) for _, c in below[:50]
            )
            if k < 0 and (worded or at[0] < other < at[2]):
                return f"is the column {header[other]!r} the {role}?"
    return ""
