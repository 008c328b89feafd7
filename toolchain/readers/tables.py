"""Finding a table's header and its three columns, by the rules of docs/input.md."""

from array import array

import numpy as np

from kgc.hardware.errors import InputError
from kgc.models.graph.facts import Facts
from kgc.models.graph.graph import ONLY_RELATION, Triples
from kgc.models.graph.names import essence
from kgc.readers.first_row import Knows, header_doubt
from kgc.readers.rows import Rows
from kgc.readers.text import Layout
from kgc.readers.titles import HEADER_WORDS, Roles, match, names_both_ends, second_reading

HEADER_DEPTH = 20
EITHER_WAY = (
    "If it is a fact, give --no-header. If it is a header, give --header, or the --columns by name."
)


def pick_columns(
    rows: Rows, roles: Roles, layout: Layout, origin: str, knows: Knows | None = None
) -> Triples:
    """Take the roles' columns: those that the layout gives, or a header names, or else in order.

    With `knows`, the first row is also judged by the data: the table's, and those known names.
    """
    if not rows:
        raise InputError(f"{origin} is empty.")
    names = [str(name) for name in layout.columns or ()]
    if len(set(names)) < len(names):
        raise InputError("--columns: give each column once.")
    chosen = []
    if layout.by_name:
        words = _three([*map(essence, names)], roles, "", "--columns")
        roles = dict(zip(roles, words, strict=True))
    elif names:
        chosen = _three([int(name) - 1 for name in names], roles, -1, "--columns")
    start, at = _find_header(rows, roles, chosen, layout, origin, knows)
    if layout.by_name and sum(k >= 0 for k in at) < len(names):
        raise InputError(f"{origin} has no header with {names}. Numbers count from 1.")
    titled = bool(at)
    header = rows.row(start - 1)[1] if titled or layout.header else []
    body = rows[start:]
    counts = np.bincount(body.sizes).tolist()
    sizes = [size for size, count in enumerate(counts) if count]
    width = len(header) or max(sizes, key=lambda size: (size > 1, counts[size], size))
    if chosen:
        at = chosen
        width = max(width, *sizes, max(chosen) + 1)
    elif not at:
        leading = rows[start - 1 : start] if header else body[:50]
        indent = min(next(k for k, cell in enumerate(c) if cell) for _, c in leading)
        at = _three(list(range(indent, width)), roles, -1, f"{origin}, line {leading.lines[0]}")
    if knows and "object" in roles and not titled and layout.header is not False:
        _refuse_doubtful_start(header, body, at, knows, origin)
    used = {role: k for role, k in zip(roles, at, strict=True) if k >= 0}
    body = _filled(body, used, width, header, origin)
    numbers = np.stack([*map(body.column, at)], axis=1)
    numbers[numbers[:, 1] == 0, 1] = len(body.texts)
    facts = Facts([*body.texts, ONLY_RELATION], numbers)
    titles = [f" ({title})" for title in header] + [""] * width
    notes = {
        "columns": ", ".join(f"{role} {k + 1}{titles[k]}" for role, k in used.items()),
        "heading_rows": len(rows) - len(body),
        "unused_columns": width - len(used),
    }
    return Triples(facts, origin, array("i", body.lines.tobytes()), notes, titled=titled)


def _refuse_doubtful_start(
    header: list[str], body: Rows, at: list[int], knows: Knows, origin: str
) -> None:
    """Judge the first row of data; and a `header` in unknown words, which the user has declared."""
    if header and all(map(knows, header)):
        raise InputError(
            f"{origin}: --header would leave out {header}, which are names of the graph. It holds "
            "for every table of the command: give each a header, or give the --columns by name."
        )
    if not body:
        return
    line, first = body.row(0)
    doubt = header_doubt(body, at, knows)
    titles = header and names_both_ends(first)
    if titles and not (_recurring(first, body) or any(map(knows, first))):
        doubt = "it has a header's words"
    if doubt:
        advice = "Give the --columns by the names in the real header." if header else EITHER_WAY
        raise InputError(f"{origin}, line {line}: {first[:8]} may be a header: {doubt}. {advice}")


def _filled(body: Rows, used: dict[str, int], width: int, header: list[str], origin: str) -> Rows:
    """Keep the facts. Under a header, a row may also repeat it, or have none of its columns."""
    filled = np.stack([body.column(k) > 0 for role, k in used.items() if role != "value"])
    lacking = ~filled.all(axis=0)
    if header:
        lacking &= filled.any(axis=0)
    if broken := body[lacking | (body.sizes > width)]:
        line, cells = broken.row(0)
        empty = [role for role, k in used.items() if k >= len(cells) or not cells[k]]
        cause = f"expected {width} cells" if len(cells) > width else f"the {empty[0]} has no name"
        found = f"{cause}, in {cells!s:.120}"
        raise InputError(f"{origin}, line {line}: {found}. Mend it, or give the --columns.")
    return body[filled[0] & ~body.equal_to(header)]


def _three(items: list, roles: Roles, missing: object, where: str) -> list:
    """Give an item for each role. Of two items, the relation's is `missing`."""
    if len(items) == 3:
        return items
    if len(items) == 2 and "relation" in roles:
        return [items[0], missing, items[1]]
    expected = f"expected the columns {', '.join(roles)}, found {len(items)}"
    raise InputError(f"{where}: {expected}. Give the --columns, or the --delimiter.")


def _recurring(row: list[str], rows: Rows) -> int:
    """Count a row's cells that are names in other rows. A header's seldom are, a fact's often."""
    others = rows[~rows.equal_to(row)]
    return sum(map(others.holds, set(row) - {""}))


def _find_header(
    rows: Rows, roles: Roles, chosen: list[int], layout: Layout, origin: str, knows: Knows | None
) -> tuple[int, list[int]]:
    """Find the first row of data, and each role's column if a header names them."""
    # Rows of one cell at the top are titles.
    start = next((k for k, (_, cells) in enumerate(rows) if _filled_cells(cells) > 1), 0)
    if layout.header is False:
        if layout.by_name:
            raise InputError(
                "--columns by name need a header. With --no-header, give their numbers."
            )
        return start, []
    declared = layout.header and not layout.by_name
    for index, (line, cells) in enumerate(rows[: start + 1 if declared else HEADER_DEPTH]):
        at = match(cells, roles)
        if -1 in (at[0], at[2]):
            continue
        if not (layout.by_name or declared or essence(cells[at[1]]) in HEADER_WORDS - {"0"}):
            # Words such as "head" and "type" may also be names in a fact.
            known = _all_known(cells, knows)
            if _recurring(cells, rows) > 1 or (known and index > start):
                continue
            if known:
                raise InputError(
                    f"{origin}, line {line}: {cells} are names of the graph. {EITHER_WAY}"
                )
        above = [(n, c) for n, c in rows[:index] if _filled_cells(c) >= len(cells)]
        if above and len(cells) > len({*at} - {-1}):
            continue
        doubt = second_reading(cells, at, rows[index + 1 :][:50], roles)
        if misplaced := [n for n, c in above if -1 in at or _recurring(c, rows)]:
            doubt = f"line {misplaced[0]} like data."
        if doubt and not layout.columns:
            if declared:
                raise InputError(
                    f"{origin}: {doubt} Give the --columns by name, out of {cells[:12]}."
                )
            advice = _advice(
                roles, "If it is a fact, give --no-header; if not, give the --columns by name."
            )
            raise InputError(f"{origin}: line {line} looks like a header, but {doubt} {advice}")
        # Columns that were chosen by number can show that a doubtful header is none.
        other_ends = doubt and -1 in at and chosen[::2] != at[::2]
        if not (chosen and (misplaced or other_ends)):
            return index + 1, at
    if declared:
        return start + 1, []
    line, first = rows.row(start)
    suspect = HEADER_WORDS & {*map(essence, first)} and rows[start + 1 :] and not layout.columns
    if suspect and not _recurring(first, rows) and not _all_known(first, knows):
        advice = _advice(roles, EITHER_WAY)
        raise InputError(f"{origin}, line {line}: {first[:8]} looks like a header. {advice}")
    return start, []


def _filled_cells(cells: list[str]) -> int:
    return len(cells) - cells.count("")


def _all_known(cells: list[str], knows: Knows | None) -> bool:
    return knows is not None and all(map(knows, cells))


def _advice(roles: Roles, for_facts: str) -> str:
    """Say how to settle a doubtful header. --columns and --header do not apply to literals."""
    return for_facts if "object" in roles else f"Begin with the header {', '.join(roles)}."
