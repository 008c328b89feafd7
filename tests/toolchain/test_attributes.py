import csv

import numpy as np
import pytest

import kgc
from kgc.attributes.hints import Neighbourhoods
from kgc.attributes.literals import read_literals
from kgc.attributes.numbers import parse_numbers
from kgc.attributes.options import EMBEDDINGS
from kgc.readers.triples import read_graph
from tests.graphs import clubs, write

FACTS = clubs(8, 8)
PEOPLE = [(f"person{club}.{k}", club) for club in range(8) for k in range(7)]
AGES = [(name, "age", 20 + 5 * club) for name, club in PEOPLE]
SHOES = [(name, "shoe", 36 + club) for name, club in PEOPLE]


@pytest.fixture(scope="module")
def vectors(tmp_path_factory):
    path = tmp_path_factory.mktemp("vectors") / "vectors.csv"
    kgc.export(
        kgc.compile_model(kgc.train(FACTS, epochs=30, dimension=16)), path, format="embeddings"
    )
    return path


@pytest.mark.parametrize("kind", EMBEDDINGS)
def test_each_embedding_learns_and_no_held_out_value_leaks(kind):
    def head(ages):
        return kgc.attributes.train(
            FACTS,
            literals=ages + SHOES,
            attribute="age",
            embedding=kind,
            known_values=kind == EMBEDDINGS[0],
            epochs=25,
            dropout=0.1,
        )

    honest = head(AGES)
    assert honest.summary["mae"] < 0.7 * honest.summary["baseline"]["mae"]
    trained_on = {honest.graph.entities[entity] for entity in honest.known}
    tampered = head([(name, "age", age if name in trained_on else 999) for name, _, age in AGES])
    assert tampered.summary["mae"] > 900
    assert kgc.attributes.predict(tampered) == kgc.attributes.predict(honest)
    np.testing.assert_array_equal(tampered.outputs(honest.valued), honest.outputs(honest.valued))


@pytest.mark.parametrize(
    "settings",
    [
        {"head": "mlp"},
        {"aggregation": "sum", "update": "add"},
        {"aggregation": "max", "update": "gru"},
    ],
    ids=str,
)
def test_each_network_classifies(vectors, settings):
    towns = [(name, "side", ["left", "right"][club % 2]) for name, club in PEOPLE]
    summary = kgc.attributes.train(
        FACTS, literals=towns, attribute="side", embedding=vectors, epochs=40, **settings
    ).summary
    assert summary["accuracy"] == 1
    assert summary["cross_entropy"] < summary["baseline"]["cross_entropy"]


def test_heavy_tails_are_predicted_in_the_users_units(cli, vectors, tmp_path):
    graph, table = (
        write(tmp_path / "g.tsv", FACTS),
        write(tmp_path / "l.tsv", [(name, "wealth", 10**club) for name, club in PEOPLE]),
    )
    train = (
        "attributes",
        "train",
        graph,
        "--literals",
        table,
        "--attribute",
        "wealth",
        "--embedding",
        vectors,
        "--json",
    )
    result = cli(*train)
    assert result["rmse"] ** 2 == pytest.approx(result["mse"])
    assert result["mae"] < result["baseline"]["mae"] / 2
    predicted = {
        row["entity"]: row["value"]
        for row in cli("attributes", "predict", "head.pt", "--json")["results"]
    }
    assert not predicted.keys() & dict(PEOPLE).keys()
    assert [np.log10(predicted[f"person{club}.7"]) for club in range(8)] == pytest.approx(
        range(8), abs=0.5
    )
    assert cli(*train, "--bins", 2)["accuracy"] > 0.8
    assert "attribute head" in cli("compile", "head.pt", code=2)


def test_rdf_numbers_and_dates_and_a_program_as_embedding(tmp_path):
    lines = ["@prefix : <http://example.org/> . @prefix xsd: <http://www.w3.org/2001/XMLSchema#> ."]
    lines += [f":{s} :{r} :{o} ." for s, r, o in FACTS]
    lines += [
        f':{name} :born "{1950 + 5 * club}-01-01"^^xsd:date ; :shoe {36 + club} .'
        for name, club in PEOPLE
    ]
    (path := tmp_path / "g.ttl").write_text("\n".join(lines))
    program = kgc.compile_model(kgc.train(path, epochs=10, dimension=16))
    head = kgc.attributes.train(path, literals=path, attribute=":born", embedding=program)
    predicted = {row["entity"]: row["value"] for row in kgc.attributes.predict(head)["results"]}
    assert predicted["http://example.org/person4.7"] == pytest.approx(1970, abs=2)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1.5", "-2e3", "NA"], [1.5, -2000, np.nan]),
        (["1,85", "1.234,5", "2 000"], [1.85, 1234.5, 2000]),
        (["1,234,567", "1,234"], [1234567, 1234]),
        (["2000-01-01"], [2000]),
        (["red", "blue", "3"], None),
        (["1,234", "7"], "decimal mark or a thousands separator"),
        (["1.750", "1,65", "1.820"], "'1.750' may have"),
        (["1,750", "1.65", "1,820"], "'1,750' may have"),
        (["12.500", "1.250", "800"], "--decimal"),
        (["45.000", "52.500"], "--decimal"),
        (["1.750", "1.823"], [1.75, 1.823]),
        (["1.750", "1.8", "2"], [1.75, 1.8, 2]),
        (["21°C", "19°C"], "plain number"),
        (["170 meters", "20 meters"], "plain number"),
        ([f"about {k}" for k in range(12)], "plain number"),
        (["1", "2", "pending", "pending", "pending"], "'pending' is not"),
        (["1", "unknown", "unknown"], [1, np.nan, np.nan]),
        (["type 1", "type 2"] * 6, None),
        (["1", "2", "tall"], "'tall' is not"),
        (["01/02/2024", "03/04/2024"], "YYYY-MM-DD"),
        (["14 Mar 1990", "November 2, 1985"], "YYYY-MM-DD"),
        (["1.8 m", "1.7 m"], "plain number"),
    ],
)
def test_numbers_as_people_write_them(cells, expected):
    if isinstance(expected, str):
        with pytest.raises(kgc.InputError, match=expected):
            parse_numbers(cells, str)
    else:
        np.testing.assert_equal(parse_numbers(cells, str), expected)


def test_the_decimal_option_or_a_typed_number_settles_the_reading():
    assert parse_numbers(["12.500", "800"], str, "comma").tolist() == [12500, 800]
    assert parse_numbers(["12.500", "800"], str, "point").tolist() == [12.5, 800]
    typed = read_literals([("club0", "x", 12.125), ("club1", "x", 800)], read_graph(FACTS))
    assert typed.column("x").values.tolist() == [12.125, 800]


@pytest.mark.parametrize(("value", "cause"), [("NA", "a value for 0"), ("red", "nothing to learn")])
def test_an_attribute_without_values_or_with_one_class_is_refused(value, cause):
    with pytest.raises(kgc.InputError, match=cause):
        kgc.attributes.train(FACTS, literals=[(p, "x", value) for p, _ in PEOPLE], attribute="x")


def test_hints_count_all_of_a_hubs_edges():
    around = Neighbourhoods(read_graph([("hub", "r", k) for k in range(200)]), most=64)
    assert (around.degree[0], (around.edges().target == 0).sum()) == (200, 64)


def test_two_spellings_of_the_attribute_are_refused():
    with pytest.raises(kgc.InputError, match="look like one attribute"):
        kgc.attributes.train(FACTS, literals=[*AGES, ("person0.7", "Age", 20)], attribute="age")


def study_plan(folder, vectors, repeats):
    write(folder / "g.tsv", FACTS)
    write(folder / "l.tsv", AGES)
    thesis = folder / "thesis"
    for part in ("embeddings/Mine", "shoe"):
        (thesis / part).mkdir(parents=True, exist_ok=True)
    write(thesis / "clubs.edges", [(s, o) for s, _, o in FACTS])
    write(thesis / "shoe" / "shoe.preds", [(name, value) for name, _, value in SHOES])
    (thesis / "embeddings/Mine/clubs.nodes").write_bytes(vectors.read_bytes())
    (folder / "study.toml").write_text(
        f"train_sizes = [0.5]\nrepeats = {repeats}\nsettings = {{ epochs = 5 }}\n"
        '[[graphs]]\ngraph = "g.tsv"\nliterals = "l.tsv"\nattributes = ["age"]\n'
        'embeddings = ["transe"]\n'
        '[[graphs]]\nfolder = "thesis"\noptimisers = ["adam", "sgd"]\n'
    )
    return folder / "study.toml"


def test_a_study_resumes_and_writes_means_and_plots(cli, vectors, tmp_path, monkeypatch):
    once = cli("attributes", "study", study_plan(tmp_path, vectors, 1), "--json")
    twice = cli("attributes", "study", study_plan(tmp_path, vectors, 2), "--json")
    assert (once["cells_computed"], twice["cells"], twice["cells_computed"]) == (6, 12, 6)
    rows = list(csv.DictReader((tmp_path / "study/results.csv").read_text().splitlines()))
    assert [(row["attribute"], row["embedding"], row["head"]) for row in rows[1:3]] == [
        ("age", "transe", "gnn"),
        ("shoe", "Mine", "mlp"),
    ]
    # Two values lie one standard deviation / sqrt(2) from their mean.
    assert abs(float(rows[0]["mae"]) - once["results"][0]["mae"]) == pytest.approx(
        float(rows[0]["mae_std"]) / 2**0.5
    )
    assert (tmp_path / "study/gain_by_optimiser.pdf").exists()
    monkeypatch.setattr("kgc.attributes.embeddings.DIMENSION", 8)
    assert cli("attributes", "study", "study.toml", "--json")["cells_computed"] == 4


def train_sides(embedding):
    sides = [(name, "side", ["left", "right"][club % 2]) for name, club in PEOPLE]
    return kgc.attributes.train(
        FACTS, literals=sides, attribute="side", embedding=embedding, epochs=1
    )


def test_an_embedding_folder_of_several_files_is_refused(tmp_path):
    (tmp_path / "parts").mkdir()
    for part, people in enumerate([PEOPLE[::2], PEOPLE[1::2]]):
        write(tmp_path / f"parts/{part}.tsv", [(name, club, 1) for name, club in people])
    with pytest.raises(kgc.InputError, match="holds 2 files, and this needs one"):
        train_sides(tmp_path / "parts")


def test_a_head_whose_weights_do_not_fit_is_refused_on_opening(vectors, tmp_path):
    head = train_sides(vectors)
    head.weights.popitem()
    kgc.save(head, tmp_path / "head.pt")
    with pytest.raises(kgc.InputError, match="damaged"):
        kgc.attributes.predict(tmp_path / "head.pt")
