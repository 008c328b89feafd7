"""A first row in words that kgc does not know: judged by the data, and settled by an option."""

import pandas
import pytest

import kgc
from kgc.models.graph.graph import build_graph
from kgc.readers.streams import stream_triples
from kgc.readers.text import Layout
from kgc.readers.triples import read_triples
from tests.graphs import write

OWNERS = [("Orme", "contrôle", "Saule"), ("Orme", "finance", "Aulne"), ("Saule", "finance", "Pin")]
CHILDREN = [("p0", "p1"), ("p0", "p2"), ("p1", "p3")]
CLASSES = [
    (f"Anna{x}", r, o) for x in "abcdefghijkl" for r, o in (("ist", "Person"), ("in", "Ulm"))
]
FLOW = build_graph([(a, "related_to", b) for a, b in ("sa", "ab", "bc", "ct")], [])


def as_facts(rows):
    return [(row[0], row[1] if row[2:] else "related_to", row[-1]) for row in rows]


@pytest.mark.parametrize(
    ("header", "rows"),
    [
        (("détenteur", "lien", "filiale"), OWNERS),
        (("头实体", "关系", "尾实体"), OWNERS),
        (("parent", "child"), CHILDREN),
        (("Kiste", "Regal"), [("9001", "40"), ("9002", "41")]),
        (("jour", "lieu"), [("2031-03-01", "Ys"), ("2031-03-02", "Mu")]),
        (("item", "itemLabel"), [("http://e.org/Z1", "Maren"), ("http://e.org/Z2", "Odile")]),
        (("wer", "kennt", "wen"), [("1", "kennt", "2"), ("2", "kennt", "3")]),
        (("Person", "Beziehung", "Wert"), CLASSES),
    ],
)
@pytest.mark.parametrize("numbered", [False, True])
def test_an_unknown_header_is_asked_about_and_settled_either_way(tmp_path, header, rows, numbered):
    path = write(tmp_path / "g.tsv", [header, *rows])
    columns = range(1, len(header) + 1) if numbered else None
    with pytest.raises(kgc.InputError, match=r"line 1.*--no-header.*--header"):
        read_triples(path, Layout(columns))
    assert read_triples(path, Layout(columns, header=True)).facts == as_facts(rows)
    assert read_triples(path, Layout(header)).facts == as_facts(rows)
    assert read_triples(path, Layout(columns, header=False)).facts == as_facts([header, *rows])


@pytest.mark.parametrize(
    "rows",
    [
        OWNERS,
        [("Eve", "finance", "Adam"), *OWNERS],
        [("p7", "p8"), *CHILDREN],
        [("root", "p0"), *CHILDREN],
        [("77", "88"), ("1", "2"), ("2", "3")],
        [("e:x", "e:odd", "e:y"), ("e:a", "e:r", "e:b"), ("e:b", "e:r", "e:c")],
        [("Ada", "age", "unknown"), ("Ben", "age", "30"), ("Cleo", "age", "31")],
        [("Annaa", "founded", "Acme"), *CLASSES],
    ],
)
def test_a_first_row_that_is_like_the_others_is_a_fact(tmp_path, rows):
    assert read_triples(write(tmp_path / "g.tsv", rows)).facts == as_facts(rows)


def test_the_graph_tells_a_fact_from_a_header(tmp_path):
    def read(*rows):
        return read_triples(write(tmp_path / "g.tsv", rows), about=FLOW).facts

    for rows in (["ab", "ts", "bc"], ["sa", "bc", "ct"]):
        assert read(*rows) == as_facts(rows)
    with pytest.raises(kgc.InputError, match="may be a header"):
        read(("von", "nach"), "ac")
    with pytest.raises(kgc.InputError, match="names of the graph"):
        read("st", "ac")


@pytest.mark.parametrize("header", [("parent", "child"), ("source", "target")])
def test_a_title_is_not_taken_for_the_header_that_was_declared(tmp_path, header):
    path = write(tmp_path / "g.tsv", [("Families", "January"), header, *CHILDREN])
    with pytest.raises(kgc.InputError, match=r"line 2.*--columns"):
        read_triples(path, Layout(header=True))
    assert read_triples(path, Layout(header)).facts == as_facts(CHILDREN)


def test_a_header_declared_for_another_table_costs_no_fact(tmp_path):
    with pytest.raises(kgc.InputError, match="names of the graph"):
        read_triples(write(tmp_path / "g.tsv", ["ab", "bc"]), Layout(header=True), FLOW)


def test_the_training_file_vouches_for_the_other_splits(tmp_path, monkeypatch):
    monkeypatch.setattr("kgc.api.training.calibrate", None)  # No probability is asked for.
    write(tmp_path / "train.txt", [*OWNERS, ("Ys", "cite", "Mu"), ("Mu", "cite", "Orme")])
    for name in ("valid.txt", "test.txt"):
        write(tmp_path / name, [("Mu", "cite", "Ys"), OWNERS[0][::-1], OWNERS[1][::-1]])
    model = kgc.train(tmp_path, model="shallow", epochs=1)
    assert (len(model.graph.valid), kgc.evaluate(model, tmp_path)["queries"]) == (3, 6)


def test_an_unknown_header_does_not_vouch_for_the_order_of_the_columns(tmp_path):
    rows = [(f"http://e.org/Z{k}", f"name{k}", f"place{k % 2}") for k in range(6)]
    path = write(tmp_path / "g.tsv", [("item", "itemLabel", "placeLabel"), *rows])
    with pytest.raises(kgc.InputError, match=r"all different.*--columns"):
        kgc.info(path, header=True)
    assert kgc.info(path, header=True, columns=[2, 3])["entities"] == 8


def test_a_frames_labels_are_its_header_and_its_index_is_no_column(tmp_path):
    frame = pandas.DataFrame([("Eve", "loue", "Adam"), *OWNERS], columns=["qui", "lien", "quoi"])
    assert read_triples(frame).facts == [("Eve", "loue", "Adam"), *OWNERS]
    frame[1:].to_csv(tmp_path / "g.csv")
    assert read_triples(tmp_path / "g.csv", Layout(header=True)).facts == OWNERS


def test_only_a_streams_first_line_can_be_a_header():
    def read(*lines, **layout):
        return [*stream_triples(lines, Layout(**layout), FLOW.knows)]

    later, facts = ("t,s", "b,c", "source,target"), as_facts(["ts", "bc", ("source", "target")])
    assert read("a,b", *later) == as_facts(["ab"]) + facts
    assert read("von,nach", *later, header=True) == read("from,to", *later) == facts
    assert read("to,from", "t,s") == as_facts(["st"])
    with pytest.raises(kgc.InputError, match=r"line 1.*--no-header"):
        read("von,nach", *later)
    assert read("x,y", header=False) == as_facts(["xy"])
