"""Results as tables for people."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

from tabulate import tabulate

from kgc.formatting import cell, figure, title

SHOWN_KNOWN = 10
SHOWN_KINDS = 5
SHOWN_NEW = 20
ROLES_WIDTH = 50
SWEEP_COLUMNS = ["point", "frontier", "mrr", "energy_joules", "query_energy_joules"]
SWEEP_COLUMNS += ["synaptic_events", "causal_fraction", "chips", "config"]


def named_cell(key: str, value: Any) -> str:
    is_share = key in ("probability", "p_value") and value is not None
    return f"{value:.3f}" if is_share else figure(key, value)


def table(rows: Sequence[Mapping[str, Any]]) -> str:
    if not rows:
        return "(none)"
    align = ["left" if isinstance(value, str | bool) else "right" for value in rows[0].values()]
    cells = [[named_cell(key, value) for key, value in row.items()] for row in rows]
    titles = [title(key) for key in rows[0]]
    return tabulate(cells, titles, disable_numparse=True, colalign=align)


def _places(ran: Mapping[str, str]) -> str:
    return ", ".join(f"{part}: {place}" for part, place in ran.items())


def show(result: Mapping[str, Any]) -> str:
    """Single values first, then each nested part under its name."""
    result = {key: _places(value) if key == "ran" else value for key, value in result.items()}
    flat = {key: value for key, value in result.items() if not isinstance(value, list | dict)}
    single = [[key.replace("_", " "), cell(value)] for key, value in flat.items()]
    parts = [tabulate(single, tablefmt="plain", disable_numparse=True)] if single else []
    for key, value in result.items():
        if isinstance(value, dict):
            parts.append(f"{key}:\n{show(value)}")
        elif isinstance(value, list) and value and isinstance(value[0], dict):
            parts.append(table(value))
        elif isinstance(value, list) and value:
            heading = [] if key == "notes" else [f"{key.replace('_', ' ')}:"]
            parts.append("\n".join([*heading, *map(cell, value)]))
    return "\n\n".join(parts)


def show_compiled(result: Mapping[str, Any]) -> str:
    mrr = {
        f"MRR of {result['mrr_facts']} facts": "",
        "floating point": result["valid_mrr_float"],
        "on the chip": result["valid_mrr_chip"],
    }
    rest = {key: value for key, value in result.items() if "mrr" not in key}
    if "query" in rest:
        rest["answer network"] = rest.pop("query")
    fit = "Cores and chips are estimates, with headroom: Intel's compiler does the final placement."
    return f"{show(rest)}\n\n{table([mrr])}\n\n{fit}"


def show_answers(result: Mapping[str, Any]) -> str:
    parts = [show({key: result[key] for key in ("engine", "ran")})]
    for each in result["results"]:
        question = "  ".join(cell(each[part] or "?") for part in ("subject", "relation", "object"))
        known = each["known"][:SHOWN_KNOWN]
        more = len(each["known"]) - len(known)
        left_out = (
            f"known, and left out: {', '.join(map(cell, known))}"
            + f" and {more:,} more" * bool(more)
        )
        lines = [question, *[left_out] * bool(known), table(each["answers"])]
        parts.append("\n".join(lines))
    return "\n\n".join(parts)


def _fact(fact: Mapping[str, Any]) -> str:
    return " ".join(fact[part] for part in ("subject", "relation", "object"))


def claim_row(claim: Mapping[str, Any]) -> dict[str, Any]:
    noted = "conflicts", "unknown", "known", "rejected", "forbidden"
    notes = [f"unknown name {name}" for name in claim["unknown"]]
    notes += ["known"] * claim["known"] + ["rejected"] * claim["rejected"]
    notes += ["against your schema"] * claim["forbidden"]
    if claim["conflicts"]:
        sharpest, *others = claim["conflicts"]
        notes.append(f"contradicts {_fact(sharpest)}" + f" and {len(others):,} more" * bool(others))
    row = {key: value for key, value in claim.items() if key not in noted}
    return {**row, "note": "; ".join(notes)}


def show_claims(result: Mapping[str, Any]) -> str:
    return show({**result, "results": [claim_row(claim) for claim in result["results"]]})


def _about_shortest(length: int | None, helps: bool) -> str:
    if length is None:
        return "No short chain of other facts links the two entities."
    facts = "one fact" if length == 1 else f"{length} facts"
    verdict = "help" if helps else "do not help"
    return f"The shortest chains have {facts}, and {verdict} the score."


def show_explanation(result: Mapping[str, Any]) -> str:
    chains = [
        {
            "effect": path["effect"],
            "shortest": path["shortest"],
            "chain": ", ".join(map(_fact, path["edges"])),
        }
        for path in result["paths"]
    ]
    shown_below = "paths", "edges", "shortest_length", "shortest_help"
    return "\n\n".join(
        [
            show({key: value for key, value in result.items() if key not in shown_below}),
            f"Chains of facts, strongest first:\n{table(chains)}",
            _about_shortest(result["shortest_length"], result["shortest_help"]),
            f"How much the score falls without each fact:\n{table(result['edges'])}",
        ]
    )


def show_changes(result: Mapping[str, Any]) -> str:
    """The counts, then the new entities; those that may be typos come first."""
    listed_below = "new_entities", "names_spelled_alike"
    parts = [show({key: value for key, value in result.items() if key not in listed_below})]
    new = sorted(result["new_entities"], key=lambda each: not each["near"])
    rows = [{"new entity": x["entity"], "spelled nearly like": ", ".join(x["near"])} for x in new]
    if rows:
        parts.append(table(rows[:SHOWN_NEW]))
    if rest := new[SHOWN_NEW:]:
        near = sum(bool(each["near"]) for each in rest)
        parts.append(f"And {len(rest):,} more, {near:,} with a near spelling; --json lists all.")
    return "\n\n".join(parts)


def _end_rows(name: str, end: Mapping[str, Any]) -> list[dict[str, Any]]:
    def row(title: str, kind: Mapping[str, Any]) -> dict[str, Any]:
        values = [kind["values"] + " (ruled)" * kind["ruled"]]
        values += [f"one {other}" for other in kind.get("one_of", ())]
        roles = kind.get("other_roles", ())
        return {
            "end": title,
            "kind": kind.get("kind", "(all)"),
            "entities": kind["entities"],
            "with_several": kind["with_several"],
            "values": ", ".join(values),
            "other_roles": textwrap.shorten(", ".join(roles), ROLES_WIDTH, placeholder=" ..."),
        }

    departing = [
        x for x in end["kinds"][SHOWN_KINDS:] if x["values"] != end["values"] or x["one_of"]
    ]
    shown = end["kinds"][:SHOWN_KINDS] + departing
    rows = [row(name, end), *(row("", kind) for kind in shown)]
    if more := len(end["kinds"]) - len(shown) + end["more_kinds"]:
        rest = {key: end[key] - sum(x[key] for x in shown) for key in ("entities", "with_several")}
        rows.append(row("", {**end, **rest, "kind": f"({more:,} more)"}))
    return rows


def show_schema(result: Mapping[str, Any]) -> str:
    """For each relation, its two ends with their largest kinds and those that depart from them."""
    parts = [f"Types are declared by {cell(result['types'])}."] if result["types"] else []
    for relation in result["results"]:
        rows = [row for end in ("subject", "object") for row in _end_rows(end, relation[end])]
        about = f"{relation['facts']:,} facts, {relation['both_ways']:,} of them both ways"
        one_way = "; one-way" * relation["one_way"]
        parts.append(f"{cell(relation['relation'])}: {about}{one_way}\n{table(rows)}")
    return "\n\n".join(parts)


def show_sweep(result: Mapping[str, Any]) -> str:
    rows = [{key: row[key] for key in SWEEP_COLUMNS} for row in result["results"]]
    return (
        f"{show({**result, 'results': rows})}\n\nCosts are estimates for one embedding run; "
        "query energy is for one query. True answers from a test file count as wrong here, so "
        "`kgc evaluate` gives a higher MRR."
    )
