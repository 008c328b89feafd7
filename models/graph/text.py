"""From a delimited text file, as people save it, to rows of cells."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from kgc.models.errors import InputError

MAX_BYTES = 2**29
# From the least likely to stand inside a name to the most.
DELIMITERS = ("\t", ";", ",", "|")
_QUOTED = re.compile(r'"((?:[^"]|"")*)"')

Row = tuple[int, list[str]]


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


def _delimiter(text: str) -> str:
    import clevercsv

    # The last lines are free of titles. "Doe, J;knows;Roe, J" splits well in two ways.
    lines = [line for line in text[-(2**16) :].splitlines() if line.strip()][-50:]
    evident = [d for d in DELIMITERS if all(_QUOTED.sub("", line).count(d) > 1 for line in lines)]
    allowed = evident[:1] or list(DELIMITERS)
    dialect = clevercsv.Detector().detect("\n".join(lines), allowed, method="consistency")
    return dialect.delimiter if dialect and dialect.delimiter else allowed[0]


def _split(text: str, path: Path) -> Iterator[Row]:
    delimiter = _delimiter(text)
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
