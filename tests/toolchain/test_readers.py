import bz2
import gzip
import lzma

import networkx
import numpy as np
import pandas
import pytest

from kgc import InputError
from kgc.readers.text import Layout
from kgc.readers.triples import read_graph, read_triples
from tests.graphs import clubs, write

FACTS = [
    ("Zoë", "likes", "NA"),
    ("nan", "likes", "null"),
    ("007", "is not", "7"),
    ("Müller", "lives in", "São Paulo"),
]


def text(separator="\t", end="\n", cell="{}", rows=FACTS):
    return "".join(separator.join(cell.format(name) for name in row) + end for row in rows)


SAVED = {
    "tabs": text().encode(),
    "commas": text(",").encode(),
    "semicolons, CRLF, BOM": text(";", "\r\n").encode("utf-8-sig"),
    "old Mac": text(",", "\r").encode(),
    "UTF-16": text().encode("utf-16"),
    "Windows-1252": text(";").encode("cp1252"),
    "quoted": text(",", cell='"{}"').encode(),
    "quoted tabs": text(cell='"{}"').encode(),
    "spaces and blank rows": text(",", "\n,,\n\n", " {} ").encode(),
    "empty last column": text(";", ";\n").encode(),
    "header": ("HEAD,Relation,Tail\n" + text(",")).encode(),
    "title": ("My graph\n\n" + text(",")).encode(),
    "title and header": ("Export;;\nMade on;Monday\n\nFrom;Type;To\n" + text(";")).encode(),
    "title with commas": ("Facts, exported, today\nhead,relation,tail\n" + text(",")).encode(),
    "other order": (
        "source,target,predicate\n" + text(",", rows=[(s, o, r) for s, r, o in FACTS])
    ).encode(),
    "index column": pandas.DataFrame(FACTS, columns=["subject", "relation", "object"])
    .to_csv()
    .encode(),
    "no-break spaces": text().replace(" ", "\xa0").encode(),
    "combining accents": text().replace("ë", "e\u0308").encode(),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, form):
    (tmp_path / "g.csv").write_bytes(SAVED[form])
    assert read_triples(tmp_path / "g.csv").facts == FACTS


@pytest.mark.parametrize(("suffix", "packer"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_compressed_files(tmp_path, suffix, packer):
    path, packed = tmp_path / f"g.tsv.{suffix}", packer.compress(SAVED["tabs"])
    path.write_bytes(packed)
    assert read_triples(path).facts == FACTS
    path.write_bytes(packed[:-9])
    with pytest.raises(InputError, match="unpacked"):
        read_triples(path)


def test_names_keep_their_commas_quotes_and_scripts(tmp_path):
    facts = [
        ('"Weird Al", singer', "a, b", "東京, 日本"),
        ("5' 3\"", "c, d", "Київ; x"),
        ("source", "e, f", "target"),
    ]
    assert read_triples(write(tmp_path / "g.tsv", facts)).facts == facts


@pytest.mark.parametrize(
    ("separator", "facts"),
    [
        (";", [("Doe, J", "knows", "Roe, J"), ("Roe, J", "knows", "Poe, E")]),
        ("\t", [("a|b", "r", "c|d")]),
        (",", [("start", "next", "end"), ("end", "next", "exit")]),
        (",", [("s", "p", "o"), ("o", "p", "q")]),
        (",", [("Ada", "type", "head"), ("Ben", "knows", "Cleo")]),
    ],
)
def test_facts_are_not_mistaken_for_headers_or_cut_elsewhere(tmp_path, separator, facts):
    (tmp_path / "g.csv").write_text(text(separator, rows=facts))
    assert read_triples(tmp_path / "g.csv").facts == facts


def test_two_columns_and_chosen_columns(tmp_path):
    assert read_triples(write(tmp_path / "a", [(1, 2), (2, 3)])).facts == [
        ("1", "related_to", "2"),
        ("2", "related_to", "3"),
    ]
    path = write(tmp_path / "b", [("how", "who", "when", "whom"), ("r", "a", 1999, "b")])
    assert read_triples(path, Layout(["who", "how", "whom"])).facts == [("a", "r", "b")]
    assert read_triples(write(tmp_path / "c", [("b", "a", "r")]), Layout([2, 3, 1])).facts == [
        ("a", "r", "b")
    ]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"a\tr\tb\nc\tr\nd\tr\te\n", "line 2"),
        (b"a\tr\nc\tr\td\nd\tr\te\n", "line 1"),
        (b"a,r,b\nc,,d\ne,r,f\n", "line 2"),
        (b"a,r,b,1\nc,r,d,2\n", "found 4"),
        (b"drug,relation,disease\na,r,b\nc,r,d\n", "looks like a header"),
        (b'a,r,b\nc,r,"d\ne,r,f\ng,r,h\n', "line 2"),
        (b"source,target,effect\na,b,binds\n", "is the column 'effect'"),
        (b"a,r,b\nsubject,relation,object\nb,r,c\n", "line 1 like data"),
        (bytes(range(256)), "not a text file"),
    ],
)
def test_a_doubtful_file_is_refused_with_its_cause(tmp_path, content, cause):
    (tmp_path / "g.csv").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read_triples(tmp_path / "g.csv")


def test_text_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("kgc.readers.text.MAX_BYTES", 2**20)
    (tmp_path / "g.gz").write_bytes(gzip.compress(b"a\tr\tb\n" * 2**20))
    with pytest.raises(InputError, match="more than 1 MiB"):
        read_triples(tmp_path / "g.gz")


@pytest.mark.parametrize(
    ("suffix", "form"), [("ttl", "turtle"), ("nt", "nt"), ("n3", "n3"), ("rdf", "xml")]
)
def test_rdf(tmp_path, suffix, form):
    import rdflib

    source = "@prefix ex: <http://example.org/> . ex:a ex:r ex:b, [ ex:r ex:a ] ; ex:size 3 ."
    rdflib.Graph().parse(data=source, format="turtle").serialize(
        tmp_path / f"g.{suffix}", form, encoding="utf-8"
    )
    graph = read_graph(tmp_path / f"g.{suffix}")
    blank, *named = sorted(graph.entities)
    assert (blank[:2], named) == ("_:", ["http://example.org/a", "http://example.org/b"])
    assert (graph.triple_count, graph.notes["literals"]) == (3, 1)
    assert (graph.entity.find("ex:a") >= 0) == (form != "nt")


def test_python_objects():
    from pykeen.triples import TriplesFactory

    network = networkx.MultiDiGraph([(s, o, {"relation": r}) for s, r, o in FACTS])
    frames = (
        pandas.DataFrame(FACTS),
        pandas.DataFrame([(r, o, s) for s, r, o in FACTS], columns=["relation", "tail", "head"]),
    )
    for source in (FACTS, network, *frames, TriplesFactory.from_labeled_triples(np.array(FACTS))):
        assert sorted(read_triples(source).facts) == sorted(FACTS)
    network.add_node("alone")
    assert read_graph(network).notes["isolated_entities"] == 1


def test_oddities_are_counted(tmp_path):
    write(tmp_path / "train.tsv", [*FACTS, FACTS[0], ("7", "likes", "7")])
    write(tmp_path / "valid.tsv", [FACTS[1], ("new", "likes", "7"), ("7", "likes", "NA")])
    (tmp_path / "test.tsv").write_bytes(b"\0 never opened")
    notes = {
        "repeated_triples": 1,
        "self_loops": 1,
        "valid_with_unknown_names": 1,
        "valid_also_in_train": 1,
    }
    assert notes.items() <= read_graph(tmp_path).notes.items()


def test_names_spelled_alike_stay_apart_and_are_shown():
    graph = read_graph([("Cleo", "knows", "Dev"), ("CLEO.", "knows", "Ben")])
    assert len(graph.entities) == 4
    assert graph.notes["names_spelled_alike"] == "such as 'Cleo' and 'CLEO.'"


def test_triples_set_aside_stay_in_the_graph_and_orphan_nobody():
    facts = clubs() + [(f"leaf{k}", "member_of", "club0") for k in range(100)]
    graph = read_graph(facts)
    assert len(graph.valid) > 0
    assert sorted(map(graph.decode, graph.known)) == sorted(facts)
    assert len(np.unique(graph.train[:, [0, 2]])) == len(graph.entities)
