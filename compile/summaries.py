"""The figures that the compiler gives."""

from typing import TypedDict

from kgc.hardware.network.tiles import NetworkSize

Saving = TypedDict("Saving", {"pass": str, "unit": str, "before": int, "after": int})


class EmbeddingSummary(NetworkSize, total=False):
    """The sizes are the embedding network's."""

    target: str
    chip: str
    steps: int
    steps_run: int
    tiles: int
    read_through: str
    ranges_checked: str
    valid_mrr_float: float
    valid_mrr_chip: float
    mrr_facts: str
    passes: list[Saving]


class CompileSummary(EmbeddingSummary, total=False):
    query: NetworkSize
    on_the_host_because: str
    ran: dict[str, str]


class Constant(TypedDict):
    population: str
    constant: str
    trained: float | None
    rounded: float | None
    chip: int | None
