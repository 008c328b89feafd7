"""Triples from lines of text, each as soon as it arrives."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from kgc.hardware.errors import InputError
from kgc.models.graph.facts import Triple
from kgc.readers.first_row import Knows
from kgc.readers.rows import Row, Rows
from kgc.readers.tables import EITHER_WAY, pick_columns
from kgc.readers.text import COMMENTS, Layout, split_rows
from kgc.readers.titles import ROLES, names_both_ends

ORIGIN = "the stream"


def stream_triples(lines: Iterable[str | bytes], layout: Layout, knows: Knows) -> Iterator[Triple]:
    """Yield each line's triple before the next is read. Bytes are UTF-8 unless told.

    The first row sets the delimiter, and it alone may be a header. No rows lie below it yet, so it
    is judged by whether the graph `knows` its names.
    """
    header: list[Row] | None = None
    for number, line in enumerate(lines, 1):
        try:
            text = line.decode(layout.encoding or "utf-8") if isinstance(line, bytes) else line
        except (LookupError, UnicodeError) as error:
            raise InputError(f"{ORIGIN}, line {number}: {error}. Give its --encoding.") from None
        text = text.removeprefix("\ufeff")
        if not text.strip() or text.startswith(COMMENTS):
            continue
        rows, notes = split_rows(text, layout, names_both_ends, ORIGIN, number)
        if not rows:
            continue
        table = Rows.of([*(header or []), *rows])
        facts = pick_columns(table, ROLES, layout, ORIGIN, knows if header is None else None).facts
        if header is None:
            cells = rows.row(0)[1]
            if facts and layout.header is None and not any(map(knows, cells)):
                unknown = f"the graph has none of the names {cells[:8]}"
                raise InputError(f"{ORIGIN}, line {number}: {unknown}. {EITHER_WAY}")
            header = [] if facts else [*rows]
            layout = replace(layout, delimiter=notes["delimiter"], header=bool(header))
        yield from facts
