"""From a file, as people save it, to bytes and to rows of cells."""

import bz2
import csv
import gzip
import io
import lzma
import re
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any

from kgc.models.errors import InputError
from kgc.models.graph.names import clean

MAX_BYTES = 2**29
UNPACKERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
# From the least likely to stand inside a name to the most.
DELIMITERS = "\t;,| "
COMMENTS = ("# ", "## ", "### ", "#\n", "#\r", "% ")
# Formats that could pass for tables, by their first characters.
NOT_TABLES = {
    "JSON": r'[\[{\s]*\{\s*"|\[\s*\[\s*["\d]',
    "XML or HTML": r"<[?!]|<\w+ xmlns",
    "RDF": r"(#.*\n\s*)*(@prefix |PREFIX \w*:|(<\S+>|_:\S+) <\S+> .*\.\s)",
    "GML or DOT": r'(strict )?(di)?graph( [\w"]+)?\s*[\[{]|Creator "',
    "Pajek": r"(?i:\*vertices )",
}
_QUOTED = re.compile(r'"((?:[^"]|"")*)"')
_HEADER = re.compile(r"(?i)\b(subject|head|source|entity)[\t;,|].*\b(object|tail|target|value)\b")
_UTF8_LETTER = re.compile(rb"(?<![\x80-\xff])([\xc2-\xc5\xd0]|[\xe0-\xef][\x80-\xbf])[\x80-\xbf]")

File = Path | zipfile.Path
Row = tuple[int, list[str]]


@dataclass(frozen=True)
class Layout:
    """What a user says of a table. `columns` are header words, or numbers from 1."""

    columns: Sequence[str | int] | None = None
    encoding: str | None = None
    delimiter: str | None = None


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
    read = "CSV and TSV; and files that end in .ttl, .nt, .nq, .trig, .n3, .rdf, .jsonld, .graphml"
    return InputError(f"{file} is {kind}, which is not read as such. kgc reads {read}.")


def read_rows(file: File, layout: Layout, is_header: Callable) -> tuple[list[Row], dict]:
    """Each row's line number and cells, and notes. A comment stays only if it `is_header`."""
    text, encoding = _decode(read_bytes(file), layout.encoding, file)
    rows, notes = split_rows(text, layout, is_header, file)
    return rows, {"encoding": encoding, **notes, "delimiter": repr(notes["delimiter"])}


def split_rows(
    text: str, layout: Layout, is_header: Callable, file: File | str, first_line: int = 1
) -> tuple[list[Row], dict]:
    for kind, start in NOT_TABLES.items():
        if not layout.delimiter and re.match(start, text[:2000].lstrip()):
            raise not_read(file, kind)
    lines = io.StringIO(text, newline="").readlines()
    delimiter = _delimiter([*filter(_HEADER.search, lines[:20])][:1] or lines[-200:], layout, file)
    lines = [line.replace("\t", " ") for line in lines] if delimiter == " " else lines
    # In TSV a quote is part of the name, unless it wraps the whole cell.
    quote, unwrap = (None, '"' in text) if delimiter == "\t" else ('"', False)
    reader = csv.reader(lines, delimiter=delimiter, quotechar=quote, skipinitialspace=True)
    rows, line = [], 1
    try:
        for cells in reader:
            if reader.line_num > line and any(c.count(delimiter) >= len(cells) - 1 for c in cells):
                raise csv.Error("a quote is opened, and takes in the rows after it")
            for k, cell in enumerate(cells) if unwrap else ():
                if wrapped := _QUOTED.fullmatch(cell.strip()):
                    cells[k] = wrapped[1].replace('""', '"')
            cells = [cell.strip() if cell.isascii() else clean(cell) for cell in cells]
            while cells and not cells[-1]:
                cells.pop()
            rows += [(line, cells)] if cells else []
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{file}, line {line + first_line - 1}: {error}.") from error
    comments = {line: cells for line, cells in rows if lines[line - 1].startswith(COMMENTS)}
    gone = {n for n, c in comments.items() if len(c) != len(rows[-1][1]) or not is_header(c)}
    relations = {cells[1] for line, cells in rows[:999] if line not in comments and cells[1:]}
    for line in (n for n in sorted(gone) if relations.intersection(comments[n][1:-1])):
        raise InputError(f"{file}, line {line} may be a comment or a fact. Delete or quote it.")
    kept = [(line + first_line - 1, cells) for line, cells in rows if line not in gone]
    return kept, {"delimiter": delimiter, "comment_rows": len(gone)}


def _decode(data: bytes, given: str | None, file: File) -> tuple[str, str]:
    import chardet

    guess = chardet.detect(data, max_bytes=len(data) + 1, exclude_encodings=["hz", "utf-7"])
    encoding = given or guess["encoding"]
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
