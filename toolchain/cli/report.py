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
    programs, parts = (
        [as_labelled(x, x.get("labels", {})) for x in result.get("programs", [result])],
        [],
    )
    for name, each in zip(lines.names_of(programs), programs, strict=True):
        rows = [list(line) for line in lines.headlines(each)]
        parts.append(
            _explained(lines.Table(f"{name}, run on the {each['engine']} engine", [""], rows))
        )
    parts += map(_explained, lines.tables(programs))
    parts += [
        _course(programs[0]["query"]["example"]),
        f"Energy and latency: {result['cost_basis']}.",
    ]
    return "\n\n".join(parts + ([table(programs[0][f"by_{by}"])] if by else []))


def _explained(shown: lines.Table) -> str:
    titles = [shown.title, *shown.columns, ""] if any(shown.columns) else []
    cells = [titles[:-1]] * bool(titles) + [row[:-1] for row in shown.rows]
    taken = sum(max(map(len, column)) + 4 for column in zip(*cells, strict=True))
    widths = [None] * len(cells[0]) + [
        max(shutil.get_terminal_size().columns - taken, LEAST_MEANING)
    ]
    align = ["left", *["right"] * len(shown.columns), "left"]
    text = tabulate(
        shown.rows,
        titles,
        "simple" if titles else "plain",
        disable_numparse=True,
        colalign=align,
        maxcolwidths=widths,
    )
    return text if titles else f"{shown.title}\n\n{text}"


def _course(example: Mapping[str, Any]) -> str:
    subject, relation, answer = (cell(example[x]) for x in ("subject", "relation", "object"))
    hops = [hop | {"most_active": ", ".join(hop["most_active"])} for hop in example["hops"]]
    firing = f"{example['answers_firing']:,} answer neurons fire. " * bool(
        example["answers_firing"]
    )
    parts = [f"For example: {subject}  {relation}  ?  (a true answer is {answer})"]
    parts += [table(hops)] if hops else []
    return "\n\n".join([*parts, f"{firing}The best answers:\n{table(example['answers'])}"])
