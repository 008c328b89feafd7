"""Reading a delimited text file as people save it: finding its rows, and its header if any."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from kgc.models.errors import InputError

MAX_BYTES = 2**29
# A header is looked for among this many first rows.
HEADER_DEPTH = 20
_QUOTED = re.compile(r'"((?:[^"]|"")*)"')

Row = tuple[int, list[str]]


@dataclass(frozen=True)
class Role:
    """What a column holds, and the words that a header may use for it."""

    name: str
    words: frozenset[str]
    optional: bool = False

    @classmethod
    def called(cls, words: str, optional: bool = False) -> "Role":
        return cls(words.split()[0], frozenset(words.split()), optional)


def read_bytes(path: Path) -> bytes:
    """The file's content, unpacked if its name says so."""
    from fsspec.compression import compr
    from fsspec.utils import infer_compression

    with open(path, "rb") as raw:
        try:
            data = compr[infer_compression(path.name)](raw, mode="rb").read(MAX_BYTES + 1)
        except Exception as error:  # Each format has errors of its own.
            raise InputError(f"{path} cannot be unpacked ({error}). Is it complete?") from error
    if len(data) > MAX_BYTES:
        raise InputError(
            f"{path} holds more than {MAX_BYTES >> 20} MiB of text, the most that kgc reads."
        )
    return data


def clean(name: str) -> str:
    """One spelling for a name, however its accents and the spaces around it were typed."""
    return unicodedata.normalize("NFC", name).replace("\xa0", " ").replace("\ufeff", "").strip()


def essence(name: str) -> str:
    """A name without its case, punctuation and width, for matching keywords."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold())


def read_rows(path: Path) -> list[Row]:
    """The line number and cells of every row that has any, without empty cells at its end."""
    from bs4 import UnicodeDammit

    text = UnicodeDammit(read_bytes(path), user_encodings=["utf-8"]).unicode_markup or ""
    if "\0" in text:
        raise InputError(f"{path} is not a text file. Save it as CSV, TSV or RDF.")
    rows = []
    for line, cells in _split(text, path):
        cells = [cell.strip() if cell.isascii() else clean(cell) for cell in cells]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            rows.append((line, cells))
    return rows


def _split(text: str, path: Path) -> Iterator[Row]:
    import clevercsv

    sample = "\n".join([line for line in text[-(2**16) :].splitlines() if line.strip()][-50:])
    dialect = clevercsv.Detector().detect(
        sample, delimiters=["\t", ",", ";", "|"], method="consistency"
    )
    delimiter = dialect.delimiter if dialect and dialect.delimiter else "\t"
    # In TSV a quote is part of the name, unless it wraps the whole cell.
    tabs = delimiter == "\t"
    quoting: Literal[0, 3] = csv.QUOTE_NONE if tabs else csv.QUOTE_MINIMAL
    reader = csv.reader(
        io.StringIO(text, newline=""), delimiter=delimiter, quoting=quoting, skipinitialspace=True
    )
    unwrap, line = tabs and '"' in text, 1
    try:
        for cells in reader:
            if (
                reader.line_num > line
                and len(cells[-1].splitlines()) > 1
                and delimiter in cells[-1]
            ):
                raise csv.Error("a quote is opened and not closed")
            yield line, [_unwrap(cell) for cell in cells] if unwrap else cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: {error}.") from error


def _unwrap(cell: str) -> str:
    match = _QUOTED.fullmatch(cell.strip())
    return match[1].replace('""', '"') if match else cell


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
        return header[0] + 1, header[1], len(rows[header[0]][1])
    sizes = [len(cells) for _, cells in rows]
    width = max(set(sizes), key=lambda size: (size > 1, sizes.count(size), size))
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
        # A row below a full one is data, and one-letter words count only if all cells are such.
        topmost = all(sum(map(bool, above)) < len(cells) for _, above in rows[:index])
        if not (topmost and (len(found) == len(cells) or all(len(words[at]) > 1 for at in found))):
            continue
        spare = [at for at, cell in enumerate(cells) if cell and at not in found]
        if -1 in positions and len(spare) == 1 and min(found) < spare[0] < max(found):
            positions[positions.index(-1)] = spare[0]
        return index, positions
    return None


def _refuse_doubtful_header(rows: list[Row], roles: Sequence[Role], path: str) -> None:
    """A first row with a role's name in it, whose cells occur nowhere else, is hardly a fact."""
    line, first = rows[0]
    names = {word for role in roles for word in role.words if len(word) > 3}
    if len(rows) > 1 and any(essence(cell) in names for cell in first):
        others = {cell for _, cells in rows[1:] for cell in cells}
        if not others.intersection(first):
            raise InputError(
                f"{path}, line {line}: {first[:8]} looks like a header, but does not say which "
                "column is "
                f"the {' or '.join(role.name for role in roles)}. Rename its cells so, or name "
                "them with --columns."
            )
