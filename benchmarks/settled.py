"""Which hidden facts a graph's regularities settle, counted without kgc's own rules."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache

from kgc.models.graph.facts import Triple

# A regularity holds in this share of its cases, of which it has at least so many.
HOLDS, CASES = 0.95, 10
type Links = dict[str, dict[str, set[str]]]


def _links(facts: Iterable[Triple]) -> Links:
    """Each entity's others by step. A step that begins with ~ goes from object to subject."""
    links: Links = defaultdict(lambda: defaultdict(set))
    for subject, relation, target in facts:
        links[subject][relation].add(target)
        links[target]["~" + relation].add(subject)
    return links


def _properties(links: Links, entity: str) -> set[tuple[str, ...]]:
    """Its steps, their ends, and the objects of those ends."""
    found: set[tuple[str, ...]] = set()
    for step, others in links[entity].items():
        found |= {(step,), *((step, other) for other in others)}
        onward = ((x, ends) for other in others for x, ends in links[other].items() if x[0] != "~")
        found |= {(step, second, end) for second, ends in onward for end in ends}
    return found


def _paths(links: Links, start: str, goal: str) -> set[tuple[str, ...]]:
    found: set[tuple[str, ...]] = set()
    for step, others in links[start].items():
        found |= {(step,)} if goal in others else set()
        found |= {(step, x) for other in others for x, ends in links[other].items() if goal in ends}
    return found


def settled(kept: list[Triple], hidden: list[Triple]) -> list[Triple]:
    """The hidden facts that follow from the kept ones by a regularity of the whole graph."""
    whole, left = _links(kept + hidden), _links(kept)
    holders = defaultdict(set)
    for entity in list(whole):
        for each in _properties(whole, entity):
            holders[each].add(entity)

    def is_regular(cases: list[bool]) -> bool:
        return len(cases) >= CASES and sum(cases) >= HOLDS * len(cases)

    @cache
    def implies(steps: tuple[str, ...], relation: str) -> bool:
        pairs = {(start, start) for start in holders[steps[:1]]}
        for step in steps:
            pairs = {(start, x) for start, end in pairs for x in whole[end].get(step, ())}
        return is_regular([b in whole[a].get(relation, ()) for a, b in pairs if a != b])

    def follows(subject: str, relation: str, target: str) -> bool:
        alike = (holders[each] for each in _properties(left, subject))
        if any(is_regular([x in holders[relation, target] for x in group]) for group in alike):
            return True
        return any(implies(steps, relation) for steps in _paths(left, subject, target))

    return [fact for fact in hidden if follows(*fact)]
