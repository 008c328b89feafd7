"""Files as other tools write them."""

import sys

import networkx
import openpyxl
import pandas
import pytest

import kgc
from kgc.readers.text import Layout
from kgc.readers.triples import read_triples

FACTS = [("kiln", "near", "007"), ("Zoë", "tends", "kiln"), ("12", "near", "kiln")]
FRAME = pandas.DataFrame(FACTS, columns=["subject", "predicate", "object"])
WRITERS = {
    "xlsx": lambda frame, path: frame.to_excel(path),
    "parquet": lambda frame, path: frame.iloc[[0, 1, 2]].to_parquet(path, index=True),
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
}


@pytest.mark.parametrize("ending", WRITERS)
def test_tables_of_other_formats(tmp_path, ending):
    WRITERS[ending](FRAME[["object", "subject", "predicate"]], path := tmp_path / f"g.{ending}")
    assert read_triples(path).facts == FACTS
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(kgc.InputError, match="cannot be read as"):
        read_triples(path)


def test_a_workbook_is_judged_as_a_table_is(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "g.xlsx"
    for row in (["Hof"], [], ["wer", "wie", "was"], *FACTS[:2], [12.0, "near", "kiln"]):
        book.active.append(row)
    book.create_sheet("Empty")
    book.save(path)
    with pytest.raises(kgc.InputError, match=r"line 3.*may be a header"):
        read_triples(path)
    book.create_sheet("Notes").append(["checked"])
    book.save(path)
    with pytest.raises(kgc.InputError, match=r"'Sheet', 'Notes'.*--sheet"):
        read_triples(path, Layout(header=True))
    assert read_triples(path, Layout(header=True, sheet="Sheet")).facts == FACTS


def test_the_index_of_a_frame_keeps_its_place_in_parquet(tmp_path):
    frame = pandas.DataFrame(FACTS, columns=["wer", "wie", "was"]).set_index("wer")
    frame.to_parquet(tmp_path / "g.parquet")
    assert read_triples(tmp_path / "g.parquet").facts == FACTS


def test_without_its_library_parquet_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(kgc.InputError, match="extra `parquet`"):
        read_triples(tmp_path / "g.parquet")


@pytest.mark.parametrize("ending", ["graphml", "gml", "gexf", None])
@pytest.mark.parametrize("kind", [networkx.DiGraph, networkx.Graph, networkx.MultiGraph])
def test_an_undirected_edge_holds_both_ways(tmp_path, ending, kind):
    facts = [*FACTS, ("kiln", "near", "kiln")]
    source = kind([(s, o, {"relation": r, "weight": 0.5, "subject": "lunch"}) for s, r, o in facts])
    if ending:
        getattr(networkx, f"write_{ending}")(source, source := tmp_path / f"g.{ending}")
    turned = [] if kind is networkx.DiGraph else [fact[::-1] for fact in FACTS]
    assert sorted(read_triples(source).facts) == sorted(facts + turned)


BASE = "@base <http://e.org/yard/shed/> . @prefix : <./a/../#> ."
NEO4J = """<graphml xmlns="http://graphml.graphdrawing.org/xmlns"><key id="n" attr.name="n"/>
<graph edgedefault="directed"><node id="a"><data key="labels">:Boat</data></node><node id="b"/>
<edge id="e0" source="a" target="b"><data key="label">TOWS</data></edge></graph></graphml>"""
NOTE = "Fires at dawn, and cools.\nKeep the door shut, the vent open, and dry.\nAsk."


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(
    ("name", "content", "facts"),
    [
        (
            "g.ttl",
            f"{BASE} <./a/../wheel> :near <b/../../x> .",
            [tuple(f"http://e.org/yard/{x}" for x in ("shed/wheel", "shed/#near", "x"))],
        ),
        ("g.nt", "<e:a><e:r><e:b>.\n", [("e:a", "e:r", "e:b")]),
        ("g.graphml", NEO4J, [("a", "TOWS", "b")]),
        ("g.csv", f'a,note,"{NOTE}"\na,in,b\n', [("a", "note", NOTE), ("a", "in", "b")]),
        ("g.txt", "% asym\n% 2 2 2\n1 2 3\n", [("1", "2", "3")]),
        ("g.xls", "a\tr\tb\n", [("a", "r", "b")]),
        ("g.jsonl", '["a", "r", 1]\n\n["b", "r", "a"]\n', [("a", "r", "1"), ("b", "r", "a")]),
        (
            "g.gml",
            'graph [ directed 1 node [ id 0 ] node [ id 1 ] edge [ source 0 target 1 label "r" ] ]',
            [("0", "r", "1")],
        ),
    ],
)
def test_valid_files_that_libraries_stumble_over(tmp_path, name, content, facts):
    (tmp_path / name).write_text(content)
    assert read_triples(tmp_path / name).facts == facts
