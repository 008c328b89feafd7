"""The dictionaries that kgc's functions return and `--json` prints."""

from typing import Any, NotRequired, TypedDict

from kgc.compile.summaries import CompileSummary, Constant, EmbeddingSummary
from kgc.compile.summaries import Saving as Saving
from kgc.hardware.chips.cost import Costs
from kgc.hardware.network.tiles import NetworkSize
from kgc.models.summaries import Changes as Changes
from kgc.models.summaries import Fact, TrainSummary
from kgc.models.summaries import GraphSummary as GraphSummary
from kgc.models.summaries import NewEntity as NewEntity


class Tuning(TypedDict):
    valid_mrr: float
    default_valid_mrr: float
    valid_mrr_facts: str
    trials: int
    settings: dict[str, Any]


class SweepPoint(TypedDict, total=False):
    """`settings` are those of the file `config`. Costs are of an embedding run, or of a query."""

    point: str
    config: str
    settings: dict[str, Any]
    mrr: float
    energy_joules: float
    synaptic_events: int
    causal_fraction: float
    silent_fraction: float
    host_macs: int
    chips: int
    cores: int
    tiles: int
    query_energy_joules: float
    query_latency_seconds: float
    query_synaptic_events: float
    query_chips: int
    frontier: bool


class Sweep(TypedDict):
    folder: str
    mrr_facts: str
    points_computed: int
    points_left: int
    results: list[SweepPoint]
    refused: list[dict[str, str]]


class Info(TrainSummary, CompileSummary, total=False):
    constants: list[Constant]
    kind: str
    settings: dict[str, Any]
    interrupted: bool
    triples_rejected: int
    median_facts_per_entity: float
    largest_hub: str
    largest_hub_facts: int


class RunSummary(TypedDict):
    engine: str
    steps: int
    steps_run: int
    spikes: int
    seconds: float


class Traces(TypedDict):
    """`current` and `potential` are arrays of steps x `neurons`, in the units of `threshold`."""

    engine: str
    neurons: list[int]
    threshold: int
    current: Any
    potential: Any


class Verification(TypedDict):
    engine: str
    neurons: int
    queries: int
    differing: int
    differences: list[dict[str, Any]]


class Ran(TypedDict):
    """`ran` names what computed the embeddings, the match and the wave: an engine, or the host."""

    engine: str
    ran: dict[str, str]


_Ranking = TypedDict("_Ranking", {"mrr": float, "hits@1": float, "hits@3": float, "hits@10": float})


class RelationRanking(_Ranking):
    relation: str
    queries: int


class Labelled(TypedDict, total=False):
    """For a graph from RDF, `labels` has what tables show for the names in the result."""

    labels: dict[str, str]


class Evaluation(_Ranking, Ran, Labelled):
    mrr_subjects: float | None
    mrr_objects: float | None
    tie_rate: float
    mrr_facts: str
    queries: int
    skipped: int
    repeated_triples: int
    triples_also_in_train: int
    triples_mirrored_in_train: int
    by_relation: list[RelationRanking]
    skipped_not_candidates: NotRequired[int]
    faults: NotRequired[dict[str, float]]


class Answer(TypedDict):
    """An answer has an `entity` or a `relation`, whichever was asked for."""

    entity: NotRequired[str]
    relation: NotRequired[str]
    score: float
    probability: float
    known: bool


class AnsweredQuery(TypedDict):
    subject: str | None
    relation: str | None
    object: str | None
    answers: list[Answer]
    known: list[str]


class Answers(Ran, Labelled):
    results: list[AnsweredQuery]


class ScoredFact(Fact):
    """A claim with `unknown` names has no score."""

    score: float | None
    probability: float | None
    p_value: float | None
    known: bool
    rejected: bool
    forbidden: bool
    conflicts: list[Fact]
    unknown: list[str]


class Scores(Ran, Labelled):
    results: list[ScoredFact]


class Suggestion(Fact):
    probability: float


class Suggestions(Ran, Labelled):
    results: list[Suggestion]


class KindSchema(TypedDict):
    """A kind without a type has its `other_roles`, as "feeds" or "~feeds" for the object's.

    Among many values, it may have just `one_of` some kinds. The user has spoken if it is `ruled`.
    """

    kind: str
    entities: int
    with_several: int
    values: str
    one_of: list[str]
    other_roles: list[str]
    ruled: bool


class EndSchema(TypedDict):
    """`more_kinds` counts those that are not listed, which have the end's `values`."""

    entities: int
    with_several: int
    values: str
    ruled: bool
    kinds: list[KindSchema]
    more_kinds: int


class RelationSchema(TypedDict):
    """`facts` are those between two entities, and `both_ways` those that also hold reversed."""

    relation: str
    facts: int
    both_ways: int
    one_way: bool
    subject: EndSchema
    object: EndSchema


class Schema(Labelled):
    """`types` is the relation that declares types."""

    types: str | None
    results: list[RelationSchema]


class Likeness(TypedDict):
    entity: str
    similarity: float


class Similar(Labelled):
    engine: str
    results: list[Likeness]


class Setup(TypedDict):
    interpreter: str
    python: str
    numpy: str
    loihi_extension: bool
    installed_now: bool


class Split(TypedDict):
    train: int
    valid: int
    test: int
    folder: str
    relations_without_test_facts: list[str]


class Effect(Fact):
    effect: float


class Chain(TypedDict):
    edges: list[Fact]
    effect: float
    shortest: bool


class Explanation(Fact, Labelled):
    """The shortest chains have `shortest_length` facts; `shortest_help` if one raises the score."""

    shortest_length: int | None
    shortest_help: bool
    score: float
    engine: str
    paths: list[Chain]
    edges: list[Effect]


class Exported(TypedDict, total=False):
    format: str
    path: str
    relations_path: str
    triples: int
    files: list[str]
    engine: str
    notes: list[str]


class RunFigures(TypedDict, total=False):
    """Of a whole run, or of one layer."""

    layer: int
    population: str
    neurons: int
    synapses: int
    spikes: int
    silent_neurons: int
    silent_fraction: float
    activation_sparsity: float
    connection_sparsity: float
    synaptic_events: int
    inhibition_events: int
    causal_events: int
    causal_fraction: float
    dense_macs: int
    last_spike_step: int
    energy_joules: float


class Hop(TypedDict):
    """How many `entities` the wave reaches in this hop, and the names of the most active."""

    hop: int
    entities: int
    spikes: int
    most_active: list[str]


class ShownQuery(Fact):
    """The query asks for this fact's object. `answers` have `entity` and `score`."""

    hops: list[Hop]
    answers_firing: int
    answers: list[dict[str, Any]]


class QueryFigures(NetworkSize, Costs, total=False):
    """For one query, as a mean over `queries`."""

    queries: int
    spikes: float
    active_fraction: float
    wave_active_fraction: float
    synaptic_events: float
    cpu_seconds: float
    cpu_route: str
    ran: dict[str, str]
    example: ShownQuery


_Accuracy = TypedDict(
    "_Accuracy", {"mrr": float, "hits@1": float, "hits@3": float, "hits@10": float}, total=False
)


class Figures(RunFigures, EmbeddingSummary, Costs, _Accuracy, Labelled, total=False):  # type: ignore[misc]
    """`mrr` is `evaluate`'s where the report has a graph, and else the compiler's."""

    valid_mrr_facts: str
    query: QueryFigures
    program: str
    engine: str
    neuron_updates: int
    host_macs: int
    messages: int
    messages_between_chips: int
    messages_from_host: int
    messages_to_host: int
    cost_basis: str
    layers: list[RunFigures]
    by_relation: list[dict[str, Any]]
    by_entity: list[dict[str, Any]]
    by_core: list[dict[str, Any]]
    programs: list[Figures]


class Demo(TypedDict):
    train: TrainSummary
    compile: CompileSummary
    run: RunSummary
    query: Answers
    report: Figures


class Predictions(Labelled):
    """`unlike_entities` lack the attribute too, and are left out."""

    unlike_entities: int
    results: list[dict[str, Any]]


class Study(TypedDict):
    results: list[dict[str, Any]]
    folder: str
    cells: int
    cells_computed: int
