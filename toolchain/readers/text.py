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

    @property
    def by_name(self) -> bool:
        """Whether `columns` are given, and not all by number."""
        return not all(str(name).isdecimal() and int(name) for name in self.columns or ())

    @classmethod
    def taken_from(cls, options: dict[str, Any]) -> Layout:
        """Remove the options that are a layout's, and make one of them."""
        return cls(**{spec.name: options.pop(spec.name, None) for spec in fields(cls)})


class Reading(TypedDict, total=False):
    """A table's `Layout`, as keywords."""

    columns: Sequence[str | int] | None
    encoding: str | None
    delimiter: str | None
    header: bool | None
    sheet: str | None


PLAIN = Layout()


def file_ending(file: File) -> str:
    """Give the file's suffix beneath that of its compression, without the dot."""
    suffixes = [s for s in PurePath(file.name.lower()).suffixes if s not in UNPACKERS]
    return suffixes[-1].removeprefix(".") if suffixes else ""


def read_bytes(file: File) -> bytes:
    """Read a file, and unpack it if its name says so. It is opened once, as it may be a pipe."""
    unpack = UNPACKERS.get(PurePath(file.name).suffix.lower(), lambda raw: raw)
    data = bytearray()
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
    """Read a text file's rows, with notes on how. A comment stays only if it `is_header`."""
    text, encoding = _decode(read_bytes(file), layout.encoding, file)
    rows, notes = split_rows(text, layout, is_header, file)
    return rows, {"encoding": encoding, **notes, "delimiter": repr(notes["delimiter"])}


def split_rows(
    text: str, layout: Layout, is_header: Callable, file: File | str, first_line: int = 1
) -> tuple[Rows, dict]:
    """Split text into rows of clean cells, with notes on how."""
    for kind, start in NOT_TABLES.items():
        # Below its banner, Matrix Market is a table whose first row is no fact.
        overruled = layout.delimiter and kind != "Matrix Market"
        if not overruled and re.match(start, text[:2000].lstrip()):
            raise not_read(file, kind)
    if (escape := text.find("\x1b[")) >= 0:
        raise _control_code(file, first_line + text.count("\n", 0, escape))
    delimiter = _delimiter(_telling_lines(text), layout, file)
    comments: list[int] = []
    lines = _lines(text.replace("\t", " ") if delimiter == " " else text, comments)
    rows = Rows.of(_records(lines, text, delimiter, file, first_line))
    if delimiter == "\t" and '"' in text:
        # In TSV a quote is part of the name, unless it wraps the whole cell.
        rows = rows.rewritten(_unwrapped)
    rows = rows.rewritten(_cleaned).trimmed()
    commented = np.isin(rows.lines, np.array(comments, np.int32) + first_line)
    skipped = _skipped(rows, commented, is_header, file)
    return rows[~skipped], {"delimiter": delimiter, "comment_rows": int(skipped.sum())}


def _telling_lines(text: str) -> list[str]:
    """Pick the lines that show the delimiter: a header, or else the last ones."""
    if header := next(filter(_HEADER.search, islice(_lines(text), 20)), None):
        return [header]
    last = [*_lines(text[-PIECE:])]
    if len(text) > PIECE and len(last) > 1:
        del last[0]  # It is cut off.
    return last[-200:]


def _skipped(
    rows: Rows, commented: np.ndarray, is_header: Callable, file: File | str
) -> np.ndarray:
    """Mark the `commented` rows that are no header, and the rules drawn under a header."""
    relations = {cells[1] for _, cells in rows[:999][~commented[:999]] if len(cells) > 1}
    skipped = np.zeros(len(rows), bool)
    for index in np.flatnonzero(commented).tolist():
        line, cells = rows.row(index)
        skipped[index] = len(cells) != rows.sizes[-1] or not is_header(cells)
        # A bare mark before numbers is how KONECT gives a graph's size.
        sizes = len(cells[0]) == 1 and all(map(str.isdecimal, cells[1:]))
        if skipped[index] and relations.intersection(cells[1:-1]) and not sizes:
            raise InputError(f"{file}, line {line} may be a comment or a fact. Delete or quote it.")
    for index, (_, cells) in enumerate(rows[:20]):
        skipped[index] |= all(_RULE.fullmatch(cell) for cell in cells if cell)
    return skipped


def _lines(text: str, comments: list[int] | None = None) -> Iterator[str]:
    """Yield the lines. Those that begin like a comment are added to `comments`, counted from 0."""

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
    every_line = cache(lambda: [*_lines(text)])
    before = 0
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
    """Tell whether the lines of one record are no valid CSV, or would each pass for a row."""
    try:
        list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True))
    except csv.Error:
        return True
    return len({line.count(delimiter) for line in lines if line.strip()}) == 1


def _cleaned(cell: str) -> str:
    """Do as `clean` does, but faster for the many cells that need only a trim."""
    return cell.strip() if cell.isascii() and "<" not in cell else clean(cell)


def _unwrapped(cell: str) -> str:
    wrapped = _QUOTED.fullmatch(cell.strip())
    return wrapped[1].replace('""', '"') if wrapped else cell


def _decode(data: bytes, given: str | None, file: File) -> tuple[str, str]:
    """Give the text and its encoding. A guess that may garble names is refused."""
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
    """Find the delimiter, unless the layout gives it."""
    if layout.delimiter is not None:
        mark = {"tab": "\t", "\\t": "\t", "space": " "}.get(layout.delimiter, layout.delimiter)
        if len(mark) != 1 or mark in '"\r\n':
            raise InputError(f"--delimiter must be one character, tab or space, not {mark!r}.")
        return mark
    rows = [row for row in _QUOTED.sub("_", "".join(lines)).splitlines() if row.strip()]
    rows = [row for row in rows if not row.startswith(COMMENTS)] or rows
    # The sniffer sees only which marks the later rows have, as their numbers would trip it.
    sample = "\n".join("".join({*row.strip(" ")} & {*DELIMITERS}) for row in rows[len(rows) // 2 :])
    sniffer = csv.Sniffer()
    sniffer.preferred = list(DELIMITERS)
    try:
        mark = sniffer.sniff(sample or ",", DELIMITERS).delimiter
    except csv.Error as error:
        raise InputError(f"{file}: its last rows have no common --delimiter. Name it.") from error
    if mark == "\t":
        return mark
    # Two columns at one mark are no surer than three at another, and spaces than any other.
    fewest = 1 if mark == " " else 2
    for other in DELIMITERS[:-1].replace(mark, ""):
        rival = 2 * sum(row.count(other) >= fewest for row in rows) > len(rows)
        if rival and (mark == " " or rows[-1].count(mark) < 2):
            raise InputError(f"{file} splits at {mark!r} and at {other!r}. Give the --delimiter.")
    return mark
