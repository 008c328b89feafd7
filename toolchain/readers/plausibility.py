"""Whether a graph's names speak against the columns that were chosen for it."""

import re

from kgc.models.graph.facts import Facts
from kgc.models.graph.graph import Triples

_NUMBER = re.compile(r"[-+]?\d*[.,]?\d+([eE][-+]?\d+)?")


def contradiction(table: Triples) -> str:
    subjects, relations, objects = ({*Facts.of(table.facts).names_in(k)} for k in range(3))
    numeric = [all(map(_NUMBER.fullmatch, names)) for names in (subjects, relations, objects)]
    many, apart = len(relations), subjects.isdisjoint(objects)
    if {name.lower() for name in relations} <= {"directed", "undirected"}:
        return "only say whether an edge is directed"
    for end, other in ((subjects, objects), (objects, subjects)):
        # Numbered relations share their names with numbered entities, but are few.
        unlike_relations = many > len(other) or (apart and (not numeric[1] or 2 * many > len(end)))
        if unlike_relations and 2 * len(relations & end) >= many > 1:
            return "are mostly names of entities"
    if table.titled:
        least = 3 if "id), object" in table.notes["columns"].lower() else 20
        return "are all different" if many == len(table.facts) >= least else ""
    if "(" in table.notes["columns"] and many == len(table.facts) >= 3:  # An unknown header.
        return "are all different"
    counted = len(subjects) == len(table.facts) >= 8 and numeric == [True, False, False]
    if counted and relations & objects:
        return "are names of entities, after a column of row numbers"
    pointed = [bool(re.search("[.,]", "".join(names))) for names in (subjects, relations, objects)]
    if any(numeric[k] and pointed[k] for k in (1, 2)) and not (numeric[0] and pointed[0]):
        return "or objects are all decimals"
    few = 3 * len(objects) <= many or (3 * len(subjects) <= many and relations & objects)
    return "are too many" if many >= 8 and apart and (few or numeric[2] > numeric[0]) else ""
