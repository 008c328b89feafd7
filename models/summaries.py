"""The figures that training and updates give."""

from typing import TypedDict


class Fact(TypedDict):
    subject: str
    relation: str
    object: str


class GraphSummary(TypedDict, total=False):
    """Also has what docs/input.md counts, where that is not zero."""

    entities: int
    relations: int
    triples: int
    valid_triples: int
    columns: str
    first_fact: Fact


class TrainSummary(GraphSummary, total=False):
    model: str
    decoder: str
    valid_mrr: float
    valid_mrr_facts: str
    valid_mrr_match: float
    best_epoch: int
    imported_from: str
    score_scale: float
    weights: dict[str, float]
    wave_seconds: float
    wave_left_out_because: str
    seconds: float


class NewEntity(TypedDict):
    """`near` has the earlier entities whose names it nearly spells."""

    entity: str
    near: list[str]


class Changes(TypedDict, total=False):
    new_entities: list[NewEntity]
    names_spelled_alike: str
    entities_added: int
    triples_added: int
    triples_removed: int
    triples_rejected: int
    triples_already_present: int
    triples_not_present: int
