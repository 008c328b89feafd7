"""The report's figures in words, with what each means: the same in the terminal and on the page."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

from kgc.formatting import cell, figure, with_unit

type Figures = Mapping[str, Any]
BUSIEST_SHOWN = 10
OPERATIONS = {
    "neuron_updates": "every neuron in every step, whether it fires or not",
    "synaptic_events": "a spike crossing a synapse",
    "spikes": "a neuron firing",
    "messages": "a spike travelling to a core, or to or from the host",
}
RUN_LINES = {
    "neurons": ("neurons", "with any copies that tiles need"),
    "silent_fraction": ("neurons that fire", "at least once"),
    "spikes": ("spikes", "a graded neuron counts if it is not zero"),
    "synapses": ("synapses", "with each neuron's inhibition of itself"),
    "synaptic_events": ("synaptic events", "spikes crossing a synapse; each is paid for"),
    "inhibition_events": ("of them, inhibition", "what keeps a neuron to one spike"),
    "dense_macs": ("dense multiply-adds", "the same network's work without spikes"),
    "causal_fraction": (
        "causal fraction",
        "events that arrive before their neuron fires; the total is the convolution's",
    ),
    "activation_sparsity": (
        "activation sparsity",
        "neuron-steps without a spike, as in NeuroBench; high even if all fire, as each fires once",
    ),
    "connection_sparsity": ("connection sparsity", "zeros in the full weight matrices"),
    "energy_joules": ("energy", "estimated, without static energy"),
}
UNFILTERED = {
    "training": "facts that the model has learned: this checks the chip's arithmetic, not how well "
    "it predicts",
    "validation": "true answers from a test file count as wrong here, so this is too low; "
    "--graph gives the figure of kgc evaluate",
}


# A label, a value, and what the value means.
type Line = tuple[str, str, str]


def _on_chip(figures: Figures) -> bool:
    return "chip" in figures["query"]["ran"].values()


def _energy_line(label: str, costs: Figures) -> Line:
    static = with_unit(costs["static_joules"], "J")
    seconds = with_unit(costs["latency_seconds"], "s")
    meaning = f"estimated; {static} of static energy come on top, in {seconds}"
    return label, with_unit(costs["energy_joules"], "J"), meaning


def _chips_line(figures: Figures) -> Line:
    answering = figures["query"].get("chips", 0)
    uses = []
    if figures["layers"]:
        tiles = f" for each of {figures['tiles']} tiles" if figures["tiles"] > 1 else ""
        uses.append(f"{figures['chips']} to embed{tiles}")
    if _on_chip(figures):
        uses.append(f"{answering} to answer")
    chips = max(figures["chips"], answering)
    return f"{figures['chip']} chips", str(chips), f"estimated: {', then '.join(uses)}"


def headlines(figures: Figures) -> list[Line]:
    """List the figures that a report leads with."""
    if "hits@1" in figures:
        hits = f"hits@1 {figures['hits@1']:.3f}, hits@10 {figures['hits@10']:.3f}"
        about = f"mean reciprocal rank, as kgc evaluate gives it; {hits}"
    else:
        about = f"mean reciprocal rank; {UNFILTERED.get(figures['mrr_facts'], 'from the compiler')}"
    lines = [(f"MRR of {figures['mrr_facts']} facts", f"{figures['mrr']:.3f}", about)]
    if figures["layers"]:
        firing = f"of the embedding network's {with_unit(figures['neurons'])}, in one run"
        lines.append(("neurons that fire", f"{1 - figures['silent_fraction']:.0%}", firing))
        events, macs = figures["synaptic_events"], figures["dense_macs"]
        work = f"{with_unit(events)} synaptic events, for {with_unit(macs)} multiply-adds"
        work += " of the same network without spikes"
        lines.append(("events per multiply-add", f"{events / max(macs, 1):.2f}", work))
    if _on_chip(figures):
        lines.append(_energy_line("energy of a query", figures["query"]))
    if figures["layers"]:
        lines.append(_energy_line("energy of an embedding run", figures))
    if figures["host_macs"]:
        left = "the convolution after each embedding run, which the energy leaves out"
        lines.append(("multiply-adds on the host", with_unit(figures["host_macs"]), left))
    return [*lines, _chips_line(figures)]


def _query_lines(figures: Figures) -> list[Line]:
    query = figures["query"]
    lines = []
    if _on_chip(figures):
        firing = f"of {with_unit(query['neurons'])}"
        if "wave" in query["ran"]:
            firing += f"; {query['wave_active_fraction']:.1%} of the wave's"
        synapses = f"on {with_unit(query['synapses'])} synapses"
        latency = with_unit(query["latency_seconds"], "s")
        lines = [
            ("neurons that fire", f"{query['active_fraction']:.1%}", firing),
            ("spikes", with_unit(query["spikes"]), "graded ones, which each carry a number"),
            ("synaptic events", with_unit(query["synaptic_events"]), synapses),
            ("cores", cell(query["cores"]), "estimated"),
            ("latency", latency, "estimated, without the host's part"),
        ]
    route = f"measured here, by the faster route: {query['cpu_route']}"
    lines.append(("time on this CPU", with_unit(query["cpu_seconds"], "s"), route))
    return lines + [(f"the {part} runs on the", place, "") for part, place in query["ran"].items()]


def _run_lines(run: Figures) -> list[Line]:
    """Describe a whole run, or one population in it."""
    special = {
        "silent_fraction": f"{1 - run['silent_fraction']:.1%}",
        "causal_fraction": f"{run['causal_fraction']:.2f}",
    }
    return [
        (label, special.get(key) or figure(key, run[key]), meaning)
        for key, (label, meaning) in RUN_LINES.items()
    ]


def _energy_lines(costs: Figures) -> list[Line]:
    total = costs["energy_joules"]
    lines = []
    for name, meaning in OPERATIONS.items():
        joules = costs["energy_by_operation"][name]
        share = f"{with_unit(joules, 'J')} ({joules / total if total else 0:.0%})"
        lines.append((name.replace("_", " "), share, meaning))
    static = "what the cores draw while the run lasts; not in the total"
    lines.append(("total", with_unit(total, "J"), "the four above"))
    return [*lines, ("static", with_unit(costs["static_joules"], "J"), static)]


class Table(NamedTuple):
    """Each row has a label, a value for each column, and a meaning."""

    title: str
    columns: list[str]
    rows: list[list[str]]


def _table(title: str, columns: Mapping[str, list[Line]]) -> Table:
    """Set lists of lines side by side. A row keeps its meaning if all columns agree on it."""
    values: dict[str, dict[str, str]] = defaultdict(dict)
    meanings = defaultdict(set)
    for column, lines in columns.items():
        for label, value, meaning in lines:
            values[label][column] = value
            meanings[label].add(meaning)
    rows = []
    for label, said in meanings.items():
        meaning = said.pop() if len(said) == 1 else ""
        rows.append([label, *(values[label].get(column, "-") for column in columns), meaning])
    return Table(title, list(columns), rows)


def names_of(programs: list[Figures]) -> list[str]:
    """Name each program, with its number if two have the same name."""
    names = [cell(each["program"]) for each in programs]
    return names if len({*names}) == len(names) else [f"{k}: {x}" for k, x in enumerate(names, 1)]


def tables(programs: list[Figures]) -> list[Table]:
    """Tabulate one program by population, or several side by side."""
    energies = {}
    if len(programs) > 1:
        queries = dict(zip(names_of(programs), programs, strict=True))
        runs = {name: each for name, each in queries.items() if each["layers"]}
        energies = {f"{name}, a query": x["query"] for name, x in queries.items() if _on_chip(x)}
        energies |= {f"{name}, a run": each for name, each in runs.items()}
    else:
        (only,) = programs
        queries = {"mean": only}
        runs = {}
        if _on_chip(only):
            energies["a query"] = only["query"]
        if only["layers"]:
            energies["an embedding run"] = only
            runs = {"total": only} | {layer["population"]: layer for layer in only["layers"]}
    every = [
        _table("Energy by operation", {name: _energy_lines(x) for name, x in energies.items()}),
        _table("One query", {name: _query_lines(x) for name, x in queries.items()}),
        _table("One run of the embedding network", {k: _run_lines(x) for k, x in runs.items()}),
    ]
    return [table for table in every if table.columns]


def busiest(rows: list[Figures], key: str, merge_ties: bool = False) -> list[Figures]:
    """List the rows with the most `key`, each with its `share` and the `others` merged into it."""
    total = sum(row[key] for row in rows) or 1
    groups = defaultdict(list)
    for number, row in enumerate(sorted(rows, key=lambda row: -row[key])):
        groups[row[key] if merge_ties else number].append(row)
    return [
        {**tied[0], "others": len(tied) - 1, "share": f"{tied[0][key] * len(tied) / total:.1%}"}
        for tied in list(groups.values())[:BUSIEST_SHOWN]
    ]
