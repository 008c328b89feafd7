"""The report in the terminal."""

import shutil
from collections.abc import Mapping
from typing import Any

from tabulate import tabulate

from kgc.cli.display import table
from kgc.formatting import cell
from kgc.reporting import lines
from kgc.runtime.labels import as_labelled

LEAST_MEANING = 40


def show_report(result: Mapping[str, Any], by: str | None = None) -> str:
    programs = [as_labelled(x, x.get("labels", {})) for x in result.get("programs", [result])]
    parts = []
    for name, each in zip(lines.names_of(programs), programs, strict=True):
        rows = [list(line) for line in lines.headlines(each)]
        title = f"{name}, run on the {each['engine']} engine"
        parts.append(_explained(lines.Table(title, [""], rows)))
    parts += map(_explained, lines.tables(programs))
    parts.append(_example(programs[0]["query"]["example"]))
    parts.append(f"Energy and latency: {result['cost_basis']}.")
    if by:
        parts.append(table(programs[0][f"by_{by}"]))
    return "\n\n".join(parts)


def _explained(shown: lines.Table) -> str:
    """Lay out a table whose last column, the meanings, wraps to the width that the others leave."""
    titles = [shown.title, *shown.columns, ""] if any(shown.columns) else []
    *unwrapped, _ = zip(*filter(None, [titles, *shown.rows]), strict=True)
    taken = sum(max(map(len, column)) + 4 for column in unwrapped)
    left = max(shutil.get_terminal_size().columns - taken, LEAST_MEANING)
    text = tabulate(
        shown.rows,
        titles,
        "simple" if titles else "plain",
        disable_numparse=True,
        colalign=["left", *["right"] * len(shown.columns), "left"],
        maxcolwidths=[None] * len(unwrapped) + [left],
    )
    return text if titles else f"{shown.title}\n\n{text}"


def _example(example: Mapping[str, Any]) -> str:
    subject, relation, answer = (cell(example[x]) for x in ("subject", "relation", "object"))
    parts = [f"For example: {subject}  {relation}  ?  (a true answer is {answer})"]
    if hops := example["hops"]:
        parts.append(table([hop | {"most_active": ", ".join(hop["most_active"])} for hop in hops]))
    heading = "The best answers:"
    if firing := example["answers_firing"]:
        heading = f"{firing:,} answer neurons fire. {heading}"
    parts.append(f"{heading}\n{table(example['answers'])}")
    return "\n\n".join(parts)
