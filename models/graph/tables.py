"""Telling a table's data from its header and titles, and finding the columns wanted."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from kgc.models.errors import InputError
from kgc.models.graph.text import Row, essence

# A header is looked for among this many first rows.
HEADER_DEPTH = 20
# Words that are hardly ever a name in the data, unlike "type" or "head".
HEADER_WORDS = frozenset(["subject", "relation", "predicate", "object", "attribute", "value"])


@dataclass(frozen=True)
class Role:
    """What a column holds, and the words that a header may use for it."""

    name: str
    words: frozenset[str]
    optional: bool = False

    @classmethod
    def called(cls, words: str, optional: bool = False) -> "Role":
        return cls(words.split()[0], frozenset(words.split()), optional)


@dataclass(frozen=True)
class Table:
    """`rows` hold one cell per role, in order; "" for an optional role without a column."""

    rows: list[Row]
    skipped: int
    unused_columns: int


def pick_columns(
    rows: list[Row],
    roles: Sequence[Role],
    columns: Sequence[str] | None,
    path: str,
    may_be_empty: str = "",
) -> Table:
    """Pick out the roles' columns: those named by `columns`, by a header, or else by position.

    Only the role `may_be_empty` may have empty cells.
    """
    start, positions, width = _layout(rows, roles, columns, path)
    header = rows[start - 1][1] if start else None
    needed = [
        at
        for at, role in zip(positions, roles, strict=True)
        if at >= 0 and role.name != may_be_empty
    ]
    picked = []
    for line, cells in rows[start:]:
        if cells == header:
            continue
        padded = cells + [""] * (width + 1 - len(cells))
        if len(cells) > width or not all([padded[at] for at in needed]):
            expected = ", ".join(
                role.name for role, at in zip(roles, positions, strict=True) if at >= 0
            )
            raise InputError(
                f"{path}, line {line}: expected {width} cells ({expected}), found "
                f"{sum(map(bool, cells))}: "
                f"{str(cells)[:120]}. Separate cells by tabs, commas or semicolons, and quote "
                "names that contain them."
            )
        picked.append((line, [padded[at] for at in positions]))
    return Table(picked, len(rows) - len(picked), width - sum(at >= 0 for at in positions))


def _layout(
    rows: list[Row], roles: Sequence[Role], columns: Sequence[str] | None, path: str
) -> tuple[int, list[int], int]:
    """The first row of data, each role's column (-1 for none), and the number of columns."""
    if not rows:
        raise InputError(f"{path} is empty.")
    numbered = bool(columns) and all(name.isdecimal() and int(name) > 0 for name in columns or ())
    wanted = roles
    if columns and not numbered:
        names = _by_role([essence(name) for name in columns], roles, "", "--columns")
        wanted = [
            Role(role.name, frozenset([name]), not name)
            for role, name in zip(roles, names, strict=True)
        ]
    header = find_header(rows, wanted)
    if columns and not numbered and not header:
        raise InputError(
            f"{path} has no header with the columns {', '.join(columns)}. Its first row is "
            f"{rows[0][1][:8]}."
        )
    if header and not numbered:
        _refuse_unclear_header(rows, *header, roles, bool(columns), path)
        return header[0] + 1, header[1], len(rows[header[0]][1])
    sizes = Counter(len(cells) for _, cells in rows)
    width = max(sizes, key=lambda size: (size > 1, sizes[size], size))
    start = (
        header[0] + 1
        if header
        else next((k for k, (_, cells) in enumerate(rows) if sum(map(bool, cells)) > 1), 0)
    )
    if columns:
        chosen = [int(name) - 1 for name in columns]
        return start, _by_role(chosen, roles, -1, "--columns"), max(*sizes, max(chosen) + 1)
    _refuse_doubtful_header(rows[start:], roles, path)
    indent = min(
        next(at for at, cell in enumerate(cells) if cell)
        for _, cells in rows[start : start + HEADER_DEPTH]
    )
    return (
        start,
        _by_role(list(range(indent, width)), roles, -1, f"{path}, line {rows[start][0]}"),
        width,
    )


def _by_role(items: list, roles: Sequence[Role], missing: object, where: str) -> list:
    """One item for each role, or one for each role that is not optional."""
    required = [role for role in roles if not role.optional]
    if len(items) == len(roles):
        return items
    if len(items) == len(required):
        remaining = iter(items)
        return [missing if role.optional else next(remaining) for role in roles]
    raise InputError(
        f"{where}: expected the columns {', '.join(role.name for role in roles)}, found "
        f"{len(items)}. "
        "Separate them by tabs, commas or semicolons; if there are more, choose with a header or "
        "--columns."
    )


def find_header(rows: list[Row], roles: Sequence[Role]) -> tuple[int, list[int]] | None:
    for index, (_, cells) in enumerate(rows[:HEADER_DEPTH]):
        words = [essence(cell) for cell in cells]
        words = [
            word
            if any(word in role.words for role in roles)
            else re.sub("(id|name|entity|node)$", "", word)
            for word in words
        ]
        positions = [
            next((at for at, word in enumerate(words) if word and word in role.words), -1)
            for role in roles
        ]
        found = [at for at in positions if at >= 0]
        if any(at < 0 and not role.optional for at, role in zip(positions, roles, strict=True)):
            continue
        # One-letter words count only if all cells are header words.
        if len(found) < len(cells) and any(len(words[at]) == 1 for at in found):
            continue
        recurring = _recurring(cells, rows[index + 1 :])
        if len(recurring) > 1 or not recurring <= {cells[at] for at in found}:
            continue
        if len(found) < len(cells) and _full_rows(rows[:index], len(cells)):
            continue
        spare = [at for at, cell in enumerate(cells) if cell and at not in found]
        if -1 in positions and len(spare) == 1 and min(found) < spare[0] < max(found):
            positions[positions.index(-1)] = spare[0]
        return index, positions
    return None


def _recurring(cells: list[str], rows: list[Row]) -> set[str]:
    """The cells that other rows use as names. A header's seldom are, and a fact's often."""
    wanted = set(cells) - {""}
    return {
        cell
        for _, other in rows
        if not wanted.isdisjoint(other) and other != cells
        for cell in wanted.intersection(other)
    }


def _full_rows(rows: list[Row], width: int) -> list[Row]:
    return [row for row in rows if sum(map(bool, row[1])) >= width]


def _refuse_unclear_header(
    rows: list[Row],
    index: int,
    positions: list[int],
    roles: Sequence[Role],
    chosen: bool,
    path: str,
) -> None:
    line, header = rows[index]
    for above, cells in _full_rows(rows[:index], len(header)):
        if _recurring(cells, rows[index + 1 :]):
            raise InputError(
                f"{path}: line {line} looks like a header, but line {above} like data. Move the "
                "header to the top, or remove it."
            )
    if chosen or -1 not in positions or index + 1 == len(rows):
        return
    for at, (title, cell) in enumerate(zip(header, rows[index + 1][1], strict=False)):
        if at not in positions and title and re.search(r"[^\W\d]{2}", cell):
            raise InputError(
                f"{path}, line {line}: is the column {title!r} the "
                f"{roles[positions.index(-1)].name}? Name the two or three columns to use with "
                "--columns."
            )


def _refuse_doubtful_header(rows: list[Row], roles: Sequence[Role], path: str) -> None:
    line, first = rows[0]
    if (
        len(rows) > 1
        and HEADER_WORDS.intersection(map(essence, first))
        and not _recurring(first, rows[1:])
    ):
        raise InputError(
            f"{path}, line {line}: {first[:8]} looks like a header, but does not say which column "
            f"is the {' or '.join(role.name for role in roles)}. Rename its cells so, or name "
            "them with --columns."
        )
