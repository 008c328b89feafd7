"""The words by which a header names a table's columns."""

import re
from collections.abc import Mapping
from itertools import product

from kgc.models.graph.names import essence
from kgc.readers.rows import Rows

# Each column's header words; a bar leads on to vaguer ones. A "relation" column may be missing,
# and a "value" column may have empty cells.
type Roles = Mapping[str, str]
ROLES = {
    "subject": "subject subj sub startid | head entity1 node1 e1 | s h | source src | from start",
    "relation": "predicate | relation relationship relationtype relationshiptype reltype | rel "
    "pred property edgetype etype edgelabel labele metaedge interaction verb | edge type label "
    "kind | p r",
    "object": "object obj endid | tail entity2 node2 e2 | o t | target dst | to end destination",
}
# Seldom names in the data, unlike "type" or "head". R and pandas begin with v1 and 0.
HEADER_WORDS = {"subject", "relation", "predicate", "object", "attribute", "value", "v1", "0"}
NO_FIT = 99
# The ranks that it costs to name the two ends unlike each other.
UNLIKE_ENDS = 4


def _rank(title: str, words: str) -> int:
    """Rate how vaguely a title names a role. Neo4j's titles are like `pump:START_ID(Pump)`."""
    word = essence(re.sub(r".*:(START_ID|END_ID|TYPE)\b.*", r"\1", title))
    spellings = {word, essence(title)}, {re.sub("(id|name|label|entity|node)+$", "", word)}
    fits = [spelled & {*group.split()} for group in words.split("|") for spelled in spellings]
    return next((rank for rank, fit in enumerate(fits) if fit), NO_FIT)


def match(cells: list[str], roles: Roles = ROLES) -> list[int]:
    """Find each role's best column, or -1. Ends that are named alike, as source and target, win."""
    ranks = [[NO_FIT, *(_rank(cell, words) for cell in cells)] for words in roles.values()]
    pairs = product(sorted({*ranks[0]}), sorted({*ranks[2]}))
    first, last = min(
        pairs, key=lambda ends: sum(ends) + (0 if ends[0] == ends[1] else UNLIKE_ENDS)
    )
    return [ranks[k].index(best) - 1 for k, best in enumerate((first, min(ranks[1]), last))]


def names_both_ends(cells: list[str], roles: Roles = ROLES) -> bool:
    return -1 not in match(cells, roles)[::2]


def _pairs_better(title: str, role: str, header: list[str], at: list[int], roles: Roles) -> bool:
    """Tell whether a spare title, and not the chosen one, goes with the other end: `from`, `to`."""
    first, _, last = roles
    other = last if role == first else first
    titles = {first: header[at[0]], last: header[at[2]]}
    # Each group of words has two ranks.
    partner = _rank(titles[other], roles[other]) // 2
    return _rank(title, roles[role]) // 2 == partner != _rank(titles[role], roles[role]) // 2


def second_reading(header: list[str], at: list[int], below: Rows, roles: Roles) -> str:
    """Ask which column has a role, if the header leaves that open; else give nothing."""
    spare = [(k, title) for k, title in enumerate(header) if title and k not in at]
    for ((role, words), best), (k, title) in product(zip(roles.items(), at, strict=True), spare):
        tied = best >= 0 and _rank(title, words) == _rank(header[best], words)
        is_end = role in ("subject", "object")
        if tied or (is_end and _pairs_better(title, role, header, at, roles)):
            return f"is the column {header[best]!r} or {title!r} the {role}?"
        worded = any(re.match(r"[\W_]*[^\W\d]", cell) for cell in below.texts_in(k))
        before_relation = best == at[0] > at[1] == k + 1 and essence(title) != "id"
        if (best < 0 and (worded or at[0] < k < at[2])) or (worded and before_relation):
            return f"is the column {title!r} the {role}?"
    return ""
