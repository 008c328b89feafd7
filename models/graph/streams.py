"""Triples from lines of text, each as soon as it arrives."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from kgc.models.errors import InputError
from kgc.models.graph.rows import Row, Rows, Triple
from kgc.models.graph.tables import ROLES, names_both_ends, pick_columns
from kgc.models.graph.text import COMMENTS, Layout, split_rows

ORIGIN = "the stream"


def stream_triples(lines: Iterable[str | bytes], layout: Layout) -> Iterator[Triple]:
    """The first row sets the delimiter, and may be a header. Bytes are UTF-8 unless told."""
    header: list[Row] = []
    for number, line in enumerate(lines, 1):
        try:
            text = line.decode(layout.encoding or "utf-8") if isinstance(line, bytes) else line
        except (LookupError, UnicodeError) as error:
            raise InputError(f"{ORIGIN}, line {number}: {error}. Give its --encoding.") from None
        if not (text := text.removeprefix("\ufeff")).strip() or text.startswith(COMMENTS):
            continue
        rows, notes = split_rows(text, layout, names_both_ends, ORIGIN, number)
        layout = replace(layout, delimiter=notes["delimiter"])
        table = Rows.of([*header, *rows])
        facts = pick_columns(table, ROLES, layout.columns, ORIGIN).facts if rows else []
        header = header if facts or header else [*rows]
        yield from facts
