"""From a file, as people save it, to bytes and to rows of cells."""

import bz2
import csv
import gzip
import io
import lzma
import re
import zipfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields
from functools import cache
from itertools import chain, islice
from pathlib import Path, PurePath
from typing import Any, TypedDict

import numpy as np

from kgc.hardware.errors import InputError
from kgc.models.graph.names import clean
from kgc.readers.rows import Row, Rows

MAX_BYTES = 2**29
# Characters that are split into lines at a time.
PIECE = 2**20
UNPACKERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
# From the least likely to stand inside a name to the most.
DELIMITERS = "\t;,| "
COMMENTS = ("# ", "## ", "### ", "#\n", "#\r", "% ")
# Formats that could pass for tables, by their first characters.
NOT_TABLES = {
    "JSON": r'[\[{\s]*\{\s*"|\[\s*\[\s*["\d]',
    "XML or HTML": r"<[?!]|<\w+ xmlns",
    "RDF": r"(#.*\n\s*)*(@prefix |PREFIX \w*:|(<\S+>|_:\S+) <\S+> .*\.\s)",
    "GML": r'graph\s*\[|Creator "',
    "DOT": r'(strict )?(di)?graph( [\w"]+)?\s*\{',
    "OBO": r"format-version: |\[Term\]",
    "Matrix Market": r"%%?MatrixMarket ",
    "Pajek": r"(?i:\*vertices )",
}
_QUOTED = re.compile(r'"((?:[^"]|"")*)"')
_HEADER = re.compile(r"(?i)\b(subject|head|source|entity)[\t;,|].*\b(object|tail|target|value)\b")
# A cell of the line that Markdown and SQL tools draw under a header.
_RULE = re.compile(r"[-=:+]{3,}")
_CONTROL = re.compile(rb"[\x01-\x08\x0e-\x1f]")
_UTF8_LETTER = re.compile(rb"(?<![\x80-\xff])([\xc2-\xc5\xd0]|[\xe0-\xef][\x80-\xbf])[\x80-\xbf]")

File = Path | zipfile.Path


@dataclass(frozen=True)
class Layout:
    """What a user says of a table. `columns` are header words, or numbers from 1.

    `header` tells whether the first row is one, and `sheet` picks one of a workbook.
    """

    columns: Sequence[str | int] | None = None
    encoding: str | None = None
    delimiter: str | None = None
    header: bool | None = None
    sheet: str | None = None

    def __post_init__(self) -> None:
        if isinstance(self.columns, str):
            raise InputError(f"columns must be a list, such as {self.columns.split(',')}.")

    @classmethod
    def taken_from(cls, options: dict[str, Any]) -> Layout:
        """Remove the options that are a layout's, and make one of them."""
        return cls(**{spec.name: options.pop(spec.name, None) for spec in fields(cls)})


PLAIN = Layout()


def read_bytes(file: File) -> bytes:
    """The file's content, unpacked if its name says so. It is opened once, as it may be a pipe."""
    unpack, data = UNPACKERS.get(PurePath(file.name).suffix.lower(), lambda raw: raw), bytearray()
    try:
        with file.open("rb") as raw, unpack(raw) as stream:
            while len(data) <= MAX_BYTES and (chunk := stream.read(2**20)):
                data += chunk
    except Exception as error:  # Each format has errors of its own.
        if isinstance(error, MemoryError) or getattr(error, "errno", None):
            raise
        raise InputError(f"{file} cannot be unpacked ({error}). Is it complete?") from error
    if len(data) > MAX_BYTES:
        raise InputError(f"{file} holds more than {MAX_BYTES >> 20} MiB, the most that kgc reads.")
    return bytes(data)


def not_read(file: File | str, kind: str) -> InputError:
    return InputError(
        f"{file} is {kind}, which is not read as such. kgc reads CSV and TSV; and files that end "
        "in .xlsx, .ods, .parquet, .jsonl, .ttl, .nt, .nq, .trig, .n3, .rdf, .jsonld, .graphml, "
        ".gml or .gexf."
    )


def _control_code(file: File | str, line: int) -> InputError:
    return InputError(
        f"{file}, line {line} has control codes, such as a terminal's colours. Save it without."
    )


def read_rows(file: File, layout: Layout, is_header: Callable) -> tuple[Rows, dict]:
    """Each row's line number and cells, and notes. A comment stays only if it `is_header`."""
    text, encoding = _decode(read_bytes(file), layout.encoding, file)
    rows, notes = split_rows(text, layout, is_header, file)
    return rows, {"encoding": encoding, **notes, "delimiter": repr(notes["delimiter"])}


def split_rows(
    text: str, layout: Layout, is_header: Callable, file: File | str, first_line: int = 1
) -> tuple[Rows, dict]:
    for kind, start in NOT_TABLES.items():
        # Below its banner, Matrix Market is a table whose first row is no fact.
        overruled = layout.delimiter and kind != "Matrix Market"
        if not overruled and re.match(start, text[:2000].lstrip()):
            raise not_read(file, kind)
    if (escape := text.find("\x1b[")) >= 0:
        raise _control_code(file, first_line + text.count("\n", 0, escape))
    comments: list[int] = []
    headers = [*filter(_HEADER.search, islice(_lines(text), 20))]
    last_lines = [*_lines(text[-PIECE:])][len(text) > PIECE :][-200:] or [text[-PIECE:]]
    delimiter = _delimiter(headers[:1] or last_lines, layout, file)
    lines = _lines(text.replace("\t", " ") if delimiter == " " else text, comments)
    rows = Rows.of(_records(lines, text, delimiter, file, first_line))
    # In TSV a quote is part of the name, unless it wraps the whole cell.
    rows = rows.rewritten(_unwrapped) if delimiter == "\t" and '"' in text else rows
    rows = rows.rewritten(_cleaned).trimmed()
    commented = np.isin(rows.lines, np.array(comments, np.int32) + first_line)
    first_rows = rows[:999][~commented[:999]]
    relations = {cells[1] for _, cells in first_rows if cells[1:]}
    gone = np.zeros(len(rows), bool)
    for index in np.flatnonzero(commented).tolist():
        line, cells = rows.row(index)
        gone[index] = len(cells) != rows.sizes[-1] or not is_header(cells)
        # A bare mark before numbers is how KONECT gives a graph's size.
        sizes = len(cells[0]) == 1 and all(map(str.isdecimal, cells[1:]))
        if gone[index] and relations.intersection(cells[1:-1]) and not sizes:
            raise InputError(f"{file}, line {line} may be a comment or a fact. Delete or quote it.")
    for index, (_, cells) in enumerate(rows[:20]):
        gone[index] |= all(_RULE.fullmatch(cell) for cell in cells if cell)
    return rows[~gone], {"delimiter": delimiter, "comment_rows": int(gone.sum())}


def _lines(text: str, comments: list[int] | None = None) -> Iterator[str]:
    """Lines that begin like a comment are also listed, counted from 0."""

    def pieces() -> Iterator[list[str]]:
        begin, before = 0, 0
        while begin < len(text):
            end = text.find("\n", begin + PIECE) + 1 or len(text)
            piece = text[begin:end]
            lines = io.StringIO(piece, newline="").readlines()
            if comments is not None and any(mark in piece for mark in COMMENTS):
                comments.extend(k for k, x in enumerate(lines, before) if x.startswith(COMMENTS))
            yield lines
            begin, before = end, before + len(lines)

    return chain.from_iterable(pieces())


def _records(
    lines: Iterator[str], text: str, delimiter: str, file: File | str, first_line: int
) -> Iterator[Row]:
    quote = None if delimiter == "\t" else '"'
    reader = csv.reader(lines, delimiter=delimiter, quotechar=quote, skipinitialspace=True)
    every_line, before = cache(lambda: [*_lines(text)]), 0
    try:
        for cells in reader:
            several = reader.line_num > before + 1
            wide = several and any(cell.count(delimiter) >= len(cells) - 1 for cell in cells)
            if wide and _stray_quote(every_line()[before : reader.line_num], delimiter):
                raise csv.Error("a quote is opened, and takes in the rows after it")
            yield first_line + before, cells
            before = reader.line_num
    except csv.Error as error:
        raise InputError(f"{file}, line {first_line + before}: {error}.") from error


def _stray_quote(lines: list[str], delimiter: str) -> bool:
    """Whether the lines of one record are no valid CSV, or would each pass for a row."""
    try:
        list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True))
    except csv.Error:
        return True
    return len({line.count(delimiter) for line in lines if line.strip()}) == 1


def _cleaned(cell: str) -> str:
    """As `clean`, which most cells do not need."""
    return cell.strip() if cell.isascii() and "<" not in cell else clean(cell)


def _unwrapped(cell: str) -> str:
    wrapped = _QUOTED.fullmatch(cell.strip())
    return wrapped[1].replace('""', '"') if wrapped else cell


def _decode(data: bytes, given: str | None, file: File) -> tuple[str, str]:
    import chardet

    telling = PIECE if data.isascii() else len(data) + 1
    guess = chardet.detect(data, max_bytes=telling, exclude_encodings=["hz", "utf-7"])
    encoding = given or guess["encoding"]
    control = None if encoding else _CONTROL.search(data)
    if control and b"\0" not in data and "\ufffd" not in data.decode(errors="replace"):
        raise _control_code(file, data.count(b"\n", 0, control.start()) + 1)
    if not encoding:
        raise not_read(file, f"not a text file ({guess['mime_type']})")
    try:
        text = data.decode(encoding).removeprefix("\ufeff")
    except (LookupError, UnicodeError) as error:
        raise InputError(f"{file} cannot be read with --encoding {encoding}: {error}.") from error
    # A few accents fit most 8-bit encodings, and a stray one would garble a file of UTF-8.
    mixed = len(text) == len(data) and _UTF8_LETTER.search(data)
    western = guess["confidence"] < 0.1 and not re.search(rb"[\x80-\xff]{4}|\xb3", data)
    if not given and (mixed or (western and text != data.decode("cp1252", "replace"))):
        line = data.decode(errors="replace").partition("\ufffd")[0].count("\n") + 1
        doubt = "others are: no --encoding fits" if mixed else f"--encoding {encoding} is a guess"
        raise InputError(f"{file}, line {line} is not UTF-8, and {doubt}. Save all of it as UTF-8.")
    return text, encoding


def _delimiter(lines: list[str], layout: Layout, file: File | str) -> str:
    """The sniffer sees which marks the later rows have; their numbers would trip it."""
    if layout.delimiter is not None:
        mark = {"tab": "\t", "\\t": "\t", "space": " "}.get(layout.delimiter, layout.delimiter)
        if len(mark) != 1 or mark in '"\r\n':
            raise InputError(f"--delimiter must be one character, tab or space, not {mark!r}.")
        return mark
    rows = [row for row in _QUOTED.sub("_", "".join(lines)).splitlines() if row.strip()]
    rows = [row for row in rows if not row.startswith(COMMENTS)] or rows
    sample = "\n".join("".join({*row.strip(" ")} & {*DELIMITERS}) for row in rows[len(rows) // 2 :])
    sniffer = csv.Sniffer()
    sniffer.preferred = list(DELIMITERS)
    try:
        mark = sniffer.sniff(sample or ",", DELIMITERS).delimiter
    except csv.Error as error:
        raise InputError(f"{file}: its last rows have no common --delimiter. Name it.") from error
    # Two columns at one mark are no surer than three at another.
    for other in DELIMITERS[:-1].replace(mark, "") if mark != "\t" else "":
        rival = 2 * sum(row.count(other) > (mark != " ") for row in rows) > len(rows)
        if rival and (mark == " " or rows[-1].count(mark) < 2):
            raise InputError(f"{file} splits at {mark!r} and at {other!r}. Give the --delimiter.")
    return mark


class Reading(TypedDict, total=False):
    """A table's `Layout`, as keywords."""

    columns: Sequence[str | int] | None
    encoding: str | None
    delimiter: str | None
    header: bool | None
    sheet: str | None
