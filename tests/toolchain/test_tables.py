"""Files that have more than one reading: each gives the right graph, or names its doubt."""

import io
import os
import socket
import threading
import zipfile

import networkx
import numpy as np
import pandas
import pytest
import rdflib
import torch

import kgc
from kgc.readers.text import Layout
from kgc.readers.triples import read_graph, read_triples

FACTS = [("a", "r", "b"), ("b", "q", "c"), ("c", "r", "d")]
PAIRS = [(s, "related_to", o) for s, _, o in FACTS]
PREFIX = "@prefix e: <http://e.org/> .\n"


def rows(pattern):
    return "".join(pattern.format(s=s, r=r, o=o, k=k) + "\n" for k, (s, r, o) in enumerate(FACTS))


def facts_of(path, content, **layout):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    graph = read_graph(path, layout=Layout(**layout))
    return sorted(map(graph.decode, graph.known))


@pytest.mark.parametrize(
    ("content", "facts"),
    [
        ("source,type,target,relation\n" + rows("{s},plant,{o},{r}"), FACTS),
        ("source,subject,predicate,object\n" + rows("census,{s},{r},{o}"), FACTS),
        ("source,target,kind\n" + rows("{s},{o},{r}"), FACTS),
        ("source,target,weight\n" + rows("{s},{o},0.{k}"), PAIRS),
        (":START_ID(Pump),:END_ID(Tank),:TYPE\n" + rows("{s},{o},{r}"), FACTS),
        ("pumpId:START_ID,tankId:END_ID,:TYPE\n" + rows("{s},{o},{r}"), FACTS),
        ("# made by hand, second draft, unchecked\n" + rows("{s},{r},{o}") + "# end\n", FACTS),
        ("# Pipes\n# Nodes: 4 Edges: 3\n# FromNodeId\tToNodeId\n" + rows("{s}\t{o}"), PAIRS),
        ("# head,tail,relation\n" + rows("{s},{o},{r}"), FACTS),
        ("% sym unweighted\n" + rows("{s}   {o}"), PAIRS),
        (rows("{s} {r} {o}"), FACTS),
        ("|head|relation|tail|\n|---|:--|---|\n" + rows("|{s}|{r}|{o}|"), FACTS),
        ("source_id,relation,target_id,source,end\n" + rows("{s},{r},{o},wiki,1999"), FACTS),
        ("s,p,o,source\n" + rows("{s},{r},{o},wiki"), FACTS),
        ("subject,relation,object,refs\n" + rows("{s},{r},{o},P1;P2;P{k}"), FACTS),
        ("_id,name,_start,_end,_type\n0,a,,,\n" + rows(",,{s},{o},{r}"), FACTS),
        ("# source\ttarget\tweight\n" + rows("{s}\t{o}\t1"), PAIRS),
        ("head,relation,tail\nhead,r,tail\n", [("head", "r", "tail")]),
        ("subject,relation,object\nnumpy,version,1.26\n", [("numpy", "version", "1.26")]),
        ("#1,r,#2\n#2,r,#3\n", [("#1", "r", "#2"), ("#2", "r", "#3")]),
        ("Oak, red\tOak, white\n", [("Oak, red", "related_to", "Oak, white")]),
        ("Rock 'n' Roll,is,a genre\n", [("Rock 'n' Roll", "is", "a genre")]),
        ("1.1,r,1.2\n1.2,r,1.3\n", [("1.1", "r", "1.2"), ("1.2", "r", "1.3")]),
    ],
)
def test_the_one_sensible_reading_is_found(tmp_path, content, facts):
    assert facts_of(tmp_path / "g.txt", content) == facts


BODY = [("tail", "behind", "head"), ("wing", "beside", "body")]
BOOKS = [("Book1", "subject", "History"), ("Book2", "shelf", "East")]
LETTERS = [("alpha", "related_to", "beta"), ("s", "related_to", "t")]
TIMED = [("1", "related_to", "2"), ("2", "related_to", "3")]
TOWNS = [("Genève", "near", "Zürich"), ("Málaga", "near", "Genève")]


def text(facts):
    return "".join(",".join(fact) + "\n" for fact in facts)


@pytest.mark.parametrize(
    ("content", "cause", "layout", "facts"),
    [
        (
            "Source,Target,Type,Id,Label\n" + rows("{s},{o},Directed,{k},{r}"),
            "'Type' or 'Label'",
            {"columns": ["Source", "Label", "Target"]},
            FACTS,
        ),
        (
            "Source,Target,Type\n" + rows("{s},{o},Directed"),
            "whether an edge is directed",
            {"columns": [1, 2]},
            PAIRS,
        ),
        (rows("{s}\t{o}\t{r}"), "names of entities", {"columns": [1, 3, 2]}, FACTS),
        ("3\n" + rows("{s} {o} {r}"), "names of entities", {"columns": [1, 3, 2]}, FACTS),
        (rows("{r}\t{s}\t{o}"), "names of entities", {"columns": [2, 1, 3]}, FACTS),
        (rows("{s}\t{o}\t0.{k}"), "names of entities", {"columns": [1, 2]}, PAIRS),
        ("a\tb\t0.5\n", "all decimals", {"columns": [1, 2]}, PAIRS[:1]),
        ("1 2 1082040961\n2 3 1082155839\n", "names of entities", {"columns": [1, 2]}, TIMED),
        ("0,1,2\n" + rows("{s},{r},{o}"), "like a header", {"columns": [0, 1, 2]}, FACTS),
        (
            "drug,relation,target,source\n" + rows("{s},{r},{o},DrugBank"),
            "is the column 'drug' the subject",
            {"columns": ["drug", "relation", "target"]},
            FACTS,
        ),
        (
            "source,target,relation,subject\n" + rows("{s},{o},{r},lunch"),
            "'subject' or 'source'",
            {"columns": ["source", "relation", "target"]},
            FACTS,
        ),
        (
            "".join(f"{k},hub,n{k}\n" for k in range(7)) + "7,n0,n1\n8,top,n1\n",
            "row numbers",
            {"columns": [2, 3]},
            [
                *(("hub", "related_to", f"n{k}") for k in range(7)),
                ("n0", "related_to", "n1"),
                ("top", "related_to", "n1"),
            ],
        ),
        (text(BODY), "is the column 'behind'", {"columns": [1, 2, 3]}, BODY),
        (text(BOOKS), "looks like a header", {"columns": [1, 2, 3]}, BOOKS),
        ("alpha,beta\ns,t\n", "line 1 like data", {"columns": [1, 2]}, LETTERS),
        ("a,r,x;y\n", "splits at ';' and at ','", {"delimiter": ","}, [("a", "r", "x;y")]),
        (text(TOWNS).encode("cp1252"), "not UTF-8", {"encoding": "cp1252"}, TOWNS),
    ],
)
def test_a_second_reading_is_named_with_the_option_that_settles_it(
    tmp_path, content, cause, layout, facts
):
    with pytest.raises(kgc.InputError, match=f"(?s){cause}.*--{next(iter(layout))}"):
        facts_of(tmp_path / "g.txt", content)
    assert facts_of(tmp_path / "g.txt", content, **layout) == facts


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("g.csv", 'a,r,b\n"b,r,c\nc,r,d\nd",r,a\n', "line 2: a quote"),
        ("g.csv", text(TOWNS).encode() + b"Logro\xf1o,near,Bilbao\n", "line 3 is not UTF-8"),
        ("g.csv", "a,r,b\n% body fat,r,person\n", "line 2 may be a comment or a fact"),
        ("g.json", '[{"subject": "a", "predicate": "r", "object": "b"}]', "is JSON"),
        ("g.jsonl", '{"s": "a", "p": "r", "o": "b"}\n{"s": "a", "p": "r", "o": [1]}', "line 2"),
        ("g.mtx", "%%MatrixMarket matrix coordinate pattern\n2 2 1\n1 2\n", "is Matrix Market"),
        ("g.obo", "format-version: 1.2\n\n[Term]\nid: Y:1\n", "is OBO"),
        ("g.ttl", f"{PREFIX}e:a e:r e:b {{| e:by e:c |}} .", "is RDF-star"),
        ("g.ttl", f"{PREFIX}e:a e:r x:b .", 'line 2: Prefix "x:" not bound'),
        ("g.csv", "a,r,b\n\x1b[32mb\x1b[0m,r,c\n", "line 2 has control codes"),
        ("g.csv", "a,r,b\n" * 999 + "\x1b[32mb\x1b[0m,r,c\n", "line 1000 has control codes"),
        ("g.txt", "<http://a> <http://r> <http://b> .\n", "is RDF"),
        ("g.dot", "digraph {\n a -> b\n}", "is DOT"),
        ("g.bin", b"PAR1\x15\x04\x15\0\0\0\x01\x02" * 9, "not a text file"),
        ("g.owl", '<?xml version="1.0"?><Ontology xmlns="x"></Ontology>', "is OWL/XML"),
    ],
)
def test_what_is_not_read_is_named(tmp_path, name, content, cause):
    with pytest.raises(kgc.InputError, match=cause):
        facts_of(tmp_path / name, content)


def test_info_shows_the_columns_and_the_first_fact(cli, tmp_path):
    (tmp_path / "g.csv").write_text("tail,head,relation\n" + rows("{o},{s},{r}"))
    result = cli("info", "g.csv", "--json")
    assert result["columns"] == "subject 2 (head), relation 3 (relation), object 1 (tail)"
    assert result["first_fact"] == {"subject": "a", "relation": "r", "object": "b"}


def test_a_zip_is_a_folder_or_its_one_file(tmp_path):
    with zipfile.ZipFile(tmp_path / "g.zip", "w") as archive:
        archive.writestr("g/train.txt", text(FACTS))
    assert kgc.info(tmp_path / "g.zip")["triples"] == 3
    with zipfile.ZipFile(tmp_path / "g.zip", "a") as archive:
        for name in ("g/test.txt", "g/valid.txt", "__MACOSX/g/._train.txt"):
            archive.writestr(name, "a,r,c\n")
    assert [kgc.info(tmp_path / "g.zip")[key] for key in ("triples", "valid_triples")] == [3, 1]


def test_a_pipe_keeps_its_first_rows(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    threading.Thread(target=(tmp_path / "pipe").write_text, args=(text(FACTS),)).start()
    assert kgc.info(tmp_path / "pipe")["triples"] == 3


@pytest.mark.parametrize(
    ("suffix", "form"),
    {"ttl": "turtle", "nt": "nt", "nq": "nquads", "trig": "trig", "jsonld": "json-ld"}.items(),
)
def test_blank_nodes_belong_to_their_file_or_their_graphs_splits(tmp_path, suffix, form):
    def save(name, *subjects):
        graph = rdflib.Graph() if form in ("turtle", "nt") else rdflib.Dataset()
        for subject in subjects:
            for name_ in "rq":
                graph.add(
                    (rdflib.URIRef("e:a"), rdflib.URIRef(f"e:{name_}"), rdflib.BNode(subject))
                )
        graph.serialize(tmp_path / f"{name}.{suffix}", form, encoding="utf-8")
        return tmp_path / f"{name}.{suffix}"

    train, test, other = save("train", "left", "right"), save("test", "right"), save("x", "left")
    graph = read_graph(tmp_path)
    assert sorted(graph.entities) == ["_:left", "_:right", "e:a"]
    named = [
        {fact[2] for fact in read_triples(file, about=graph).facts} & set(graph.entities)
        for file in (train, test, other)
    ]
    assert named == [{"_:left", "_:right"}, {"_:right"}, set()]


def test_an_update_adds_the_unlabelled_blank_node_of_another_file(tmp_path, monkeypatch):
    monkeypatch.setattr("kgc.api.training.calibrate", None)  # No probability is asked for.
    for name in "ab":
        (tmp_path / f"{name}.ttl").write_text(f"{PREFIX}e:{name} e:r [ e:r e:a ], e:b .")
    model = kgc.train(tmp_path / "a.ttl", epochs=1)
    added = [kgc.update(model, add=tmp_path / f"{name}.ttl")[1]["entities_added"] for name in "ab"]
    assert added == [0, 1]


def test_json_ld_fetches_no_context(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        address = f'"http://127.0.0.1:{server.getsockname()[1]}/c"'
        for context in (address, f"[{{}}, {address}]", f'{{"@import": {address}}}'):
            with pytest.raises(kgc.InputError, match="fetches nothing"):
                facts_of(tmp_path / "g.jsonld", f'{{"@context": {context}, "@id": "e:a"}}')
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize("attribute", ["relation", "Edge Label", "interaction", "effect"])
def test_graphml(tmp_path, attribute):
    network = networkx.MultiDiGraph([(s, o, f"edge{s}", {attribute: r}) for s, r, o in FACTS])
    networkx.write_graphml(network, buffer := io.BytesIO())
    layout = {"columns": ["source", "effect", "target"]} if attribute == "effect" else {}
    assert facts_of(tmp_path / "g.graphml", buffer.getvalue(), **layout) == FACTS
    if layout:
        with pytest.raises(kgc.InputError, match="is the column 'effect'"):
            kgc.info(tmp_path / "g.graphml")


def test_records_keys_and_unlabelled_frames():
    records = [{"object": o, "subject": s, "relation": r} for s, r, o in FACTS]
    keyed = networkx.MultiDiGraph([(s, o, r, {"colour": "red"}) for s, r, o in FACTS])
    assert read_triples(records).facts == read_triples(keyed).facts == FACTS
    assert read_triples(pandas.DataFrame(FACTS), Layout(["1", "2", "3"])).facts == FACTS
    with pytest.raises(kgc.InputError, match="triple number 1"):
        read_triples(keyed.edges(data=True))


def test_numbers_from_python_are_the_same_names_in_any_type():
    from pykeen.triples import CoreTriplesFactory

    numbers = [(0, 0, 1), (1, 0, 2), (2, 1, 0)]
    sources = (
        numbers,
        np.array(numbers, np.float32),
        torch.tensor(numbers),
        list(torch.tensor(numbers)),
        pandas.DataFrame(numbers).astype({2: float}),
        CoreTriplesFactory.create(torch.tensor(numbers)),
    )
    for source in sources:
        assert read_triples(source).facts == [tuple(map(str, fact)) for fact in numbers]
    model = kgc.train(numbers, epochs=1)
    assert kgc.query(model, subject=0, relation=1)["results"][0]["subject"] == "0"
    assert kgc.explain(model, 0, 0, 1)["object"] == "1"


def test_an_rdflib_graphs_literals_are_not_entities():
    graph = rdflib.Graph().parse(data=f'{PREFIX}e:a e:r e:b ; e:height 3 ; e:name "A" .')
    assert [kgc.info(graph)[key] for key in ("entities", "triples", "literals")] == [2, 1, 2]
