"""Whether a graph's names speak against the columns that were chosen for it."""

import re

from kgc.models.graph.facts import Facts
from kgc.models.graph.graph import Triples

_NUMBER = re.compile(r"[-+]?\d*[.,]?\d+([eE][-+]?\d+)?")


def contradiction(table: Triples) -> str:
    """Say what is odd about the relations, to follow "its relations"; or "" if nothing is."""
    columns = [{*Facts.of(table.facts).names_in(k)} for k in range(3)]
    subjects, relations, objects = columns
    numeric = [all(map(_NUMBER.fullmatch, names)) for names in columns]
    count = len(relations)
    apart = subjects.isdisjoint(objects)
    if {name.lower() for name in relations} <= {"directed", "undirected"}:
        return "only say whether an edge is directed"
    for end, other in ((subjects, objects), (objects, subjects)):
        # Numbered relations share their names with numbered entities, but are few.
        unlike_relations = count > len(other) or (
            apart and (not numeric[1] or 2 * count > len(end))
        )
        if unlike_relations and 2 * len(relations & end) >= count > 1:
            return "are mostly names of entities"
    # The note on the columns has a header's titles in brackets.
    titles = table.notes["columns"].lower()
    # A header's word is trusted for more rows, unless that word is an id's.
    fewest = 20 if table.titled and "id), object" not in titles else 3
    if "(" in titles and count == len(table.facts) >= fewest:
        return "are all different"
    if table.titled:
        return ""
    row_numbers = len(subjects) == len(table.facts) >= 8 and numeric == [True, False, False]
    if row_numbers and relations & objects:
        return "are names of entities, after a column of row numbers"
    decimal = [numeric[k] and re.search("[.,]", "".join(columns[k])) for k in range(3)]
    if (decimal[1] or decimal[2]) and not decimal[0]:
        return "or objects are all decimals"
    few = 3 * len(objects) <= count or (3 * len(subjects) <= count and relations & objects)
    if count >= 8 and apart and (few or (numeric[2] and not numeric[0])):
        return "are too many"
    return ""
