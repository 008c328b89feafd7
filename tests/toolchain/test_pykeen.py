"""Imported models against PyKEEN itself."""

import numpy as np
import pytest
import torch

import kgc
from kgc.api import assembling
from kgc.reasoning import fitting
from tests.graphs import clubs
from tests.peers import import_unscripted

VARIANTS = [
    ("ComplEx", {}, "complex"),
    ("DistMult", {}, "distmult"),
    ("DistMult", {"entity_representations_kwargs": {"normalizer": torch.tanh}}, "distmult"),
    ("DistMult", {"entity_representations_kwargs": {"dropout": 0.5}}, "distmult"),
    ("RESCAL", {}, "rescal"),
    ("TransE", {}, "transe"),
    ("TransE", {"power_norm": True}, "transe"),
    ("TransE", {"scoring_fct_norm": 2}, "transe-l2"),
    ("TransE", {"scoring_fct_norm": 2, "power_norm": True}, "transe-squared"),
]


@pytest.fixture(autouse=True)
def shared_calibrations(monkeypatch):
    monkeypatch.setattr(assembling, "calibrate", fitting.calibrate)


def factory_of(facts, **options):
    triples = import_unscripted("pykeen.triples")
    return triples.TriplesFactory.from_labeled_triples(np.array(facts), **options)


def untrained(name, factory, **options):
    kind = getattr(import_unscripted("pykeen.models"), name)
    return kind(triples_factory=factory, embedding_dim=6, random_seed=1, **options)


def scores_of(model):
    """Every score, as roles x anchors x answers."""
    entities, relations = model.graph.shape
    roles, anchors = np.indices((2 * relations, entities)).reshape(2, -1)
    scores = kgc.Session(model).snapshot.scorer.answers(anchors, roles)
    return scores.reshape(-1, entities, entities)


@torch.no_grad()
def pykeens_scores(model):
    asked = torch.cartesian_prod(*map(torch.arange, (model.num_real_relations, model.num_entities)))
    both = torch.cat([model.predict_t(asked.flip(1)), model.predict_h(asked)])
    return both.numpy().reshape(-1, model.num_entities, model.num_entities)


@pytest.mark.parametrize("inverse", [False, True])
@pytest.mark.parametrize(("name", "options", "decoder"), VARIANTS)
def test_heads_and_tails_get_pykeens_scores(name, options, decoder, inverse):
    factory = factory_of(clubs(2), create_inverse_triples=inverse)
    theirs = untrained(name, factory, **options)
    ours = kgc.from_pykeen(theirs, factory)
    assert theirs.training
    assert ours.summary["decoder"] == decoder
    assert {*map(ours.graph.decode, ours.graph.train)} == {*clubs(2)}
    np.testing.assert_allclose(scores_of(ours), pykeens_scores(theirs), atol=1e-4)


@pytest.mark.filterwarnings("ignore")
def test_a_pipelines_result_keeps_its_mrr_on_the_chip(tmp_path):
    facts = clubs(2)
    unseen = [fact for fact in facts if fact[1] == "knows"][::7]
    training = factory_of([x for x in facts if x not in unseen], create_inverse_triples=True)
    names = {"entity_to_id": training.entity_to_id, "relation_to_id": training.relation_to_id}
    testing = factory_of(unseen, **names)
    result = import_unscripted("pykeen.pipeline").pipeline(
        training=training,
        testing=testing,
        model=untrained("ComplEx", training),
        training_kwargs={"num_epochs": 2, "batch_size": 256},
        evaluation_kwargs={"batch_size": 32},
        use_tqdm=False,
        random_seed=0,
        device="cpu",
    )
    theirs = result.get_metric("both.realistic.inverse_harmonic_mean_rank")
    model = kgc.from_pykeen(result, validation=testing, output=tmp_path / "model.pt")
    assert model.summary["valid_mrr"] == pytest.approx(theirs)
    assert model.summary["valid_triples"] == len(unseen)
    on_chip = kgc.evaluate(kgc.compile_model(tmp_path / "model.pt"), testing, engine="event")
    assert on_chip["ran"]["match"] == "event"
    assert on_chip["mrr"] == pytest.approx(theirs, abs=0.01)


def test_ids_are_names_and_need_no_triple():
    triples = import_unscripted("pykeen.triples")
    factory = triples.CoreTriplesFactory(factory_of(clubs(2)).mapped_triples, 18, 5)
    theirs = untrained("DistMult", factory, predict_with_sigmoid=True)
    ours = kgc.from_pykeen(theirs, factory)
    assert ours.graph.entities == [*map(str, range(18))]
    np.testing.assert_allclose(
        1 / (1 + np.exp(-scores_of(ours))), pykeens_scores(theirs), atol=1e-4
    )
    (result,) = kgc.query(kgc.compile_model(ours), subject=17, relation=4, engine="event")[
        "results"
    ]
    assert all(0 <= answer["probability"] <= 1 for answer in result["answers"])


def test_what_cannot_be_imported_is_refused_by_name():
    factory = factory_of(clubs(2))

    class Mine(import_unscripted("pykeen.models").DistMult):
        pass

    plain, altered, diverged = (untrained("DistMult", factory) for _ in range(3))
    altered.interaction = untrained("TransE", factory).interaction
    next(diverged.parameters()).data[3] = torch.nan
    alike = factory_of([("a", "r", "a ")])
    for arguments, message in [
        ((untrained("RotatE", factory), factory), "cannot import a RotatE. .*ComplEx"),
        ((Mine(triples_factory=factory, random_seed=0), factory), "Mine, as a subclass of Dist"),
        ((untrained("TransE", factory, scoring_fct_norm=3), factory), "scoring_fct_norm=3"),
        ((altered, factory), "DistMult does not score as"),
        ((diverged, factory), "not finite"),
        ((plain,), "needs the triples factory"),
        ((plain, factory_of(clubs(3))), "has 16 entities .* factory 23"),
        ((untrained("DistMult", alike), alike), "'a' and 'a ' are one name"),
    ]:
        with pytest.raises(kgc.InputError, match=message):
            kgc.from_pykeen(*arguments)
    with pytest.raises(kgc.InputError, match="86 are training facts"):
        kgc.from_pykeen(plain, factory, validation=factory)
