"""One value as text, for tables in the terminal, on the page and in files."""

import math
import re
from typing import Any

_FORMULA = re.compile(r"'*[=+\-@\t\r]")


def cell(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int):
        return f"{value:,}"
    if isinstance(value, float):
        # A sparsity just below 1 must not read as 1.
        style = ",.0f" if abs(value) >= 1e4 else ".7f" if 0.9995 <= value < 1 else ".4g"
        return format(value, style)
    # A name must not be able to steer the terminal.
    text = "-" if value is None else str(value)
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def with_unit(value: float, unit: str) -> str:
    """Three figures and a prefix, such as 47.7 µJ. A count has the `unit` ""."""
    if not unit and value < 10_000:
        return f"{round(value):,}"
    rounded = float(f"{value:.3g}")
    power = min(max(math.floor(math.log10(rounded) / 3), -4), 4) if rounded > 0 else 0
    return f"{rounded / 1000**power:.3g} {'pnµm kMGT'[power + 4].strip()}{unit}"


def figure(key: str, value: Any) -> str:
    """A value with the unit that its key ends in."""
    if key.endswith("_joules"):
        return with_unit(value, "J")
    return with_unit(value, "s") if key in ("latency_seconds", "cpu_seconds") else cell(value)


def title(key: str) -> str:
    return key.removesuffix("_joules").replace("latency_seconds", "latency").replace("_", " ")


def as_text(name: str) -> str:
    """A name as a cell that no spreadsheet takes for a formula."""
    return "'" + name if _FORMULA.match(name) else name


def from_text(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
