"""The report's figures in words, with what each means: the same in the terminal and on the page."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from kgc.formatting import cell, with_unit

type Figures = Mapping[str, Any]
OPERATIONS = {
    "neuron_updates": "every neuron in every step, whether it fires or not",
    "synaptic_events": "a spike crossing a synapse",
    "spikes": "a neuron firing",
    "messages": "a spike travelling to a core, or to or from the host",
}
UNFILTERED = {
    "training": "facts that the model has learned: this checks the chip's arithmetic, not how well "
    "it predicts",
    "validation": "true answers from a test file count as wrong here, so this is too low; "
    "--graph gives the figure of kgc evaluate",
}


class Line(NamedTuple):
    label: str
    value: str
    meaning: str


def _count(value: float) -> str:
    return with_unit(value, "")


def _on_chip(f: Figures) -> bool:
    return "chip" in f["query"]["ran"].values()


def _cost(costs: Figures) -> str:
    static, seconds = (
        with_unit(costs["static_joules"], "J"),
        with_unit(costs["latency_seconds"], "s"),
    )
    return f"estimated; {static} of static energy come on top, in {seconds}"


def headlines(f: Figures) -> list[Line]:
    query = f["query"]
    if "hits@1" in f:
        hits = f"hits@1 {f['hits@1']:.3f}, hits@10 {f['hits@10']:.3f}"
        about = f"mean reciprocal rank, as kgc evaluate gives it; {hits}"
    else:
        about = f"mean reciprocal rank; {UNFILTERED.get(f['mrr_facts'], 'from the compiler')}"
    lines = [Line(f"MRR of {f['mrr_facts']} facts", f"{f['mrr']:.3f}", about)]
    if f["layers"]:
        firing = f"of the embedding network's {_count(f['neurons'])}, in one run"
        events, macs = _count(f["synaptic_events"]), _count(f["dense_macs"])
        work = (
            f"{events} synaptic events, for {macs} multiply-adds of the same network without spikes"
        )
        lines += [
            Line("neurons that fire", f"{1 - f['silent_fraction']:.0%}", firing),
            Line(
                "events per multiply-add",
                f"{f['synaptic_events'] / max(f['dense_macs'], 1):.2f}",
                work,
            ),
        ]
    if _on_chip(f):
        lines.append(
            Line("energy of a query", with_unit(query["energy_joules"], "J"), _cost(query))
        )
    if f["layers"]:
        lines.append(
            Line("energy of an embedding run", with_unit(f["energy_joules"], "J"), _cost(f))
        )
    if f["host_macs"]:
        left = "the convolution after each embedding run, which the energy leaves out"
        lines.append(Line("multiply-adds on the host", _count(f["host_macs"]), left))
    tiles = f" for each of {f['tiles']} tiles" * (f["tiles"] > 1)
    uses = [f"{f['chips']} to embed{tiles}"] * bool(f["layers"])
    uses += [f"{query.get('chips')} to answer"] * _on_chip(f)
    chips = max(f["chips"], query.get("chips", 0))
    return [*lines, Line(f"{f['chip']} chips", str(chips), f"estimated: {', then '.join(uses)}")]


def query_lines(f: Figures) -> list[Line]:
    q, lines = f["query"], []
    if _on_chip(f):
        in_wave = f"; {q['wave_active_fraction']:.1%} of the wave's" * ("wave" in q["ran"])
        lines = [
            Line(
                "neurons that fire",
                f"{q['active_fraction']:.1%}",
                f"of {_count(q['neurons'])}{in_wave}",
            ),
            Line("spikes", _count(q["spikes"]), "graded ones, which each carry a number"),
            Line(
                "synaptic events",
                _count(q["synaptic_events"]),
                f"on {_count(q['synapses'])} synapses",
            ),
            Line("cores", cell(q["cores"]), "estimated"),
            Line(
                "latency",
                with_unit(q["latency_seconds"], "s"),
                "estimated, without the host's part",
            ),
        ]
    route = f"measured here, by the faster route: {q['cpu_route']}"
    lines.append(Line("time on this CPU", with_unit(q["cpu_seconds"], "s"), route))
    return lines + [Line(f"the {part} runs on the", place, "") for part, place in q["ran"].items()]


def run_lines(f: Figures) -> list[Line]:
    """Of a whole run, or of one population in it."""
    silent = (
        "neuron-steps without a spike, as in NeuroBench; high even if all fire, as each fires once"
    )
    return [
        Line("neurons", cell(f["neurons"]), "with any copies that tiles need"),
        Line("neurons that fire", f"{1 - f['silent_fraction']:.1%}", "at least once"),
        Line("spikes", cell(f["spikes"]), "a graded neuron counts if it is not zero"),
        Line("synapses", cell(f["synapses"]), "with each neuron's inhibition of itself"),
        Line(
            "synaptic events",
            cell(f["synaptic_events"]),
            "spikes crossing a synapse; each is paid for",
        ),
        Line(
            "of them, inhibition", cell(f["inhibition_events"]), "what keeps a neuron to one spike"
        ),
        Line(
            "dense multiply-adds", cell(f["dense_macs"]), "the same network's work without spikes"
        ),
        Line(
            "causal fraction",
            f"{f['causal_fraction']:.2f}",
            "events that arrive before their neuron fires; the total is the convolution's",
        ),
        Line("activation sparsity", cell(f["activation_sparsity"]), silent),
        Line(
            "connection sparsity",
            cell(f["connection_sparsity"]),
            "zeros in the full weight matrices",
        ),
        Line("energy", with_unit(f["energy_joules"], "J"), "estimated, without static energy"),
    ]


def energy_lines(costs: Figures) -> list[Line]:
    total, lines = costs["energy_joules"], []
    for name, meaning in OPERATIONS.items():
        joules = costs["energy_by_operation"][name]
        share = f"{with_unit(joules, 'J')} ({joules / total if total else 0:.0%})"
        lines.append(Line(name.replace("_", " "), share, meaning))
    static = "what the cores draw while the run lasts; not in the total"
    lines.append(Line("total", with_unit(total, "J"), "the four above"))
    return [*lines, Line("static", with_unit(costs["static_joules"], "J"), static)]


class Table(NamedTuple):
    """Each row has a label, a value for each column, and a meaning."""

    title: str
    columns: list[str]
    rows: list[list[str]]


def _table(title: str, columns: Mapping[str, list[Line]]) -> Table:
    meanings: dict[str, list[str]] = {}
    for line in (line for lines in columns.values() for line in lines):
        meanings.setdefault(line.label, []).append(line.meaning)
    values = [{line.label: line.value for line in lines} for lines in columns.values()]
    rows = [
        [label, *(each.get(label, "-") for each in values), said[0] if len({*said}) == 1 else ""]
        for label, said in meanings.items()
    ]
    return Table(title, list(columns), rows)


def names_of(programs: list[Figures]) -> list[str]:
    """Programs of one name are told apart by their number."""
    names = [cell(each["program"]) for each in programs]
    return names if len({*names}) == len(names) else [f"{k}: {x}" for k, x in enumerate(names, 1)]


def tables(programs: list[Figures]) -> list[Table]:
    """One program by population, or several side by side."""
    named, several = dict(zip(names_of(programs), programs, strict=True)), len(programs) > 1
    embedding = {name: f for name, f in named.items() if f["layers"]}
    energies = {
        f"{x}, a query" if several else "a query": f["query"]
        for x, f in named.items()
        if _on_chip(f)
    }
    energies |= {f"{x}, a run" if several else "an embedding run": f for x, f in embedding.items()}
    if embedding and not several:
        embedding = {"total": programs[0]} | {x["population"]: x for x in programs[0]["layers"]}
    every = [
        _table("Energy by operation", {name: energy_lines(x) for name, x in energies.items()}),
        _table("One query", {x if several else "mean": query_lines(f) for x, f in named.items()}),
        _table("One run of the embedding network", {x: run_lines(f) for x, f in embedding.items()}),
    ]
    return [table for table in every if table.columns]


def busiest(rows: list[Figures], key: str, name: str = "", most: int = 10) -> list[Figures]:
    """The rows with the most `key`, each with its `share`. Ties of a `name` are one row."""
    total, groups = sum(row[key] for row in rows) or 1, {}  # type: ignore[var-annotated]
    for number, row in enumerate(sorted(rows, key=lambda row: -row[key])):
        groups.setdefault(row[key] if name else number, []).append(row)
    return [
        {**tied[0], "others": len(tied) - 1, "share": f"{tied[0][key] * len(tied) / total:.1%}"}
        for tied in list(groups.values())[:most]
    ]
