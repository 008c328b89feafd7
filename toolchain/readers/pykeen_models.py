"""Reading PyKEEN's models and triples. PyKEEN itself is never imported."""

from typing import Any

import numpy as np
import torch

from kgc.hardware.errors import InputError
from kgc.models.graph.graph import Graph, no_triples
from kgc.models.graph.names import clean
from kgc.models.scoring.decoders import DECODERS
from kgc.models.training.imported import Imported

Array = np.ndarray
MODELS = {"ComplEx": "complex", "DistMult": "distmult", "RESCAL": "rescal", "TransE": "transe"}
# TransE's decoder, by its norm and by whether that is raised to its power.
NORMS = {
    (1, False): "transe",
    (1, True): "transe",
    (2, False): "transe-l2",
    (2, True): "transe-squared",
}
# So many queries and answers are scored both ways, and may differ by this share of the largest.
PROBES, TOLERANCE = 16, 1e-3


def read_pykeen(source: Any, factory: Any, seed: int) -> tuple[Graph, Imported]:
    """Give the graph and the vectors of a pipeline's result, or of a model and its factory."""
    model = source
    if hasattr(source, "training_loop"):
        model = source.model
        factory = source.training if factory is None else factory
    decoder = _decoder(model)
    _check_factory(model, factory)
    modes = {module: module.training for module in model.modules()}
    try:
        with torch.no_grad():
            imported = _vectors(model.eval(), decoder)
            _check_scores(model, imported)
    finally:
        for module, mode in modes.items():
            module.training = mode
    return _graph(factory, seed), imported


def _decoder(model: Any) -> str:
    kind = type(model)
    if kind.__name__ not in MODELS or not kind.__module__.startswith("pykeen."):
        parents = [each.__name__ for each in kind.__mro__[1:] if each.__name__ in MODELS]
        subclass = f", as a subclass of {parents[0]} may score otherwise" if parents else ""
        raise InputError(
            f"kgc cannot import a {kind.__name__}{subclass}. It takes PyKEEN's own "
            f"{', '.join(MODELS)}, or a PipelineResult of one."
        )
    if kind.__name__ != "TransE":
        return MODELS[kind.__name__]
    norm = model.interaction.p, bool(model.interaction.power_norm)
    if norm not in NORMS:
        raise InputError(f"kgc cannot import a TransE with scoring_fct_norm={norm[0]}. Use 1 or 2.")
    return NORMS[norm]


def _check_factory(model: Any, factory: Any) -> None:
    if not hasattr(factory, "mapped_triples"):
        raise InputError(
            "a PyKEEN model needs the triples factory that it was trained on, as in "
            "from_pykeen(model, dataset.training)."
        )
    own = model.num_entities, model.num_real_relations
    given = factory.num_entities, factory.real_num_relations
    if own != given:
        raise InputError(
            f"the model has {own[0]} entities and {own[1]} relations, and the triples factory "
            f"{given[0]} and {given[1]}. Give the factory that it was trained on."
        )
    if not len(factory.mapped_triples):
        raise InputError(
            "the triples factory is empty. Give the one that the model was trained on."
        )


def _vectors(model: Any, decoder: str) -> Imported:
    """Take the vectors as the model scores them, which is after any normaliser."""
    entities = _real(model.entity_representations[0](indices=None))
    table = _real(model.relation_representations[0](indices=None))
    if not (np.isfinite(entities).all() and np.isfinite(table).all()):
        raise InputError(
            f"this {type(model).__name__} has weights that are not finite. Retrain it."
        )
    origin = f"PyKEEN's {type(model).__name__}"
    if model.use_inverse_triples:
        # Relation r has row 2r, and the row after it answers the queries for subjects.
        return Imported(origin, decoder, entities, table[0::2], table[1::2])
    return Imported(origin, decoder, entities, table)


def _real(values: torch.Tensor) -> Array:
    """Copy values to the host. PyKEEN interleaves complex parts, and kgc puts the real first."""
    if values.is_complex():
        values = torch.cat([values.real, values.imag], dim=-1)
    return values.detach().cpu().float().numpy().copy()


def _check_scores(model: Any, imported: Imported) -> None:
    """Refuse a model that scores otherwise than its class says, as with a part replaced."""
    vectors, relations = imported.vectors, len(imported.forward)
    entities = np.linspace(0, len(vectors) - 1, PROBES).astype(np.int64)
    asked = np.linspace(0, relations - 1, PROBES).astype(np.int64)
    queries = torch.from_numpy(np.column_stack([entities, asked]))
    answers = torch.from_numpy(entities).to(model.device)
    objects = model.predict_t(queries, tails=answers)
    subjects = model.predict_h(queries.flip(1), heads=answers)
    formula, probed, table = DECODERS[imported.decoder], vectors[entities], imported.table()
    for roles, theirs in ((asked, objects), (asked + relations, subjects)):
        ours = torch.from_numpy(formula.against_all(probed, roles, table, probed))
        if model.predict_with_sigmoid:
            ours = ours.sigmoid()
        if (ours - theirs.cpu()).abs().max() > TOLERANCE * ours.abs().max():
            raise InputError(
                f"this {type(model).__name__} does not score as kgc's {imported.decoder} decoder "
                "does on its vectors. Has one of its parts been replaced?"
            )


def _graph(factory: Any, seed: int) -> Graph:
    """Keep PyKEEN's numbers, and so also the names that have no training triple."""
    entities = _names("entity", factory, factory.num_entities)
    relations = _names("relation", factory, factory.real_num_relations)
    facts = np.unique(factory.mapped_triples.cpu().numpy(), axis=0)
    # The order decides which neighbours survive a cap, so it must not follow the names.
    facts = facts[np.random.default_rng(seed).permutation(len(facts))]
    return Graph(entities, relations, facts, no_triples())


def _names(kind: str, factory: Any, count: int) -> list[str]:
    """List the factory's labels as kgc spells them. An id without a label is its own name."""
    labels = getattr(factory, f"{kind}_id_to_label", {})
    spelled: dict[str, Any] = {}
    for number in range(count):
        label = labels.get(number, number)
        name = clean(label)
        if not name:
            raise InputError(f"the factory's {kind} {number} has an empty name. Give it one.")
        if name in spelled:
            raise InputError(
                f"the factory's {kind} names {str(spelled[name])!r} and {str(label)!r} are one "
                "name to kgc. Rename one."
            )
        spelled[name] = label
    return [*spelled]
