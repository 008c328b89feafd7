"""A knowledge graph as numbered names and arrays of triples."""

from collections import ChainMap
from collections.abc import Iterable, Sequence
from dataclasses import InitVar, dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from kgc.hardware.host.records import Count, require, within
from kgc.hardware.host.runs import among
from kgc.models.graph.answers import KnownAnswers
from kgc.models.graph.facts import Facts, Triple, first_places
from kgc.models.graph.names import Labels, Vocabulary, spelled_alike

# The relation of a graph given as two columns.
ONLY_RELATION = "related_to"
ENDS = slice(0, 3, 2)
VALIDATION_SHARE = 0.05
VALIDATION_LIMIT = 5000


def no_triples() -> np.ndarray:
    return np.empty((0, 3), np.int64)


@dataclass(frozen=True, eq=False)
class Graph:
    """Triples are rows of (subject, relation, object) numbers.

    `train` is learned from and wired into the convolution; `valid` is neither. The first `added`
    rows of `train` came from updates, and so did the last `newcomers` entities. Once there has been
    an update, `learned` has the facts of training in their order, the removed ones too, and
    `validated` has the same of `valid`.
    `set_aside` tells that `valid` was carved out of the user's one file. `digests` identify the
    RDF files whose blank nodes are the graph's own.

    The user has declared the `rejected` triples false, and the graph holds none of them.
    `removed_before` has the facts that the graph had lost when its model was last resumed.
    """

    entities: list[str]
    relations: list[str]
    train: np.ndarray
    valid: np.ndarray
    set_aside: bool = False
    added: Count = 0
    newcomers: int = 0
    prefixes: dict[str, str] = field(default_factory=dict)
    notes: dict[str, Any] = field(default_factory=dict)
    digests: list[str] = field(default_factory=list)
    learned: np.ndarray | None = None
    labels: Labels = field(default_factory=dict)
    validated: np.ndarray | None = None
    rejected: np.ndarray = field(default_factory=no_triples)
    removed_before: np.ndarray = field(default_factory=no_triples)
    lookups: InitVar[dict[str, Any] | None] = None

    def __post_init__(self, lookups: dict[str, Any] | None) -> None:
        """Take the `lookups` below that an update has derived, in place of building them."""
        vars(self).update(lookups or {})

    @cached_property
    def entity(self) -> Vocabulary:
        return Vocabulary("entity", self.entities, self.prefixes, self.labels)

    @cached_property
    def relation(self) -> Vocabulary:
        return Vocabulary("relation", self.relations, self.prefixes, self.labels)

    @cached_property
    def known(self) -> np.ndarray:
        return np.concatenate([self.train, self.valid])

    @cached_property
    def train_answers(self) -> KnownAnswers:
        return KnownAnswers(self.train, len(self.relations))

    @cached_property
    def known_answers(self) -> KnownAnswers:
        return self.train_answers.changed(self.valid[:0], self.valid)

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of entities and relations."""
        return len(self.entities), len(self.relations)

    @property
    def trained_entities(self) -> int:
        return len(self.entities) - self.newcomers

    @property
    def trained_facts(self) -> np.ndarray:
        return self.train[self.added :] if self.learned is None else self.learned

    @property
    def validation_facts(self) -> np.ndarray:
        return self.valid if self.validated is None else self.validated

    @cached_property
    def removed(self) -> np.ndarray:
        """The facts that some training had, to learn or to validate, and that are now gone."""
        pairs = (self.trained_facts, self.train[self.added :]), (self.validation_facts, self.valid)
        # A list that is as long as it was has lost nothing.
        shortened = [then for then, now in pairs if len(now) < len(then)]
        had = np.concatenate([self.removed_before, *shortened])
        return had[~self.contains(self.known, had)]

    @property
    def triple_count(self) -> int:
        return len(self.known if self.set_aside else self.train)

    @property
    def held_out(self) -> np.ndarray:
        """The triples that judge a model: training triples where it has learned them all."""
        return self.valid if len(self.valid) else self.train[-VALIDATION_LIMIT:]

    @property
    def held_out_name(self) -> str:
        unseen = "set aside" if self.set_aside else "validation"
        return unseen if len(self.valid) else "training"

    def check(self) -> None:
        sizes = len(self.entities), len(self.relations), len(self.entities)
        facts = self.known, self.trained_facts, self.validation_facts
        triples = np.concatenate([*facts, self.rejected, self.removed_before])
        numbered = all(within(triples[:, k], 0, size) for k, size in enumerate(sizes))
        require(0 <= self.newcomers < len(self.entities), "there are too many new entities")
        require(self.added <= len(self.train), "there are too many added facts")
        require(numbered and len(self.train), "the triples do not fit the names")

    def knows(self, name: str) -> bool:
        """Tell whether this is a name of one of the entities or relations."""
        return bool(self.entity.meanings(name) or self.relation.meanings(name))

    def encode(self, triples: Iterable[Triple]) -> np.ndarray:
        """Number the triples, with -1 for each unknown name."""
        facts = Facts.of(triples)
        numbers = np.empty((len(facts), 3), np.int64)
        numbers[:, ENDS] = facts.looked_up(ENDS, self.entity.find)
        numbers[:, 1] = facts.looked_up(1, self.relation.find)
        return numbers

    def own_labels(self, *given: Labels) -> Labels:
        """Keep the labels of the graph's own names. A name keeps the first that it is given."""
        labels = ChainMap(*given)
        names = (*self.entities, *self.relations) if labels else ()
        return {name: labels[name] for name in names if name in labels}

    def decode(self, triple: Iterable[int]) -> Triple:
        subject, relation, target = triple
        return self.entities[subject], self.relations[relation], self.entities[target]

    def keys(self, triples: np.ndarray) -> np.ndarray:
        """Give each triple one integer, for set operations."""
        subjects, relations, objects = triples.T
        queries = subjects.astype(np.int64) * len(self.relations) + relations
        return queries * len(self.entities) + objects

    def contains(self, pool: np.ndarray, triples: np.ndarray) -> np.ndarray:
        if not (len(pool) and len(triples)):
            return np.zeros(len(triples), bool)
        keys, pooled = self.keys(triples), self.keys(pool)
        if len(pooled) > len(keys):
            # Only the shorter list is sorted.
            pooled = pooled[among(pooled, np.sort(keys))]
        return among(keys, np.sort(pooled))

    def distinct(self, triples: np.ndarray) -> np.ndarray:
        """Drop repeated triples, and keep their first order."""
        keys = self.keys(triples)
        ordered = np.sort(keys)
        suspects = np.flatnonzero(among(keys, ordered[1:][ordered[1:] == ordered[:-1]]))
        firsts = suspects[np.unique(keys[suspects], return_index=True)[1]]
        return np.delete(triples, np.setdiff1d(suspects, firsts), axis=0)


@dataclass(frozen=True)
class Triples:
    """Facts by name, as read. An RDF literal is (subject, predicate, its value in Python).

    A table is `titled` if a header has told which column is which.
    """

    facts: Sequence[Triple]
    origin: str = "the triples"
    lines: Sequence[int] = ()
    notes: dict[str, Any] = field(default_factory=dict)
    prefixes: dict[str, str] = field(default_factory=dict)
    literals: list[tuple[str, str, Any]] = field(default_factory=list)
    digest: str = ""
    labels: Labels = field(default_factory=dict)
    titled: bool = False

    def where(self, index: int) -> str:
        place = f"line {self.lines[index]}" if self.lines else f"number {index + 1}"
        return f"{self.origin}, {place}"

    def numbered(self, graph: Graph) -> np.ndarray:
        """Number the triples. An unknown name is an error that suggests known ones."""
        numbers = graph.encode(self.facts)
        for index, column in np.argwhere(numbers < 0)[:1]:
            vocabulary = graph.relation if column == 1 else graph.entity
            vocabulary.number(self.facts[index][column], self.where(index))
        return numbers


def build_graph(
    train: Sequence[Triple],
    valid: Sequence[Triple] | None = None,
    seed: int = 0,
    prefixes: dict[str, str] | None = None,
) -> Graph:
    """Number names in order of appearance; without `valid`, set a seeded part aside."""
    train = Facts.of(train)
    entities, relations = train.names_in(ENDS), train.names_in(1)
    names = Graph(entities, relations, no_triples(), no_triples(), prefixes=prefixes or {})
    facts = names.distinct(names.encode(train).astype(np.int32))
    notes: dict[str, Any] = {
        "names_spelled_alike": spelled_alike(relations) or spelled_alike(entities),
        "repeated_triples": len(train) - len(facts),
        "self_loops": int((facts[:, 0] == facts[:, 2]).sum()),
    }
    # The order of `train` decides which neighbours survive the cap, so it must not be the file's.
    facts = facts[np.random.default_rng(seed).permutation(len(facts))]
    if valid is None:
        spare = spare_triples(facts, min(round(VALIDATION_SHARE * len(facts)), VALIDATION_LIMIT))
        facts, held = facts[~spare], facts[spare]
    else:
        held, dropped = unseen_facts(names, facts, valid)
        notes |= dropped
    facts, held = facts.astype(np.int64), held.astype(np.int64)
    return replace(names, train=facts, valid=held, set_aside=valid is None, notes=notes)


def unseen_facts(
    names: Graph, learned: np.ndarray, valid: Sequence[Triple]
) -> tuple[np.ndarray, dict[str, int]]:
    """Number the triples that can validate, and count those that cannot, by the reason."""
    listed = names.encode(valid)
    named = listed[(listed >= 0).all(axis=1)]
    held = names.distinct(named)
    seen = names.contains(learned, held)
    return held[~seen], {
        "valid_with_unknown_names": len(listed) - len(named),
        "valid_repeated": len(named) - len(held),
        "valid_also_in_train": int(seen.sum()),
    }


def spare_triples(facts: np.ndarray, wanted: int) -> np.ndarray:
    """Mark triples to hold out, leaving every entity and relation at least one to learn from."""
    needed = np.zeros(len(facts), bool)
    names = int(facts.max(initial=0)) + 1
    needed[first_places(facts[:, ENDS].ravel(), names) // 2] = True
    needed[first_places(facts[:, 1], names)] = True
    spare = np.zeros(len(facts), bool)
    spare[np.flatnonzero(~needed)[::-1][:wanted]] = True
    return spare
