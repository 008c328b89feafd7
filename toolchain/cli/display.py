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
CLAIM_NOTES = {"known": "known", "rejected": "rejected", "forbidden": "against your schema"}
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
    """Show the single values first, then each nested part under its name."""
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
    if not rest["neurons"]:
        # These are sizes of the embedding network, which a table or a wave alone does not have.
        rest = {key: value for key, value in rest.items() if value not in (0, [])}
    if "query" in rest:
        rest["answer network"] = rest.pop("query")
    fit = "Cores and chips are estimates, with headroom: Intel's compiler does the final placement."
    return f"{show(rest)}\n\n{table([mrr])}\n\n{fit}"


def without(result: Mapping[str, Any], *keys: str) -> dict[str, Any]:
    return {key: value for key, value in result.items() if key not in keys}


def _and_more(unlisted: Sequence[Any]) -> str:
    return f" and {len(unlisted):,} more" if unlisted else ""


def show_answers(result: Mapping[str, Any]) -> str:
    parts = [show({key: result[key] for key in ("engine", "ran")})]
    for each in result["results"]:
        question = "  ".join(cell(each[part] or "?") for part in ("subject", "relation", "object"))
        lines = [question]
        if known := each["known"]:
            listed = ", ".join(map(cell, known[:SHOWN_KNOWN]))
            lines.append(f"known, and left out: {listed}{_and_more(known[SHOWN_KNOWN:])}")
        lines.append(table(each["answers"]))
        parts.append("\n".join(lines))
    return "\n\n".join(parts)


def _fact(fact: Mapping[str, Any]) -> str:
    return " ".join(fact[part] for part in ("subject", "relation", "object"))


def claim_row(claim: Mapping[str, Any]) -> dict[str, Any]:
    """Replace a claim's flags, unknown names and conflicts by one note."""
    notes = [f"unknown name {name}" for name in claim["unknown"]]
    notes += [note for flag, note in CLAIM_NOTES.items() if claim[flag]]
    if claim["conflicts"]:
        sharpest, *others = claim["conflicts"]
        notes.append(f"contradicts {_fact(sharpest)}{_and_more(others)}")
    return without(claim, "conflicts", "unknown", *CLAIM_NOTES) | {"note": "; ".join(notes)}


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
    return "\n\n".join(
        [
            show(without(result, "paths", "edges", "shortest_length", "shortest_help")),
            f"Chains of facts, strongest first:\n{table(chains)}",
            _about_shortest(result["shortest_length"], result["shortest_help"]),
            f"How much the score falls without each fact:\n{table(result['edges'])}",
        ]
    )


def show_changes(result: Mapping[str, Any]) -> str:
    """Show the counts, then the new entities; those that may be typos come first."""
    parts = [show(without(result, "new_entities", "names_spelled_alike"))]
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
        values = [f"{kind['values']} (ruled)" if kind["ruled"] else kind["values"]]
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
    """Show each relation's two ends, with their largest kinds and those that depart from them."""
    parts = [f"Types are declared by {cell(result['types'])}."] if result["types"] else []
    for relation in result["results"]:
        rows = [row for end in ("subject", "object") for row in _end_rows(end, relation[end])]
        about = f"{relation['facts']:,} facts, {relation['both_ways']:,} of them both ways"
        one_way = "; one-way" if relation["one_way"] else ""
        parts.append(f"{cell(relation['relation'])}: {about}{one_way}\n{table(rows)}")
    return "\n\n".join(parts)


def show_sweep(result: Mapping[str, Any]) -> str:
    rows = [{key: row[key] for key in SWEEP_COLUMNS} for row in result["results"]]
    return (
        f"{show({**result, 'results': rows})}\n\nCosts are estimates for one embedding run; "
        "query energy is for one query. True answers from a test file count as wrong here, so "
        "`kgc evaluate` gives a higher MRR."
    )
