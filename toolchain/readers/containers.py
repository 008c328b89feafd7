"""Spreadsheets, Parquet, JSON Lines and the files of graph tools, each through its library."""

import io
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any
from xml.etree import ElementTree

from kgc.hardware.errors import InputError, unknown_name
from kgc.models.graph.names import clean
from kgc.readers.rows import Rows
from kgc.readers.text import File, Layout, read_bytes


@contextmanager
def _reading(file: File, kind: str) -> Iterator[io.BytesIO]:
    content = io.BytesIO(read_bytes(file))
    try:
        yield content
    except InputError, MemoryError:
        raise
    except Exception as error:  # Each library has errors of its own.
        raise InputError(f"{file} cannot be read as {kind}: {str(error)[:300]}") from error


def is_workbook(file: File) -> bool:
    return read_bytes(file).startswith((b"\xd0\xcf\x11\xe0", b"PK\x03\x04"))


def _spreadsheet(file: File, layout: Layout) -> tuple[Rows, Layout]:
    from python_calamine import CalamineWorkbook

    with _reading(file, "a spreadsheet") as content:
        book = CalamineWorkbook.from_filelike(content)
        if layout.sheet and layout.sheet not in book.sheet_names:
            raise unknown_name("--sheet", layout.sheet, book.sheet_names, str(file))
        names = [layout.sheet] if layout.sheet else book.sheet_names
        opened = (book.get_sheet_by_name(name, load_merged_cells=False) for name in names)
        sheets = {sheet.name: sheet for sheet in opened if sheet.height}
        if len(sheets) > 1:
            raise InputError(f"{file} has the sheets {[*sheets]}. Choose one with --sheet.")
        cells = [row for x in sheets.values() for row in x.to_python(skip_empty_area=False)]
    return _rows(enumerate(cells, 1)), layout


def _parquet(file: File, layout: Layout) -> tuple[Rows, Layout]:
    try:
        from pyarrow import parquet
    except ImportError:
        extra = "kgc's extra `parquet`: pip install pyarrow"
        raise InputError(f"{file} is Parquet, which needs {extra}.") from None

    with _reading(file, "Parquet") as content:
        table = parquet.read_table(content)
        # pandas stores its index after the columns that it stood before.
        index = (table.schema.pandas_metadata or {}).get("index_columns", [])
        titles = [x for x in table.column_names if not x.startswith("__index_level_")]
        titles.sort(key=lambda title: title not in index)
        cells = zip(*(table[title].to_pylist() for title in titles), strict=True)
    return _rows([(0, titles)], enumerate(cells, 1)), replace(layout, header=True)


def _json_lines(file: File, layout: Layout) -> tuple[Rows, Layout]:
    records: dict[int, Any] = {}
    with _reading(file, "JSON Lines") as content:
        text = io.TextIOWrapper(content, layout.encoding or "utf-8-sig")
        for line, written in enumerate(text, 1):
            try:
                if written.strip():
                    records[line] = json.loads(written)
            except json.JSONDecodeError as error:
                raise ValueError(f"line {line}: {error.msg}.") from error
        if all(isinstance(record, list) for record in records.values()):
            return _rows(records.items()), layout
        for line, record in records.items():
            if not isinstance(record, dict):
                raise ValueError(f"line {line} is not an object.")
    titles = list(dict.fromkeys(key for record in records.values() for key in record))
    cells = ((line, map(record.get, titles)) for line, record in records.items())
    return _rows([(0, titles)], cells), replace(layout, header=True)


def _rows(*parts: Any) -> Rows:
    """Make rows of (line, values). A list or an object is no name, and leaves its cell empty."""

    def cell(value: Any) -> str:
        if isinstance(value, list | dict):
            return ""
        return clean(value.decode(errors="backslashreplace") if isinstance(value, bytes) else value)

    return Rows.of((line, [*map(cell, row)]) for part in parts for line, row in part).trimmed()


def _graphml(file: File) -> Any:
    import networkx

    with _reading(file, "GraphML") as content:
        root = ElementTree.parse(content).getroot()
        # Neo4j leaves out keys and their types, and networkx insists on both.
        declared = {key.get("id") for key in root.iterfind("{*}key")}
        for name in {str(data.get("key")) for data in root.iterfind(".//{*}data")} - declared:
            tag = root.tag.removesuffix("graphml") + "key"
            root.insert(0, ElementTree.Element(tag, {"id": name, "attr.name": name}))
        for key in root.iterfind("{*}key"):
            key.attrib.setdefault("attr.type", "string")
        if "}" not in root.tag:
            root.set("xmlns", networkx.GraphMLReader.NS_GRAPHML)
        return networkx.parse_graphml(ElementTree.tostring(root), force_multigraph=True)


def _gml(file: File) -> Any:
    import networkx

    with _reading(file, "GML") as content:
        return _by_label(networkx.parse_gml(content.read().decode("utf-8-sig"), label=None))


def _gexf(file: File) -> Any:
    import networkx

    with _reading(file, "GEXF") as content:
        network = networkx.read_gexf(content)
    network.graph.pop("edge_default", None)
    for *_, data in network.edges(data=True):
        data.pop("id", None)
    return _by_label(network)


def _by_label(network: Any) -> Any:
    """Name the nodes by their labels, or else igraph's names, if each has one of its own."""
    import networkx

    for attribute in ("label", "name"):
        names = {node: clean(name) for node, name in network.nodes(data=attribute)}
        if len({*names.values()} - {""}) == len(names):
            return networkx.relabel_nodes(network, names)
    return network


# By a file's ending. A table's reader also says whether its first row is a header.
TABLES: dict[str, Callable[[File, Layout], tuple[Rows, Layout]]] = {
    **dict.fromkeys(["xlsx", "xls", "xlsm", "xlsb", "ods"], _spreadsheet),
    **dict.fromkeys(["jsonl", "ndjson"], _json_lines),
    "parquet": _parquet,
}
NETWORKS: dict[str, Callable[[File], Any]] = {"graphml": _graphml, "gml": _gml, "gexf": _gexf}
